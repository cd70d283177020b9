//! Checks that the experiments ran the library's own consensus code.

use std::path::Path;

use super::Observation::{self, Met, Unmet};
use crate::domain::text;
use crate::sim::adapter::build::library_dir;
use crate::sim::adapter::sources::MANIFEST_TEMPLATES;
use crate::sim::{Simulator, library_lines};
use crate::tools::CodeView;

/// The ranking goes by words, so any of the first few files may be the core.
const LIKELIEST_FILES: usize = 3;
/// Constructors and getters alone stay well under this.
const LEAST_PERCENT: usize = 40;

pub async fn ran(simulator: &Simulator) -> Observation {
    let target = simulator.target();
    let files = match simulator.line_coverage().await {
        Ok(Some(coverage)) => library_lines::of(target, &coverage),
        Ok(None) => {
            let detail = "lines can be counted only in an adapter that Agora builds and starts. Remove \
                          `build` and `run` from its catalog entry";
            return Unmet(detail.to_owned(), None);
        }
        Err(error) => return Unmet(format!("the lines could not be counted: {error:#}"), None),
    };
    let library = library_dir(target);
    let view = CodeView::new(vec![(String::new(), library.clone())]);
    let is_adapter =
        |folder: &Path| MANIFEST_TEMPLATES.iter().any(|it| library.join(folder).join(it).exists());
    let percent_run = |file: &String| {
        let own =
            files.iter().find(|(path, _)| target.source_dir().join(path) == library.join(file));
        own.map_or(0, |(_, lines)| lines.percent_run())
    };
    let sources = view.sources().iter().map(|file| &file.path);
    let core = sources.filter(|file| !Path::new(file).ancestors().any(is_adapter));
    let shares: Vec<(usize, &String)> =
        core.take(LIKELIEST_FILES).map(|file| (percent_run(file), file)).collect();
    let listed: Vec<String> =
        shares.iter().map(|(percent, file)| format!("{percent}% of {file}")).collect();
    let ran = format!("the lines that ran are {}", text::list(listed));
    match shares.iter().any(|(percent, _)| *percent >= LEAST_PERCENT) {
        true => Met(ran),
        false => Unmet(
            format!(
                "{ran}, and one of these needs {LEAST_PERCENT}%. Let the library's own code run the protocol, \
                 and offer more of its features"
            ),
            None,
        ),
    }
}

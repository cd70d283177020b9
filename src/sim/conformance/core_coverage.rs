//! Checks that the experiments ran the library's own consensus code.

use std::path::Path;

use super::Observation::{self, Met, Unmet};
use crate::domain::LinesRun;
use crate::sim::adapter::build::library_dir;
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
    let is_an_adapters = |path: &str| {
        let is_adapter = |folder: &Path| {
            ["go.mod.in", "Cargo.toml.in"].iter().any(|it| library.join(folder).join(it).exists())
        };
        Path::new(path).ancestors().any(is_adapter)
    };
    let shares =
        view.sources().iter().filter(|file| !is_an_adapters(&file.path)).take(LIKELIEST_FILES).map(
            |file| {
                let is_it = |(path, _): &(&String, &LinesRun)| {
                    target.source_dir().join(path) == library.join(&file.path)
                };
                let percent = |(_, it): (&String, &LinesRun)| {
                    100 * it.ran.len() / (it.ran.len() + it.not_run.len())
                };
                (files.iter().find(is_it).map_or(0, percent), &file.path)
            },
        );
    let shares: Vec<(usize, &String)> = shares.collect();
    let listed: Vec<String> =
        shares.iter().map(|(percent, file)| format!("{percent}% of {file}")).collect();
    let ran = format!("the lines that ran are {}", crate::domain::text::list(listed));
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

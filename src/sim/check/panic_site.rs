//! Finds the function in which a panic was raised, by reading the library's source.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use regex::Regex;

use super::violation::{Invariant, PanicSite, RuleResult, Violation, mask_values};
use crate::domain::{paths, text};
use crate::sim::adapter::death::ENDLESS_LOOP;

#[derive(Default)]
pub struct LibrarySource {
    root: PathBuf,
    cache: Mutex<HashMap<String, PanicSite>>,
}

impl LibrarySource {
    pub fn new(root: PathBuf) -> Self {
        Self { root, cache: Mutex::default() }
    }

    /// `report` is a `file:line`, a line break, and the panic's message.
    pub fn panic_violation(&self, id: u8, report: &str) -> RuleResult {
        let (place, message) = report.split_once('\n').unwrap_or(("", report));
        let site = self.locate(place);
        if message == ENDLESS_LOOP {
            // The line at which it was caught is chance.
            let sentence = format!("n{id} loops for ever in {}", site.name);
            return Invariant::NoEndlessLoop.violated(id, &site.name, sentence);
        }
        let cause = format!("{}: {}", site.name, mask_values(message));
        let sentence = format!("n{id} panics at {}: {}", site.line, text::one_line(message, 300));
        let result = Invariant::NoPanic.violated(id, &cause, sentence);
        result.map_err(|it| Box::new(Violation { panic: Some((site, message.to_owned())), ..*it }))
    }

    /// `reported` is a `file:line` under whatever folder the library had when it was built.
    fn locate(&self, reported: &str) -> PanicSite {
        let Ok(mut cache) = self.cache.lock() else { return self.read(reported) };
        cache.entry(reported.to_owned()).or_insert_with(|| self.read(reported)).clone()
    }

    fn read(&self, reported: &str) -> PanicSite {
        let reported = text::one_line(reported, 1000);
        let (path, line) = reported.rsplit_once(':').unwrap_or((&reported, ""));
        let parts: Vec<&str> = path.split('/').collect();
        let mut suffixes =
            (0..parts.len()).filter_map(|skip| paths::relative_path(&parts[skip..].join("/")));
        let file = suffixes.find(|suffix| self.root.join(suffix).is_file());
        let source =
            file.as_ref().and_then(|file| std::fs::read_to_string(self.root.join(file)).ok());
        let function = source.and_then(|source| function_at(&source, line.parse().ok()?));
        let file = file.unwrap_or_else(|| parts[parts.len() - 1].to_owned());
        let name = function.map_or_else(|| file.clone(), |function| format!("{file} {function}"));
        PanicSite { line: format!("{file}:{line}"), name }
    }
}

/// The name of the last function that is declared at or before `line`.
///
/// This uses a regex on purpose. The name goes into a finding's id and its stored schedule, so
/// released ids depend on exactly what the regex matches. Do not improve it, or replace it with
/// `syntax`, whose grammars change with their releases.
fn function_at(source: &str, line: usize) -> Option<String> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[\w\s()]*\b(?:fn|def) (\w+)|^func (?:\([^)]*\) )?(\w+)")
            .expect("a valid pattern")
    });
    let declaration =
        source.lines().take(line).filter_map(|line| DECLARATION.captures(line)).last()?;
    Some(declaration.get(1).or(declaration.get(2))?.as_str().to_owned())
}

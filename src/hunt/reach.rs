//! Tells from a passing test's coverage whether it ran the code under suspicion.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::domain::{Coverage, text};
use crate::lab::PACKAGE_FOLDER;
use crate::tools::CodeSpan;

#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    Reached,
    /// Names the code that never ran.
    Missed(String),
    /// There is no coverage, or the component names none of the target's code.
    Unknown,
}

impl Reach {
    /// The lines that are singled out must run. Without any, each function must, or one of its name.
    pub fn of(suspect: &[CodeSpan], coverage: Option<&Coverage>) -> Self {
        let Some(coverage) = coverage.filter(|it| it.blocks() > 0) else { return Self::Unknown };
        if suspect.is_empty() {
            let missed = Self::Missed("any of the target's code".to_owned());
            return if coverage.blocks_run() == 0 { missed } else { Self::Unknown };
        }
        let (ran, skipped) = (coverage.lines(true), coverage.lines(false));
        let has =
            |lines: &BTreeMap<&str, BTreeSet<u32>>, file: &str, among: &RangeInclusive<usize>| {
                let file = file.strip_prefix(&format!("{PACKAGE_FOLDER}/")).unwrap_or(file);
                lines
                    .get(file)
                    .is_some_and(|it| it.iter().any(|&line| among.contains(&(line as usize))))
            };
        // A comment or a declaration lies in no block, so its function stands for it.
        let pinned = suspect.iter().filter_map(|span| {
            let lines = span.lines.clone()?;
            let is_code = has(&ran, &span.file, &lines) || has(&skipped, &span.file, &lines);
            is_code.then(|| (format!("{}:{}", span.file, lines.start()), span, lines))
        });
        let mut wanted: Vec<(String, &CodeSpan, RangeInclusive<usize>)> = pinned.collect();
        if wanted.is_empty() {
            let name =
                |span: &CodeSpan| span.function.as_ref().map_or(&span.file, |it| &it.name).clone();
            wanted = suspect.iter().map(|span| (name(span), span, span.extent())).collect();
        }
        let mut reached: BTreeMap<String, bool> = BTreeMap::new();
        for (name, span, lines) in wanted {
            *reached.entry(name).or_default() |= has(&ran, &span.file, &lines);
        }
        reached.retain(|_, is_reached| !*is_reached);
        if reached.is_empty() {
            Self::Reached
        } else {
            Self::Missed(text::list(reached.into_keys()))
        }
    }
}

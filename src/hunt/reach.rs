//! Tells from a passing test's coverage whether it ran the code under suspicion.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::domain::{Coverage, text};
use crate::lab::without_package_folder;
use crate::tools::CodeSpan;

#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    Reached,
    /// Names the code that never ran.
    Missed(String),
    /// There is no coverage, or the component is too vague to check.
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
                let file = without_package_folder(file);
                lines
                    .get(file)
                    .is_some_and(|it| it.iter().any(|&line| among.contains(&(line as usize))))
            };
        let has_lines = suspect.iter().any(|span| span.lines.is_some());
        let (mut reached, mut is_exact) = (BTreeMap::<String, bool>::new(), true);
        for span in suspect.iter().filter(|span| span.lines.is_some() == has_lines) {
            let is_code = |lines: &RangeInclusive<usize>| {
                has(&ran, &span.file, lines) || has(&skipped, &span.file, lines)
            };
            let (name, lines) = match (span.lines.clone().filter(is_code), &span.function) {
                (Some(lines), _) => (format!("{}:{}", span.file, lines.start()), lines),
                (None, Some(function)) => (function.name.clone(), span.extent()),
                (None, None) => (span.file.clone(), span.extent()),
            };
            // A file says too little, and so does the function around a line that is no code.
            is_exact &= if has_lines {
                Some(&lines) == span.lines.as_ref()
            } else {
                span.function.is_some()
            };
            *reached.entry(name).or_default() |= has(&ran, &span.file, &lines);
        }
        reached.retain(|_, is_reached| !*is_reached);
        match reached.is_empty() {
            true if is_exact => Self::Reached,
            true => Self::Unknown,
            false => Self::Missed(text::list(reached.into_keys())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::CodeView;

    #[test]
    fn only_coverage_of_the_very_code_counts_as_reached() {
        let folder = tempfile::tempdir().unwrap();
        let source = "package p\nfunc vote() {\nif x {\ny()\n}\n// why\n}\nfunc stand() {\nz()\n}\nfunc idle() {\n}\n";
        std::fs::write(folder.path().join("p.go"), source).unwrap();
        let (view, mut coverage) =
            (CodeView::new(vec![(String::new(), folder.path().into())]), Coverage::default());
        for (first, last, ran) in [(2, 3, true), (3, 5, false), (8, 10, true), (11, 12, false)] {
            coverage.record("p.go", first, 0, last, ran);
        }
        let missed = |code: &str| Reach::Missed(code.to_owned());
        for (component, reach) in [
            ("p.go:3 vote, unlike idle", Reach::Reached),
            ("vote and stand", Reach::Reached),
            ("p.go vote and idle", missed("idle")),
            ("p.go:4, before stand", missed("p.go:4")),
            ("p.go:5-4 vote", missed("p.go:4")),
            ("p.go:3, p.go:4 vote", missed("p.go:4")),
            ("p.go:6 vote", Reach::Unknown),
            ("p.go voet", Reach::Unknown),
            ("the node", Reach::Unknown),
        ] {
            assert_eq!(Reach::of(&view.spans_of(component), Some(&coverage)), reach, "{component}");
            assert_eq!(Reach::of(&view.spans_of(component), None), Reach::Unknown);
        }
    }
}

//! Tracks which of a pull request's changed lines the tests have run.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::domain::{ChangedLines, Coverage, Language};
use crate::lab::Changes;
use crate::syntax;

type LinesByFile = BTreeMap<String, ChangedLines>;

pub struct ChangeTracker {
    changes: Changes,
    seen: Mutex<LinesByFile>,
}

impl ChangeTracker {
    pub fn new(changes: Changes) -> Self {
        let seen = none_covered(&changes);
        if seen.is_empty() {
            tracing::warn!("no source file has changed since {:.12}", changes.base);
        }
        Self { changes, seen: Mutex::new(seen) }
    }

    pub fn base(&self) -> &str {
        &self.changes.base
    }

    pub fn diff(&self) -> &str {
        &self.changes.diff
    }

    pub fn observe(&self, coverage: &Coverage) {
        mark_covered(&mut self.seen.lock().unwrap_or_else(PoisonError::into_inner), coverage);
    }

    pub fn lines(&self) -> LinesByFile {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Which changed lines one run reached, for its report.
    pub fn note(&self, coverage: &Coverage) -> String {
        let mut files = none_covered(&self.changes);
        mark_covered(&mut files, coverage);
        let listed: Vec<String> =
            files.iter().map(|(file, lines)| format!("{file}: {lines}")).collect();
        format!("Lines changed since {:.12}: {}.", self.changes.base, listed.join("; "))
    }
}

fn none_covered(changes: &Changes) -> LinesByFile {
    let sources = changes.lines.iter();
    sources
        .filter(|(file, _)| Language::of_path(file).is_some() && !syntax::is_test_path(file))
        .map(|(file, lines)| {
            (file.clone(), ChangedLines { not_run: lines.clone(), ..ChangedLines::default() })
        })
        .collect()
}

fn mark_covered(files: &mut LinesByFile, coverage: &Coverage) {
    for (file, ran) in coverage.lines(true) {
        if let Some(lines) = files.get_mut(file) {
            lines.ran.extend(lines.not_run.extract_if(.., |line| ran.contains(line)));
        }
    }
}

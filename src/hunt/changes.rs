//! Tracks which of a pull request's changed lines the tests or the simulator have run.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;

use crate::domain::mutex::locked;
use crate::domain::{Coverage, Language, LinesRun};
use crate::lab::{Changes, Lab, Target, TargetSpec};
use crate::sim::Simulator;
use crate::sim::library_lines::source_of;
use crate::syntax;

type LinesByFile = BTreeMap<String, LinesRun>;

pub struct ChangeTracker {
    changes: Changes,
    seen: Mutex<LinesByFile>,
}

impl ChangeTracker {
    pub async fn since(
        lab: &Lab,
        spec: &TargetSpec,
        reference: Option<&str>,
    ) -> Result<Option<Self>> {
        let Some(reference) = reference else { return Ok(None) };
        let changes = lab.changes_since(spec, reference).await?;
        let seen = none_covered(&changes);
        if seen.is_empty() {
            tracing::warn!("no source file has changed since {:.12}", changes.base);
        }
        Ok(Some(Self { changes, seen: Mutex::new(seen) }))
    }

    /// The names of the functions that changed and of what the changed lines use, as plain words.
    pub fn words(&self, target: &Target) -> String {
        let mut names: Vec<String> = Vec::new();
        for (file, lines) in none_covered(&self.changes) {
            let source = source_of(target, &file);
            let symbols = syntax::symbols(target.language(), &source);
            let changed = (1..).zip(source.lines()).filter(|(at, _)| lines.not_run.contains(at));
            for (at, text) in changed {
                names.extend(syntax::function_at(&symbols, at as usize).map(|it| it.name.clone()));
                names.push(text.to_owned());
            }
        }
        let spaced = |c: char| c.is_uppercase().then_some(' ').into_iter().chain([c]);
        names.join(" ").chars().flat_map(spaced).collect()
    }

    pub fn base(&self) -> &str {
        &self.changes.base
    }

    pub fn diff(&self) -> &str {
        &self.changes.diff
    }

    pub fn observe(&self, coverage: &Coverage) {
        mark_covered(&mut locked(&self.seen), coverage);
    }

    pub fn lines(&self) -> LinesByFile {
        locked(&self.seen).clone()
    }

    /// Which of them a simulator's searches ran. The findings stand even if that cannot be told.
    pub async fn lines_run_by(&self, simulator: &Simulator) -> Option<LinesByFile> {
        let coverage = simulator.line_coverage().await.inspect_err(|error| {
            tracing::warn!("cannot tell which of the changed lines ran: {error:#}");
        });
        Some(self.lines_in(&coverage.ok()??))
    }

    pub fn lines_in(&self, coverage: &Coverage) -> LinesByFile {
        let mut files = none_covered(&self.changes);
        mark_covered(&mut files, coverage);
        files
    }

    /// Which changed lines one run reached, for its report.
    pub fn note(&self, coverage: &Coverage) -> String {
        let files = self.lines_in(coverage);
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
            (file.clone(), LinesRun { not_run: lines.clone(), ..LinesRun::default() })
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

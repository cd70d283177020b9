//! Many findings in brief, with the work that stands behind them, in the formats that CI systems read.

mod junit;
mod location;
mod markdown;
mod sarif;

use std::path::Path;

use self::location::Location;
use super::{lead, replay_command};
use crate::domain::{Finding, FindingLine, Witness, by_bug, text};

const MAX_LINE_CHARS: usize = 1000;

/// Unless the work is whole, the lack of a finding shows nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Completeness {
    Whole,
    Partial,
    /// It ended in an error, or tested nothing.
    Failed,
}

pub struct Overview {
    /// What was run, a sentence each.
    work: Vec<String>,
    completeness: Completeness,
    entries: Vec<Entry>,
}

struct Entry {
    line: FindingLine,
    facts: Vec<(&'static str, String)>,
    steps: Vec<String>,
    location: Location,
    replay: String,
}

impl Overview {
    pub fn new(work: &[String], completeness: Completeness) -> Self {
        let work = work.iter().map(|line| text::one_line(line, MAX_LINE_CHARS)).collect();
        Self { work, completeness, entries: Vec::new() }
    }

    fn is_whole(&self) -> bool {
        self.completeness == Completeness::Whole
    }

    pub fn add_finding(&mut self, finding: &Finding, line: FindingLine, home: &Path) {
        let evidence = &finding.evidence;
        let steps = match &evidence.witness {
            Witness::Schedule(schedule) => schedule.steps.clone(),
            _ => evidence.scenario.steps.clone(),
        };
        let facts = lead::facts(finding, evidence, &line.tracking);
        let replay = replay_command(&line.id, home);
        self.entries.push(Entry { line, facts, steps, location: Location::of(finding), replay });
    }

    fn bugs(&self) -> Vec<Vec<&Entry>> {
        by_bug(self.entries.iter().collect(), |entry| &entry.line)
    }
}

impl Entry {
    /// All that a reader needs, as plain text.
    fn details(&self) -> String {
        let FindingLine { severity, repo, seen_on, tracking, .. } = &self.line;
        let link = tracking.upstream.as_deref().unwrap_or_default();
        let mut lines = vec![
            format!("Verdict: {}. Severity: {severity}.", self.line.grade_label()),
            format!("Seen on: {repo} {}", seen_on.join(", ")),
            format!("Status: {} {link}", lead::status_sentence(tracking)),
        ];
        lines.extend(self.facts.iter().map(|(label, fact)| format!("{label}: {fact}")));
        lines.extend(self.steps.iter().zip(1..).map(|(step, number)| format!("{number}. {step}")));
        lines.push(format!("Replay: {}", self.replay));
        let lines = lines.iter().map(|line| text::one_line(line, MAX_LINE_CHARS));
        lines.collect::<Vec<String>>().join("\n")
    }
}

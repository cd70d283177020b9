//! What a hunt, a verification, a search or a fuzzing run did: the object that `--json` prints.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Category, Evidence, Grade, Signature, Source, Witness, text};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stopped {
    #[default]
    Done,
    Budget,
    Interrupted,
    Error,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub stopped: Stopped,
    pub iterations: BTreeMap<String, u64>,
    pub tests_run: u64,
    pub schedules: u64,
    pub cost_usd: f64,
    pub tokens: u64,
    pub findings: Vec<FindingLine>,
    /// Why each target that was given up on was.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub errors: BTreeMap<String, String>,
    /// By file, under `--since`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_lines: Option<BTreeMap<String, ChangedLines>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedLines {
    pub ran: BTreeSet<u32>,
    pub not_run: BTreeSet<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FindingLine {
    pub id: String,
    pub repo: String,
    pub name: String,
    pub source: Source,
    pub category: Category,
    pub grade: Grade,
    pub reason: String,
    /// Relative to the home. A rejected candidate has none.
    pub report: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invariant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<usize>,
    /// Under `--fail-on new`: whether it does not replay on the base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<bool>,
}

impl FindingLine {
    /// The line of evidence that is not stored yet.
    pub fn of(signature: &Signature, evidence: &Evidence) -> Self {
        let schedule = match &evidence.witness {
            Witness::Schedule(schedule) => Some(schedule),
            _ => None,
        };
        Self {
            id: signature.id(),
            repo: signature.target.clone(),
            name: text::one_line(&evidence.scenario.name, 100),
            source: evidence.source,
            category: evidence.scenario.category,
            grade: evidence.verdict.grade(),
            reason: evidence.verdict.reason(),
            report: None,
            parent: None,
            invariant: schedule.map(|schedule| schedule.invariant.clone()),
            steps: schedule.map(|schedule| schedule.steps.len()),
            new: None,
        }
    }
}

impl Summary {
    /// Keeps one line for each bug: that of its best grade, then of its shortest schedule.
    pub fn note(&mut self, line: FindingLine) {
        match self.findings.iter_mut().find(|known| known.id == line.id) {
            Some(known) if (known.grade, line.steps) < (line.grade, known.steps) => *known = line,
            Some(_) => {}
            None => self.findings.push(line),
        }
    }
}

impl std::fmt::Display for ChangedLines {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ran {}, not run {}", ranges(&self.ran), ranges(&self.not_run))
    }
}

fn ranges(lines: &BTreeSet<u32>) -> String {
    let lines: Vec<u32> = lines.iter().copied().collect();
    let runs = lines.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    if lines.is_empty() { "none".to_owned() } else { runs.collect::<Vec<String>>().join(" ") }
}

//! What one iteration produced, and how it is stored.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::{
    Attempt, Ending, Evidence, Finding, FindingLine, Iteration, Scenario, Signature, Source,
    TestFile, TestRun, Witness, text,
};
use crate::gate::{self, Publications};
use crate::memory::{Memory, RepoKnowledge};

/// Sums over the iterations that have been stored.
#[derive(Debug, Default)]
pub struct IterationTotals {
    pub tests_run: u64,
    /// Whether a test passed, or failed in a way that the gate looks at.
    pub has_result: bool,
    pub schedules: u64,
    pub findings: Vec<FindingLine>,
    /// Writing to the home failed, so the results of further work would be lost too.
    pub store_failed: bool,
}

/// What an iteration has produced so far. It outlives the iteration's future, so an interrupted
/// iteration is stored like any other.
#[derive(Serialize, Deserialize)]
pub struct IterationResult {
    pub record: Iteration,
    pub transcripts: BTreeMap<String, Value>,
    /// The candidates that the gate has graded.
    pub judged: Vec<(Signature, Evidence)>,
    /// To add to the repo knowledge.
    pub learned: RepoKnowledge,
}

impl IterationResult {
    pub fn new(repo: &str, source: Source, parent: Option<String>) -> Self {
        let record = Iteration::begin(repo, source, parent);
        Self {
            record,
            transcripts: BTreeMap::new(),
            judged: Vec::new(),
            learned: RepoKnowledge::default(),
        }
    }

    /// Leaves out what the simulator found along the way.
    pub fn judged_tests(&self) -> impl Iterator<Item = &Evidence> {
        self.judged.iter().map(|(_, evidence)| evidence).filter(|it| it.source == Source::Agent)
    }

    /// Whether the gate has judged this test with these faults. Judging it again would give a flaky
    /// test, or a false claim, a second chance to pass.
    pub fn has_judged(&self, test: &TestFile, scenario: &Scenario) -> bool {
        self.judged.iter().any(|(_, evidence)| {
            matches!(&evidence.witness, Witness::Test(seen) if seen.code == test.code && seen.name == test.name)
                && evidence.scenario.faults == scenario.faults
        })
    }

    pub fn add_attempt(&mut self, test: &TestFile, run: &TestRun) {
        let (path, name) = (text::one_line(&test.path, 200), text::one_line(&test.name, 200));
        self.record.attempts.push(Attempt {
            path,
            name,
            outcome: run.outcome.clone(),
            seconds: run.seconds,
        });
    }

    /// Stores all that it can, adds it to `totals`, and returns the newly confirmed findings.
    pub fn store(self, memory: &Memory, totals: &mut IterationTotals) -> Result<Vec<Finding>> {
        let Self { mut record, transcripts, judged, learned } = self;
        record.seconds = Timestamp::now().duration_since(record.started).as_secs_f64();
        totals.tests_run += record.attempts.len() as u64;
        totals.has_result |= record.attempts.iter().any(|attempt| attempt.outcome.is_result());
        totals.schedules += record.schedules;
        let Publications { lines, newly_confirmed, mut errors } =
            gate::publish_all(memory, judged, &mut record);
        totals.findings.extend(lines);
        errors.extend(memory.knowledge().learn(&record.repo, &learned).err());
        // An iteration that was stopped before it did anything is left out of the history.
        if record.ending != Ending::Stopped || record.usage.requests > 0 || record.schedules > 0 {
            errors.extend(memory.history().record(&record, &json!(transcripts)).err());
        }
        totals.store_failed |= !errors.is_empty();
        errors.into_iter().next().map_or(Ok(newly_confirmed), Err)
    }
}

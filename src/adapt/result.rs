//! What a run produced, and how it is stored.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::domain::{
    Ending, Evidence, Iteration, Signature, Source, Stopped, Summary, Usage, text,
};
use crate::gate::{self, Publications};
use crate::memory::Memory;
use crate::sim::Conformance;

pub const INTERRUPTED: &str = "interrupted";

pub struct Adaptation {
    /// Why no adapter was delivered.
    pub failure: Option<String>,
    /// The last check's.
    pub conformance: Conformance,
    pub summary: Summary,
}

impl Adaptation {
    /// Before any work.
    pub(super) fn interrupted() -> Self {
        Self {
            failure: Some(INTERRUPTED.to_owned()),
            conformance: Conformance::default(),
            summary: Summary { stopped: Stopped::Interrupted, ..Summary::default() },
        }
    }
}

/// What the steps have produced so far.
pub struct Work {
    pub record: Iteration,
    pub conformance: Conformance,
    pub findings: Vec<(Signature, Evidence)>,
    pub transcripts: Vec<Value>,
}

impl Work {
    pub fn begin(repo: &str) -> Self {
        Self {
            record: Iteration::begin(repo, Source::Sim, None),
            conformance: Conformance::default(),
            findings: Vec::new(),
            transcripts: Vec::new(),
        }
    }

    /// Publishes the findings, and records the run in the history as one iteration.
    pub fn store(
        self,
        memory: &Memory,
        usage: Usage,
        stopped: Stopped,
        failure: Option<String>,
    ) -> Result<Adaptation> {
        let Self { mut record, conformance, findings, transcripts } = self;
        let Publications { lines, mut errors, .. } =
            gate::publish_all(memory, findings, &mut record);
        let summary = Summary {
            stopped,
            schedules: record.schedules,
            cost_usd: usage.cost_usd,
            tokens: usage.tokens(),
            findings: lines,
            ..Summary::default()
        };
        record.ending = match &failure {
            Some(reason) => Ending::GaveUp { reason: text::one_line(reason, 500) },
            None if record.candidates.is_empty() => Ending::Passed,
            None => Ending::Gated,
        };
        record.usage = usage;
        record.seconds = Timestamp::now().duration_since(record.started).as_secs_f64();
        errors.extend(memory.history().record(&record, &json!({ "adapt": transcripts })).err());
        errors.into_iter().next().map_or(Ok(Adaptation { failure, conformance, summary }), Err)
    }
}

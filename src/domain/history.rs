//! The record of one iteration of a hunt.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CheckKind, Grade, Outcome, Scenario, Source, Usage};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Iteration {
    /// Unique across homes, so that histories merge without duplicates.
    pub id: String,
    pub repo: String,
    pub source: Source,
    pub started: Timestamp,
    pub seconds: f64,
    pub model: Option<String>,
    pub scenario: Option<Scenario>,
    /// The finding that this iteration follows up.
    pub parent: Option<String>,
    /// Each test that ran: the first, then its repairs.
    pub attempts: Vec<Attempt>,
    pub schedules: u64,
    /// How many of them reached each rare situation.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub situations: BTreeMap<String, u64>,
    /// Everything that went through the gate, the rejected candidates too.
    pub candidates: Vec<Candidate>,
    pub ending: Ending,
    pub usage: Usage,
}

impl Iteration {
    /// An iteration that starts now and has done nothing yet.
    pub fn begin(repo: &str, source: Source, parent: Option<String>) -> Self {
        Self {
            id: format!("{:032x}", fastrand::u128(..)),
            repo: repo.to_owned(),
            source,
            started: Timestamp::now(),
            seconds: 0.0,
            model: None,
            scenario: None,
            parent,
            attempts: Vec::new(),
            schedules: 0,
            situations: BTreeMap::new(),
            candidates: Vec::new(),
            ending: Ending::Stopped,
            usage: Usage::default(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub path: String,
    pub name: String,
    pub outcome: Outcome,
    pub seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// The id of its signature. A rejected candidate has no finding of that id.
    pub id: String,
    pub grade: Grade,
    /// The check that held it below `confirmed`.
    pub obstacle: Option<CheckKind>,
    pub reason: String,
    pub seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    /// The property held.
    Passed,
    /// The test passed without running the code under suspicion, so it shows nothing.
    Unreached {
        code: String,
    },
    /// The gate graded at least one candidate.
    Gated,
    /// The repairs ran out before a test worked.
    Broken,
    GaveUp {
        reason: String,
    },
    /// The provider or the lab failed.
    Error {
        message: String,
    },
    /// The budget, the clock or the user ended it early.
    Stopped,
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Passed => write!(f, "the property held"),
            Self::Unreached { code } => write!(f, "the test passed, but never ran {code}"),
            Self::Gated => write!(f, "graded by the gate"),
            Self::Broken => write!(f, "no working test"),
            Self::GaveUp { reason } => {
                write!(f, "given up: {}", super::text::one_line(reason, 160))
            }
            Self::Error { message } => write!(f, "failed: {message}"),
            Self::Stopped => write!(f, "stopped"),
        }
    }
}

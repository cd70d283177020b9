//! The three things that a finding can rest on.

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::{Blob, Conditions, LibraryOption};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Witness {
    Test(TestFile),
    Schedule(ScheduleWitness),
    Input(FuzzInput),
}

// The field comments are the tool schema's descriptions: a model reads them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TestFile {
    /// The path of a new file, relative to the workspace.
    pub path: String,
    /// The name of the one test in it to run.
    pub name: String,
    /// The whole file.
    pub code: String,
}

/// A shrunk simulator run that breaks an invariant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ScheduleWitness {
    pub invariant: String,
    /// What broke, in one sentence.
    pub violation: String,
    /// How much harm the run shows, from 0 (a rule broke) up. Of two witnesses, the graver is kept.
    #[serde(default)]
    pub harm: u8,
    /// The cluster and its options, in plain words.
    pub setup: String,
    /// One sentence for each step of the shrunk schedule.
    pub steps: Vec<String>,
    /// The schedule as an adapter reads it.
    pub wire: serde_json::Value,
    /// The space-time diagram.
    pub svg: String,
    /// The names of the options that are on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// A line for each node, as the run ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub end_state: Vec<String>,
    /// `None` if the search was stopped before it had tried them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
}

impl ScheduleWitness {
    /// How many voters the cluster starts with.
    pub fn voters(&self) -> u8 {
        self.wire["setup"]["voters"].as_u64().unwrap_or(0).count_ones() as u8
    }

    /// Format 1 stored only the numbers of the options, which were Raft's.
    pub fn option_names(&self) -> Vec<String> {
        let bits = self.wire["setup"]["options"].as_u64().filter(|_| self.wire["format"] == 1);
        let of_raft = LibraryOption::iter().filter(|&it| bits.unwrap_or(0) >> it as u8 & 1 == 1);
        of_raft.map(|it| <&str>::from(it).to_owned()).chain(self.options.clone()).collect()
    }
}

/// A minimised input that crashes the target through a fuzz target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FuzzInput {
    pub function: String,
    /// Where the fuzz target's file goes, relative to the workspace.
    pub path: String,
    pub code: String,
    pub build_script: Option<String>,
    pub input: Blob,
    /// The kind of crash, such as `heap-buffer-overflow`.
    pub crash: String,
    /// The target's own frames, innermost first.
    pub stack: Vec<String>,
}

impl Witness {
    /// A test stays the same in another file, and a schedule in other words.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Test(ours), Self::Test(theirs)) => {
                ours.code == theirs.code && ours.name == theirs.name
            }
            (Self::Schedule(ours), Self::Schedule(theirs)) => ours.wire == theirs.wire,
            _ => self == other,
        }
    }
}

//! The proven cause of a finding: a patch under which it is gone, and the lines that this changes.

use serde::{Deserialize, Serialize};

use super::text;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// The id that all the findings which the patch cures share.
    pub bug: String,
    /// Their ids. The patch was written for the first.
    pub cures: Vec<String>,
    pub lines: Vec<SourceLine>,
    /// A unified diff.
    pub patch: String,
    /// The code that the lines and the patch refer to.
    pub on: String,
    /// What the lab ran.
    pub verification: String,
    /// In the words of the model that wrote the patch.
    #[serde(rename = "account")]
    pub explanation: String,
    /// How many hunks of the model's patch were not needed. Its explanation may speak of them.
    pub hunks_dropped: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: usize,
    pub function: Option<String>,
}

impl Cause {
    /// What is left of it once the findings that `newer` cures have left. Nothing, if its own is one.
    pub fn superseded_by(mut self, newer: &Self) -> Option<Self> {
        self.cures.first().filter(|own| !newer.cures.contains(own))?;
        self.cures.retain(|id| !newer.cures.contains(id));
        Some(self)
    }

    /// The explanation, as a model's. `None` if it gave none.
    pub fn attributed_explanation(&self) -> Option<String> {
        let patch = match self.hunks_dropped {
            0 => "its patch",
            _ => "its patch, before that was cut down to what the witness needs",
        };
        (!self.explanation.is_empty())
            .then(|| format!("{} (A model's account of {patch}.)", self.explanation))
    }

    /// Such as `raft.go:812 in raft.send`.
    pub fn place(&self) -> String {
        text::list(self.lines.iter().map(|SourceLine { file, line, function }| {
            let function = function.as_ref().map(|name| format!(" in {name}"));
            format!("{file}:{line}{}", function.unwrap_or_default())
        }))
    }
}

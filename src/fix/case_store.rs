//! Stores a case under `data/fix/`: its state, a conversation for each role, its patch.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::result::{ConstraintSheet, FixResult, FixRound};
use super::{FixMode, FixOptions, LineHints};
use crate::domain::Usage;
use crate::memory::{Documents, Memory};
use crate::tools::Patch;

const STATE: &str = "state.json";
const PATCH: &str = "patch.diff";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseState {
    pub fingerprint: String,
    pub rounds: Vec<FixRound>,
    pub sheet: Option<ConstraintSheet>,
    pub patch: Patch,
    pub usage: Usage,
    pub tool_calls: u64,
    pub seconds: f64,
    /// `None` while the run can still go on.
    pub result: Option<FixResult>,
}

pub struct CaseStore {
    documents: Documents,
    folder: String,
}

impl CaseStore {
    /// Each experiment has a folder of its own, so that none learns from another.
    pub fn of(memory: &Memory, id: &str, options: &FixOptions) -> Self {
        let escaped = |name: &str| name.replace('%', "%25").replace('/', "%2F");
        let id = escaped(id);
        let folder = match (options.mode, options.hints, &options.experiment) {
            (FixMode::Full, LineHints::Precise, None) => id,
            (mode, hints, None) => format!("{id}.{mode}.{hints}"),
            (mode, hints, Some(name)) => format!("{id}.{mode}.{hints}.{}", escaped(name)),
        };
        Self { documents: memory.documents("fix"), folder }
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    pub fn state(&self) -> Result<Option<CaseState>> {
        self.documents.load(&self.key(STATE))
    }

    pub fn save(&self, state: &CaseState) -> Result<()> {
        self.documents.save(&self.key(STATE), state)
    }

    pub fn clear(&self) -> Result<()> {
        self.documents.remove(&self.folder)
    }

    pub fn conversation(&self, role: &str) -> Option<Value> {
        self.documents.load(&self.key(&format!("{role}.json"))).ok().flatten()
    }

    pub fn save_conversation(&self, role: &str, transcript: &Value) -> Result<()> {
        self.documents.save(&self.key(&format!("{role}.json")), transcript)
    }

    /// Returns the file's path.
    pub fn save_patch(&self, diff: &str) -> Result<String> {
        self.documents.save_bytes(&self.key(PATCH), diff.as_bytes())?;
        Ok(self.documents.path(&self.key(PATCH)).display().to_string())
    }
}

//! What a run keeps under `data/adapt/`, so that the next can go on from it.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::draft::Draft;
use super::supervisor::{Step, Supervisor};
use crate::memory::{Documents, Memory};

#[derive(Debug, Serialize, Deserialize)]
pub struct State {
    /// A digest of the adapter that the work began from. If that changes, the work begins again.
    pub began_from: String,
    pub step: Step,
    pub supervisor: Supervisor,
    pub draft: Draft,
    pub before_widening: Option<Draft>,
    /// The author's, while its task is unfinished.
    pub conversation: Option<Value>,
}

pub struct StateStore {
    documents: Documents,
    name: String,
}

impl StateStore {
    pub fn of(memory: &Memory, name: &str) -> Self {
        Self { documents: memory.documents("adapt"), name: name.to_owned() }
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    pub fn load(&self) -> Result<Option<State>> {
        self.documents.load(&self.key("state.json"))
    }

    pub fn save(&self, state: &State) -> Result<()> {
        self.documents.save(&self.key("state.json"), state)
    }

    pub fn clear(&self) -> Result<()> {
        self.documents.remove(&self.key("state.json"))
    }

    /// A new place for an adapter that is about to be replaced.
    pub fn backup_folder(&self, digest: &str) -> PathBuf {
        self.documents.path(&self.key(&format!("replaced-{digest:.8}")))
    }
}

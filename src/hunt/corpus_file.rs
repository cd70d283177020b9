//! Keeps the simulator's corpus in the home, so that a run goes on from the last.

use anyhow::Result;

use crate::domain::{Origin, digest};
use crate::memory::{Documents, Memory};
use crate::sim::{Simulator, StoredCorpus};

pub struct CorpusFile {
    documents: Documents,
    key: String,
}

impl CorpusFile {
    /// Hands `simulator` the stored corpus of its target. Each profile and each published version
    /// has its own, since a search drops the witnesses that it cannot run or that pass.
    pub async fn resume(memory: &Memory, simulator: &Simulator) -> Result<Self> {
        let (name, profile) = (simulator.target().name(), simulator.profile());
        let version = match &simulator.target().revision().origin {
            Origin::Package { version, .. } => version.clone(),
            _ => String::new(),
        };
        let key =
            format!("{name}/corpus-{:.8}.json", digest([version, serde_json::to_string(profile)?]));
        let documents = memory.documents("sim");
        let stored = documents.load::<StoredCorpus>(&key)?;
        if let Some(stored) = &stored {
            tracing::info!("{name}: going on from {} stored schedules", stored.schedules());
        }
        simulator.resume(stored.unwrap_or_default()).await;
        Ok(Self { documents, key })
    }

    /// A failure only warns: the search's findings have yet to be stored.
    pub fn save(&self, corpus: &StoredCorpus) {
        if let Err(error) = self.documents.save(&self.key, corpus) {
            tracing::warn!("the corpus was not saved: {error:#}");
        }
    }
}

//! What one iteration reads from memory, as a value that can be sent to another machine.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::log::{self, LOG_FILE};
use super::{Memory, RepoKnowledge, dismissals, format};
use crate::domain::{Dismissal, Iteration, Pattern, Provenance};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    patterns: Vec<Pattern>,
    iterations: Vec<Iteration>,
    dismissals: Vec<Dismissal>,
    pub knowledge: RepoKnowledge,
}

impl Memory {
    /// Its history is as bounded as the index's.
    pub fn snapshot(&self, repo: &str) -> Result<Snapshot> {
        let mut patterns = self.patterns().all(None)?;
        patterns.retain(|pattern| pattern.provenance != Provenance::Starter);
        let mut iterations = Vec::new();
        if let Some((index, mut log)) = self.history().index(repo)? {
            let tried = index.tried.iter().map(|(_, byte)| byte);
            for byte in BTreeSet::from_iter(tried.chain(&index.recent)) {
                iterations.extend(log.iteration_at(*byte)?);
            }
        }
        Ok(Snapshot {
            patterns,
            iterations,
            dismissals: self.findings().dismissals(Some(repo))?,
            knowledge: self.knowledge().load(repo)?.unwrap_or_default().take_learned(),
        })
    }

    /// Fills a new memory that nothing else uses yet.
    pub fn plant(&self, repo: &str, snapshot: &Snapshot) -> Result<()> {
        self.check(repo)?;
        self.patterns().adopt(&snapshot.patterns)?;
        let line = |iteration| Ok(format!("{}\n", format::stamp(iteration)?));
        let lines = snapshot.iterations.iter().map(line).collect::<Result<String>>()?;
        log::append(&self.store.repo_folder(repo).join(LOG_FILE), &lines)?;
        for dismissal in &snapshot.dismissals {
            dismissals::add(&self.store, dismissal)?;
        }
        self.knowledge().learn(repo, &snapshot.knowledge)
    }
}

//! What each workflow is doing now, for a front end to show.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::mutex::locked;

#[derive(Debug, Clone, Default)]
pub struct ProgressRow {
    pub iteration: u64,
    /// `None` under `--forever`.
    pub iterations: Option<u64>,
    pub stage: String,
    pub schedules: u64,
    /// The ids of the findings so far.
    pub findings: BTreeSet<String>,
}

/// One row for each target or sample.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<Mutex<BTreeMap<String, ProgressRow>>>);

impl Progress {
    pub fn update(&self, row: &str, change: impl FnOnce(&mut ProgressRow)) {
        let mut rows = locked(&self.0);
        change(rows.entry(row.to_owned()).or_default());
    }

    pub fn stage(&self, row: &str, stage: &str) {
        tracing::debug!("{row}: {stage}");
        self.update(row, |row| stage.clone_into(&mut row.stage));
    }

    pub fn rows(&self) -> BTreeMap<String, ProgressRow> {
        locked(&self.0).clone()
    }
}

//! Every iteration that was run, and what the next one should know of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::history_index::{HistoryIndex, INDEX_FILE, Rejection};
use super::log::{self, LOG_FILE, LogReader};
use super::store::{Area, Store};
use super::{disk, dismissals, format, similarity};
use crate::domain::{Iteration, Scenario};

pub(super) const TRANSCRIPTS: &str = "transcripts";

#[derive(Debug, Clone)]
pub struct History {
    pub(super) store: Store,
}

/// A target's hunts so far, in bounded size. Lists have their oldest item first.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct HistorySummary {
    pub iterations: u64,
    /// The last iterations that had a scenario.
    pub recent: Vec<Iteration>,
    pub rejected: Vec<Rejection>,
    /// How often each component was tried.
    pub components: BTreeMap<String, u64>,
}

pub(super) fn transcript_path(repo_folder: &Path, iteration_id: &str) -> PathBuf {
    repo_folder.join(TRANSCRIPTS).join(disk::safe_name(iteration_id) + ".json")
}

impl History {
    /// Durable on return. A `null` transcript gets no file.
    pub fn record(&self, iteration: &Iteration, transcript: &Value) -> Result<()> {
        let folder = self.store.repo_folder(&iteration.repo);
        let mut line = format::stamp(iteration)?;
        self.store.scrubber.json(&mut line);

        let _lock = self.store.lock(Area::History)?;
        // Refuses a log that a newer Agora has written to.
        self.refresh(&folder)?;
        if !transcript.is_null() {
            let file = json!({"iteration": iteration.id, "transcript": transcript});
            self.store.save(&transcript_path(&folder, &iteration.id), &file, None)?;
        }
        log::append(&folder.join(LOG_FILE), &format!("{line}\n"))?;
        self.refresh(&folder)
    }

    /// Visits every iteration of every target, holding one at a time.
    pub fn each(&self, mut visit: impl FnMut(Iteration)) -> Result<()> {
        self.store.repo_folders(None)?.iter().try_for_each(|folder| {
            log::scan(&self.store, &folder.join(LOG_FILE), |iteration, _| {
                visit(iteration);
                Ok(())
            })
        })
    }

    /// Takes the same time however long the history is.
    pub fn summary(&self, repo: &str) -> Result<HistorySummary> {
        self.heal(repo)?;
        self.peek(repo)
    }

    /// The summary, without saving an index that had to be rebuilt.
    pub fn peek(&self, repo: &str) -> Result<HistorySummary> {
        let Some((index, mut log)) = self.index(repo)? else {
            return Ok(HistorySummary::default());
        };
        let recent = index.recent.iter().filter_map(|byte| log.iteration_at(*byte).transpose());
        Ok(HistorySummary {
            iterations: index.iterations,
            recent: recent.collect::<Result<_>>()?,
            rejected: index.rejected.into(),
            components: index.components.into_iter().collect(),
        })
    }

    /// The name of a dismissed or recently tried scenario that `scenario` repeats.
    ///
    /// A memory that cannot be read turns nothing away.
    pub fn near_duplicate(&self, repo: &str, scenario: &Scenario) -> Option<String> {
        let dismissed = dismissals::of_repo(&self.store, repo).unwrap_or_default();
        if let Some(known) = dismissed.iter().find(|d| similarity::was_dismissed(scenario, d)) {
            return Some(known.scenario.clone());
        }
        let (index, mut log) = self.index(repo).ok()??;
        let key = similarity::duplicate_key(scenario);
        let candidates = index.tried.iter().rev().filter(|(theirs, _)| *theirs == key);
        candidates
            .filter_map(|(_, byte)| log.iteration_at(*byte).ok()??.scenario)
            .find(|earlier| similarity::repeats(scenario, earlier))
            .map(|earlier| earlier.name)
    }

    pub(super) fn index(&self, repo: &str) -> Result<Option<(HistoryIndex, LogReader)>> {
        let folder = self.store.repo_folder(repo);
        let Some(mut log) = LogReader::open(&folder.join(LOG_FILE))? else { return Ok(None) };
        let (index, _) = HistoryIndex::current(&folder.join(INDEX_FILE), &mut log)?;
        if let Some(line) = index.first_damaged_line {
            log::warn_damaged_line(&self.store, &folder.join(LOG_FILE), line);
        }
        Ok(Some((index, log)))
    }

    /// Takes the lock only where the saved index is behind.
    fn heal(&self, repo: &str) -> Result<()> {
        let folder = self.store.repo_folder(repo);
        if let Some(index) = newer_index(&folder)?
            && let Ok(_lock) = self.store.lock(Area::History)
        {
            self.keep(&folder, &index);
        }
        Ok(())
    }

    /// Brings the saved index up to the log's end. The caller holds the lock.
    pub(super) fn refresh(&self, folder: &Path) -> Result<()> {
        if let Some(index) = newer_index(folder)? {
            self.keep(folder, &index);
        }
        Ok(())
    }

    /// An index that cannot be saved costs time and loses nothing.
    fn keep(&self, folder: &Path, index: &HistoryIndex) {
        if let Err(error) = self.store.save(&folder.join(INDEX_FILE), index, None) {
            tracing::debug!("the history's index is not saved: {error}");
        }
    }
}

/// The index of the whole log, if the saved one is not that.
fn newer_index(folder: &Path) -> Result<Option<HistoryIndex>> {
    let Some(mut log) = LogReader::open(&folder.join(LOG_FILE))? else { return Ok(None) };
    let (index, changed) = HistoryIndex::current(&folder.join(INDEX_FILE), &mut log)?;
    Ok(changed.then_some(index))
}

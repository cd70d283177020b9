//! Adds another history's iterations to one of this home's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::domain::Iteration;
use crate::memory::format;
use crate::memory::history::transcript_path;
use crate::memory::log::{self, LOG_FILE};
use crate::memory::store::Store;

/// Lines are appended in batches of about this size, since each append waits for the disk.
const BATCH_BYTES: usize = 1 << 20;

/// Appends to one history the iterations that it lacks. Its user holds the history's lock.
pub struct Appender<'a> {
    store: &'a Store,
    pub folder: PathBuf,
    known: HashSet<String>,
    batch: String,
    pub added: u64,
}

impl<'a> Appender<'a> {
    pub fn open(store: &'a Store, folder: PathBuf) -> Result<Self> {
        let mut known = HashSet::new();
        log::scan(store, &folder.join(LOG_FILE), |iteration, _| {
            known.insert(iteration.id);
            Ok(())
        })?;
        Ok(Self { store, folder, known, batch: String::new(), added: 0 })
    }

    pub fn add(
        &mut self,
        iteration: &Iteration,
        mut line: Value,
        source_folder: &Path,
    ) -> Result<()> {
        if !self.known.insert(iteration.id.clone()) {
            return Ok(());
        }
        let theirs = transcript_path(source_folder, &iteration.id);
        let ours = transcript_path(&self.folder, &iteration.id);
        if let Some((_, transcript)) =
            self.store.sound(&theirs, format::read::<IgnoredAny>(&theirs)?)
            && !ours.exists()
        {
            self.store.save(&ours, &transcript, None)?;
        }
        self.store.scrubber.json(&mut line);
        self.batch += &format!("{line}\n");
        self.added += 1;
        if self.batch.len() >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        match std::mem::take(&mut self.batch).as_str() {
            "" => Ok(()),
            lines => log::append(&self.folder.join(LOG_FILE), lines),
        }
    }
}

//! A node's storage: one copy that the library reads, and one that survives a crash.

use std::rc::Rc;

use raft::prelude::*;
use raft::{Error, StorageError};

use crate::delays::Delays;
use crate::machine::Machine;

/// What one `Ready` asks to have stored.
#[derive(Default)]
pub struct Write {
    pub snapshot: Option<Machine>,
    pub entries: Vec<Entry>,
    pub hard_state: Option<HardState>,
}

#[derive(Clone, Default)]
pub struct Store {
    pub hard_state: HardState,
    /// The index and term of the entry before `entries`.
    pub base: (u64, u64),
    pub entries: Vec<Entry>,
    pub machine: Machine,
    pub delays: Rc<Delays>,
}

impl Store {
    pub fn write(&mut self, write: &Write) {
        if let Some(machine) = write.snapshot {
            self.base = (machine.index, machine.term);
            self.entries.clear();
            self.machine = machine;
        }
        self.append(&write.entries);
        if let Some(hard_state) = &write.hard_state {
            self.hard_state = hard_state.clone();
        }
    }

    pub fn append(&mut self, entries: &[Entry]) {
        if let Some(first) = entries.first() {
            self.entries.truncate(first.index.saturating_sub(self.base.0 + 1) as usize);
            self.entries.extend_from_slice(entries);
        }
    }

    pub fn compact(&mut self, through: u64) {
        let count = (through.saturating_sub(self.base.0) as usize).min(self.entries.len());
        if let Some(last) = self.entries.drain(..count).next_back() {
            self.base = (last.index, last.term);
        }
    }

    fn last(&self) -> u64 {
        self.base.0 + self.entries.len() as u64
    }
}

impl Storage for Store {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), self.machine.conf_state()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        #[cfg(feature = "entries-context")] context: raft::GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.base.0 {
            return Err(Error::Store(StorageError::Compacted));
        }
        if high > self.last() + 1 || low > high {
            return Err(Error::Store(StorageError::Unavailable));
        }
        // Only applied entries have left the cache.
        #[cfg(feature = "entries-context")]
        if self.delays.fetches_slowly.get() && context.can_async() && low <= self.machine.index {
            self.delays.fetches.borrow_mut().push_back(context);
            return Err(Error::Store(StorageError::LogTemporarilyUnavailable));
        }
        let first = self.base.0 + 1;
        let mut entries = self.entries[(low - first) as usize..(high - first) as usize].to_vec();
        raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match index.checked_sub(self.base.0) {
            None => Err(Error::Store(StorageError::Compacted)),
            Some(0) => Ok(self.base.1),
            Some(offset) => match self.entries.get(offset as usize - 1) {
                Some(entry) => Ok(entry.term),
                None => Err(Error::Store(StorageError::Unavailable)),
            },
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.0 + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    fn snapshot(
        &self,
        request_index: u64,
        #[cfg(feature = "snapshot-recipient")] _: u64,
    ) -> raft::Result<Snapshot> {
        // One from before the log's start would leave a gap.
        let made = self.delays.snapshot(self.machine, request_index.max(self.base.0));
        made.map(Machine::to_snapshot)
            .ok_or(Error::Store(StorageError::SnapshotTemporarilyUnavailable))
    }
}

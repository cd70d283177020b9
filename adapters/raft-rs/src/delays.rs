//! What a store cannot hand over at once: snapshots, and entries that have left its cache.

use std::cell::Cell;
#[cfg(feature = "entries-context")]
use std::{cell::RefCell, collections::VecDeque};

use crate::machine::Machine;

#[derive(Default)]
pub struct Delays {
    pub has_slow_snapshots: bool,
    begun: Cell<Option<Machine>>,
    pub fetches_slowly: Cell<bool>,
    #[cfg(feature = "entries-context")]
    pub fetches: RefCell<VecDeque<raft::GetEntriesContext>>,
}

impl Delays {
    /// A slow snapshot is begun by one call, and returned by the next if it is recent enough.
    pub fn snapshot(&self, current: Machine, least_index: u64) -> Option<Machine> {
        let made = if self.has_slow_snapshots { self.begun.take() } else { Some(current) };
        let made = made.filter(|machine| machine.index >= least_index.max(1));
        if made.is_none() {
            self.begun.set(Some(current));
        }
        made
    }
}

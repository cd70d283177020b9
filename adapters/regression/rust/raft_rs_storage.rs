//! What a raft-rs node stores.

/// What one `Ready` asks to have stored, and the messages that wait for that.
#[derive(Clone, Default)]
struct Update {
    snapshot: Option<Machine>,
    entries: Vec<Entry>,
    hard_state: Option<HardState>,
    must_sync: bool,
    then: Vec<Message>,
    number: u64,
}

/// The replicated application. It knows only how far it has got, and its members.
#[derive(Clone, Default)]
struct Machine {
    index: u64,
    term: u64,
    members: ConfState,
    /// A removed id is never used again.
    retired: Vec<u64>,
}

impl Machine {
    fn in_snapshot(snapshot: &Snapshot) -> Self {
        let (metadata, retired) =
            (snapshot.get_metadata(), snapshot.data.iter().map(|&id| id.into()).collect());
        Self {
            index: metadata.index,
            term: metadata.term,
            members: metadata.get_conf_state().clone(),
            retired,
        }
    }

    fn all_members(&self) -> Vec<u64> {
        let m = &self.members;
        [&m.voters[..], &m.voters_outgoing, &m.learners, &m.learners_next].concat()
    }

    /// Refuses a change that leaves no voter, or that brings back a removed id.
    fn accepts(&self, change: &ConfChangeV2) -> bool {
        let mut voters = self.members.voters.clone();
        for single in change.get_changes() {
            voters.retain(|&id| id != single.node_id);
            match single.change_type {
                ConfChangeType::RemoveNode => {}
                _ if self.retired.contains(&single.node_id) => return false,
                ConfChangeType::AddNode => voters.push(single.node_id),
                ConfChangeType::AddLearnerNode => {}
            }
        }
        !voters.is_empty()
    }

    fn adopt(&mut self, mut members: ConfState) {
        for ids in [
            &mut members.voters,
            &mut members.voters_outgoing,
            &mut members.learners,
            &mut members.learners_next,
        ] {
            ids.sort_unstable();
        }
        let before = self.all_members();
        self.members = members;
        let after = self.all_members();
        self.retired.extend(before.into_iter().filter(|id| !after.contains(id)));
    }

    fn to_event(&self, kind: &'static str) -> Event {
        let (voters, outgoing) =
            (self.members.voters.clone(), self.members.voters_outgoing.clone());
        Event { index: self.index, term: self.term, voters, outgoing, ..Event::of(kind) }
    }
}

/// Tells the library that entries have been fetched.
type Fetch = Box<dyn FnOnce(&mut RawNode<Store>)>;

/// What a store cannot hand over at once: snapshots, and entries that have left its cache.
#[derive(Default)]
struct Delays {
    has_slow_snapshots: bool,
    begun: Cell<Option<Machine>>,
    fetches_slowly: Cell<bool>,
    fetches: RefCell<VecDeque<Fetch>>,
}

/// A node has two: one that the library reads, and one that survives a crash.
#[derive(Clone, Default)]
struct Store {
    hard_state: HardState,
    /// The index and term of the entry before `entries`.
    base: (u64, u64),
    entries: Vec<Entry>,
    machine: Machine,
    delays: Rc<Delays>,
}

impl Store {
    fn install(&mut self, machine: Machine) {
        (self.base, self.entries) = ((machine.index, machine.term), Vec::new());
        self.machine = machine;
    }

    fn save(&mut self, u: &Update) {
        u.snapshot.iter().for_each(|machine| self.install(machine.clone()));
        if let Some(first) = u.entries.first() {
            self.entries.retain(|entry| entry.index < first.index);
            self.entries.extend(u.entries.clone());
        }
        u.hard_state.iter().for_each(|state| self.hard_state = state.clone());
    }

    fn drop_entries(&mut self, through: u64) {
        while self.base.0 < through && !self.entries.is_empty() {
            let entry = self.entries.remove(0);
            self.base = (entry.index, entry.term);
        }
    }
}

impl Storage for Store {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), self.machine.members.clone()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        #[cfg(feature = "entries-context")] context: raft::GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let first = low.checked_sub(self.base.0 + 1).ok_or(StorageError::Compacted)?;
        let range = first as usize..high.saturating_sub(self.base.0 + 1) as usize;
        let mut entries = self.entries.get(range).ok_or(StorageError::Unavailable)?.to_vec();
        #[cfg(feature = "entries-context")]
        if self.delays.fetches_slowly.get() && context.can_async() && low <= self.machine.index {
            self.delays
                .fetches
                .borrow_mut()
                .push_back(Box::new(move |raw| raw.on_entries_fetched(context)));
            return Err(StorageError::LogTemporarilyUnavailable.into());
        }
        raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        Ok(match index.checked_sub(self.base.0).ok_or(StorageError::Compacted)? {
            0 => self.base.1,
            nth => self.entries.get(nth as usize - 1).ok_or(StorageError::Unavailable)?.term,
        })
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.0 + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.base.0 + self.entries.len() as u64)
    }

    /// A slow snapshot is begun by one call, and returned by the next if it is recent enough.
    fn snapshot(
        &self,
        request_index: u64,
        #[cfg(feature = "snapshot-recipient")] _to: u64,
    ) -> raft::Result<Snapshot> {
        let made = if self.delays.has_slow_snapshots {
            self.delays.begun.take()
        } else {
            Some(self.machine.clone())
        };
        let Some(machine) = made.filter(|made| made.index >= request_index.max(self.base.0).max(1))
        else {
            self.delays.begun.set(Some(self.machine.clone()));
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        };
        let data = machine.retired.iter().map(|&id| id as u8).collect::<Vec<_>>().into();
        let mut snapshot = Snapshot { data, ..Snapshot::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (machine.index, machine.term);
        metadata.set_conf_state(machine.members);
        Ok(snapshot)
    }
}

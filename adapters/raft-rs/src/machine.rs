//! The replicated application, and how its values are written in the library's types.

use agora_sdk::{ids, Change, Checkpoint, Members};
use protobuf::Message as _;
use raft::prelude::*;

#[derive(Clone, Copy, Default)]
pub struct Machine {
    pub index: u64,
    pub term: u64,
    pub members: Members,
    /// An id is never used again once it has been removed.
    pub retired: u8,
}

impl Machine {
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { position: self.index, round: self.term, members: self.members }
    }

    /// The decision rests on replicated state alone, so every node makes the same one.
    pub fn accepts(&self, Change { voters, learners, removed, .. }: Change) -> bool {
        (self.members.voters | voters) & !learners & !removed != 0
            && (voters | learners) & self.retired == 0
    }

    pub fn adopt(&mut self, state: &ConfState) {
        let before = self.members.all();
        let set = |ids: &[u64]| ids.iter().fold(0, |set, id| set | 1 << id);
        self.members = Members {
            voters: set(&state.voters),
            outgoing: set(&state.voters_outgoing),
            learners: set(&state.learners),
            next_learners: set(&state.learners_next),
            leaves_joint: state.auto_leave,
        };
        self.retired |= before & !self.members.all();
    }

    pub fn conf_state(&self) -> ConfState {
        let list = |set: u8| ids(set).map(u64::from).collect();
        ConfState {
            voters: list(self.members.voters),
            voters_outgoing: list(self.members.outgoing),
            learners: list(self.members.learners),
            learners_next: list(self.members.next_learners),
            auto_leave: self.members.leaves_joint,
            ..Default::default()
        }
    }

    pub fn to_snapshot(self) -> Snapshot {
        let data = vec![self.retired].into();
        let mut snapshot = Snapshot { data, ..Snapshot::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.index, self.term);
        metadata.set_conf_state(self.conf_state());
        snapshot
    }

    pub fn from_snapshot(snapshot: &Snapshot) -> Self {
        let metadata = snapshot.get_metadata();
        let mut machine = Self { index: metadata.index, term: metadata.term, ..Self::default() };
        machine.adopt(metadata.get_conf_state());
        machine.retired = snapshot.data.first().copied().unwrap_or_default();
        machine
    }
}

/// The number that a payload or a context holds, or 0.
pub fn number(bytes: &[u8]) -> u32 {
    bytes.try_into().map_or(0, u32::from_le_bytes)
}

pub fn value_of(entry: &Entry) -> u32 {
    match entry.get_entry_type() {
        EntryType::EntryNormal => number(&entry.data),
        _ => Change::from_bits(number(&entry.context)).value(),
    }
}

pub fn change_in(entry: &Entry) -> ConfChangeV2 {
    if entry.get_entry_type() == EntryType::EntryConfChangeV2 {
        return ConfChangeV2::parse_from_bytes(&entry.data).expect("a change that was proposed");
    }
    let old = ConfChange::parse_from_bytes(&entry.data).expect("a change that was proposed");
    let mut change = ConfChangeV2::default();
    change.changes.push(single(old.get_change_type(), old.node_id));
    change
}

pub fn single(change_type: ConfChangeType, node_id: u64) -> ConfChangeSingle {
    ConfChangeSingle { change_type, node_id, ..Default::default() }
}

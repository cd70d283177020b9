//! The replicated application, and how its values are written in the library's types.

use protobuf::Message as _;
use raft::prelude::*;

use crate::wire::{word, CHANGE_VALUE, PROBE_VALUE};

/// Each set of nodes has bit `id` set for each member.
#[derive(Clone, Copy, Default)]
pub struct Machine {
    pub index: u64,
    pub term: u64,
    /// Voters, outgoing voters, learners and next learners.
    pub members: [u8; 4],
    pub auto_leave: bool,
    /// An id is never used again once it has been removed.
    pub retired: u8,
    pub probed: bool,
}

pub fn ids(set: u8) -> impl Iterator<Item = u8> {
    (1..8).filter(move |id| set & (1 << id) != 0)
}

impl Machine {
    pub fn everyone(&self) -> u8 {
        self.members.iter().fold(0, |all, set| all | set)
    }

    pub fn packed_members(&self) -> u32 {
        u32::from_le_bytes(self.members)
    }

    pub fn apply(&mut self, entry: &Entry, value: u32) {
        (self.index, self.term) = (entry.index, entry.term);
        self.probed |= value & PROBE_VALUE != 0;
    }

    /// The decision rests on replicated state alone, so every node makes the same one.
    pub fn accepts(&self, change: u32) -> bool {
        let [add, demote, remove, _] = change.to_le_bytes();
        (self.members[0] | add) & !demote & !remove != 0 && (add | demote) & self.retired == 0
    }

    pub fn adopt(&mut self, state: &ConfState) {
        let before = self.everyone();
        let sets = [&state.voters, &state.voters_outgoing, &state.learners, &state.learners_next];
        self.members = sets.map(|ids| ids.iter().fold(0, |set, id| set | 1 << id));
        self.auto_leave = state.auto_leave;
        self.retired |= before & !self.everyone();
    }

    pub fn conf_state(&self) -> ConfState {
        let [voters, voters_outgoing, learners, learners_next] =
            self.members.map(|set| ids(set).map(u64::from).collect());
        let auto_leave = self.auto_leave;
        ConfState {
            voters,
            voters_outgoing,
            learners,
            learners_next,
            auto_leave,
            ..Default::default()
        }
    }

    pub fn to_snapshot(self) -> Snapshot {
        let data = vec![self.retired, self.probed.into()].into();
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
        if let [retired, probed] = snapshot.data[..] {
            (machine.retired, machine.probed) = (retired, probed != 0);
        }
        machine
    }
}

/// The number that a payload or a context holds, or 0.
pub fn number(bytes: &[u8]) -> u32 {
    if bytes.len() == 4 {
        word(bytes)
    } else {
        0
    }
}

pub fn value_of(entry: &Entry) -> u32 {
    match entry.get_entry_type() {
        EntryType::EntryNormal => number(&entry.data),
        _ => CHANGE_VALUE | number(&entry.context),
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

fn single(change_type: ConfChangeType, node_id: u64) -> ConfChangeSingle {
    ConfChangeSingle { change_type, node_id, ..Default::default() }
}

pub fn propose_change<S: Storage>(raw: &mut RawNode<S>, change: u32) -> raft::Result<()> {
    let [add, demote, remove, style] = change.to_le_bytes();
    let parts = [
        (add, ConfChangeType::AddNode),
        (demote, ConfChangeType::AddLearnerNode),
        (remove, ConfChangeType::RemoveNode),
    ];
    let changes: Vec<_> = parts
        .iter()
        .flat_map(|&(set, kind)| ids(set).map(move |id| single(kind, id.into())))
        .collect();
    let context = change.to_le_bytes().to_vec();
    if let (0, [only]) = (style, &changes[..]) {
        let (change_type, node_id) = (only.change_type, only.node_id);
        return raw.propose_conf_change(
            context,
            ConfChange { change_type, node_id, ..Default::default() },
        );
    }
    let transition = match style {
        2 if !changes.is_empty() => ConfChangeTransition::Implicit,
        3 if !changes.is_empty() => ConfChangeTransition::Explicit,
        _ => ConfChangeTransition::Auto,
    };
    raw.propose_conf_change(
        context,
        ConfChangeV2 { transition, changes: changes.into(), ..Default::default() },
    )
}

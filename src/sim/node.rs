//! One node as its events describe it.

use std::ops::Range;

use super::trace::{Entry, Image, Members, Message, Role, Sort, State};

#[derive(Debug, Clone, Default)]
pub struct Log {
    /// The index of the last entry that a snapshot stands for.
    pub base: u32,
    base_term: u32,
    entries: Vec<Entry>,
}

impl Log {
    pub fn last(&self) -> u32 {
        self.base + self.entries.len() as u32
    }

    /// `index` is after the base, and at most one past the end.
    pub fn put(&mut self, index: u32, entry: Entry) {
        self.entries.truncate((index - self.base - 1) as usize);
        self.entries.push(entry);
    }

    pub fn get(&self, index: u32) -> Option<Entry> {
        self.entries.get(index.checked_sub(self.base + 1)? as usize).copied()
    }

    pub fn term(&self, index: u32) -> Option<u32> {
        if index == self.base { Some(self.base_term) } else { Some(self.get(index)?.term) }
    }

    /// The term and index of the last entry, which order logs by how new they are.
    pub fn tip(&self) -> (u32, u32) {
        (self.entries.last().map_or(self.base_term, |entry| entry.term), self.last())
    }

    /// Whether a committed entry is here, or behind the snapshot.
    pub fn holds(&self, index: u32, entry: Entry) -> bool {
        index <= self.base || self.get(index) == Some(entry)
    }

    pub fn changes(&self, indexes: Range<u32>) -> impl Iterator<Item = Entry> {
        let indexes = indexes.start..indexes.end.min(self.last() + 1);
        indexes.filter_map(|index| self.get(index)).filter(|entry| entry.is_change())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub up: bool,
    /// Started, with its state not yet reported.
    pub starting: bool,
    pub state: State,
    pub log: Log,
    pub applied: u32,
    pub members: Members,
    /// The memberships that it has left since its last state: a decision may have rested on any.
    pub earlier_members: Vec<Members>,
    /// Its log up to here has been compared with the committed one.
    pub compared: u32,
    /// The last term in which it gave a vote, and to whom.
    pub promise: (u32, u8),
    /// The last term in which it asked for votes, and the last before it restarted.
    pub campaigned: u32,
    pub campaigned_before_restart: u32,
    /// The last term in which it sent entries.
    pub led: u32,
    pub awaits_snapshot: bool,
    /// Whether it had asked for the last snapshot that it installed.
    pub had_asked: bool,
    /// The term and index of the furthest entry that it has acknowledged to a leader.
    pub acked: (u32, u32),
    /// For each peer, the term and index of the furthest acknowledgement that has arrived.
    pub acks: [(u32, u32); 8],
    /// For each peer, one more than the number of its last message that arrived and was not from an earlier term.
    pub heard: [usize; 8],
    /// The last term in which it was given votes, and by whom.
    pub votes: (u32, u8),
    /// For each term, the last index that was ever durable here. Term 0 stands for snapshots.
    pub stored: Vec<(u32, u32)>,
    /// The message that it is answering, unless it is slow and may be answering several.
    pub input: Option<Message>,
    pub unsynced: bool,
    pub stalled: u8,
    /// Whether, in its current term, a read request has reached it twice.
    pub repeated_read: bool,
    /// The most that any read which has reached it must see.
    pub must_see: u32,
    pub probe_applied: bool,
    pub probe_answered: bool,
}

impl Node {
    pub fn leads(&self) -> bool {
        self.up && self.state.role == Role::Leader
    }

    /// The furthest index at which the message that it is answering shows its log to be the leader's.
    pub fn vouched(&self) -> Option<u32> {
        let Message { sort, index, detail, .. } = self.input?;
        let end = match sort {
            Sort::Append => index.saturating_add(detail),
            Sort::Snapshot => index,
            _ => return None,
        };
        Some(end.max(self.state.commit))
    }

    pub fn has_change_pending(&self) -> bool {
        self.log.changes(self.applied + 1..u32::MAX).next().is_some()
    }

    pub fn has_stored(&self, index: u32, term: u32) -> bool {
        self.stored.iter().any(|&(t, last)| (t == term || t == 0) && last >= index)
    }

    pub fn any_members(&self, test: impl Fn(Members) -> bool) -> bool {
        test(self.members) || self.earlier_members.iter().any(|&members| test(members))
    }

    pub fn adopt(&mut self, members: Members) {
        self.earlier_members.push(std::mem::replace(&mut self.members, members));
    }

    pub fn install(&mut self, image: Image) {
        (self.log.base, self.log.base_term) = (image.index, image.term);
        self.log.entries.clear();
        (self.applied, self.compared) = (image.index, image.index);
        self.awaits_snapshot = false;
        self.adopt(image.members);
    }
}

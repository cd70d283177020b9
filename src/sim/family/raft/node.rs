//! The checker's model of one node, rebuilt from the events of a trace.

use std::ops::Range;

use super::event::{LogEntry, MessageKind, NodeState, RaftMessage, RaftRole, SnapshotMeta};
use crate::sim::adapter::event::Membership;

#[derive(Debug, Clone, Default)]
pub struct RaftLog {
    /// The index of the last entry that a snapshot stands for.
    pub base: u32,
    base_term: u32,
    entries: Vec<LogEntry>,
}

impl RaftLog {
    pub fn last(&self) -> u32 {
        self.base + self.entries.len() as u32
    }

    /// `index` is after the base, and at most one past the end.
    #[inline]
    pub fn put(&mut self, index: u32, entry: LogEntry) {
        self.entries.truncate((index - self.base - 1) as usize);
        self.entries.push(entry);
    }

    #[inline]
    pub fn get(&self, index: u32) -> Option<LogEntry> {
        self.entries.get(index.checked_sub(self.base + 1)? as usize).copied()
    }

    #[inline]
    pub fn term(&self, index: u32) -> Option<u32> {
        if index == self.base { Some(self.base_term) } else { Some(self.get(index)?.term) }
    }

    /// The term and index of the last entry. Raft compares these to tell which log is more up to
    /// date.
    #[inline]
    pub fn last_position(&self) -> (u32, u32) {
        (self.entries.last().map_or(self.base_term, |entry| entry.term), self.last())
    }

    /// Whether a committed entry is in the log, or covered by the snapshot.
    #[inline]
    pub fn holds(&self, index: u32, entry: LogEntry) -> bool {
        index <= self.base || self.get(index) == Some(entry)
    }

    pub fn changes(&self, indexes: Range<u32>) -> impl Iterator<Item = LogEntry> {
        let indexes = indexes.start..indexes.end.min(self.last() + 1);
        indexes.filter_map(|index| self.get(index)).filter(|entry| entry.is_change())
    }
}

/// The last term in which a node was given votes, and by whom.
#[derive(Debug, Clone, Copy, Default)]
pub struct Votes {
    pub term: u32,
    voters: u8,
}

impl Votes {
    pub fn add(&mut self, voter: u8, term: u32) {
        if term >= self.term {
            *self = Self { term, voters: self.in_term(term) | 1 << voter };
        }
    }

    pub fn in_term(self, term: u32) -> u8 {
        if self.term == term { self.voters } else { 0 }
    }
}

#[derive(Debug, Clone, Default)]
pub struct RaftNode {
    /// As in the history, but at hand for the rules that run on every event.
    pub up: bool,
    /// Started, with its state not yet reported.
    pub starting: bool,
    pub state: NodeState,
    pub log: RaftLog,
    pub applied: u32,
    pub members: Membership,
    /// The memberships that it has left since it last reported its state. It may have made a
    /// decision under any of them.
    pub earlier_members: Vec<Membership>,
    /// How many reads had begun when it last changed its members.
    pub reads_before_members: usize,
    /// Its log up to here has been compared with the committed one.
    pub checked_through: u32,
    /// The last term in which it gave a vote, and to whom.
    pub last_vote: (u32, u8),
    /// Its term, if it began that by campaigning. This is no `last_vote`, since a node may lose its
    /// own vote along with the term.
    pub own_vote_term: Option<u32>,
    /// The last term in which it asked for votes, and the last before it restarted.
    pub last_campaign_term: u32,
    pub campaign_term_before_restart: u32,
    /// The last term in which it sent entries.
    pub last_append_term: u32,
    /// In any life.
    pub has_crashed_in_write: bool,
    /// In any life.
    pub highest_commit: u32,
    pub awaits_snapshot: bool,
    /// Whether it has ever asked for one, in any life.
    pub asked_for_snapshot: bool,
    /// How many it has sent to each peer, since healing began.
    pub heartbeats: [u32; 8],
    /// How often, since then, it has refused a candidate with a newer log while it had a vote to give.
    pub needless_refusals: u32,
    /// Whether it had asked for the last snapshot that it installed.
    pub snapshot_was_requested: bool,
    /// The term and index of the furthest entry that it has acknowledged to a leader.
    pub acked: (u32, u32),
    /// For each peer, the term and index of the furthest acknowledgement that has arrived.
    pub acks: [(u32, u32); 8],
    /// For each peer, one more than the number of its last message that arrived, not counting those
    /// from an earlier term.
    pub last_heard: [usize; 8],
    pub votes: Votes,
    /// For each term, the last index that was ever durable here. Term 0 stands for snapshots.
    pub stored: Vec<(u32, u32)>,
    /// The message that it is handling. `None` while it is stalled, when its output may answer
    /// several.
    pub input: Option<RaftMessage>,
    pub unsynced: bool,
    /// Unlike the history's, it outlasts the start of a recovery, in which a node may still report
    /// what it decided while it was stalled.
    pub stalled: u8,
    /// Whether, since its last campaign, a read request has reached it twice.
    pub repeated_read: bool,
    /// The highest `min_index` of the reads that have reached it.
    pub min_index: u32,
    pub probe_applied: bool,
    pub probe_answered: bool,
}

impl RaftNode {
    pub fn is_leader(&self) -> bool {
        self.up && self.state.role == RaftRole::Leader
    }

    /// The highest index up to which the message that it is handling proves that its log matches
    /// the leader's. For example, an append of 2 entries after index 5 proves 7.
    pub fn matched_index(&self) -> Option<u32> {
        let RaftMessage { kind, index, detail, .. } = self.input?;
        let end = match kind {
            MessageKind::Append => index.saturating_add(detail),
            MessageKind::Snapshot => index,
            _ => return None,
        };
        Some(end.max(self.state.commit))
    }

    pub fn has_change_pending(&self) -> bool {
        self.log.changes(self.applied + 1..u32::MAX).next().is_some()
    }

    #[inline]
    pub fn note_stored(&mut self, index: u32, term: u32) {
        match self.stored.iter_mut().rev().find(|(t, _)| *t == term) {
            Some((_, last)) => *last = index.max(*last),
            None => self.stored.push((term, index)),
        }
    }

    pub fn has_stored(&self, index: u32, term: u32) -> bool {
        self.stored.iter().any(|&(t, last)| (t == term || t == 0) && last >= index)
    }

    pub fn any_membership(&self, test: impl Fn(Membership) -> bool) -> bool {
        test(self.members) || self.earlier_members.iter().any(|&members| test(members))
    }

    pub fn adopt(&mut self, members: Membership) {
        self.earlier_members.push(std::mem::replace(&mut self.members, members));
    }

    pub fn install(&mut self, meta: SnapshotMeta) {
        (self.log.base, self.log.base_term) = (meta.index, meta.term);
        self.log.entries.clear();
        (self.applied, self.checked_through) = (meta.index, meta.index);
        self.awaits_snapshot = false;
        self.adopt(meta.members);
    }
}

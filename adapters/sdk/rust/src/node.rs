//! All that a replica can do outside itself.

use crate::network::Network;
use crate::wire::{event, packed, Trace};
use crate::{notes, Checkpoint, Label, Members, Replica, Setup, State};

/// Marks the writes and reads that probe a healed cluster.
pub const PROBE_VALUE: u32 = 1 << 30;

/// What the SDK knows of one life of a node.
#[derive(Default)]
pub struct Life {
    pub crashed: bool,
    /// It never starts again.
    pub is_last: bool,
    pub stalled: u8,
    /// The node crashes in the write that counts this down to zero.
    pub writes_left: u32,
    pub last_lands: bool,
    pub state: State,
    pub decided: u64,
    pub members: Members,
    /// The writes whose clients are waiting.
    pub waiting: Vec<u32>,
    /// Its latest read, until that is answered.
    pub open_read: Option<u32>,
    /// The first position at which it decided a probe, in any life. A node that has reached it has
    /// caught up, even through a snapshot.
    pub first_probe: Option<u64>,
    pub probe_answered: bool,
    /// Whether this life has decided a probe. Leaderless nodes share no positions, so only this
    /// shows that one has caught up.
    pub probe_decided: bool,
    /// Whether it has changed its state, or sent anything. Unlike in the Go SDK, a leader's messages
    /// count too, and stored schedules depend on that.
    pub has_reacted: bool,
}

/// A replica's way to the network, its disk and its clients. After a crash it does nothing.
pub struct Node<'a, R: Replica> {
    pub id: u8,
    pub setup: Setup,
    pub(crate) life: &'a mut Life,
    pub(crate) disk: &'a mut R::Disk,
    pub(crate) net: &'a mut Network<R::Body>,
    pub(crate) trace: &'a mut Trace,
}

impl<R: Replica> Node<'_, R> {
    pub(crate) fn record(&mut self, kind: u8, [peer, label]: [u8; 2], a: u64, b: u64, c: u32) {
        if !self.life.crashed {
            self.trace.record_notes(self.id);
            self.trace.record([kind, self.id, peer, label], a, b, c);
        }
    }

    pub fn send(&mut self, label: Label, body: R::Body) {
        if !self.life.crashed {
            self.life.has_reacted = true;
            let Label { to, kind, round, position, detail, .. } = label;
            self.record(event::SEND, [to, kind], round, position, detail);
            if self.trace.has_notes {
                self.trace.record_text(event::NOTE, self.id, notes::FIELDS, &R::describe(&body));
            }
            self.net.send(self.id, label, body);
        }
    }

    pub fn disk(&self) -> &R::Disk {
        self.disk
    }

    /// Makes one change to the disk, whole and durable. The node can crash here.
    pub fn write(&mut self, change: impl FnOnce(&mut R::Disk)) {
        if self.life.crashed {
            return;
        }
        let is_last = self.life.writes_left == 1;
        self.life.writes_left = self.life.writes_left.saturating_sub(1);
        if is_last {
            self.record(event::CRASH_IN_WRITE, [0, self.life.last_lands.into()], 0, 0, 0);
            self.life.crashed = true;
        }
        if !is_last || self.life.last_lands {
            change(self.disk);
        }
    }

    pub fn enter(&mut self, state: State) {
        self.life.has_reacted |=
            (state.name, state.round) != (self.life.state.name, self.life.state.round);
        self.life.state = state;
        self.record(event::STATE, [state.vote, state.name], state.round, state.commit, 0);
    }

    /// Reports that the library has handed over a value for good: a write's number, a change's
    /// value, or 0 for one of its own. Positions rise, and may leave gaps.
    pub fn decide(&mut self, position: u64, round: u64, value: u32) {
        self.life.decided = position;
        if value & PROBE_VALUE != 0 && !self.life.crashed {
            self.life.probe_decided = true;
            let first = self.life.first_probe.get_or_insert(position);
            *first = position.min(*first);
        }
        self.record(event::DECIDE, [0, 0], position, round, value);
    }

    /// Reports that a snapshot has replaced the node's state.
    pub fn restore(&mut self, Checkpoint { position, round, members }: Checkpoint) {
        (self.life.decided, self.life.members) = (position, members);
        self.record(event::RESTORE, [0, 0], position, round, packed(members));
    }

    /// As it last reported them, in a checkpoint or with `adopt`.
    pub fn members(&self) -> Members {
        self.life.members
    }

    /// Reports the membership that the node now goes by.
    pub fn adopt(&mut self, members: Members) {
        self.life.members = members;
        self.record(event::MEMBERS, [0, 0], self.life.decided, 0, packed(members));
    }

    /// Reports that the node has bound itself to one value for a kind of message, a round and a
    /// position.
    pub fn vote(&mut self, kind: u8, round: u64, position: u64, value: u32) {
        self.record(event::VOTE, [0, kind], round, position, value);
    }

    /// Tells a write's client, if it waits at this node, where the write was decided.
    pub fn acknowledge(&mut self, write: u32, position: u64) {
        if let Some(at) = self.life.waiting.iter().position(|&waiting| waiting == write) {
            self.life.waiting.remove(at);
            self.record(event::ACKNOWLEDGE, [0, 0], position, 0, write);
        }
    }

    /// Serves a read from the node's state, once it has decided up to `position`.
    pub fn answer(&mut self, read: u32, position: u64) {
        self.life.open_read = self.life.open_read.filter(|&open| open != read);
        self.life.probe_answered |= read & PROBE_VALUE != 0;
        self.record(event::ANSWER, [0, 0], position, 0, read);
    }

    /// Gives a client an error. A refused write may still take effect.
    pub fn refuse(&mut self, request: u32, reason: &str) {
        if !self.life.crashed {
            self.trace.record_text(event::REFUSE, self.id, request, reason);
        }
    }

    /// Ends the node for good, as an application does once it has been removed.
    pub fn stop(&mut self) {
        if !self.life.crashed {
            self.record(event::STOP, [0, 0], 0, 0, 0);
            (self.life.crashed, self.life.is_last) = (true, true);
        }
    }

    /// Reports an entry that replaces the log from its index on, for a manifest with `logs`.
    pub fn appended(&mut self, index: u64, term: u64, value: u32) {
        self.record(event::APPEND, [0, 0], index, term, value);
    }

    /// Reports that a term's entries are durable up to `index`, for a manifest with `logs`. Term 0
    /// stands for a snapshot.
    pub fn stored(&mut self, index: u64, term: u64) {
        self.record(event::STORED, [0, 0], index, term, 0);
    }
}

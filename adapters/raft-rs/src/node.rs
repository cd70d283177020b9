//! One running node: the loop around `RawNode` that the crate's documentation prescribes.

use std::collections::VecDeque;

use raft::prelude::*;
use raft::StateRole;

use crate::machine::{change_in, number, value_of, Machine};
use crate::network::Network;
use crate::store::{Store, Write};
use crate::wire::{event, option, stage, CHANGE_VALUE, PROBE_VALUE};

pub const ELECTION_TICKS: usize = 4;
/// Bounds the work after one input, should the library never run out of it.
const MAX_WORK: usize = 1000;
/// Two entries in a message, or six writes.
const QUOTA_BYTES: u64 = 24;

/// A write that the disk has not finished, and what waits for it.
struct Pending {
    write: Write,
    must_sync: bool,
    messages: Vec<Message>,
    number: u64,
    /// Without asynchronous writes, the `Ready` is held until it is stored.
    ready: Option<Ready>,
}

pub struct Node {
    id: u8,
    raw: RawNode<Store>,
    async_writes: bool,
    pub disk: Store,
    pub stalled: u8,
    pub probe_answered: bool,
    pending: VecDeque<Pending>,
    unsynced: Vec<Write>,
    committed: VecDeque<Entry>,
}

impl Node {
    pub fn start(id: u8, options: u32, disk: Store, net: &mut Network) -> Self {
        let on = |option| options & option != 0;
        let limit = |option| if on(option) { 0 } else { raft::NO_LIMIT };
        let quota = if on(option::SMALL_QUOTAS) { QUOTA_BYTES } else { raft::NO_LIMIT };
        let config = Config {
            id: id.into(),
            election_tick: ELECTION_TICKS,
            heartbeat_tick: 1,
            applied: disk.machine.index,
            pre_vote: on(option::PRE_VOTE),
            check_quorum: on(option::CHECK_QUORUM),
            batch_append: on(option::BATCH_APPENDS),
            skip_bcast_commit: on(option::LAZY_COMMIT),
            max_size_per_msg: limit(option::SMALL_MESSAGES).min(quota),
            max_uncommitted_size: quota,
            max_committed_size_per_ready: limit(option::SMALL_APPLIES),
            max_inflight_msgs: if on(option::NARROW_WINDOW) { 2 } else { 32 },
            ..Config::default()
        };
        let machine = disk.machine;
        net.trace.note(event::START, id, machine.index, machine.term, machine.packed_members());
        for entry in disk.entries.iter().filter(|entry| entry.index > machine.index) {
            net.trace.note(event::APPEND, id, entry.index, entry.term, value_of(entry));
        }
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let node = Self {
            id,
            raw: RawNode::new(&config, disk.clone(), &logger).expect("a valid configuration"),
            async_writes: on(option::ASYNC_WRITES),
            disk,
            stalled: 0,
            probe_answered: false,
            pending: VecDeque::new(),
            unsynced: Vec::new(),
            committed: VecDeque::new(),
        };
        node.report_state(net);
        node
    }

    pub fn machine(&self) -> &Machine {
        &self.raw.store().machine
    }

    /// The term in which this node leads, if it does.
    pub fn leads(&self) -> Option<u64> {
        (self.raw.raft.state == StateRole::Leader).then_some(self.raw.raft.term)
    }

    /// The library, once it may be called: not while a `Ready` is held or a snapshot half stored.
    pub fn library(&mut self, net: &mut Network) -> &mut RawNode<Store> {
        while self.pending.iter().any(|p| p.ready.is_some() || p.write.snapshot.is_some()) {
            self.finish_write(net);
        }
        &mut self.raw
    }

    pub fn receive(&mut self, message: Message, net: &mut Network) {
        self.library(net);
        if message.get_msg_type() == MessageType::MsgSnapshot {
            // A snapshot replaces the membership at once, so no older change may be applied after it.
            while self.work(stage::APPLY, net) {}
        }
        let _ = self.raw.step(message);
    }

    pub fn tick(&mut self, timeout: usize, net: &mut Network) {
        let raw = self.library(net);
        raw.raft.set_randomized_election_timeout(timeout);
        raw.tick();
    }

    pub fn request_snapshot(&mut self, net: &mut Network) {
        let raw = self.library(net);
        #[cfg(feature = "request-index")]
        let _ = raw.request_snapshot(raw.raft.raft_log.committed);
        #[cfg(not(feature = "request-index"))]
        let _ = raw.request_snapshot();
    }

    /// Saves the application's state, and drops all but `keep` of the entries that it covers.
    pub fn compact(&mut self, keep: u64, net: &mut Network) {
        while self.work(stage::DISK, net) {}
        self.sync(net);
        self.disk.machine = *self.machine();
        let through = self.disk.machine.index.saturating_sub(keep);
        self.disk.compact(through);
        self.raw.mut_store().compact(through);
    }

    /// Does all the work that is not stalled.
    pub fn run(&mut self, net: &mut Network) {
        for _ in 0..MAX_WORK {
            if !self.work(!self.stalled, net) {
                break;
            }
        }
    }

    /// Does one piece of work in one of `stages`, if there is any.
    pub fn work(&mut self, stages: u8, net: &mut Network) -> bool {
        let blocked =
            self.pending.back().is_some_and(|p| p.ready.is_some() || p.write.snapshot.is_some());
        if stages & stage::DISK != 0 && !self.pending.is_empty() {
            self.finish_write(net);
        } else if stages & stage::APPLY != 0 && !blocked && !self.committed.is_empty() {
            self.apply_next(net);
        } else if stages & stage::READY != 0 && !blocked && self.raw.has_ready() {
            self.take_ready(net);
        } else {
            return false;
        }
        true
    }

    fn take_ready(&mut self, net: &mut Network) {
        let mut ready = self.raw.ready();
        let write = Write {
            snapshot: (!ready.snapshot().is_empty())
                .then(|| Machine::from_snapshot(ready.snapshot())),
            entries: ready.take_entries(),
            hard_state: ready.hs().cloned(),
        };
        if let Some(new) = write.snapshot {
            net.trace.note(event::SNAPSHOT, self.id, new.index, new.term, new.packed_members());
        }
        for entry in &write.entries {
            net.trace.note(event::APPEND, self.id, entry.index, entry.term, value_of(entry));
        }
        if ready.hs().is_some() || ready.ss().is_some() {
            self.report_state(net);
        }
        for read in ready.read_states() {
            let id = number(&read.request_ctx);
            self.probe_answered |= id & PROBE_VALUE != 0;
            net.trace.note(event::READ_END, self.id, read.index, 0, id);
        }
        net.send(self.id, ready.take_messages());
        self.raw.mut_store().write(&write);
        self.committed.extend(ready.take_committed_entries());
        let (must_sync, number) = (ready.must_sync(), ready.number());
        let messages = ready.take_persisted_messages();
        let ready = if self.async_writes {
            self.raw.advance_append_async(ready);
            None
        } else {
            Some(ready)
        };
        self.pending.push_back(Pending { write, must_sync, messages, number, ready });
    }

    fn finish_write(&mut self, net: &mut Network) {
        let Some(done) = self.pending.pop_front() else { return };
        let snapshot = done.write.snapshot;
        self.unsynced.push(done.write);
        if done.must_sync {
            self.sync(net);
        }
        net.send(self.id, done.messages);
        match done.ready {
            Some(ready) => self.advance(ready, net),
            None => self.raw.on_persist_ready(done.number),
        }
        if let Some(snapshot) = snapshot {
            self.raw.advance_apply_to(snapshot.index);
        }
    }

    fn advance(&mut self, ready: Ready, net: &mut Network) {
        let mut light = self.raw.advance_append(ready);
        if let Some(commit) = light.commit_index() {
            let hard_state = &mut self.raw.mut_store().hard_state;
            hard_state.commit = commit;
            self.unsynced.push(Write { hard_state: Some(hard_state.clone()), ..Write::default() });
            self.report_state(net);
        }
        net.send(self.id, light.take_messages());
        self.committed.extend(light.take_committed_entries());
    }

    fn sync(&mut self, net: &mut Network) {
        for write in self.unsynced.drain(..) {
            self.disk.write(&write);
            if let Some(snapshot) = write.snapshot {
                net.trace.note(event::STORED, self.id, snapshot.index, 0, 0);
            }
            for run in write.entries.chunk_by(|a, b| a.term == b.term) {
                net.trace.note(event::STORED, self.id, run[run.len() - 1].index, run[0].term, 0);
            }
        }
    }

    fn apply_next(&mut self, net: &mut Network) {
        let Some(entry) = self.committed.pop_front() else { return };
        let value = value_of(&entry);
        net.trace.note(event::APPLY, self.id, entry.index, entry.term, value);
        if value & CHANGE_VALUE != 0 && self.machine().accepts(value) {
            if let Ok(state) = self.raw.apply_conf_change(&change_in(&entry)) {
                self.raw.mut_store().machine.adopt(&state);
                net.trace.note(
                    event::MEMBERS,
                    self.id,
                    entry.index,
                    0,
                    self.machine().packed_members(),
                );
            }
        }
        // Only now: the library may take a snapshot while it changes its members.
        self.raw.mut_store().machine.apply(&entry, value);
        self.raw.advance_apply_to(entry.index);
    }

    fn report_state(&self, net: &mut Network) {
        let raft = &self.raw.raft;
        let role = match raft.state {
            StateRole::Follower => 0,
            StateRole::PreCandidate => 1,
            StateRole::Candidate => 2,
            StateRole::Leader => 3,
        };
        let head = [event::STATE, self.id, raft.vote as u8, role];
        net.trace.record(head, raft.term, raft.raft_log.committed, 0);
    }
}

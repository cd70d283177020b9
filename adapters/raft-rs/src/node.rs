//! One running node: the loop around `RawNode` that the crate's documentation prescribes.

use std::collections::VecDeque;
use std::rc::Rc;

use agora_sdk::raft::{option, setup_of, state};
use agora_sdk::{stage, Change, State};
use raft::prelude::*;
use raft::StateRole;

use crate::config::{configure, ASYNC_FETCHES};
use crate::delays::Delays;
use crate::logging::logger;
use crate::machine::{change_in, number, value_of, Machine};
use crate::messages::send;
use crate::proposals::Proposer;
use crate::store::{Store, Write};

pub type Node<'a> = agora_sdk::Node<'a, RaftNode>;

/// A write that the disk has not finished, and what waits for it.
struct Pending {
    write: Write,
    must_sync: bool,
    messages: Vec<Message>,
    number: u64,
}

pub struct RaftNode {
    pub raw: RawNode<Store>,
    pub proposer: Proposer,
    async_writes: bool,
    pending: VecDeque<Pending>,
    /// Without asynchronous writes, the one pending `Ready` is held until it is stored.
    held: Option<Ready>,
    unsynced: Vec<Write>,
    committed: VecDeque<Entry>,
}

impl RaftNode {
    pub fn new(node: &mut Node) -> Self {
        let (setup, mut delays) = (setup_of(node.id, node.setup), Delays::default());
        delays.has_slow_snapshots = setup.has(option::SLOW_SNAPSHOTS);
        delays.fetches_slowly.set(setup.has(ASYNC_FETCHES));
        let disk = Store { delays: Rc::new(delays), ..node.disk().clone() };
        let config = Config { applied: disk.machine.index, ..configure(node.id, setup) };
        for entry in disk.entries.iter().filter(|entry| entry.index > disk.machine.index) {
            node.appended(entry.index, entry.term, value_of(entry));
        }
        let mut started = Self {
            raw: RawNode::new(&config, disk, &logger()).expect("a valid configuration"),
            proposer: Proposer::default(),
            async_writes: setup.has(option::ASYNC_WRITES),
            pending: VecDeque::new(),
            held: None,
            unsynced: Vec::new(),
            committed: VecDeque::new(),
        };
        started.assign_commit_groups(node);
        started.report_state(node);
        started
    }

    /// The library keeps these only in memory, and only for its members of the moment.
    fn assign_commit_groups(&mut self, node: &Node) {
        if node.setup.has(option::GROUP_COMMIT) {
            let groups: Vec<_> = (1..=node.setup.nodes.into()).map(|id| (id, id % 2 + 1)).collect();
            self.raw.raft.enable_group_commit(true);
            self.raw.raft.assign_commit_groups(&groups);
        }
    }

    /// The library may not be called while a `Ready` is held, or a snapshot is half stored.
    fn is_blocked(&self) -> bool {
        self.held.is_some() || self.pending.back().is_some_and(|it| it.write.snapshot.is_some())
    }

    /// The library, once it may be called.
    pub fn library(&mut self, node: &mut Node) -> &mut RawNode<Store> {
        while self.is_blocked() {
            self.finish_write(node);
        }
        &mut self.raw
    }

    /// Saves the application's state, and drops all but `keep` of the entries that it covers.
    pub fn compact(&mut self, keep: u64, node: &mut Node) {
        while self.work_once(stage::DISK, node) {}
        self.sync(node);
        let machine = self.raw.store().machine;
        let through = machine.index.saturating_sub(keep);
        node.write(|disk| {
            disk.machine = machine;
            disk.compact(through);
        });
        self.raw.mut_store().compact(through);
    }

    /// Does one piece of work in one of `stages`, if there is any.
    pub fn work_once(&mut self, stages: u8, node: &mut Node) -> bool {
        let blocked = self.is_blocked();
        if stages & stage::DISK != 0 && !self.pending.is_empty() {
            self.finish_write(node);
        } else if stages & stage::APPLY != 0 && !blocked && !self.committed.is_empty() {
            self.apply_next(node);
        } else if stages & stage::OUTPUT != 0 && !blocked && self.raw.has_ready() {
            self.take_ready(node);
        } else {
            return stages & stage::DISK != 0 && !blocked && self.finish_fetch();
        }
        true
    }

    #[cfg(feature = "entries-context")]
    fn finish_fetch(&mut self) -> bool {
        let Some(context) = self.raw.store().delays.fetches.borrow_mut().pop_front() else {
            return false;
        };
        self.raw.store().delays.fetches_slowly.set(false);
        self.raw.on_entries_fetched(context);
        self.raw.store().delays.fetches_slowly.set(true);
        true
    }

    #[cfg(not(feature = "entries-context"))]
    fn finish_fetch(&mut self) -> bool {
        false
    }

    fn take_ready(&mut self, node: &mut Node) {
        let mut ready = self.raw.ready();
        let write = Write {
            snapshot: (!ready.snapshot().is_empty())
                .then(|| Machine::from_snapshot(ready.snapshot())),
            entries: ready.take_entries(),
            hard_state: ready.hs().cloned(),
        };
        if let Some(new) = write.snapshot {
            node.restore(new.checkpoint());
        }
        for entry in &write.entries {
            node.appended(entry.index, entry.term, value_of(entry));
        }
        if ready.hs().is_some() || ready.ss().is_some() {
            self.report_state(node);
        }
        for read in ready.read_states() {
            node.answer(number(&read.request_ctx), read.index);
        }
        send(node, ready.take_messages());
        self.raw.mut_store().write(&write);
        self.committed.extend(ready.take_committed_entries());
        let (must_sync, number) = (ready.must_sync(), ready.number());
        let messages = ready.take_persisted_messages();
        if self.async_writes {
            self.raw.advance_append_async(ready);
        } else {
            self.held = Some(ready);
        }
        self.pending.push_back(Pending { write, must_sync, messages, number });
    }

    fn finish_write(&mut self, node: &mut Node) {
        let Some(done) = self.pending.pop_front() else { return };
        let snapshot = done.write.snapshot;
        self.unsynced.push(done.write);
        if done.must_sync {
            self.sync(node);
        }
        send(node, done.messages);
        match self.held.take() {
            Some(ready) => self.advance(ready, node),
            None => self.raw.on_persist_ready(done.number),
        }
        if let Some(snapshot) = snapshot {
            self.raw.advance_apply_to(snapshot.index);
            self.assign_commit_groups(node);
        }
    }

    fn advance(&mut self, ready: Ready, node: &mut Node) {
        let mut light = self.raw.advance_append(ready);
        if let Some(commit) = light.commit_index() {
            let hard_state = &mut self.raw.mut_store().hard_state;
            hard_state.commit = commit;
            self.unsynced.push(Write { hard_state: Some(hard_state.clone()), ..Write::default() });
            self.report_state(node);
        }
        send(node, light.take_messages());
        self.committed.extend(light.take_committed_entries());
    }

    fn sync(&mut self, node: &mut Node) {
        for write in self.unsynced.drain(..) {
            match &write {
                // The order of the crate's documentation: the entries, then the hard state.
                Write { snapshot: None, entries, hard_state: Some(state) }
                    if !entries.is_empty() =>
                {
                    node.write(|disk| disk.append(entries));
                    node.write(|disk| disk.hard_state = state.clone());
                }
                _ => node.write(|disk| disk.write(&write)),
            }
            if let Some(snapshot) = write.snapshot {
                node.stored(snapshot.index, 0);
            }
            for run in write.entries.chunk_by(|a, b| a.term == b.term) {
                node.stored(run[run.len() - 1].index, run[0].term);
            }
        }
    }

    fn apply_next(&mut self, node: &mut Node) {
        let Some(entry) = self.committed.pop_front() else { return };
        let value = value_of(&entry);
        node.decide(entry.index, entry.term, value);
        node.acknowledge(value, entry.index);
        let is_change = entry.get_entry_type() != EntryType::EntryNormal;
        if is_change && self.raw.store().machine.accepts(Change::from_bits(value)) {
            if let Ok(state) = self.raw.apply_conf_change(&change_in(&entry)) {
                self.raw.mut_store().machine.adopt(&state);
                let Machine { members, retired, .. } = self.raw.store().machine;
                node.adopt(members);
                if retired & (1 << node.id) != 0 && node.setup.has(option::REMOVED_NODES_STOP) {
                    return node.stop();
                }
                self.assign_commit_groups(node);
            }
        }
        // Only now: the library may take a snapshot while it changes its members.
        let machine = &mut self.raw.mut_store().machine;
        (machine.index, machine.term) = (entry.index, entry.term);
        self.raw.advance_apply_to(entry.index);
    }

    fn report_state(&self, node: &mut Node) {
        let raft = &self.raw.raft;
        let name = match raft.state {
            StateRole::Follower => state::FOLLOWER,
            StateRole::PreCandidate => state::PRE_CANDIDATE,
            StateRole::Candidate => state::CANDIDATE,
            StateRole::Leader => state::LEADER,
        };
        let (round, vote, commit) = (raft.term, raft.vote as u8, raft.raft_log.committed);
        node.enter(State { name, round, vote, commit });
    }
}

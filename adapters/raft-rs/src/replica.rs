//! What the adapter offers, and the library's call for each input.

use agora_sdk::raft::{kind, option};
use agora_sdk::{stage, Checkpoint, Manifest, Operation, Replica, Request, Setup, ELECTION_TICKS};
use raft::prelude::*;
use raft::SnapshotStatus;

use crate::config::{ASYNC_FETCHES, PRIORITIES, STRICT_STORE};
use crate::machine::Machine;
use crate::node::{Node, RaftNode};
use crate::store::{Store, Write};

impl Replica for RaftNode {
    type Body = Message;
    type Disk = Store;
    const LIBRARY: &'static str = "raft";

    fn manifest() -> Manifest {
        use Operation::*;
        let options: Vec<u8> =
            (0..=option::GROUP_COMMIT).filter(|&number| number != option::EARLY_APPLY).collect();
        let mut manifest = agora_sdk::raft::manifest(&options, &[kind::SNAPSHOT_REPLY]);
        manifest.options.push((PRIORITIES, "priorities", "priorities (each node's number)"));
        if cfg!(feature = "entries-context") {
            manifest.options.push((
                ASYNC_FETCHES,
                "async_fetches",
                "fetching entries asynchronously",
            ));
        }
        Manifest {
            operations: vec![
                Duplicate,
                Crash,
                CrashInWrite,
                Elapse,
                Read,
                RetryRead,
                Combine,
                Campaign,
                Change,
                Transfer,
                Compact,
                Unreachable,
                RequestSnapshot,
            ],
            stages: stage::OUTPUT | stage::DISK | stage::APPLY,
            joint_changes: true,
            logs: true,
            always_on: 1 << STRICT_STORE,
            caveats: vec![(
                "joint_exit",
                "RawNode::propose_conf_change leaves it to the caller to force the exit with an empty change",
            )],
            speed: 2000,
            ..manifest
        }
    }

    /// Each member starts from a snapshot at index 1 of term 1. To bootstrap, every node starts with
    /// the members and nothing else, as `MemStorage::new_with_conf_state` has it.
    fn format(disk: &mut Store, id: u8, setup: Setup) {
        let machine = Machine { index: 1, term: 1, members: setup.members(), retired: 0 };
        if setup.has(option::BOOTSTRAP) {
            disk.machine.members = machine.members;
        } else if machine.members.all() & (1 << id) != 0 {
            disk.write(&Write { snapshot: Some(machine), ..Write::default() });
            (disk.hard_state.term, disk.hard_state.commit) = (1, 1);
        }
    }

    fn checkpoint(disk: &Store, _: Setup) -> Checkpoint {
        disk.machine.checkpoint()
    }

    fn start(node: &mut Node) -> Self {
        Self::new(node)
    }

    fn receive(&mut self, node: &mut Node, _: u8, message: Message) {
        self.library(node);
        if message.get_msg_type() == MessageType::MsgSnapshot {
            let index = message.get_snapshot().get_metadata().index;
            let is_outdated = index < self.raw.raft.pending_request_snapshot;
            // The library would hand this one to the store, which has no use for it.
            if is_outdated && index <= self.raw.store().base.0 && node.setup.has(STRICT_STORE) {
                return;
            }
            // A snapshot replaces the membership at once, so no older change may be applied after it.
            while self.work(node, stage::APPLY) {}
        }
        let _ = self.raw.step(message);
    }

    fn tick(&mut self, node: &mut Node, hurried: bool) {
        let timeout = if hurried { ELECTION_TICKS } else { 2 * ELECTION_TICKS - 1 };
        self.library(node);
        self.proposer.propose_combined(&mut self.raw, node);
        self.raw.raft.set_randomized_election_timeout(timeout as usize);
        self.raw.tick();
    }

    fn submit(&mut self, node: &mut Node, request: Request) {
        if let Request::Compact { keep } = request {
            return self.compact(keep.into(), node);
        }
        self.library(node);
        let Self { raw, proposer, .. } = self;
        match request {
            Request::Write(_) | Request::Change(_) => proposer.propose(raw, node, request),
            Request::Combine { count } => {
                proposer.propose_combined(raw, node);
                proposer.combining = count as usize;
            }
            // The library leaves it to its caller not to ask this of a learner.
            Request::Campaign if raw.raft.promotable() => _ = raw.campaign(),
            Request::Read(number) => raw.read_index(number.to_le_bytes().to_vec()),
            Request::Transfer { to } => raw.transfer_leader(to.into()),
            Request::Unreachable { peer } => raw.report_unreachable(peer.into()),
            #[cfg(feature = "request-index")]
            Request::RequestSnapshot => _ = raw.request_snapshot(raw.raft.raft_log.committed),
            #[cfg(not(feature = "request-index"))]
            Request::RequestSnapshot => _ = raw.request_snapshot(),
            Request::Compact { .. } | Request::ForgetLeader | Request::Campaign => {}
        }
    }

    fn work(&mut self, node: &mut Node, stages: u8) -> bool {
        self.work_once(stages, node)
    }

    fn describe(message: &Message) -> String {
        format!("{{{message:?}}}")
    }

    fn receipt(&mut self, node: &mut Node, to: u8, arrived: bool) {
        let status = if arrived { SnapshotStatus::Finish } else { SnapshotStatus::Failure };
        self.library(node).report_snapshot(to.into(), status);
    }
}

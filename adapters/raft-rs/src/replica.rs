//! What the adapter offers, and the library's call for each input.

use agora_sdk::raft::{kind, option};
use agora_sdk::{stage, Checkpoint, Manifest, Operation, Replica, Request, Setup, ELECTION_TICKS};
use raft::prelude::*;
use raft::SnapshotStatus;

use crate::machine::{propose_change, Machine};
use crate::node::{Node, RaftNode};
use crate::store::{Store, Write};

impl Replica for RaftNode {
    type Body = Message;
    type Disk = Store;
    const LIBRARY: &'static str = "raft";

    fn manifest() -> Manifest {
        use Operation::*;
        let options: Vec<u8> =
            (0..=option::SMALL_QUOTAS).filter(|&number| number != option::EARLY_APPLY).collect();
        Manifest {
            operations: vec![
                Duplicate,
                Crash,
                Read,
                Change,
                Transfer,
                Compact,
                Unreachable,
                RequestSnapshot,
            ],
            stages: stage::OUTPUT | stage::DISK | stage::APPLY,
            joint_changes: true,
            logs: true,
            speed: 2000,
            ..agora_sdk::raft::manifest(&options, &[kind::SNAPSHOT_REPLY])
        }
    }

    /// Each member starts from a snapshot at index 1 of term 1.
    fn format(disk: &mut Store, id: u8, setup: Setup) {
        let machine = Machine { index: 1, term: 1, members: setup.members(), retired: 0 };
        if machine.members.all() & (1 << id) != 0 {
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
            // A snapshot replaces the membership at once, so no older change may be applied after it.
            while self.work(node, stage::APPLY) {}
        }
        let _ = self.raw.step(message);
    }

    fn tick(&mut self, node: &mut Node, hurried: bool) {
        let timeout = if hurried { ELECTION_TICKS } else { 2 * ELECTION_TICKS - 1 };
        let raw = self.library(node);
        raw.raft.set_randomized_election_timeout(timeout as usize);
        raw.tick();
    }

    fn submit(&mut self, node: &mut Node, request: Request) {
        if let Request::Compact { keep } = request {
            return self.compact(keep.into(), node);
        }
        let raw = self.library(node);
        match request {
            Request::Write(value) => _ = raw.propose(Vec::new(), value.to_le_bytes().to_vec()),
            Request::Read(number) => raw.read_index(number.to_le_bytes().to_vec()),
            Request::Change(change) => _ = propose_change(raw, change),
            Request::Transfer { to } => raw.transfer_leader(to.into()),
            Request::Unreachable { peer } => raw.report_unreachable(peer.into()),
            #[cfg(feature = "request-index")]
            Request::RequestSnapshot => _ = raw.request_snapshot(raw.raft.raft_log.committed),
            #[cfg(not(feature = "request-index"))]
            Request::RequestSnapshot => _ = raw.request_snapshot(),
            Request::Compact { .. } | Request::ForgetLeader => {}
        }
    }

    fn work(&mut self, node: &mut Node, stages: u8) -> bool {
        self.work_once(stages, node)
    }

    fn receipt(&mut self, node: &mut Node, to: u8, arrived: bool) {
        let status = if arrived { SnapshotStatus::Finish } else { SnapshotStatus::Failure };
        self.library(node).report_snapshot(to.into(), status);
    }
}

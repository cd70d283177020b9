//! The actions that only Raft's libraries have: membership changes, transfers and snapshots.

use super::Raft;
use super::event::MessageKind::{self, *};
use crate::domain::{Action, LibraryOption};
use crate::sim::manifest::Manifest;
use crate::sim::schedule::generator::{FamilyActions, Generator};
use crate::sim::schedule::select::{NEWEST_LEADER, NON_LEADER};
use crate::sim::schedule::{Change, Direction, ELECTION_TICKS, Op};

const PARTITION_FILTERS: &[&[MessageKind]] = &[
    &[Append],
    &[AppendAck],
    &[Append, Snapshot],
    &[Append, Heartbeat],
    &[HeartbeatReply],
    &[Vote, PreVoteReply],
    &[Snapshot],
    &[ReadRequest, ReadReply, Proposal],
    &[TimeoutNow],
];

impl FamilyActions for Raft {
    fn add(&self, generator: &mut Generator, action: Action) {
        let op = match action {
            Action::ChangeMembers => change_members(generator),
            Action::LeaveJoint => {
                Op::Change { node: NEWEST_LEADER, change: Change::default(), spare_leader: false }
            }
            // Naming the leader itself leaves the choice to it.
            Action::TransferLeader
                if !generator.repertoire.manifest.logs && generator.chance(30) =>
            {
                Op::Transfer { node: NEWEST_LEADER, to: NEWEST_LEADER }
            }
            Action::TransferLeader => {
                Op::Transfer { to: generator.follower(), node: generator.mostly_leader() }
            }
            Action::ReportUnreachable => {
                Op::Unreachable { peer: generator.follower(), node: generator.mostly_leader() }
            }
            Action::RequestSnapshot => Op::RequestSnapshot { node: generator.follower() },
            Action::ForgetLeader => Op::ForgetLeader { node: generator.follower() },
            Action::Compact => {
                let node = generator.mostly_leader();
                Op::Compact { node, keep: [0, 0, 1, 3][generator.rng.u8(..4) as usize] }
            }
            Action::StrandFollower => return strand_follower(generator),
            _ => return,
        };
        generator.push(op);
    }

    /// Where leaders hold leases, nobody votes until it has given up on the old one.
    fn prepare_election(&self, generator: &mut Generator) {
        let always_leases = generator.repertoire.manifest.lease_ticks > 0;
        let leases = always_leases || generator.setup.has(LibraryOption::CheckQuorum as u8);
        if leases && generator.chance(70) {
            for node in (0..generator.setup.nodes - 1).map(|nth| NON_LEADER + nth) {
                generator.push(match always_leases {
                    true => Op::Timeout { node },
                    false => Op::Tick { node, ticks: ELECTION_TICKS },
                });
            }
        }
    }

    fn fault_kinds(&self, manifest: &Manifest) -> Vec<u8> {
        manifest.messages.keys().copied().filter(|&kind| kind != Other as u8).collect()
    }

    fn partition_filters(&self, manifest: &Manifest) -> Vec<u32> {
        let bits = |filter: &&[MessageKind]| {
            let kinds = filter.iter().map(|&kind| kind as u8);
            kinds.filter(|kind| manifest.messages.contains_key(kind)).map(|kind| 1 << kind).sum()
        };
        PARTITION_FILTERS.iter().map(bits).filter(|&bits| bits != 0).collect()
    }
}

fn change_members(generator: &mut Generator) -> Op {
    let (mut sets, is_joint) = ([0u8; 3], generator.repertoire.manifest.joint_changes);
    let count = if !is_joint || generator.chance(55) { 1 } else { generator.rng.u8(2..=4) };
    for _ in 0..count {
        let node = 1 << generator.any_id();
        sets = sets.map(|set| set & !node);
        sets[[0, 0, 0, 1, 1, 2][generator.rng.u8(..6) as usize]] |= node;
    }
    let style = if is_joint { [0, 0, 1, 2, 3, 3][generator.rng.u8(..6) as usize] } else { 0 };
    let [voters, learners, removed] = sets;
    let (change, spare_leader) =
        (Change { voters, learners, removed, style }, generator.mix.spare_leader);
    Op::Change { node: generator.mostly_leader(), change, spare_leader }
}

/// Compacts the log past a partitioned follower, so that it needs a snapshot to catch up.
fn strand_follower(generator: &mut Generator) {
    if generator.chance(60) {
        let node = generator.any_id();
        generator.push(Op::Heal);
        generator.push(Op::Cut { node, group: 0, direction: Direction::Both, message_kinds: 0 });
    }
    generator.push(Op::write(NEWEST_LEADER));
    generator.push(Op::SETTLE_FULLY);
    generator.push(Op::Compact { node: NEWEST_LEADER, keep: 0 });
    generator.push(Op::Heal);
    generator.heartbeat();
    generator.settle();
}

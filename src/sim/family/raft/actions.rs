//! The actions that only Raft's libraries have: membership changes, transfers and snapshots.

use super::event::MessageKind::{self, *};
use super::{Raft, endings};
use crate::domain::{Action, LibraryOption};
use crate::sim::manifest::Manifest;
use crate::sim::schedule::generator::Generator;
use crate::sim::schedule::mix::Mix;
use crate::sim::schedule::repertoire::FamilyActions;
use crate::sim::schedule::select::{ANY, NEWEST_LEADER, NON_LEADER};
use crate::sim::schedule::{Change, Direction, ELECTION_TICKS, Op, Pick, Setup, stage};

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

/// Draws of a change of members, until one keeps to the profile's numbers of voters.
const CHANGE_DRAWS: usize = 12;

impl FamilyActions for Raft {
    fn option_percent(&self, option: u8, mix: &Mix) -> u8 {
        // Otherwise a node with a slow disk only waits for it.
        let has_slow_disk = mix.slow_stages.is_some_and(|it| it.stages & stage::DISK != 0);
        if option == LibraryOption::AsyncWrites as u8 && has_slow_disk {
            return 85;
        }
        // These two each take another option's place, or weaken what is checked.
        let rare = [LibraryOption::LeaseReads, LibraryOption::MixedOptions];
        if rare.iter().any(|&it| it as u8 == option) { 12 } else { 35 }
    }

    fn completed(&self, mut setup: Setup) -> Setup {
        // A lease rests on every node's check-quorum.
        if setup.has(LibraryOption::LeaseReads as u8) {
            setup.options |= 1 << LibraryOption::CheckQuorum as u8;
            setup.options &= !(1 << LibraryOption::MixedOptions as u8);
        }
        if setup.has(LibraryOption::Bootstrap as u8) {
            setup.learners = 0;
        }
        setup
    }

    fn close(&self, generator: &mut Generator) {
        endings::add(generator);
    }

    fn add(&self, generator: &mut Generator, action: Action) {
        let op = match action {
            Action::ChangeMembers => return change_members(generator, Generator::mostly_leader),
            Action::Campaign => Op::Campaign { node: generator.follower() },
            Action::CombineProposals => return combine_proposals(generator),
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
            Action::RepeatAfterCrash => return repeat_after_crash(generator),
            Action::StrandFollower => return strand_follower(generator),
            _ => return,
        };
        generator.push(op);
    }

    /// Where leaders hold leases, nobody votes until it has given up on the old one.
    fn prepare_election(&self, generator: &mut Generator) {
        let always_leases = generator.repertoire.manifest.lease_ticks > 0;
        let leases = always_leases || generator.setup.has(LibraryOption::CheckQuorum as u8);
        if generator.setup.options & generator.repertoire.manifest.one_clock != 0 {
            // The leader's time passes too, so it has to hear from its followers meanwhile or not.
            let ticks = generator.rng.u32(1..=ELECTION_TICKS);
            generator.push(Op::Elapse { node: ANY, ticks });
        } else if leases && generator.chance(70) {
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

fn combine_proposals(generator: &mut Generator) {
    let (node, count) = (generator.mostly_leader(), generator.rng.u32(2..=4));
    generator.push(Op::Combine { node, count });
    let with_changes = generator.mix.weights[Action::ChangeMembers as usize] > 0;
    for _ in 0..count {
        match with_changes && generator.chance(35) {
            true => change_members(generator, |_| node),
            false => generator.push(Op::write(node)),
        }
    }
}

/// Which earlier changes take effect is not known here. So the profile has to allow the new one
/// after all of them, and after none. The judge ends any trace that strays all the same.
pub fn change_members<'a>(
    generator: &mut Generator<'a>,
    at: impl FnOnce(&mut Generator<'a>) -> u8,
) {
    let after = |voters: u8, it: Change| (voters | it.voters) & !it.learners & !it.removed;
    let (first, confinement) = (generator.setup.voters, generator.repertoire.confinement);
    let last = generator.ops.iter().fold(first, |voters, op| match *op {
        Op::Change { change, .. } => after(voters, change),
        _ => voters,
    });
    let fits =
        |&it: &Change| [first, last].iter().all(|&old| confinement.admits_voters(after(old, it)));
    if let Some(change) = (0..CHANGE_DRAWS).map(|_| any_change(generator)).find(fits) {
        let (node, spare_leader) = (at(generator), generator.mix.spare_leader);
        generator.push(Op::Change { node, change, spare_leader });
    }
}

fn any_change(generator: &mut Generator) -> Change {
    let (mut sets, is_joint) = ([0u8; 3], generator.repertoire.manifest.joint_changes);
    let count = if !is_joint || generator.chance(55) { 1 } else { generator.rng.u8(2..=4) };
    for _ in 0..count {
        let node = 1 << generator.any_id();
        sets = sets.map(|set| set & !node);
        sets[[0, 0, 0, 1, 1, 2][generator.rng.u8(..6) as usize]] |= node;
    }
    let style = if is_joint { [0, 0, 1, 2, 3, 3][generator.rng.u8(..6) as usize] } else { 0 };
    let [voters, learners, removed] = sets;
    Change { voters, learners, removed, style }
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

/// A node acts with a slow disk, forgets that in a crash, and gets the same inputs again. Messages
/// that were held back in its first life arrive in its second.
fn repeat_after_crash(generator: &mut Generator) {
    let node = generator.any_id();
    generator.push(Op::Stall { node, stages: stage::DISK });
    if generator.chance(50) {
        generator.push(Op::write(NEWEST_LEADER));
        generator.push(Op::SETTLE_FULLY);
    }
    if generator.chance(50) {
        generator.crash_and_restart(NEWEST_LEADER);
    }
    let timeout = Op::Timeout { node };
    let kinds = [timeout, timeout, Op::write(node), Op::write(node), Op::read(node)];
    let inputs: Vec<Op> =
        (0..generator.rng.u8(1..=3)).map(|_| kinds[generator.rng.usize(..kinds.len())]).collect();
    let pick = |to: u8, from: u8, nth: i32| Pick { to, from, message_kind: 0, nth };
    for &input in &inputs {
        if input == timeout {
            Raft.prepare_election(generator);
        }
        generator.push(input);
        for hop in 0..generator.rng.u8(1..=7) {
            if generator.chance(25) {
                // Messages leave the node and come back to it in turn.
                let (to, from) = if hop % 2 == 0 { (ANY, node) } else { (node, ANY) };
                let nth = generator.rng.i32(0..4);
                generator.push(Op::Drop(pick(to, from, nth)));
            }
            generator.push(Op::Settle { hops: 1 });
        }
    }
    generator.crash_and_restart(node);
    for input in inputs {
        generator.push(input);
        for age in (1..generator.rng.i32(1..4)).rev() {
            generator.push(Op::DeliverLate(pick(node, ANY, -age)));
        }
        generator.settle();
    }
}

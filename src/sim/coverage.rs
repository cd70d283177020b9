//! What a run reached: abstract states that steer the search, and rare situations for the user.

use strum::{EnumCount, EnumIter, IntoStaticStr};

use super::cluster::Cluster;
use super::judge::Observer;
use super::node::Node;
use super::script::{Op, OpKind, ids};
use super::trace::{Event, Role, Sort};
use super::turns::Turns;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumIter, EnumCount, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Situation {
    TwoLeadersAtOnce,
    EntriesOverwritten,
    EarlierTermEntryCommitted,
    ElectionDuringJointChange,
    ElectionWithChangePending,
    JointChangeCompleted,
    LearnerPromoted,
    LeaderRemoved,
    LeadershipTransferred,
    SnapshotInstalled,
    SnapshotDuringJointChange,
    CrashWithUnsyncedWrites,
    RestartDuringJointChange,
    ReadServedByFollower,
    ReadSentToDeposedLeader,
    MessageFromEarlierTerm,
    MessageDuplicated,
    ProgressChecked,
}

/// How often each abstract state was reached. A fixed table of hashes, so memory stays flat.
pub struct Seen(Vec<Slot>);

#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub visits: u16,
    /// The fewest steps that are known to lead here.
    pub shortest: u16,
}

impl Seen {
    const BITS: u32 = 20;
    /// A state with this many visits is common, and no longer counted.
    pub const COMMON: u16 = 2000;

    pub fn new() -> Self {
        Self(vec![Slot::default(); 1 << Self::BITS])
    }

    pub fn get(&self, state: u32) -> Slot {
        self.0[state as usize]
    }

    /// Makes a known state count as less rare.
    pub fn tire_of(&mut self, state: u32) {
        const VISITS: u16 = 8;
        let slot = &mut self.0[state as usize];
        if slot.visits > 0 {
            slot.visits = slot.visits.saturating_add(VISITS);
        }
    }

    /// Counts a visit, and says whether it is the first or much the shortest.
    pub fn visit(&mut self, state: u32, ops: u16) -> bool {
        let slot = &mut self.0[state as usize];
        let better = slot.visits == 0 || ops < slot.shortest - slot.shortest / 4;
        slot.visits = slot.visits.saturating_add(1);
        if better {
            slot.shortest = ops;
        }
        better
    }
}

#[derive(Default)]
pub struct Reached {
    /// A bit for each `Situation`.
    pub situations: u32,
    /// The uncommon states, each with the number of steps that led to it.
    pub states: Vec<(u32, u16)>,
    /// Operations performed and messages delivered.
    pub steps: u64,
}

pub struct Coverage<'s> {
    seen: &'s Seen,
    ops: u16,
    healing: bool,
    turns: [Turns; 8],
    pub reached: Reached,
}

impl<'s> Coverage<'s> {
    pub fn new(seen: &'s Seen) -> Self {
        Self {
            seen,
            ops: 0,
            healing: false,
            turns: Default::default(),
            reached: Reached::default(),
        }
    }

    fn mark(&mut self, situation: Situation, reached: bool) {
        self.reached.situations |= u32::from(reached) << situation as u32;
    }

    fn visit(&mut self, family: u64, a: u32, b: u32) {
        let state = family << 60 ^ u64::from(a) << 30 ^ u64::from(b);
        let mixed = state.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let slot =
            ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> (64 - Seen::BITS)) as u32;
        if !self.healing && self.seen.get(slot).visits < Seen::COMMON {
            self.reached.states.push((slot, self.ops));
        }
    }

    fn step(&mut self, cluster: &Cluster, op: Op) {
        let node = cluster.node(op.node);
        self.ops = self.ops.saturating_add(1);
        self.reached.steps += 1;
        self.healing = op.kind == OpKind::Recover;
        self.mark(Situation::ProgressChecked, self.healing);
        self.mark(Situation::MessageDuplicated, op.kind == OpKind::Duplicate);
        self.mark(Situation::CrashWithUnsyncedWrites, op.kind == OpKind::Crash && node.unsynced);
        if op.kind == OpKind::Read && node.leads() {
            let deposed = cluster.leaders.iter().any(|&(term, _)| term > node.state.term);
            self.mark(Situation::ReadSentToDeposedLeader, deposed);
        }
        if matches!(op.kind, OpKind::Crash | OpKind::Compact | OpKind::Change | OpKind::Read) {
            self.visit(1, op.kind as u32, shape(cluster, op.node) & COARSE);
        }
        self.near_misses(cluster);
    }

    /// States from which one wrong decision would break an invariant. They have few traits, so
    /// that a rare one stands out.
    fn near_misses(&mut self, cluster: &Cluster) {
        let at = cluster.last_committed();
        let lacking =
            cluster.those(|node| !node.log.holds(at, cluster.committed[at as usize].entry));
        let cluster_traits = bits([
            cluster.omen.is_some(),
            cluster.members.is_quorum(lacking),
            cluster
                .those(|node| node.members != cluster.members && node.members.is_quorum(lacking))
                != 0,
            cluster.members.is_joint(),
        ]);
        for id in ids(cluster.those(|node| node.up && node.state.role >= Role::Candidate)) {
            let node = cluster.node(id);
            let traits = bits([
                node.leads(),
                lacking & (1 << id) != 0,
                node.must_see > node.state.commit,
                node.repeated_read,
                node.members != cluster.members,
                node.has_change_pending(),
                node.log.term(node.state.commit) != Some(node.state.term),
                node.unsynced,
                cluster.those(|other| other.leads() && other.state.term > node.state.term) != 0,
            ]);
            self.visit(4, cluster_traits, traits);
        }
    }

    fn receive(&mut self, cluster: &Cluster, id: u8, number: usize) {
        let (sent, node) = (&cluster.sent[number], cluster.node(id));
        let message = sent.message;
        self.reached.steps += 1;
        if self.healing {
            return;
        }
        self.mark(Situation::MessageFromEarlierTerm, (1..node.state.term).contains(&message.term));
        let order = |a: u32, b: u32| (a.cmp(&b) as i32 + 1) as u32;
        let late = cluster
            .step
            .is_some_and(|op| matches!(op.kind, OpKind::DeliverLate | OpKind::Duplicate));
        let mut traits =
            message.sort as u32 | order(message.term, node.state.term) << 5 | u32::from(late) << 7;
        if matches!(message.sort, Sort::Append | Sort::AppendAck | Sort::Snapshot) {
            traits |= order(message.index, node.log.last()) << 8
                | order(message.index, node.state.commit) << 10;
            traits |= u32::from(node.log.term(message.index) == Some(node.state.term)) << 12;
        }
        self.visit(2, traits | u32::from(node.awaits_snapshot) << 13, shape(cluster, id) & COARSE);
    }

    /// A leader's decisions are where safety is won or lost, so they are seen against each peer.
    fn decision(&mut self, cluster: &Cluster, id: u8, elected: bool) {
        if self.healing {
            return;
        }
        let own = shape(cluster, id) << 1 | u32::from(elected);
        for other in (1..8).filter(|&other| other != id && cluster.node(other).state.term > 0) {
            self.visit(3, own, shape(cluster, other) & COARSE & !0b11);
        }
    }

    fn election(&mut self, cluster: &Cluster, id: u8) {
        let node = cluster.node(id);
        self.mark(Situation::TwoLeadersAtOnce, cluster.those(Node::leads) & !(1 << id) != 0);
        self.mark(Situation::ElectionDuringJointChange, node.members.is_joint());
        self.mark(Situation::ElectionWithChangePending, node.has_change_pending());
        self.decision(cluster, id, true);
    }
}

impl Observer for Coverage<'_> {
    #[inline]
    fn observe(&mut self, cluster: &Cluster, id: u8, event: &Event) {
        let node = cluster.node(id);
        if let Some(turns) = self.turns[id as usize].add(cluster, id, event) {
            self.visit(5, turns, 0);
        }
        match *event {
            Event::Step(op) => self.step(cluster, op),
            Event::Receive { message } => {
                let order = cluster.sent[message].message;
                let obeyed = order.sort == Sort::TimeoutNow && order.term == node.state.term;
                self.mark(Situation::LeadershipTransferred, obeyed);
                self.receive(cluster, id, message);
            }
            Event::State(state) if state.role == Role::Leader && !node.leads() => {
                self.election(cluster, id)
            }
            Event::State(state) if node.leads() && state.commit > cluster.last_committed() => {
                let first = node.log.term(cluster.last_committed() + 1);
                self.mark(Situation::EarlierTermEntryCommitted, first != Some(state.term));
                self.decision(cluster, id, false);
            }
            Event::Append { index, entry } => {
                let replaced = node.log.get(index).is_some_and(|old| old != entry);
                self.mark(Situation::EntriesOverwritten, replaced);
            }
            Event::Snapshot(image) => {
                self.mark(Situation::SnapshotInstalled, true);
                self.mark(Situation::SnapshotDuringJointChange, image.members.is_joint());
            }
            Event::Start(image) => {
                self.mark(Situation::RestartDuringJointChange, image.members.is_joint())
            }
            Event::Members { members, .. } => {
                self.mark(
                    Situation::JointChangeCompleted,
                    node.members.is_joint() && !members.is_joint(),
                );
                self.mark(Situation::LearnerPromoted, node.members.learners & members.voters != 0);
                self.mark(Situation::LeaderRemoved, node.leads() && !members.has_voter(id));
            }
            Event::ReadEnd { .. } => {
                self.mark(Situation::ReadServedByFollower, !node.leads() && !self.healing)
            }
            _ => {}
        }
    }
}

/// The bits of a shape that matter when the node is only a bystander.
const COARSE: u32 = 0xff;

/// A node without its id or any absolute number: only how it stands towards the cluster.
fn shape(cluster: &Cluster, id: u8) -> u32 {
    let node = cluster.node(id);
    let (last_term, last) = node.log.tip();
    let shared = last.min(cluster.last_committed());
    let newest_term = cluster.leaders.last().map_or(0, |&(term, _)| term);
    let traits = [
        node.state.term < newest_term,
        last < cluster.last_committed(),
        last > cluster.last_committed(),
        !node.log.holds(shared, cluster.committed[shared as usize].entry),
        last_term < newest_term,
        node.members != cluster.members,
        node.members.is_joint(),
        node.members.has_voter(id),
        node.members.electorate().count_ones() == 1,
        node.has_change_pending(),
        node.applied < node.state.commit,
        node.unsynced,
    ];
    bits(traits) << 2 | node.state.role as u32
}

fn bits<const N: usize>(traits: [bool; N]) -> u32 {
    traits.iter().rev().fold(0, |bits, &set| bits << 1 | u32::from(set))
}

//! Coverage of a trace: the abstract states that guide the search, and the rare situations that are
//! counted for the user.
//!
//! An abstract state leaves out ids, terms and indexes. One example: "a follower whose log lacks a
//! committed entry receives a late append from an earlier term".

use strum::{EnumCount, EnumIter, IntoStaticStr};

use super::transitions::RecentTransitions;
use crate::sim::adapter::trace::{MessageKind, RaftRole, TraceEvent};
use crate::sim::check::Observer;
use crate::sim::check::cluster::Cluster;
use crate::sim::check::node::RaftNode;
use crate::sim::schedule::{Op, OpKind, node_ids};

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
pub struct CoverageMap(Vec<StateStats>);

#[derive(Clone, Copy, Default)]
pub struct StateStats {
    pub visits: u16,
    /// The fewest operations that are known to reach this state.
    pub shortest: u16,
}

impl CoverageMap {
    const BITS: u32 = 20;
    /// A state with this many visits is common, and no longer counted.
    pub const COMMON: u16 = 2000;

    pub fn new() -> Self {
        Self(vec![StateStats::default(); 1 << Self::BITS])
    }

    pub fn get(&self, state: u32) -> StateStats {
        self.0[state as usize]
    }

    /// Adds extra visits to a known state, so that the corpus entries that reach it are chosen
    /// less.
    pub fn penalise(&mut self, state: u32) {
        const VISITS: u16 = 8;
        let slot = &mut self.0[state as usize];
        if slot.visits > 0 {
            slot.visits = slot.visits.saturating_add(VISITS);
        }
    }

    /// Counts a visit. True if the state is new, or if `ops` beats its shortest prefix by a
    /// quarter.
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
pub struct TraceCoverage {
    /// A bit for each `Situation`.
    pub situations: u32,
    /// The uncommon states, each with the number of operations that led to it.
    pub states: Vec<(u32, u16)>,
    /// Operations performed and messages delivered.
    pub steps: u64,
}

pub struct CoverageObserver<'s> {
    map: &'s CoverageMap,
    ops: u16,
    healing: bool,
    transitions: [RecentTransitions; 8],
    pub reached: TraceCoverage,
}

impl<'s> CoverageObserver<'s> {
    pub fn new(map: &'s CoverageMap) -> Self {
        Self {
            map,
            ops: 0,
            healing: false,
            transitions: Default::default(),
            reached: TraceCoverage::default(),
        }
    }

    fn mark(&mut self, situation: Situation, reached: bool) {
        self.reached.situations |= u32::from(reached) << situation as u32;
    }

    /// Hashes a state into the coverage map. `feature_set` keeps the callers' encodings apart.
    fn visit(&mut self, feature_set: u64, a: u32, b: u32) {
        let state = feature_set << 60 ^ u64::from(a) << 30 ^ u64::from(b);
        let mixed = state.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let slot = ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9)
            >> (64 - CoverageMap::BITS)) as u32;
        if !self.healing && self.map.get(slot).visits < CoverageMap::COMMON {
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
        if op.kind == OpKind::Read && node.is_leader() {
            let deposed = cluster.leaders.iter().any(|&(term, _)| term > node.state.term);
            self.mark(Situation::ReadSentToDeposedLeader, deposed);
        }
        if matches!(op.kind, OpKind::Crash | OpKind::Compact | OpKind::Change | OpKind::Read) {
            self.visit(1, op.kind as u32, abstract_state(cluster, op.node) & COARSE_FEATURES);
        }
        self.near_misses(cluster);
    }

    /// Covers the states in which one wrong decision would break an invariant, such as a candidate
    /// that lacks a committed entry. They have few features, so that a rare one stands out.
    fn near_misses(&mut self, cluster: &Cluster) {
        let at = cluster.last_committed();
        let lacking =
            cluster.nodes_where(|node| !node.log.holds(at, cluster.committed[at as usize].entry));
        let cluster_features = bits([
            cluster.earlier_cause.is_some(),
            cluster.members.is_quorum(lacking),
            cluster.nodes_where(|node| {
                node.members != cluster.members && node.members.is_quorum(lacking)
            }) != 0,
            cluster.members.is_joint(),
        ]);
        for id in
            node_ids(cluster.nodes_where(|node| node.up && node.state.role >= RaftRole::Candidate))
        {
            let node = cluster.node(id);
            let features = bits([
                node.is_leader(),
                lacking & (1 << id) != 0,
                node.min_index > node.state.commit,
                node.repeated_read,
                node.members != cluster.members,
                node.has_change_pending(),
                node.log.term(node.state.commit) != Some(node.state.term),
                node.unsynced,
                cluster
                    .nodes_where(|other| other.is_leader() && other.state.term > node.state.term)
                    != 0,
            ]);
            self.visit(4, cluster_features, features);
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
        let mut features =
            message.kind as u32 | order(message.term, node.state.term) << 5 | u32::from(late) << 7;
        if matches!(
            message.kind,
            MessageKind::Append | MessageKind::AppendAck | MessageKind::Snapshot
        ) {
            features |= order(message.index, node.log.last()) << 8
                | order(message.index, node.state.commit) << 10;
            features |= u32::from(node.log.term(message.index) == Some(node.state.term)) << 12;
        }
        self.visit(
            2,
            features | u32::from(node.awaits_snapshot) << 13,
            abstract_state(cluster, id) & COARSE_FEATURES,
        );
    }

    /// Safety rests on who is elected and what a leader commits, so each such decision is covered
    /// in combination with the state of every peer.
    fn decision(&mut self, cluster: &Cluster, id: u8, elected: bool) {
        if self.healing {
            return;
        }
        let own = abstract_state(cluster, id) << 1 | u32::from(elected);
        for other in (1..8).filter(|&other| other != id && cluster.node(other).state.term > 0) {
            self.visit(3, own, abstract_state(cluster, other) & COARSE_FEATURES & !0b11);
        }
    }

    fn election(&mut self, cluster: &Cluster, id: u8) {
        let node = cluster.node(id);
        self.mark(
            Situation::TwoLeadersAtOnce,
            cluster.nodes_where(RaftNode::is_leader) & !(1 << id) != 0,
        );
        self.mark(Situation::ElectionDuringJointChange, node.members.is_joint());
        self.mark(Situation::ElectionWithChangePending, node.has_change_pending());
        self.decision(cluster, id, true);
    }
}

impl Observer for CoverageObserver<'_> {
    #[inline]
    fn observe(&mut self, cluster: &Cluster, id: u8, event: &TraceEvent) {
        let node = cluster.node(id);
        if let Some(transitions) = self.transitions[id as usize].add(cluster, id, event) {
            self.visit(5, transitions, 0);
        }
        match *event {
            TraceEvent::Step(op) => self.step(cluster, op),
            TraceEvent::Receive { message } => {
                let received = cluster.sent[message].message;
                let obeyed =
                    received.kind == MessageKind::TimeoutNow && received.term == node.state.term;
                self.mark(Situation::LeadershipTransferred, obeyed);
                self.receive(cluster, id, message);
            }
            TraceEvent::State(state) if state.role == RaftRole::Leader && !node.is_leader() => {
                self.election(cluster, id)
            }
            TraceEvent::State(state)
                if node.is_leader() && state.commit > cluster.last_committed() =>
            {
                let first = node.log.term(cluster.last_committed() + 1);
                self.mark(Situation::EarlierTermEntryCommitted, first != Some(state.term));
                self.decision(cluster, id, false);
            }
            TraceEvent::Append { index, entry } => {
                let replaced = node.log.get(index).is_some_and(|old| old != entry);
                self.mark(Situation::EntriesOverwritten, replaced);
            }
            TraceEvent::Snapshot(meta) => {
                self.mark(Situation::SnapshotInstalled, true);
                self.mark(Situation::SnapshotDuringJointChange, meta.members.is_joint());
            }
            TraceEvent::Start(meta) => {
                self.mark(Situation::RestartDuringJointChange, meta.members.is_joint())
            }
            TraceEvent::Members { members, .. } => {
                self.mark(
                    Situation::JointChangeCompleted,
                    node.members.is_joint() && !members.is_joint(),
                );
                self.mark(Situation::LearnerPromoted, node.members.learners & members.voters != 0);
                self.mark(Situation::LeaderRemoved, node.is_leader() && !members.has_voter(id));
            }
            TraceEvent::ReadEnd { .. } => {
                self.mark(Situation::ReadServedByFollower, !node.is_leader() && !self.healing)
            }
            _ => {}
        }
    }
}

/// The bits of `abstract_state` that are used when it is combined with other features.
const COARSE_FEATURES: u32 = 0xff;

/// A node's role and how it compares with the cluster, such as "its term is behind", as bits. It
/// holds no id, term or index, so that similar runs reach the same state.
fn abstract_state(cluster: &Cluster, id: u8) -> u32 {
    let node = cluster.node(id);
    let (last_term, last) = node.log.last_position();
    let shared = last.min(cluster.last_committed());
    let newest_term = cluster.leaders.last().map_or(0, |&(term, _)| term);
    let features = [
        node.state.term < newest_term,
        last < cluster.last_committed(),
        last > cluster.last_committed(),
        !node.log.holds(shared, cluster.committed[shared as usize].entry),
        last_term < newest_term,
        node.members != cluster.members,
        node.members.is_joint(),
        node.members.has_voter(id),
        node.members.all_voters().count_ones() == 1,
        node.has_change_pending(),
        node.applied < node.state.commit,
        node.unsynced,
    ];
    bits(features) << 2 | node.state.role as u32
}

fn bits<const N: usize>(features: [bool; N]) -> u32 {
    features.iter().rev().fold(0, |bits, &set| bits << 1 | u32::from(set))
}

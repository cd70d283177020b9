//! The abstract states and the rare situations of a Raft cluster whose logs can be seen.

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use super::cluster::Cluster;
use super::event::{MessageKind, RaftEvent, RaftMessage, RaftRole};
use super::node::RaftNode;
use super::transitions::transition_of;
use crate::sim::check::coverage::{TraceCoverage, bits, order};
use crate::sim::check::history::History;
use crate::sim::schedule::{Op, OpKind, node_ids};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Situation {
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

impl From<Situation> for u32 {
    fn from(situation: Situation) -> Self {
        situation as Self
    }
}

pub fn situations() -> Vec<(u32, &'static str)> {
    Situation::iter().map(|situation| (situation.into(), situation.into())).collect()
}

fn step(cluster: &Cluster, id: u8, op: Op, coverage: &mut TraceCoverage) {
    let (node, kind) = (cluster.node(id), op.kind());
    coverage.mark(Situation::ProgressChecked, coverage.healing);
    coverage.mark(Situation::MessageDuplicated, kind == OpKind::Duplicate);
    coverage.mark(Situation::CrashWithUnsyncedWrites, kind == OpKind::Crash && node.unsynced);
    if kind == OpKind::Read && node.is_leader() {
        let deposed = cluster.leaders.iter().any(|&(term, _)| term > node.state.term);
        coverage.mark(Situation::ReadSentToDeposedLeader, deposed);
    }
    if matches!(kind, OpKind::Crash | OpKind::Compact | OpKind::Change | OpKind::Read) {
        coverage.visit(1, kind as u32, abstract_state(cluster, id) & COARSE_FEATURES);
    }
    if coverage.wants_states() {
        near_misses(cluster, coverage);
    }
}

/// Covers the states in which one wrong decision would break an invariant, such as a candidate
/// that lacks a committed entry. They have few features, so that a rare one stands out.
fn near_misses(cluster: &Cluster, coverage: &mut TraceCoverage) {
    let at = cluster.last_committed();
    let lacking =
        cluster.nodes_where(|node| !node.log.holds(at, cluster.committed[at as usize].entry));
    let cluster_features = bits([
        cluster.earlier_cause.is_some(),
        cluster.members.is_quorum(lacking),
        cluster
            .nodes_where(|node| node.members != cluster.members && node.members.is_quorum(lacking))
            != 0,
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
            cluster.nodes_where(|other| other.is_leader() && other.state.term > node.state.term)
                != 0,
        ]);
        coverage.visit_before_step(4, cluster_features, features);
    }
}

#[inline]
fn receive(
    cluster: &Cluster,
    history: &History,
    id: u8,
    message: RaftMessage,
    coverage: &mut TraceCoverage,
) {
    let node = cluster.node(id);
    if coverage.healing {
        return;
    }
    coverage.mark(Situation::MessageFromEarlierTerm, (1..node.state.term).contains(&message.term));
    if !coverage.wants_states() {
        return;
    }
    let late = history.step.is_some_and(Op::is_late);
    let mut features =
        message.kind as u32 | order(message.term, node.state.term) << 5 | u32::from(late) << 7;
    if matches!(message.kind, MessageKind::Append | MessageKind::AppendAck | MessageKind::Snapshot)
    {
        features |= order(message.index, node.log.last()) << 8
            | order(message.index, node.state.commit) << 10;
        features |= u32::from(node.log.term(message.index) == Some(node.state.term)) << 12;
    }
    coverage.visit(
        2,
        features | u32::from(node.awaits_snapshot) << 13,
        abstract_state(cluster, id),
    );
}

/// Safety rests on who is elected and what a leader commits, so each such decision is covered
/// in combination with the state of every peer.
fn decision(cluster: &Cluster, id: u8, elected: bool, coverage: &mut TraceCoverage) {
    if !coverage.wants_states() {
        return;
    }
    let own = abstract_state(cluster, id) << 1 | u32::from(elected);
    for other in (1..8).filter(|&other| other != id && cluster.node(other).state.term > 0) {
        coverage.visit(3, own, abstract_state(cluster, other) & COARSE_FEATURES & !0b11);
    }
}

fn election(cluster: &Cluster, id: u8, coverage: &mut TraceCoverage) {
    let node = cluster.node(id);
    coverage.mark(
        Situation::TwoLeadersAtOnce,
        cluster.nodes_where(RaftNode::is_leader) & !(1 << id) != 0,
    );
    coverage.mark(Situation::ElectionDuringJointChange, node.members.is_joint());
    coverage.mark(Situation::ElectionWithChangePending, node.has_change_pending());
    decision(cluster, id, true, coverage);
}

#[inline(always)]
pub fn cover(
    cluster: &Cluster,
    history: &History,
    id: u8,
    event: &RaftEvent,
    coverage: &mut TraceCoverage,
) {
    let node = cluster.node(id);
    if let Some(transition) = transition_of(cluster, id, event) {
        coverage.transition(id, transition as u32, node.stalled != 0);
    }
    match *event {
        RaftEvent::Step(op) => step(cluster, id, op, coverage),
        RaftEvent::Receive { message, .. } => {
            let obeyed = message.kind == MessageKind::TimeoutNow && message.term == node.state.term;
            coverage.mark(Situation::LeadershipTransferred, obeyed);
            receive(cluster, history, id, message, coverage);
        }
        RaftEvent::State(state) if state.role == RaftRole::Leader && !node.is_leader() => {
            election(cluster, id, coverage)
        }
        RaftEvent::State(state) if node.is_leader() && state.commit > cluster.last_committed() => {
            let first = node.log.term(cluster.last_committed() + 1);
            coverage.mark(Situation::EarlierTermEntryCommitted, first != Some(state.term));
            decision(cluster, id, false, coverage);
        }
        RaftEvent::Append { index, entry } => {
            let replaced = node.log.get(index).is_some_and(|old| old != entry);
            coverage.mark(Situation::EntriesOverwritten, replaced);
        }
        RaftEvent::Snapshot(meta) => {
            coverage.mark(Situation::SnapshotInstalled, true);
            coverage.mark(Situation::SnapshotDuringJointChange, meta.members.is_joint());
        }
        RaftEvent::Start(meta) => {
            coverage.mark(Situation::RestartDuringJointChange, meta.members.is_joint())
        }
        RaftEvent::Members { members, .. } => {
            coverage.mark(
                Situation::JointChangeCompleted,
                node.members.is_joint() && !members.is_joint(),
            );
            coverage.mark(Situation::LearnerPromoted, node.members.learners & members.voters != 0);
            coverage.mark(Situation::LeaderRemoved, node.is_leader() && !members.has_voter(id));
        }
        RaftEvent::ReadEnd { .. } => {
            coverage.mark(Situation::ReadServedByFollower, !node.is_leader() && !coverage.healing)
        }
        _ => {}
    }
}

/// The bits of `abstract_state` that are used for an operation or a peer.
const COARSE_FEATURES: u32 = 0xff;

/// A node's role and how it compares with the cluster, such as "its term is behind", as bits. It
/// holds no id, term or index, so that similar runs reach the same state.
#[inline]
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

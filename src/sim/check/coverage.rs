//! The coverage of one trace: the abstract states that guide the search, and the rare situations
//! that are counted for the user.
//!
//! An abstract state leaves out ids, rounds and positions. One example: "a follower that is behind
//! receives a late append from an earlier round".

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use super::history::History;
use crate::sim::adapter::event::{Event, Message};
use crate::sim::manifest::Manifest;
use crate::sim::schedule::{Op, OpKind};

/// Abstract states are hashed to this many bits.
pub const STATE_BITS: u32 = 20;
const HISTORY_LENGTH: u32 = 3;
const TRANSITION_BITS: u32 = 5;
/// Set in a transition that happened while the node was stalled.
const WHILE_SLOW: u32 = 1 << (TRANSITION_BITS - 1);

/// How far into its schedule a run was when it reached a state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reach {
    /// The operations that had begun.
    pub ops: u16,
    /// If the last of those is a `Settle`, the hop that it was in. 0 stands for all of it.
    pub hops: u8,
}

#[derive(Default)]
pub struct TraceCoverage {
    /// A bit for each situation.
    pub situations: u32,
    pub states: Vec<(u32, Reach)>,
    /// Operations performed and messages delivered.
    pub steps: u64,
    now: Reach,
    /// The messages from this number on belong to the next hop.
    next_hop: usize,
    pub healing: bool,
    /// For a search with no corpus.
    pub skips_states: bool,
    /// Each node's recent transitions, packed with the latest in the lowest bits.
    transitions: [u32; 8],
}

impl TraceCoverage {
    #[inline]
    pub fn count(&mut self, history: &History, event: &Event) {
        match *event {
            Event::Step(op) => {
                self.now = Reach { ops: self.now.ops.saturating_add(1), hops: 0 };
                self.next_hop = if matches!(op, Op::Settle { .. }) { 0 } else { usize::MAX };
                self.healing |= matches!(op, Op::Recover { .. });
            }
            Event::Receive { number, .. } if number >= self.next_hop => {
                (self.now.hops, self.next_hop) = (self.now.hops.saturating_add(1), history.sent);
            }
            _ => {}
        }
        self.steps += u64::from(matches!(event, Event::Step(_) | Event::Receive { .. }));
    }

    #[inline]
    pub fn mark(&mut self, situation: impl Into<u32>, reached: bool) {
        self.situations |= u32::from(reached) << situation.into();
    }

    #[inline]
    pub fn wants_states(&self) -> bool {
        !self.healing && !self.skips_states
    }

    /// `feature_set` keeps the callers' encodings apart.
    #[inline]
    pub fn visit(&mut self, feature_set: u64, a: u32, b: u32) {
        self.visit_at(self.now, feature_set, a, b);
    }

    /// Covers a state in which the operation that has just begun found the cluster.
    #[inline]
    pub fn visit_before_step(&mut self, feature_set: u64, a: u32, b: u32) {
        self.visit_at(Reach { ops: self.now.ops - 1, hops: 0 }, feature_set, a, b);
    }

    #[inline]
    fn visit_at(&mut self, reach: Reach, feature_set: u64, a: u32, b: u32) {
        let state = feature_set << 60 ^ u64::from(a) << 30 ^ u64::from(b);
        let mixed = state.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let slot = (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> (64 - STATE_BITS);
        if self.wants_states() {
            self.states.push((slot as u32, reach));
        }
    }

    /// Covers a node's last few transitions, each from 1 to 15, such as "restarts, votes, installs
    /// a snapshot". A deep bug often needs several in a row, and no single state shows that.
    ///
    /// A repeat of the last counts only while the node is stalled, since only then does unfinished
    /// work pile up.
    pub fn transition(&mut self, id: u8, transition: u32, is_stalled: bool) {
        let recent = &mut self.transitions[id as usize];
        if is_stalled || *recent % (1 << TRANSITION_BITS) != transition {
            let transition = transition | if is_stalled { WHILE_SLOW } else { 0 };
            *recent = (*recent << TRANSITION_BITS | transition)
                % (1 << (TRANSITION_BITS * HISTORY_LENGTH));
            let recent = *recent;
            self.visit(5, recent, 0);
        }
    }
}

#[inline]
pub fn bits<const N: usize>(features: [bool; N]) -> u32 {
    features.iter().rev().fold(0, |bits, &set| bits << 1 | u32::from(set))
}

/// 0, 1 or 2, for less, equal or greater.
pub fn order(a: u32, b: u32) -> u32 {
    (a.cmp(&b) as i32 + 1) as u32
}

/// The situations that can be seen from outside.
#[derive(Debug, Clone, Copy, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Situation {
    TwoLeadersAtOnce,
    ReadSentToDeposedLeader,
    WriteAcknowledged,
    ReadServed,
    MembersChanged,
    SnapshotInstalled,
    CrashInsideWrite,
    MessageFromEarlierRound,
    MessageDuplicated,
    ProgressChecked,
}

impl From<Situation> for u32 {
    fn from(situation: Situation) -> Self {
        situation as Self
    }
}

/// The bit and the name of each situation that an adapter can reach.
pub fn situations(manifest: &Manifest) -> Vec<(u32, &'static str)> {
    let has_leader = manifest.leader_state().is_some();
    let reachable = Situation::iter().filter(|situation| match situation {
        Situation::TwoLeadersAtOnce => has_leader,
        Situation::ReadSentToDeposedLeader => has_leader && manifest.offers(OpKind::Read),
        Situation::ReadServed => manifest.offers(OpKind::Read),
        Situation::MembersChanged => manifest.offers(OpKind::Change),
        Situation::SnapshotInstalled => manifest.offers(OpKind::Compact),
        Situation::CrashInsideWrite => manifest.offers(OpKind::CrashInWrite),
        Situation::MessageDuplicated => manifest.offers(OpKind::Duplicate),
        _ => true,
    });
    reachable.map(|situation| (situation.into(), situation.into())).collect()
}

#[derive(Clone, Copy)]
enum Transition {
    Starts = 1,
    Leads,
    LearnsRound,
    ChangesState,
    Votes,
    Restores,
    ChangesMembers,
    ServesRead,
    CrashesInWrite,
    GetsAdminRequest,
}

/// Covers an event by what can be seen from outside.
pub fn cover(history: &History, id: u8, event: &Event, coverage: &mut TraceCoverage) {
    let node = history.node(id);
    if let Some(transition) = transition_of(history, id, event) {
        coverage.transition(id, transition as u32, node.stalled != 0);
    }
    match *event {
        Event::Step(op) => {
            coverage.mark(Situation::ProgressChecked, coverage.healing);
            coverage.mark(Situation::MessageDuplicated, matches!(op, Op::Duplicate(_)));
            let is_read = matches!(op, Op::Read { .. });
            coverage.mark(Situation::ReadSentToDeposedLeader, is_read && history.is_deposed(id));
            if matches!(op, Op::Crash { .. }) || is_read || op.is_admin_request() {
                coverage.visit(1, op.kind() as u32, abstract_state(history, id));
            }
        }
        Event::Receive { message: Message { kind, round, .. }, .. } if !coverage.healing => {
            coverage
                .mark(Situation::MessageFromEarlierRound, round > 0 && round < node.state.round);
            let late = u32::from(history.step.is_some_and(Op::is_late));
            let features = u32::from(kind) | order(round, node.state.round) << 5 | late << 7;
            coverage.visit(2, features, abstract_state(history, id));
        }
        Event::State(state) if history.is_leading(state) => {
            coverage.mark(Situation::TwoLeadersAtOnce, history.leaders() & !(1 << id) != 0);
            coverage.visit(3, history.leaders().count_ones(), abstract_state(history, id));
        }
        Event::Acknowledge { .. } => coverage.mark(Situation::WriteAcknowledged, !coverage.healing),
        Event::Answer { .. } => {
            coverage.mark(Situation::ReadServed, !coverage.healing);
            coverage.visit(4, 0, abstract_state(history, id));
        }
        Event::Members { .. } => coverage.mark(Situation::MembersChanged, !node.starting),
        Event::Restore(_) => coverage.mark(Situation::SnapshotInstalled, true),
        Event::CrashInWrite { landed } => {
            coverage.mark(Situation::CrashInsideWrite, true);
            coverage.visit(6, landed.into(), abstract_state(history, id));
        }
        _ => {}
    }
}

fn transition_of(history: &History, id: u8, event: &Event) -> Option<Transition> {
    let node = history.node(id);
    Some(match *event {
        Event::Start(_) => Transition::Starts,
        Event::State(_) | Event::Members { .. } if node.starting => return None,
        Event::State(new) if new.name != node.state.name && history.is_leading(new) => {
            Transition::Leads
        }
        Event::State(new) if new.name != node.state.name => Transition::ChangesState,
        Event::State(new) if new.round != node.state.round => Transition::LearnsRound,
        Event::Vote { .. } => Transition::Votes,
        Event::Restore(_) => Transition::Restores,
        Event::Members { .. } => Transition::ChangesMembers,
        Event::Answer { .. } => Transition::ServesRead,
        Event::CrashInWrite { .. } => Transition::CrashesInWrite,
        Event::Step(op) if op.is_admin_request() && history.is_leading(node.state) => {
            Transition::GetsAdminRequest
        }
        _ => return None,
    })
}

/// A node's state and how it compares with the cluster, as bits.
fn abstract_state(history: &History, id: u8) -> u32 {
    let node = history.node(id);
    let leaders_members = history.newest_leader().map(|leader| history.node(leader).members);
    let features = [
        node.state.round < history.newest_led_round,
        node.decided < history.furthest,
        node.decided < history.floor,
        node.members.has_voter(id),
        leaders_members.is_some_and(|members| members != node.members),
        node.stalled != 0,
    ];
    bits(features) << 4 | u32::from(node.state.name)
}

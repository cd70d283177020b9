//! Coverage of each node's last few transitions, such as "restarts, votes, overwrites entries". A
//! deep bug often needs several in a row, before the node has finished the work of the first, and
//! no single state shows that.

use crate::sim::adapter::trace::{MessageKind, RaftRole, TraceEvent};
use crate::sim::check::cluster::Cluster;

const HISTORY_LENGTH: u32 = 3;
const TRANSITION_BITS: u32 = 5;
/// Set in a transition that happened while the node was stalled.
const WHILE_SLOW: u32 = 1 << (TRANSITION_BITS - 1);

#[derive(Clone, Copy)]
enum Transition {
    Starts = 1,
    Wins,
    Campaigns,
    LearnsTerm,
    Votes,
    OverwritesEntries,
    LosesTailToSnapshot,
    InstallsSnapshot,
    ChangesMembers,
    IsToldToCampaign,
    ServesRead,
}

/// One node's recent transitions, packed with the latest in the lowest bits.
#[derive(Clone, Copy, Default)]
pub struct RecentTransitions(u32);

impl RecentTransitions {
    /// The new sequence, if `event` adds to it. A repeat of the last transition counts only while
    /// the node is stalled, since only then does unfinished work pile up.
    #[inline]
    pub fn add(&mut self, cluster: &Cluster, id: u8, event: &TraceEvent) -> Option<u32> {
        let transition = transition_of(cluster, id, event)? as u32;
        let transition = match cluster.node(id).stalled {
            0 if self.0 % (1 << TRANSITION_BITS) == transition => return None,
            0 => transition,
            _ => transition | WHILE_SLOW,
        };
        self.0 =
            (self.0 << TRANSITION_BITS | transition) % (1 << (TRANSITION_BITS * HISTORY_LENGTH));
        Some(self.0)
    }
}

#[inline]
fn transition_of(cluster: &Cluster, id: u8, event: &TraceEvent) -> Option<Transition> {
    let node = cluster.node(id);
    Some(match *event {
        TraceEvent::Start(_) => Transition::Starts,
        TraceEvent::State(_) if node.starting => return None,
        TraceEvent::State(new) if new.role == RaftRole::Leader && !node.is_leader() => {
            Transition::Wins
        }
        TraceEvent::State(new) if new.term != node.state.term => match new.role {
            RaftRole::Candidate => Transition::Campaigns,
            _ => Transition::LearnsTerm,
        },
        TraceEvent::State(new) if new.vote != node.state.vote => Transition::Votes,
        TraceEvent::Append { index, .. } if index <= node.log.last() => {
            Transition::OverwritesEntries
        }
        TraceEvent::Snapshot(meta) if meta.index < node.log.last() => {
            Transition::LosesTailToSnapshot
        }
        TraceEvent::Snapshot(_) => Transition::InstallsSnapshot,
        TraceEvent::Members { .. } => Transition::ChangesMembers,
        TraceEvent::Receive { message }
            if cluster.sent[message].message.kind == MessageKind::TimeoutNow =>
        {
            Transition::IsToldToCampaign
        }
        TraceEvent::ReadEnd { .. } => Transition::ServesRead,
        _ => return None,
    })
}

//! The notable things that a Raft node does, whose sequences are covered.

use super::cluster::Cluster;
use super::event::{MessageKind, RaftEvent, RaftRole};

#[derive(Clone, Copy)]
pub enum Transition {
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

#[inline(always)]
pub fn transition_of(cluster: &Cluster, id: u8, event: &RaftEvent) -> Option<Transition> {
    let node = cluster.node(id);
    Some(match *event {
        RaftEvent::Start(_) => Transition::Starts,
        RaftEvent::State(_) if node.starting => return None,
        RaftEvent::State(new) if new.role == RaftRole::Leader && !node.is_leader() => {
            Transition::Wins
        }
        RaftEvent::State(new) if new.term != node.state.term => match new.role {
            RaftRole::Candidate => Transition::Campaigns,
            _ => Transition::LearnsTerm,
        },
        RaftEvent::State(new) if new.vote != node.state.vote => Transition::Votes,
        RaftEvent::Append { index, .. } if index <= node.log.last() => {
            Transition::OverwritesEntries
        }
        RaftEvent::Snapshot(meta) if meta.index < node.log.last() => {
            Transition::LosesTailToSnapshot
        }
        RaftEvent::Snapshot(_) => Transition::InstallsSnapshot,
        RaftEvent::Members { .. } => Transition::ChangesMembers,
        RaftEvent::Receive { message, .. } if message.kind == MessageKind::TimeoutNow => {
            Transition::IsToldToCampaign
        }
        RaftEvent::ReadEnd { .. } => Transition::ServesRead,
        _ => return None,
    })
}

//! The last few turns in a node's life. A deep bug often needs several in a row, before the node
//! has done the work of the first, and no one state shows that.

use super::cluster::Cluster;
use super::trace::{Event, Role, Sort};

const REMEMBERED: u32 = 3;
const TURN_BITS: u32 = 5;
/// Set in a turn that came while the node was slow.
const WHILE_SLOW: u32 = 1 << (TURN_BITS - 1);

#[derive(Clone, Copy)]
enum Turn {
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

/// One node's, packed with the latest in the lowest bits.
#[derive(Clone, Copy, Default)]
pub struct Turns(u32);

impl Turns {
    /// The new sequence, if `event` adds to it. A node that keeps up is the same after a repeat.
    #[inline]
    pub fn add(&mut self, cluster: &Cluster, id: u8, event: &Event) -> Option<u32> {
        let turn = turn_of(cluster, id, event)? as u32;
        let turn = match cluster.node(id).stalled {
            0 if self.0 % (1 << TURN_BITS) == turn => return None,
            0 => turn,
            _ => turn | WHILE_SLOW,
        };
        self.0 = (self.0 << TURN_BITS | turn) % (1 << (TURN_BITS * REMEMBERED));
        Some(self.0)
    }
}

#[inline]
fn turn_of(cluster: &Cluster, id: u8, event: &Event) -> Option<Turn> {
    let node = cluster.node(id);
    Some(match *event {
        Event::Start(_) => Turn::Starts,
        Event::State(_) if node.starting => return None,
        Event::State(new) if new.role == Role::Leader && !node.leads() => Turn::Wins,
        Event::State(new) if new.term != node.state.term => match new.role {
            Role::Candidate => Turn::Campaigns,
            _ => Turn::LearnsTerm,
        },
        Event::State(new) if new.vote != node.state.vote => Turn::Votes,
        Event::Append { index, .. } if index <= node.log.last() => Turn::OverwritesEntries,
        Event::Snapshot(image) if image.index < node.log.last() => Turn::LosesTailToSnapshot,
        Event::Snapshot(_) => Turn::InstallsSnapshot,
        Event::Members { .. } => Turn::ChangesMembers,
        Event::Receive { message } if cluster.sent[message].message.sort == Sort::TimeoutNow => {
            Turn::IsToldToCampaign
        }
        Event::ReadEnd { .. } => Turn::ServesRead,
        _ => return None,
    })
}

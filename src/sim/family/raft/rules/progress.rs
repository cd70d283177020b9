//! Rules for liveness. They are checked once, a fixed number of ticks after every fault has healed.

use crate::sim::adapter::event::Membership;
use crate::sim::check::history::History;
use crate::sim::check::violation::{Invariant, RuleResult};
use crate::sim::describe;
use crate::sim::family::raft::cluster::{Cluster, CommittedEntry, REMOVED_LEADER};
use crate::sim::manifest::Wire;
use crate::sim::schedule::{Op, node_ids};

impl Cluster {
    pub fn check_recovery(&self, history: &History) -> RuleResult {
        let Some(Op::Recover { ticks }) = self.step else { return Ok(()) };
        let members = self.members.all_members();
        let behind = members & self.nodes_where(|node| !node.probe_applied);
        let (stuck, task) = match behind {
            0 => (
                history.readers(self.members) & self.nodes_where(|node| !node.probe_answered),
                "served no read",
            ),
            _ => (behind, "applied no new write"),
        };
        if stuck == 0 {
            return self.check_joint_is_left(ticks);
        }
        let (Some(first), Some(cause)) =
            (node_ids(stuck).next(), self.cause_of_stall(history, stuck, behind))
        else {
            return Ok(());
        };
        let message = describe::stall(ticks, stuck, task);
        Invariant::ProgressAfterHealing.violated(first, &cause, message)
    }

    /// Writes and reads go on in a joint configuration, so they do not show that it is stuck.
    fn check_joint_is_left(&self, ticks: u32) -> RuleResult {
        let joint =
            |committed: &&CommittedEntry| committed.members.is_none_or(Membership::is_joint);
        let changes = self.committed.iter().rev().take_while(joint);
        let entering = changes.filter(|committed| committed.members.is_some()).last();
        let leaders = self.nodes_where(|node| node.is_leader() && node.members == self.members);
        match (entering, node_ids(leaders).next()) {
            (Some(entering), Some(leader))
                if !entering.entry.stays_joint() && self.has_ticked(leader, ticks) =>
            {
                let message = format!(
                    "{ticks} ticks after every fault ended, n{leader} still leads {}, which it was to leave by itself",
                    describe::members(self.members)
                );
                let cause = "a joint configuration is never left";
                Invariant::ProgressAfterHealing.violated(leader, cause, message)
            }
            _ => Ok(()),
        }
    }

    /// Whether the leader was really given time. An adapter may stop early once writes and reads
    /// work, and a trace does not record ticks, so this counts heartbeats instead.
    fn has_ticked(&self, leader: u8, ticks: u32) -> bool {
        self.node(leader).heartbeats.into_iter().any(|count| count > ticks / 2)
    }

    /// `None` where the protocol promises no progress.
    ///
    /// A cause that names a kind of node holds only if such a node is among the `stuck`. Any other
    /// stall is told apart by what the stuck nodes keep sending. Wire 1 cannot show that.
    fn cause_of_stall(&self, history: &History, stuck: u8, behind: u8) -> Option<String> {
        let members = self.members.all_members();
        let leaders = self.nodes_where(|node| node.is_leader());
        let leader_term = node_ids(leaders).map(|id| self.node(id).state.term).max();
        let ignores_leader = |id| {
            let node = self.node(id);
            leader_term.is_some_and(|term| node.state.term > term) && !node.members.has_voter(id)
        };
        let is_wire_1 = history.describer.manifest.wire == Wire::One;
        let suspects = if is_wire_1 { members } else { stuck };
        let cause = if node_ids(leaders).any(|id| !self.node(id).members.has_voter(id)) {
            REMOVED_LEADER
        } else if !self.can_elect() {
            return None;
        } else if behind == 0
            && self.members.is_joint()
            && self.members.all_voters().count_ones() == 1
        {
            "the only voter of a joint configuration answers no read"
        } else if suspects & self.nodes_where(|node| node.awaits_snapshot) != 0 {
            "a follower waits for ever for the snapshot that it asked for"
        } else if node_ids(suspects).any(ignores_leader) {
            "a member that cannot campaign has a later term than the leader, and ignores it"
        } else {
            let symptom = match behind {
                0 => "reads are never answered",
                _ if behind != members => "a member never catches up",
                _ => "nothing is committed",
            };
            // Stored findings know the stall after a snapshot request by its symptom alone.
            if !is_wire_1 && stuck & self.nodes_where(|node| node.asked_for_snapshot) == 0 {
                return Some(format!("{symptom}: {}", history.traffic(stuck)));
            }
            symptom
        };
        Some(cause.to_owned())
    }

    /// A membership change takes effect on a node when that node applies it. If the old voters
    /// leave before the new ones learn of the change, as when one of two members is removed, nobody
    /// can win an election. That is a documented limit of the design, not a bug.
    fn can_elect(&self) -> bool {
        let voters = self.members.all_voters();
        let newest = node_ids(voters).map(|id| self.node(id).log.last_position()).max();
        node_ids(voters).any(|id| {
            let node = self.node(id);
            Some(node.log.last_position()) == newest
                && node.members.has_voter(id)
                && node.members.is_quorum(voters)
        })
    }
}

//! Rules for liveness. They are checked once, a fixed number of ticks after every fault has healed.

use crate::sim::adapter::trace::{Membership, MessageKind};
use crate::sim::check::cluster::{Cluster, CommittedEntry, REMOVED_LEADER, SentMessage};
use crate::sim::check::violation::{Invariant, RuleResult};
use crate::sim::explain::describe;
use crate::sim::schedule::{OpKind, node_ids};

impl Cluster {
    pub fn check_progress(&self) -> RuleResult {
        let Some(step) = self.step.filter(|step| step.kind == OpKind::Recover) else {
            return Ok(());
        };
        let members = self.members.all_members();
        let behind = members & self.nodes_where(|node| !node.probe_applied);
        let (stuck, task) = match behind {
            0 => (members & self.nodes_where(|node| !node.probe_answered), "served no read"),
            _ => (behind, "applied no new write"),
        };
        if stuck == 0 {
            return self.check_joint_is_left(step.n);
        }
        let (Some(first), Some(cause)) = (node_ids(stuck).next(), self.cause_of_stall(behind))
        else {
            return Ok(());
        };
        let verb = if stuck.count_ones() == 1 { "has" } else { "have" };
        let message = format!(
            "{} ticks after every fault ended, {} {verb} {task}",
            step.n,
            describe::nodes(stuck)
        );
        Invariant::ProgressAfterHealing.violated(first, cause, message)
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
        let mut heartbeats = [0; 8];
        for SentMessage { message, .. } in &self.sent[self.step_began..] {
            let is_heartbeat = (message.kind, message.from) == (MessageKind::Heartbeat, leader);
            heartbeats[usize::from(message.to)] += u32::from(is_heartbeat);
        }
        heartbeats.into_iter().any(|count| count > ticks / 2)
    }

    /// `None` where the protocol promises no progress.
    fn cause_of_stall(&self, behind: u8) -> Option<&'static str> {
        let members = self.members.all_members();
        let leaders = self.nodes_where(|node| node.is_leader());
        let leader_term = node_ids(leaders).map(|id| self.node(id).state.term).max();
        let ignores_leader = |id| {
            let node = self.node(id);
            leader_term.is_some_and(|term| node.state.term > term) && !node.members.has_voter(id)
        };
        Some(if node_ids(leaders).any(|id| !self.node(id).members.has_voter(id)) {
            REMOVED_LEADER
        } else if !self.can_elect() {
            return None;
        } else if behind == 0
            && self.members.is_joint()
            && self.members.all_voters().count_ones() == 1
        {
            "the only voter of a joint configuration answers no read"
        } else if members & self.nodes_where(|node| node.awaits_snapshot) != 0 {
            "a follower waits for ever for the snapshot that it asked for"
        } else if node_ids(members).any(ignores_leader) {
            "a member that cannot campaign has a later term than the leader, and ignores it"
        } else if behind == 0 {
            "reads are never answered"
        } else if behind != members {
            "a member never catches up"
        } else {
            "nothing is committed"
        })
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

//! Rules for liveness. They are checked once, a fixed number of ticks after a quorum has healed.

use super::stall_causes::{FORGOTTEN_CHANGE, LONE_JOINT_VOTER, StalledCluster};
use crate::domain::LibraryOption::{GroupCommit, SmallQuotas};
use crate::sim::adapter::event::Membership;
use crate::sim::check::history::{History, Request};
use crate::sim::check::violation::{Invariant, RuleResult, Violation};
use crate::sim::describe;
use crate::sim::family::raft::cluster::{Cluster, CommittedEntry};
use crate::sim::family::raft::endings::withstands_one_way_cuts;
use crate::sim::manifest::Caveat;
use crate::sim::schedule::{Op, node_ids};

impl Cluster {
    pub fn check_requests(&self, history: &History) -> RuleResult {
        // A leader that is over its quota has no way to refuse a forwarded write.
        let may_drop =
            |it: &Request| self.has(SmallQuotas) && !it.is_read && !self.node(it.node).is_leader();
        history.check_calm(may_drop).map_err(|mut violation| {
            let lost = history.lost_request(may_drop);
            // The caveat stays: one lost read does not show that the voter answers none.
            if self.has_lone_joint_voter() && lost.is_some_and(|it| it.is_read) {
                violation.symptom.cause = LONE_JOINT_VOTER.to_owned();
                violation.circumstance = None;
            }
            violation
        })
    }

    pub(super) fn has_lone_joint_voter(&self) -> bool {
        self.members.is_joint() && self.members.all_voters().count_ones() == 1
    }

    pub fn check_recovery(&self, history: &History) -> RuleResult {
        let Some(Op::Recover { ticks, .. }) = history.step else { return Ok(()) };
        if self.depends_on_the_left_out(history) {
            return Ok(());
        }
        let members = self.members.all_members() & history.healed();
        let behind = members & self.nodes_where(|node| !node.probe_applied);
        let (stuck, task) = match behind {
            0 => (
                history.readers(self.members) & self.nodes_where(|node| !node.probe_answered),
                "served no read",
            ),
            _ => (behind, "applied no new write"),
        };
        if stuck == 0 {
            return self.check_joint_is_left(history, ticks);
        }
        let Some(cause) = StalledCluster::new(self, history, stuck, behind).cause() else {
            return Ok(());
        };
        let first = stuck.trailing_zeros() as u8;
        let message = describe::stall(ticks, history.left_out(), stuck, task);
        // A term that is led twice can leave the newest log with a node that may not campaign.
        let earlier_cause = self.earlier_cause.filter(|_| cause == FORGOTTEN_CHANGE);
        let result = Invariant::ProgressAfterHealing.violated(first, &cause, message);
        result.map_err(|it| Box::new(Violation { earlier_cause, ..*it }))
    }

    /// Whether the healed nodes need one that is gone, or one that was left out may rightly keep
    /// them from making progress.
    fn depends_on_the_left_out(&self, history: &History) -> bool {
        let (healed, near) = (history.healed(), history.half_cut_off());
        if healed == history.all_nodes {
            return false;
        }
        let lacks_quorum = |leader: u8| !self.node(leader).members.is_quorum(healed);
        let is_needed =
            match self.nodes_where(|node| node.is_leader()) & healed & self.members.all_members() {
                0 => !self.can_elect(healed),
                leaders => node_ids(leaders).any(lacks_quorum),
            };
        let running = self.nodes_where(|node| node.up);
        let is_in_the_way = |id: u8| {
            let node = self.node(id);
            !withstands_one_way_cuts(self.setup)
                || history.links.filter(id)
                || history.node(id).stalled != 0
                || node.is_leader() && node.members.is_quorum(history.links.peers(id) & running)
        };
        is_needed
            || !self.members.is_quorum(healed)
            || self.has(GroupCommit)
            || node_ids(near).any(is_in_the_way)
    }

    /// Writes and reads go on in a joint configuration, so they do not show that it is stuck.
    fn check_joint_is_left(&self, history: &History, ticks: u32) -> RuleResult {
        let joint =
            |committed: &&CommittedEntry| committed.members.is_none_or(Membership::is_joint);
        let changes = self.committed.iter().rev().take_while(joint);
        let entering = changes.filter(|committed| committed.members.is_some()).last();
        let leaders = self.nodes_where(|node| node.is_leader() && node.members == self.members);
        match (entering, node_ids(leaders & history.healed()).next()) {
            (Some(entering), Some(leader))
                if !entering.entry.stays_joint() && self.has_ticked(leader, ticks) =>
            {
                let message = format!(
                    "{}, n{leader} still leads {}, which it was to leave by itself",
                    describe::since_healing(ticks, history.left_out()),
                    describe::members(self.members)
                );
                let cause = "a joint configuration is never left";
                let result = Invariant::ProgressAfterHealing.violated(leader, cause, message);
                result.map_err(|it| Box::new(Violation { caveat: Some(Caveat::JointExit), ..*it }))
            }
            _ => Ok(()),
        }
    }

    /// Whether the leader was really given time. An adapter may stop early once writes and reads
    /// work, and a trace does not record ticks, so this counts heartbeats instead.
    fn has_ticked(&self, leader: u8, ticks: u32) -> bool {
        self.node(leader).heartbeats.into_iter().any(|count| count > ticks / 2)
    }

    /// Whether a voter with the newest log has a quorum among those `present`, by its own
    /// membership. A change takes effect on a node only when that node applies it.
    pub(super) fn can_elect(&self, present: u8) -> bool {
        let voters = self.members.all_voters() & present;
        let newest = node_ids(voters).map(|id| self.node(id).log.last_position()).max();
        node_ids(voters).any(|id| {
            let node = self.node(id);
            Some(node.log.last_position()) == newest
                && node.members.has_voter(id)
                && node.members.is_quorum(voters)
        })
    }
}

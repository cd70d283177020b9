//! Liveness: judged once, after every fault has healed, by counting ticks.

use crate::sim::cluster::{Cluster, Committed, REMOVED_LEADER, Sent};
use crate::sim::script::{OpKind, ids};
use crate::sim::trace::{Members, Sort};
use crate::sim::violation::{Invariant, Ruling};
use crate::sim::words;

impl Cluster {
    pub fn check_progress(&self) -> Ruling {
        let Some(step) = self.step.filter(|step| step.kind == OpKind::Recover) else {
            return Ok(());
        };
        let members = self.members.everyone();
        let behind = members & self.those(|node| !node.probe_applied);
        let (stuck, task) = match behind {
            0 => (members & self.those(|node| !node.probe_answered), "served no read"),
            _ => (behind, "applied no new write"),
        };
        if stuck == 0 {
            return self.check_joint_is_left(step.n);
        }
        let (Some(first), Some(cause)) = (ids(stuck).next(), self.cause_of_stall(behind)) else {
            return Ok(());
        };
        let verb = if stuck.count_ones() == 1 { "has" } else { "have" };
        let message = format!(
            "{} ticks after every fault ended, {} {verb} {task}",
            step.n,
            words::nodes(stuck)
        );
        Invariant::ProgressAfterHealing.broken(first, cause, message)
    }

    /// Writes and reads go on in a joint configuration, so they do not show that it is stuck.
    fn check_joint_is_left(&self, ticks: u32) -> Ruling {
        let joint = |committed: &&Committed| committed.members.is_none_or(Members::is_joint);
        let changes = self.committed.iter().rev().take_while(joint);
        let entering = changes.filter(|committed| committed.members.is_some()).last();
        let leaders = self.those(|node| node.leads() && node.members == self.members);
        match (entering, ids(leaders).next()) {
            (Some(entering), Some(leader))
                if !entering.entry.stays_joint() && self.has_ticked(leader, ticks) =>
            {
                let message = format!(
                    "{ticks} ticks after every fault ended, n{leader} still leads {}, which it was to leave by itself",
                    words::members(self.members)
                );
                let cause = "a joint configuration is never left";
                Invariant::ProgressAfterHealing.broken(leader, cause, message)
            }
            _ => Ok(()),
        }
    }

    /// An adapter may stop once writes and reads work, and a trace has no ticks. Heartbeats show them.
    fn has_ticked(&self, leader: u8, ticks: u32) -> bool {
        let mut heartbeats = [0; 8];
        for Sent { message, .. } in &self.sent[self.step_began..] {
            let is_beat = (message.sort, message.from) == (Sort::Heartbeat, leader);
            heartbeats[usize::from(message.to)] += u32::from(is_beat);
        }
        heartbeats.into_iter().any(|count| count > ticks / 2)
    }

    /// `None` where the protocol promises no progress.
    fn cause_of_stall(&self, behind: u8) -> Option<&'static str> {
        let members = self.members.everyone();
        let leaders = self.those(|node| node.leads());
        let led = ids(leaders).map(|id| self.node(id).state.term).max();
        let is_deaf = |id| {
            let node = self.node(id);
            led.is_some_and(|term| node.state.term > term) && !node.members.has_voter(id)
        };
        Some(if ids(leaders).any(|id| !self.node(id).members.has_voter(id)) {
            REMOVED_LEADER
        } else if !self.can_elect() {
            return None;
        } else if behind == 0
            && self.members.is_joint()
            && self.members.electorate().count_ones() == 1
        {
            "the only voter of a joint configuration answers no read"
        } else if members & self.those(|node| node.awaits_snapshot) != 0 {
            "a follower waits for ever for the snapshot that it asked for"
        } else if ids(members).any(is_deaf) {
            "a member that cannot campaign has a later term than the leader, and ignores it"
        } else if behind == 0 {
            "reads are never answered"
        } else if behind != members {
            "a member never catches up"
        } else {
            "nothing is committed"
        })
    }

    /// A change takes effect where it is applied. If the old voters leave before the new ones hear
    /// of it, as when one of two members is removed, nobody can win: a documented limit of the design.
    fn can_elect(&self) -> bool {
        let voters = self.members.electorate();
        let newest = ids(voters).map(|id| self.node(id).log.tip()).max();
        ids(voters).any(|id| {
            let node = self.node(id);
            Some(node.log.tip()) == newest
                && node.members.has_voter(id)
                && node.members.is_quorum(voters)
        })
    }
}

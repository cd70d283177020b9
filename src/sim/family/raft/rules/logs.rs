//! Rules that keep entries, snapshots and membership changes the same on every node.

use crate::sim::adapter::event::Membership;
use crate::sim::check::violation::Invariant::{LogMatching, MembershipRules, OneValuePerIndex};
use crate::sim::check::violation::RuleResult;
use crate::sim::describe;
use crate::sim::family::raft::cluster::Cluster;
use crate::sim::family::raft::event::{LogEntry, RaftMessage, SnapshotMeta};
use crate::sim::family::raft::words;

impl Cluster {
    #[inline]
    pub(super) fn check_append(&self, id: u8, index: u32, entry: LogEntry) -> RuleResult {
        let node = self.node(id);
        let before = index.checked_sub(1).and_then(|previous| node.log.term(previous));
        if before.is_none_or(|term| term > entry.term) {
            let message = format!(
                "n{id} appends {} at index {index}, which does not follow on from its log",
                words::entry(entry)
            );
            return LogMatching.violated(id, "a log has a gap or a falling term", message);
        }
        if index <= node.checked_through
            && self.committed.get(index as usize).is_some_and(|c| c.entry != entry)
        {
            let message = format!("n{id} overwrites index {index}, which it had committed");
            return OneValuePerIndex.violated(id, "a committed entry is overwritten", message);
        }
        let proposed = entry.is_change() && node.is_leader() && entry.term == node.state.term;
        if proposed && node.log.changes(self.last_committed() + 1..index).next().is_some() {
            let message = format!(
                "n{id} appends {} while an earlier change is not yet committed",
                words::entry(entry)
            );
            return MembershipRules.violated(id, "two changes are under way at once", message);
        }
        for (other, peer) in (0..).zip(&self.nodes).filter(|(other, peer)| peer.up && *other != id)
        {
            let Some(theirs) = peer.log.get(index).filter(|theirs| theirs.term == entry.term)
            else {
                continue;
            };
            if theirs != entry || peer.log.term(index - 1) != before {
                let message = format!(
                    "n{id} and n{other} both hold index {index} of term {}, but their logs differ up to it",
                    entry.term
                );
                return LogMatching.violated(id, "two logs differ before a shared entry", message);
            }
        }
        Ok(())
    }

    fn members_at(&self, index: u32) -> Membership {
        let earlier = self.committed.iter().take(index as usize + 1);
        earlier.rev().find_map(|committed| committed.members).unwrap_or_default()
    }

    pub(super) fn check_snapshot(&self, id: u8, meta: SnapshotMeta) -> RuleResult {
        let SnapshotMeta { index, term, members } = meta;
        let committed = self.committed.get(index as usize).map(|committed| committed.entry.term);
        if committed != Some(term) || members != self.members_at(index) {
            let message = format!(
                "n{id} installs a snapshot at index {index} that differs from the committed log"
            );
            return OneValuePerIndex.violated(
                id,
                "a snapshot differs from the committed log",
                message,
            );
        }
        if index < self.node(id).state.commit {
            let message =
                format!("n{id} installs a snapshot at index {index}, behind what it has committed");
            return OneValuePerIndex.violated(id, "a snapshot takes a node backwards", message);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn check_apply(&self, id: u8, index: u32, entry: LogEntry) -> RuleResult {
        let applied = self.node(id).applied;
        if index != applied + 1 {
            let message = format!("n{id} applies index {index} right after index {applied}");
            return OneValuePerIndex.violated(id, "entries are applied out of order", message);
        }
        if self.committed.get(index as usize).is_none_or(|committed| committed.entry != entry) {
            let message = format!(
                "n{id} applies {} at index {index}, where it was never committed",
                words::entry(entry)
            );
            return OneValuePerIndex.violated(id, "an uncommitted entry is applied", message);
        }
        Ok(())
    }

    pub(super) fn check_members(&self, id: u8, index: u32, new: Membership) -> RuleResult {
        let old = self.node(id).members;
        let describe =
            || format!("n{id} goes from {} to {}", describe::members(old), describe::members(new));
        let committed = self.committed[index as usize];
        if let Some(theirs) = committed.members.filter(|&theirs| theirs != new) {
            let message =
                format!("{}, where another node went to {}", describe(), describe::members(theirs));
            return MembershipRules.violated(id, "nodes disagree about a membership", message);
        }
        let overlaps = match (old.is_joint(), new.is_joint()) {
            (false, false) => (old.voters ^ new.voters).count_ones() <= 1,
            (false, true) => new.outgoing == old.voters,
            (true, false) => new.voters == old.voters,
            (true, true) => new == old,
        };
        if !overlaps {
            return MembershipRules.violated(
                id,
                "successive quorums need not overlap",
                format!("{} in one step", describe()),
            );
        }
        let [add, demote, remove, _] = committed.entry.value.to_le_bytes();
        if new.voters != (old.voters | add) & !demote & !remove
            || new.learners & new.all_voters() != 0
        {
            let message = format!("{} on {}", describe(), words::entry(committed.entry));
            return MembershipRules.violated(id, "a change has the wrong result", message);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn check_ack(&self, ack: RaftMessage) -> RuleResult {
        let RaftMessage { from: id, to, term, index, .. } = ack;
        let (node, leader) = (self.node(id), self.node(to));
        if node.state.term != term {
            return Ok(());
        }
        let (own, theirs) = (node.log.term(index), leader.log.term(index));
        let cause = "a follower acknowledges entries that it has not matched";
        let still_leads = leader.is_leader() && leader.state.term == term;
        if still_leads
            && index > node.log.base.max(leader.log.base)
            && own != theirs
            && own.is_some()
        {
            let message = format!(
                "n{id} tells n{to} that their logs match up to index {index}, and they do not"
            );
            return LogMatching.violated(id, cause, message);
        }
        if let Some(matched) = node.matched_index().filter(|&matched| index > matched) {
            let message = format!(
                "n{id} acknowledges index {index}, though the leader vouched for its log only up to {matched}"
            );
            return LogMatching.latent_violation(id, cause, message);
        }
        self.check_acked_entries_kept(id, term)
    }
}

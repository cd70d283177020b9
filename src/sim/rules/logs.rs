//! Entries, snapshots and membership changes: the same on every node.

use crate::sim::cluster::Cluster;
use crate::sim::trace::{Entry, Image, Members, Message};
use crate::sim::violation::Invariant::{LogMatching, MembershipRules, OneValuePerIndex};
use crate::sim::violation::Ruling;
use crate::sim::words;

impl Cluster {
    pub(super) fn check_append(&self, id: u8, index: u32, entry: Entry) -> Ruling {
        let node = self.node(id);
        let before = index.checked_sub(1).and_then(|previous| node.log.term(previous));
        if before.is_none_or(|term| term > entry.term) {
            let message = format!(
                "n{id} appends {} at index {index}, which does not follow on from its log",
                words::entry(entry)
            );
            return LogMatching.broken(id, "a log has a gap or a falling term", message);
        }
        if index <= node.compared
            && self.committed.get(index as usize).is_some_and(|c| c.entry != entry)
        {
            let message = format!("n{id} overwrites index {index}, which it had committed");
            return OneValuePerIndex.broken(id, "a committed entry is overwritten", message);
        }
        let proposed = entry.is_change() && node.leads() && entry.term == node.state.term;
        if proposed && node.log.changes(self.last_committed() + 1..index).next().is_some() {
            let message = format!(
                "n{id} appends {} while an earlier change is not yet committed",
                words::entry(entry)
            );
            return MembershipRules.broken(id, "two changes are under way at once", message);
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
                return LogMatching.broken(id, "two logs differ before a shared entry", message);
            }
        }
        Ok(())
    }

    fn members_at(&self, index: u32) -> Members {
        let earlier = self.committed.iter().take(index as usize + 1);
        earlier.rev().find_map(|committed| committed.members).unwrap_or_default()
    }

    pub(super) fn check_snapshot(&self, id: u8, image: Image) -> Ruling {
        let Image { index, term, members } = image;
        let committed = self.committed.get(index as usize).map(|committed| committed.entry.term);
        if committed != Some(term) || members != self.members_at(index) {
            let message = format!(
                "n{id} installs a snapshot at index {index} that differs from the committed log"
            );
            return OneValuePerIndex.broken(
                id,
                "a snapshot differs from the committed log",
                message,
            );
        }
        if index < self.node(id).state.commit {
            let message =
                format!("n{id} installs a snapshot at index {index}, behind what it has committed");
            return OneValuePerIndex.broken(id, "a snapshot takes a node backwards", message);
        }
        Ok(())
    }

    pub(super) fn check_apply(&self, id: u8, index: u32, entry: Entry) -> Ruling {
        let applied = self.node(id).applied;
        if index != applied + 1 {
            let message = format!("n{id} applies index {index} right after index {applied}");
            return OneValuePerIndex.broken(id, "entries are applied out of order", message);
        }
        if self.committed.get(index as usize).is_none_or(|committed| committed.entry != entry) {
            let message = format!(
                "n{id} applies {} at index {index}, where it was never committed",
                words::entry(entry)
            );
            return OneValuePerIndex.broken(id, "an uncommitted entry is applied", message);
        }
        Ok(())
    }

    pub(super) fn check_members(&self, id: u8, index: u32, new: Members) -> Ruling {
        let old = self.node(id).members;
        let describe =
            || format!("n{id} goes from {} to {}", words::members(old), words::members(new));
        let committed = self.committed[index as usize];
        if let Some(theirs) = committed.members.filter(|&theirs| theirs != new) {
            let message =
                format!("{}, where another node went to {}", describe(), words::members(theirs));
            return MembershipRules.broken(id, "nodes disagree about a membership", message);
        }
        let overlaps = match (old.is_joint(), new.is_joint()) {
            (false, false) => (old.voters ^ new.voters).count_ones() <= 1,
            (false, true) => new.outgoing == old.voters,
            (true, false) => new.voters == old.voters,
            (true, true) => new == old,
        };
        if !overlaps {
            return MembershipRules.broken(
                id,
                "successive quorums need not overlap",
                format!("{} in one step", describe()),
            );
        }
        let [add, demote, remove, _] = committed.entry.value.to_le_bytes();
        if new.voters != (old.voters | add) & !demote & !remove
            || new.learners & new.electorate() != 0
        {
            let message = format!("{} on {}", describe(), words::entry(committed.entry));
            return MembershipRules.broken(id, "a change has the wrong result", message);
        }
        Ok(())
    }

    pub(super) fn check_ack(&self, ack: Message) -> Ruling {
        let Message { from: id, to, term, index, .. } = ack;
        let (node, leader) = (self.node(id), self.node(to));
        if node.state.term != term {
            return Ok(());
        }
        let (own, theirs) = (node.log.term(index), leader.log.term(index));
        let cause = "a follower acknowledges entries that it has not matched";
        let still_leads = leader.leads() && leader.state.term == term;
        if still_leads
            && index > node.log.base.max(leader.log.base)
            && own != theirs
            && own.is_some()
        {
            let message = format!(
                "n{id} tells n{to} that their logs match up to index {index}, and they do not"
            );
            return LogMatching.broken(id, cause, message);
        }
        if let Some(vouched) = node.vouched().filter(|&vouched| index > vouched) {
            let message = format!(
                "n{id} acknowledges index {index}, though the leader vouched for its log only up to {vouched}"
            );
            return LogMatching.at_risk(id, cause, message);
        }
        self.check_kept(id, term)
    }
}

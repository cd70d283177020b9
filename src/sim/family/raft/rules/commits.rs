//! Rules for what may be committed, and for the durability of what was.

use crate::sim::check::violation::Invariant::{
    AcknowledgedWritesSurvive, CommitRules, OneValuePerIndex,
};
use crate::sim::check::violation::{RuleResult, Violation};
use crate::sim::describe;
use crate::sim::family::raft::cluster::{Cluster, CommittedEntry};
use crate::sim::family::raft::event::{NodeState, RaftRole};
use crate::sim::family::raft::words;
use crate::sim::schedule::set_where;

impl Cluster {
    /// Adds a node's newly committed entries to the cluster's committed log. This waits until the
    /// node sends or applies something, since until then a crash can undo the commit unseen.
    #[inline]
    pub(super) fn publish_commit(&mut self, id: u8) -> RuleResult {
        let node = &mut self.nodes[id as usize];
        while node.checked_through < node.state.commit {
            let index = node.checked_through + 1;
            let Some(entry) = node.log.get(index) else { break };
            match self.committed.get(index as usize) {
                None => self.committed.push(CommittedEntry {
                    entry,
                    term: node.state.term,
                    members: None,
                }),
                Some(first) if first.entry != entry => {
                    let (now, before) = (words::entry(entry), words::entry(first.entry));
                    let message = format!(
                        "n{id} commits {now} at index {index}, where {before} was committed"
                    );
                    return OneValuePerIndex.violated(
                        id,
                        "two entries are committed at one index",
                        message,
                    );
                }
                Some(_) => {}
            }
            node.checked_through = index;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn check_commit_index(&self, id: u8, new: NodeState) -> RuleResult {
        let node = self.node(id);
        let (old, index) = (node.state, new.commit);
        if index > node.log.last() {
            let message = format!("n{id} commits index {index}, past the end of its log");
            return CommitRules.violated(id, "the commit index passes the end of the log", message);
        }
        if node.starting {
            return self.check_durability(id);
        }
        if index < old.commit {
            let message = format!("n{id} lowers its commit index from {} to {index}", old.commit);
            return CommitRules.violated(id, "the commit index goes backwards", message);
        }
        if index > old.commit.max(self.last_committed())
            && (new.role, new.term) == (old.role, old.term)
        {
            self.check_commit(id, new)?;
        }
        if let Some(matched) = node
            .matched_index()
            .filter(|&matched| index > matched && new.role == RaftRole::Follower)
        {
            let message = format!(
                "n{id} commits index {index}, though the leader vouched for its log only up to {matched}"
            );
            return CommitRules.latent_violation(
                id,
                "a follower commits entries that it has not matched",
                message,
            );
        }
        Ok(())
    }

    /// Checks the first node to commit an index, when its role and term have not changed.
    fn check_commit(&self, id: u8, state: NodeState) -> RuleResult {
        let (node, NodeState { commit: index, term, .. }) = (self.node(id), state);
        if state.role != RaftRole::Leader {
            let message = format!("n{id} commits index {index}, which no leader has committed");
            return CommitRules.violated(id, "a follower commits ahead of the leader", message);
        }
        if node.log.term(index) != Some(term) {
            let message = format!(
                "n{id}, leading term {term}, commits index {index} of an earlier term by counting copies"
            );
            return CommitRules.violated(
                id,
                "a leader commits an entry of an earlier term",
                message,
            );
        }
        let holders = 1 << id | self.nodes_where(|other| other.has_stored(index, term));
        if !node.any_membership(|members| members.is_quorum(holders)) {
            let (holders, members) = (describe::nodes(holders), describe::members(node.members));
            let message = format!(
                "n{id} commits index {index} when it is on {holders} alone, among {members}"
            );
            return CommitRules.violated(id, "an entry is committed without a quorum", message);
        }
        let ackers = 1 << id | set_where(&node.acks, |&ack| ack >= (term, index));
        if !node.any_membership(|members| members.is_quorum(ackers)) {
            let (ackers, members) = (describe::nodes(ackers), describe::members(node.members));
            let message = format!(
                "n{id} commits index {index} on the word of {ackers} alone, among {members}"
            );
            return CommitRules.violated(id, "an entry is committed without a quorum", message);
        }
        Ok(())
    }

    fn check_durability(&self, restarted: u8) -> RuleResult {
        for index in [self.acknowledged, self.applied] {
            let entry = self.committed[index as usize].entry;
            if self.nodes_where(|node| node.log.holds(index, entry)) == 0 {
                let lost = words::entry(entry);
                let message = format!(
                    "{lost} was applied at index {index}, but after n{restarted} restarts no node has it"
                );
                let cause = "an entry is applied before it is durable";
                return AcknowledgedWritesSurvive
                    .violated(restarted, cause, message)
                    .map_err(|v| v.with_lost_value(entry.value));
            }
        }
        Ok(())
    }

    /// A follower must keep what it has acknowledged, since the leader counts that towards its
    /// quorum for the rest of the term.
    #[inline]
    pub(super) fn check_acked_entries_kept(&self, id: u8, term: u32) -> RuleResult {
        let node = self.node(id);
        let (acked_term, index) = node.acked;
        if acked_term != term || index <= node.log.last() {
            return Ok(());
        }
        let cause = match (node.starting, node.snapshot_was_requested) {
            (true, _) => "a restart loses acknowledged entries",
            (_, true) => "a snapshot that a follower asked for wipes out acknowledged entries",
            _ => "a follower discards acknowledged entries",
        };
        let message = format!(
            "n{id} no longer has index {index}, which it acknowledged to the leader of term {term}"
        );
        let result = AcknowledgedWritesSurvive.cause_of_later_harm(id, cause, message);
        // A follower must obey a leader that has forgotten what it sent earlier in its term.
        let blamed = self.earlier_cause.filter(|_| !node.starting && !node.snapshot_was_requested);
        result
            .map_err(|it| Box::new(Violation { earlier_cause: blamed.or(it.earlier_cause), ..*it }))
    }
}

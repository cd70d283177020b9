//! What may be committed, and that it stays so.

use crate::sim::cluster::{Cluster, Committed};
use crate::sim::trace::{Role, State};
use crate::sim::violation::Invariant::{AcknowledgedWritesSurvive, CommitRules, OneValuePerIndex};
use crate::sim::violation::{Ruling, Violation};
use crate::sim::words;

impl Cluster {
    /// A commit index binds the cluster only once its node acts on it: a crash may still undo it.
    #[inline]
    pub(super) fn publish_commit(&mut self, id: u8) -> Ruling {
        let node = &mut self.nodes[id as usize];
        while node.compared < node.state.commit {
            let index = node.compared + 1;
            let Some(entry) = node.log.get(index) else { break };
            match self.committed.get(index as usize) {
                None => {
                    self.committed.push(Committed { entry, term: node.state.term, members: None })
                }
                Some(first) if first.entry != entry => {
                    let (now, before) = (words::entry(entry), words::entry(first.entry));
                    let message = format!(
                        "n{id} commits {now} at index {index}, where {before} was committed"
                    );
                    return OneValuePerIndex.broken(
                        id,
                        "two entries are committed at one index",
                        message,
                    );
                }
                Some(_) => {}
            }
            node.compared = index;
        }
        Ok(())
    }

    pub(super) fn check_commit_index(&self, id: u8, new: State) -> Ruling {
        let node = self.node(id);
        let (old, index) = (node.state, new.commit);
        if index > node.log.last() {
            let message = format!("n{id} commits index {index}, past the end of its log");
            return CommitRules.broken(id, "the commit index passes the end of the log", message);
        }
        if node.starting {
            return self.check_survival(id);
        }
        if index < old.commit {
            let message = format!("n{id} lowers its commit index from {} to {index}", old.commit);
            return CommitRules.broken(id, "the commit index goes backwards", message);
        }
        if index > old.commit.max(self.last_committed())
            && (new.role, new.term) == (old.role, old.term)
        {
            self.check_commit(id, new)?;
        }
        if let Some(vouched) =
            node.vouched().filter(|&vouched| index > vouched && new.role == Role::Follower)
        {
            let message = format!(
                "n{id} commits index {index}, though the leader vouched for its log only up to {vouched}"
            );
            return CommitRules.at_risk(
                id,
                "a follower commits entries that it has not matched",
                message,
            );
        }
        Ok(())
    }

    /// `state` is the first to commit its index, and the node's role and term have not changed.
    fn check_commit(&self, id: u8, state: State) -> Ruling {
        let (node, State { commit: index, term, .. }) = (self.node(id), state);
        if state.role != Role::Leader {
            let message = format!("n{id} commits index {index}, which no leader has committed");
            return CommitRules.broken(id, "a follower commits ahead of the leader", message);
        }
        if node.log.term(index) != Some(term) {
            let message = format!(
                "n{id}, leading term {term}, commits index {index} of an earlier term by counting copies"
            );
            return CommitRules.broken(id, "a leader commits an entry of an earlier term", message);
        }
        let holders = 1 << id | self.those(|other| other.has_stored(index, term));
        if !node.any_members(|members| members.is_quorum(holders)) {
            let (holders, members) = (words::nodes(holders), words::members(node.members));
            let message = format!(
                "n{id} commits index {index} when it is on {holders} alone, among {members}"
            );
            return CommitRules.broken(id, "an entry is committed without a quorum", message);
        }
        let ackers = 1 << id | Self::peers(&node.acks, |ack| ack >= (term, index));
        if !node.any_members(|members| members.is_quorum(ackers)) {
            let (ackers, members) = (words::nodes(ackers), words::members(node.members));
            let message = format!(
                "n{id} commits index {index} on the word of {ackers} alone, among {members}"
            );
            return CommitRules.broken(id, "an entry is committed without a quorum", message);
        }
        Ok(())
    }

    fn check_survival(&self, restarted: u8) -> Ruling {
        for index in [self.acknowledged, self.applied] {
            let entry = self.committed[index as usize].entry;
            if self.those(|node| node.log.holds(index, entry)) == 0 {
                let lost = words::entry(entry);
                let message = format!(
                    "{lost} was applied at index {index}, but after n{restarted} restarts no node has it"
                );
                let cause = "an entry is applied before it is durable";
                return AcknowledgedWritesSurvive
                    .broken(restarted, cause, message)
                    .map_err(|v| v.about(entry));
            }
        }
        Ok(())
    }

    /// The leader counts an acknowledged entry towards its quorum for the rest of the term.
    pub(super) fn check_kept(&self, id: u8, term: u32) -> Ruling {
        let node = self.node(id);
        let (acked_term, index) = node.acked;
        if acked_term != term || index <= node.log.last() {
            return Ok(());
        }
        let cause = match (node.starting, node.had_asked) {
            (true, _) => "a restart loses acknowledged entries",
            (_, true) => "a snapshot that a follower asked for wipes out acknowledged entries",
            _ => "a follower discards acknowledged entries",
        };
        let message = format!(
            "n{id} no longer has index {index}, which it acknowledged to the leader of term {term}"
        );
        let ruling = AcknowledgedWritesSurvive.at_risk(id, cause, message);
        ruling.map_err(|violation| Box::new(Violation { omen: Some(cause), ..*violation }))
    }
}

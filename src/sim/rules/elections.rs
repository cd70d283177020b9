//! Votes, and who may lead.

use crate::sim::cluster::Cluster;
use crate::sim::trace::{Message, Role, Sort, State};
use crate::sim::violation::Invariant::{
    ElectionRules, LeaderCompleteness, MembershipRules, OneLeaderPerTerm,
};
use crate::sim::violation::Ruling;
use crate::sim::words;

impl Cluster {
    pub(super) fn check_term_and_role(&self, id: u8, new: State) -> Ruling {
        let node = self.node(id);
        let (old, (promised_term, promised)) = (node.state, node.promise);
        if new.term < promised_term || new.term == promised_term && new.vote != promised {
            let message =
                format!("n{id} forgets that it voted for n{promised} in term {promised_term}");
            return ElectionRules.broken(id, "a vote is forgotten", message);
        }
        if new.term < old.term {
            let message = format!("n{id} goes back from term {} to term {}", old.term, new.term);
            return ElectionRules.broken(id, "a term goes backwards", message);
        }
        if new.term == old.term && old.vote != 0 && new.vote != old.vote {
            let message =
                format!("n{id} takes back its vote for n{} in term {}", old.vote, old.term);
            return ElectionRules.broken(id, "a vote is forgotten", message);
        }
        if new.role == Role::Follower || (new.role, new.term) == (old.role, old.term) {
            return Ok(());
        }
        if !node.any_members(|members| members.has_voter(id)) {
            let message = format!("n{id} stands for election, though it knows that it is no voter");
            return ElectionRules.broken(id, "a node that is no voter campaigns", message);
        }
        if new.role == Role::Leader { self.check_election(id, new.term) } else { Ok(()) }
    }

    fn check_election(&self, id: u8, term: u32) -> Ruling {
        let node = self.node(id);
        if let Some(other) = self.leader_of(term).filter(|&other| other != id) {
            let message = format!("n{id} and n{other} both lead term {term}");
            return OneLeaderPerTerm.broken(id, "two nodes win one term", message);
        }
        for (index, committed) in (0..).zip(&self.committed).skip(node.log.base as usize) {
            if committed.term < term && !node.log.holds(index, committed.entry) {
                let entry = words::entry(committed.entry);
                let message = format!(
                    "n{id} leads term {term} without {entry}, which was committed at index {index}"
                );
                return LeaderCompleteness
                    .broken(id, "a leader lacks a committed entry", message)
                    .map_err(|v| v.about(committed.entry));
            }
        }
        if node.log.changes(node.applied + 1..u32::MAX).filter(|change| change.term < term).count()
            > 1
        {
            let message = format!(
                "n{id} wins term {term} by a membership that is two changes behind its own log"
            );
            return MembershipRules.broken(
                id,
                "a leader is elected by an outdated membership",
                message,
            );
        }
        let votes = 1 << id | if node.votes.0 == term { node.votes.1 } else { 0 };
        if node.votes.0 <= term && !node.any_members(|members| members.is_quorum(votes)) {
            let (votes, members) = (words::nodes(votes), words::members(node.members));
            let message =
                format!("n{id} leads term {term} with the votes of {votes} alone, among {members}");
            return ElectionRules.broken(id, "a leader is elected without a quorum", message);
        }
        Ok(())
    }

    pub(super) fn check_vote(&self, vote: Message) -> Ruling {
        let Message { from: id, to: candidate, term, .. } = vote;
        let node = self.node(id);
        if node.promise.0 == term && node.promise.1 != candidate {
            let message =
                format!("n{id} votes for both n{} and n{candidate} in term {term}", node.promise.1);
            return ElectionRules.broken(id, "a node votes twice in a term", message);
        }
        // Once the term has a leader, the voter's log may have grown since it decided.
        if node.state.term != term || self.leader_of(term).is_some() {
            return Ok(());
        }
        let asked = (Sort::VoteRequest, candidate, term);
        let requests =
            self.sent.iter().filter(|s| (s.message.sort, s.message.from, s.message.term) == asked);
        let newest = requests.map(|sent| sent.tip.unwrap_or((u32::MAX, 0))).max();
        if newest.is_some_and(|tip| tip < node.log.tip()) {
            let message =
                format!("n{id} votes for n{candidate} in term {term}, though its own log is newer");
            return ElectionRules.broken(id, "a vote goes to an older log", message);
        }
        Ok(())
    }
}

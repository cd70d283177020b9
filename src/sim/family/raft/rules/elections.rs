//! Rules for terms, votes, and who may become leader.

use crate::sim::check::violation::Invariant::{
    ElectionRules, LeaderCompleteness, MembershipRules, OneLeaderPerTerm,
};
use crate::sim::check::violation::{RuleResult, Violation};
use crate::sim::describe;
use crate::sim::family::raft::cluster::Cluster;
use crate::sim::family::raft::event::{NodeState, RaftMessage, RaftRole};
use crate::sim::family::raft::words;

const LOST_COMMIT_INDEX: &str =
    "a crash between entries and their commit index lets a node lead by an outdated membership";

impl Cluster {
    #[inline]
    pub(super) fn check_term_and_role(&self, id: u8, new: NodeState) -> RuleResult {
        let node = self.node(id);
        let old = node.state;
        if let Some(message) = self.forgotten_vote(id, new) {
            return ElectionRules.violated(id, "a vote is forgotten", message);
        }
        if new.term < old.term {
            let message = format!("n{id} goes back from term {} to term {}", old.term, new.term);
            return ElectionRules.violated(id, "a term goes backwards", message);
        }
        if new.role == RaftRole::Follower || (new.role, new.term) == (old.role, old.term) {
            return Ok(());
        }
        if !node.any_membership(|members| members.has_voter(id)) {
            let message = format!("n{id} stands for election, though it knows that it is no voter");
            return ElectionRules.violated(id, "a node that is no voter campaigns", message);
        }
        if new.role == RaftRole::Leader { self.check_election(id, new.term) } else { Ok(()) }
    }

    /// Says how a new state goes back on a vote: one that the node sent, its own in a campaign that
    /// others heard of, or the one in its last state.
    #[inline]
    fn forgotten_vote(&self, id: u8, new: NodeState) -> Option<String> {
        let node = self.node(id);
        let (old, (vote_term, voted_for)) = (node.state, node.last_vote);
        let has_asked = node.own_vote_term == Some(new.term) && node.last_campaign_term == new.term;
        if new.term < vote_term || new.term == vote_term && new.vote != voted_for {
            Some(format!("n{id} forgets that it voted for n{voted_for} in term {vote_term}"))
        } else if node.starting && has_asked && new.vote != id {
            Some(format!("n{id} forgets that it voted for itself in term {}", new.term))
        } else if new.term == old.term && old.vote != 0 && new.vote != old.vote {
            Some(format!("n{id} takes back its vote for n{} in term {}", old.vote, old.term))
        } else {
            None
        }
    }

    fn check_election(&self, id: u8, term: u32) -> RuleResult {
        let node = self.node(id);
        if let Some(other) = self.leader_of(term).filter(|&other| other != id) {
            let message = format!("n{id} and n{other} both lead term {term}");
            return OneLeaderPerTerm.violated(id, "two nodes win one term", message);
        }
        let unapplied = node.log.changes(node.applied + 1..u32::MAX);
        // A crash in a write can leave two changes in any library's log. That is unsafe only if
        // they have moved the voters so far that quorums need not overlap.
        let moved = node.members.all_voters() ^ self.members.all_voters();
        let is_outdated = unapplied.filter(|change| change.term < term).count() > 1
            && (!node.has_crashed_in_write || moved.count_ones() > 1);
        let earlier_cause = (is_outdated && node.has_crashed_in_write).then_some(LOST_COMMIT_INDEX);
        for (index, committed) in (0..).zip(&self.committed).skip(node.log.base as usize) {
            if committed.term < term && !node.log.holds(index, committed.entry) {
                let entry = words::entry(committed.entry);
                let message = format!(
                    "n{id} leads term {term} without {entry}, which was committed at index {index}"
                );
                return LeaderCompleteness
                    .violated(id, "a leader lacks a committed entry", message)
                    .map_err(|it| Box::new(Violation { earlier_cause, ..*it }))
                    .map_err(|it| it.with_lost_value(committed.entry.value));
            }
        }
        if is_outdated {
            let message = format!(
                "n{id} wins term {term} by a membership that is two changes behind its own log"
            );
            if let Some(cause) = earlier_cause {
                return MembershipRules.cause_of_later_harm(id, cause, message);
            }
            return MembershipRules.violated(
                id,
                "a leader is elected by an outdated membership",
                message,
            );
        }
        let votes = 1 << id | node.votes.in_term(term);
        if node.votes.term <= term && !node.any_membership(|members| members.is_quorum(votes)) {
            let (votes, members) = (describe::nodes(votes), describe::members(node.members));
            let message =
                format!("n{id} leads term {term} with the votes of {votes} alone, among {members}");
            return ElectionRules.violated(id, "a leader is elected without a quorum", message);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn check_vote(&self, vote: RaftMessage) -> RuleResult {
        let RaftMessage { from: id, to: candidate, term, .. } = vote;
        let node = self.node(id);
        if node.last_vote.0 == term && node.last_vote.1 != candidate {
            let message = format!(
                "n{id} votes for both n{} and n{candidate} in term {term}",
                node.last_vote.1
            );
            return ElectionRules.violated(id, "a node votes twice in a term", message);
        }
        // Once the term has a leader, the voter's log may have grown since it decided.
        if node.state.term != term || self.leader_of(term).is_some() {
            return Ok(());
        }
        let requests =
            self.vote_requests.iter().filter(|it| (it.candidate, it.term) == (candidate, term));
        let newest = requests.map(|request| request.last_position.unwrap_or((u32::MAX, 0))).max();
        if newest.is_some_and(|last_position| last_position < node.log.last_position()) {
            let message =
                format!("n{id} votes for n{candidate} in term {term}, though its own log is newer");
            return ElectionRules.violated(id, "a vote goes to an older log", message);
        }
        Ok(())
    }
}

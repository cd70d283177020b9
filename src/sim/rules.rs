//! The invariants. Each rule sees an event before the cluster takes it in.

use super::cluster::{Cluster, Committed};
use super::trace::{Entry, Event, Image, Members, Message, Role, Sort, State};
use super::violation::Invariant::*;
use super::violation::{Harm, Ruling, Violation};
use super::words;

impl Cluster {
    #[inline]
    pub fn check(&mut self, id: u8, event: &Event) -> Ruling {
        match *event {
            Event::State(state) => self.check_state(id, state),
            Event::Append { index, entry } => self.check_append(id, index, entry),
            Event::Snapshot(image) => self.check_snapshot(id, image),
            Event::Apply { index, entry } => {
                self.publish_commit(id)?;
                self.check_apply(id, index, entry)
            }
            Event::Members { index, members } => self.check_members(id, index, members),
            Event::Send(message) => {
                self.publish_commit(id)?;
                match message.sort {
                    Sort::Vote => self.check_vote(message),
                    Sort::AppendAck => self.check_ack(message),
                    Sort::ReadReply => self.check_confirmation(id, message.detail, message.index),
                    _ => Ok(()),
                }
            }
            Event::ReadEnd { read, index } => self.check_read(id, read, index),
            _ => Ok(()),
        }
    }

    /// A commit index binds the cluster only once its node acts on it: a crash may still undo it.
    #[inline]
    fn publish_commit(&mut self, id: u8) -> Ruling {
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

    fn check_state(&self, id: u8, new: State) -> Ruling {
        let node = self.node(id);
        let (old, (promised_term, promised)) = (node.state, node.promise);
        if new.term < promised_term || new.term == promised_term && new.vote != promised {
            let message =
                format!("n{id} forgets that it voted for n{promised} in term {promised_term}");
            return ElectionRules.broken(id, "a vote is forgotten", message);
        }
        if new.commit > node.log.last() {
            let message = format!("n{id} commits index {}, past the end of its log", new.commit);
            return CommitRules.broken(id, "the commit index passes the end of the log", message);
        }
        if node.starting {
            return self.check_survival(id).and_then(|()| self.check_kept(id, new.term));
        }
        if new.term < old.term {
            let message = format!("n{id} goes back from term {} to term {}", old.term, new.term);
            return ElectionRules.broken(id, "a term goes backwards", message);
        }
        if new.commit < old.commit {
            let message =
                format!("n{id} lowers its commit index from {} to {}", old.commit, new.commit);
            return CommitRules.broken(id, "the commit index goes backwards", message);
        }
        if new.term == old.term && old.vote != 0 && new.vote != old.vote {
            let message =
                format!("n{id} takes back its vote for n{} in term {}", old.vote, old.term);
            return ElectionRules.broken(id, "a vote is forgotten", message);
        }
        let changed = (new.role, new.term) != (old.role, old.term);
        if changed && new.role == Role::Leader {
            self.check_election(id, new.term)?;
        }
        if changed && new.role != Role::Follower && !node.any_members(|m| m.has_voter(id)) {
            let message = format!("n{id} stands for election, though it knows that it is no voter");
            return ElectionRules.broken(id, "a node that is no voter campaigns", message);
        }
        if new.commit > old.commit.max(self.last_committed()) && !changed {
            self.check_commit(id, new)?;
        }
        self.check_kept(id, new.term)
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

    fn check_vote(&self, vote: Message) -> Ruling {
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

    fn check_append(&self, id: u8, index: u32, entry: Entry) -> Ruling {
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

    fn check_snapshot(&self, id: u8, image: Image) -> Ruling {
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

    fn check_apply(&self, id: u8, index: u32, entry: Entry) -> Ruling {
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

    fn check_members(&self, id: u8, index: u32, new: Members) -> Ruling {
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

    fn check_ack(&self, ack: Message) -> Ruling {
        let Message { from: id, to, term, index, .. } = ack;
        let (node, leader) = (self.node(id), self.node(to));
        if node.state.term != term {
            return Ok(());
        }
        let (own, theirs) = (node.log.term(index), leader.log.term(index));
        let still_leads = leader.leads() && leader.state.term == term;
        if still_leads
            && index > node.log.base.max(leader.log.base)
            && own != theirs
            && own.is_some()
        {
            let message = format!(
                "n{id} tells n{to} that their logs match up to index {index}, and they do not"
            );
            return LogMatching.broken(
                id,
                "a follower acknowledges entries that differ from the leader's",
                message,
            );
        }
        self.check_kept(id, term)
    }

    /// The leader counts an acknowledged entry towards its quorum for the rest of the term.
    fn check_kept(&self, id: u8, term: u32) -> Ruling {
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
        let ruling = AcknowledgedWritesSurvive.broken(id, cause, message);
        ruling.map_err(|violation| {
            Box::new(Violation { harm: Harm::Latent, omen: Some(cause), ..*violation })
        })
    }

    fn check_read(&self, id: u8, read: u32, index: u32) -> Ruling {
        let Some(read) = self.read(read) else { return Ok(()) };
        let served_at = index.max(self.node(id).applied);
        if served_at >= read.must_see {
            return if read.answer.is_none() {
                self.check_confirmation(id, read.id, index)
            } else {
                Ok(())
            };
        }
        let write = words::entry(self.committed[read.must_see as usize].entry);
        let message = format!(
            "n{id} serves {} at index {served_at}, though {write} was acknowledged at index {} before the read began",
            words::read(read.id),
            read.must_see
        );
        ReadsAreNotStale.broken(
            id,
            read.answer.unwrap_or_else(|| self.doubt_about_read(id, index)),
            message,
        )
    }

    /// Nodes that a leader has not heard from since a read began may have elected another.
    fn check_confirmation(&self, leader: u8, read: u32, index: u32) -> Ruling {
        let (node, Some(read)) = (self.node(leader), self.read(read)) else { return Ok(()) };
        let silent = Self::peers(&node.heard, |heard| heard <= read.began) & !(1 << leader);
        if !node.leads()
            || node.stalled != 0
            || node.any_members(|members| !members.is_quorum(silent))
        {
            return Ok(());
        }
        let message = format!(
            "n{leader} answers {} with no word since it began from {}, who could have elected another leader",
            words::read(read.id),
            words::nodes(silent & node.members.electorate())
        );
        let ruling = ReadsAreNotStale.broken(leader, self.doubt_about_read(leader, index), message);
        ruling.map_err(|violation| Box::new(Violation { harm: Harm::Latent, ..*violation }))
    }
}

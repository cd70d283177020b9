//! Raft's rules on terms and leaders, for an adapter that cannot see its nodes' logs.

use super::event::{MessageKind, NodeState, RaftMessage, RaftRole};
use super::words;
use crate::sim::adapter::event::Event;
use crate::sim::check::Rules;
use crate::sim::check::history::History;
use crate::sim::check::progress::{Stall, Symptom};
use crate::sim::check::violation::Invariant::{
    ElectionRules, LeaderStepsDown, Linearizability, OneLeaderPerTerm,
};
use crate::sim::check::violation::{RuleResult, Violation};
use crate::sim::describe;
use crate::sim::explain::narrative::NarratedStep;
use crate::sim::family::Model;
use crate::sim::schedule::{node_ids, set_where};

#[derive(Default)]
struct Contender {
    /// The latest term that it has told another node of, in any life.
    announced_term: u32,
    was_ever_voter: bool,
    /// Whether a leader has told it to campaign, and it has not yet.
    is_ordered: bool,
    /// The last term in which it was given votes, and by whom.
    votes: (u32, u8),
    /// For each peer, the ticks of its own for which it has led without hearing from it.
    silence: [u32; 8],
}

#[derive(Default)]
pub struct Leadership {
    /// Indexed by node id.
    nodes: [Contender; 8],
    /// Each term that had a leader, with that leader's id.
    leaders: Vec<(u32, u8)>,
    /// The first broken rule that did no harm yet. A later violation is attributed to it.
    earlier_cause: Option<&'static str>,
}

impl Leadership {
    fn check_state(&self, history: &History, id: u8, new: NodeState) -> RuleResult {
        let (view, node) = (history.node(id), &self.nodes[id as usize]);
        let (old, term) = (NodeState::from(view.state), new.term);
        let latent = |cause, message| {
            let result = ElectionRules.latent_violation(id, cause, message);
            result.map_err(|it| Box::new(Violation { earlier_cause: Some(cause), ..*it }))
        };
        let wins = new.role == RaftRole::Leader && (old.role, old.term) != (new.role, term);
        let rival = self.leaders.iter().rfind(|&&(led, leader)| led == term && leader != id);
        let votes = 1 << id | if node.votes.0 == term { node.votes.1 } else { 0 };
        if let Some((_, other)) = rival.filter(|_| wins) {
            let cause = match view.members.is_quorum(votes) {
                true => "two nodes win one term",
                false => "a node leads another's term without its votes",
            };
            OneLeaderPerTerm.violated(
                id,
                cause,
                format!("n{id} and n{other} both lead term {term}"),
            )
        } else if term < old.term {
            latent(
                "a term goes backwards",
                format!("n{id} goes back from term {} to term {term}", old.term),
            )
        } else if view.starting && term < node.announced_term {
            let message = format!(
                "n{id} restarts in term {term}, after voting or leading in term {}",
                node.announced_term
            );
            latent("a restart loses a term", message)
        } else if wins && !view.members.is_quorum(votes) {
            let (votes, members) = (describe::nodes(votes), describe::members(view.members));
            let message =
                format!("n{id} leads term {term} with the votes of {votes} alone, among {members}");
            latent("a leader is elected without a quorum", message)
        } else if new.role != RaftRole::Follower && !node.was_ever_voter && !node.is_ordered {
            // A node that has lost its vote may have to campaign until that change is committed.
            let message = format!("n{id} stands for election, though it has never been a voter");
            latent("a node that is no voter campaigns", message)
        } else {
            Ok(())
        }
    }

    fn check_lease(&self, history: &History, id: u8) -> RuleResult {
        let (view, limit) = (history.node(id), history.describer.manifest.lease_ticks);
        let heard = set_where(&self.nodes[id as usize].silence, |&ticks| ticks <= limit) | 1 << id;
        if !history.is_leading(view.state) || view.members.is_quorum(heard) {
            return Ok(());
        }
        let message = format!(
            "n{id} still leads {}, after {limit} ticks without word from {}",
            describe::members(view.members),
            describe::nodes(view.members.all_voters() & !heard)
        );
        LeaderStepsDown.violated(id, "a leader outlasts its lease without a quorum", message)
    }

    /// Why the voters that the candidates need do not elect one, where their memberships tell.
    fn obstacle_to_election(history: &History) -> Option<&'static str> {
        let asks = [MessageKind::VoteRequest, MessageKind::PreVoteRequest];
        let candidates = set_where(&history.nodes, |node| {
            asks.iter().any(|&kind| history.is_recent(node.last_sent[kind as usize]))
        });
        let any_voter = |test: &dyn Fn(u8, u8) -> bool| {
            node_ids(candidates).any(|candidate| {
                node_ids(history.node(candidate).members.all_voters())
                    .any(|voter| test(candidate, voter))
            })
        };
        let knows = |id: u8, voter: u8| history.node(id).members.has_voter(voter);
        if candidates == 0 {
            Some("nobody campaigns")
        } else if any_voter(&|candidate, voter| !knows(voter, candidate)) {
            Some("a candidate needs a node that does not know it as a voter")
        } else if any_voter(&|_, voter| !knows(voter, voter)) {
            Some("a candidate needs a node that no longer counts itself a voter")
        } else {
            None
        }
    }
}

impl Rules for Leadership {
    fn check(&mut self, history: &History, id: u8, event: &Event) -> RuleResult {
        match *event {
            Event::State(state) => self.check_state(history, id, state.into()),
            Event::Tick => self.check_lease(history, id),
            _ => Ok(()),
        }
    }

    fn record(&mut self, history: &History, id: u8, event: &Event) {
        let (view, node) = (history.node(id), &mut self.nodes[id as usize]);
        match *event {
            Event::Start(checkpoint) => {
                node.was_ever_voter |= checkpoint.members.has_voter(id);
                node.is_ordered = false;
            }
            Event::Members { members, .. } => {
                node.was_ever_voter |= members.has_voter(id);
                node.silence = [0; 8];
            }
            Event::State(state) => {
                node.silence = [0; 8];
                if history.is_leading(state) {
                    self.leaders.push((state.round, id));
                }
            }
            // A node that waits for its disk cannot step down.
            Event::Tick if view.stalled != 0 => node.silence = [0; 8],
            Event::Tick => node.silence.iter_mut().for_each(|ticks| *ticks += 1),
            Event::Send(message) => {
                let RaftMessage { kind, term, .. } = message.into();
                if matches!(kind, MessageKind::Vote | MessageKind::Append) {
                    node.announced_term = node.announced_term.max(term);
                }
            }
            Event::Receive { message, .. } => {
                let RaftMessage { from, kind, term, .. } = message.into();
                node.silence[from as usize] = 0;
                node.is_ordered |= kind == MessageKind::TimeoutNow;
                if kind == MessageKind::Vote && term >= node.votes.0 {
                    let earlier = if term == node.votes.0 { node.votes.1 } else { 0 };
                    node.votes = (term, earlier | 1 << from);
                }
            }
            _ => {}
        }
    }

    fn attribute(&mut self, violation: &mut Violation) {
        if violation.is_latent() {
            self.earlier_cause = self.earlier_cause.or(violation.earlier_cause);
        }
        if !matches!(violation.invariant, Linearizability | LeaderStepsDown) {
            violation.earlier_cause = self.earlier_cause;
        }
    }

    fn check_progress(&self, history: &History) -> RuleResult {
        let Some(stall) = history.stall() else { return Ok(()) };
        let is_leaderless = stall.symptom == Symptom::NoLeader;
        let detail = Self::obstacle_to_election(history).filter(|_| is_leaderless);
        history.report(&Stall { detail, ..stall })
    }
}

impl Model for Leadership {
    fn tell(&self, history: &History, id: u8, event: &Event, step: &mut NarratedStep) {
        let old = history.node(id).state;
        match *event {
            // A library may become a candidate first, and only then raise its term.
            Event::State(new)
                if new.name == RaftRole::Candidate as u8 && new.round == old.round =>
            {
                step.effect(id, "become", "a candidate", "candidate");
            }
            Event::State(new) if new.round < old.round => {
                let term = new.round;
                step.effect(
                    id,
                    "fall",
                    format!("back to term {term}"),
                    format!("back to term {term}"),
                );
            }
            Event::State(_) => words::tell_role(history, id, event, step),
            _ => step.tell(history, id, event),
        }
    }
}

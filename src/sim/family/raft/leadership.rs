//! Raft's rules on terms and leaders, for an adapter that cannot see its nodes' logs.

use super::event::{MessageKind, NodeState, RaftMessage, RaftRole};
use super::node::Votes;
use super::{stalls, words};
use crate::sim::adapter::event::Event;
use crate::sim::check::Rules;
use crate::sim::check::history::History;
use crate::sim::check::violation::Invariant::{
    ElectionRules, LeaderStepsDown, Linearizability, LogMatching, OneLeaderPerTerm,
};
use crate::sim::check::violation::{RuleResult, Violation};
use crate::sim::describe;
use crate::sim::explain::step::NarratedStep;
use crate::sim::family::Model;
use crate::sim::schedule::set_where;

#[derive(Default)]
struct Contender {
    /// The latest term that it has told another node of, in any life.
    announced_term: u32,
    /// Whether a leader has told it to campaign, since it last started.
    is_ordered: bool,
    votes: Votes,
    /// For each peer, the ticks of its own for which it has led without hearing from it.
    silence: [u32; 8],
}

#[derive(Default)]
pub struct Leadership {
    /// Indexed by node id.
    nodes: [Contender; 8],
    /// The set of the nodes that any node has ever counted as voters.
    ever_voters: u8,
    /// Each term that had a leader, with that leader's id.
    leaders: Vec<(u32, u8)>,
    /// The writes whose node has not led while their client waited, each with that node.
    unled_writes: Vec<(u32, u8)>,
    /// The first broken rule that did no harm yet. A later violation is attributed to it.
    earlier_cause: Option<&'static str>,
}

impl Leadership {
    fn check_state(&self, history: &History, id: u8, new: NodeState) -> RuleResult {
        let (view, node) = (history.node(id), &self.nodes[id as usize]);
        let (old, term) = (NodeState::from(view.state), new.term);
        let latent = |cause, message| ElectionRules.cause_of_later_harm(id, cause, message);
        // A library may store that it won a term, and go on leading it after a restart.
        let resumes = view.starting && self.leaders.contains(&(term, id));
        let wins =
            new.role == RaftRole::Leader && (old.role, old.term) != (new.role, term) && !resumes;
        let rival = self.leaders.iter().rfind(|&&(led, leader)| led == term && leader != id);
        let votes = 1 << id | node.votes.in_term(term);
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
        } else if new.role != RaftRole::Follower && self.ever_voters & (1 << id) == 0 {
            // A node that has lost its vote may have to campaign until that change is committed.
            let message = format!("n{id} stands for election, though it has never been a voter");
            match node.is_ordered {
                true => latent("a leader tells a node that is no voter to campaign", message),
                false => latent("a node that is no voter campaigns", message),
            }
        } else {
            Ok(())
        }
    }

    /// Where nodes do not forward writes, only a leader can put one in the log.
    fn check_proposer(&self, history: &History, id: u8, value: u32) -> RuleResult {
        let unled = self.unled_writes.iter().find(|&&(write, _)| write == value);
        let Some((_, taker)) = unled.filter(|_| !forwards_writes(history)) else { return Ok(()) };
        let message = format!(
            "n{id} decides {}, which n{taker} took while it did not lead",
            describe::value(value)
        );
        LogMatching.cause_of_later_harm(id, "a node that does not lead appends a write", message)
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
}

fn forwards_writes(history: &History) -> bool {
    history.describer.manifest.messages.contains_key(&(MessageKind::Proposal as u8))
}

impl Rules for Leadership {
    fn check(&mut self, history: &History, id: u8, event: &Event) -> RuleResult {
        match *event {
            Event::State(state) => self.check_state(history, id, state.into()),
            Event::Decide { value, .. } => self.check_proposer(history, id, value),
            Event::Tick => self.check_lease(history, id),
            _ => Ok(()),
        }
    }

    fn record(&mut self, history: &History, id: u8, event: &Event) {
        let (view, node) = (history.node(id), &mut self.nodes[id as usize]);
        match *event {
            Event::Start(checkpoint) => {
                self.ever_voters |= checkpoint.members.all_voters();
                node.is_ordered = false;
            }
            Event::Members { members, .. } => {
                self.ever_voters |= members.all_voters();
                node.silence = [0; 8];
            }
            Event::State(state) => {
                node.silence = [0; 8];
                if history.is_leading(state) {
                    self.leaders.push((state.round, id));
                    self.unled_writes.retain(|&(write, taker)| {
                        taker != id || history.request(write).is_some_and(|it| !it.is_open)
                    });
                }
            }
            Event::Invoke { request, is_read: false } if !history.is_leading(view.state) => {
                self.unled_writes.push((request, id));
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
                if kind == MessageKind::Vote {
                    node.votes.add(from, term);
                }
            }
            _ => {}
        }
    }

    fn attribute(&mut self, _: &History, violation: &mut Violation) {
        if violation.is_latent() {
            self.earlier_cause = self.earlier_cause.or(violation.earlier_cause);
        }
        if !matches!(violation.invariant, Linearizability | LeaderStepsDown) {
            violation.earlier_cause = self.earlier_cause;
        }
    }

    fn check_calm(&self, history: &History) -> RuleResult {
        let forwards = forwards_writes(history);
        history.check_calm(|it| forwards && !it.is_read && history.leaders() & (1 << it.node) == 0)
    }

    fn check_progress(&self, history: &History) -> RuleResult {
        history.stall().map_or(Ok(()), |stall| history.report(&stalls::sharpened(history, stall)))
    }
}

impl Model for Leadership {
    fn earlier_cause(&self) -> Option<&'static str> {
        self.earlier_cause
    }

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
            Event::State(_) => {
                step.retract(id, "become");
                words::tell_role(history, id, event, step);
            }
            _ => step.tell(history, id, event),
        }
    }
}

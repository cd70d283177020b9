//! Turns a trace into a sentence for each step, and into the events that the diagram draws.

use super::describe;
use crate::sim::adapter::trace::{NodeState, PROBE_VALUE, RaftMessage, RaftRole, TraceEvent};
use crate::sim::check::Observer;
use crate::sim::check::cluster::Cluster;
use crate::sim::schedule::{Op, OpKind, Setup};

/// A step's sentence names at most this many of its effects.
const MAX_EFFECTS: usize = 6;

#[derive(Debug, Clone)]
pub enum DiagramEvent {
    Send(RaftMessage),
    Receive(usize),
    /// The node's role from here on; `None` while it is stopped.
    Role(Option<RaftRole>),
    Note(String),
}

pub struct NarratedStep {
    pub op: Op,
    pub events: Vec<(u8, DiagramEvent)>,
    /// The step's effects, each as a set of nodes, a verb and the rest of the clause: n1 and n2,
    /// "install", "a snapshot at index 4".
    effects: Vec<(u8, String, String)>,
}

#[derive(Default)]
pub struct Narrative {
    pub steps: Vec<NarratedStep>,
}

impl Narrative {
    pub fn sentences(&self, setup: Setup) -> Vec<String> {
        self.steps.iter().map(|step| step.sentence(setup)).collect()
    }
}

impl NarratedStep {
    fn sentence(&self, setup: Setup) -> String {
        let clauses = self.effects.iter().map(|(nodes, verb, rest)| {
            let verb = match (nodes.count_ones(), verb.strip_suffix('y')) {
                (1, Some(stem)) => format!("{stem}ies"),
                (1, None) => format!("{verb}s"),
                _ => verb.clone(),
            };
            format!("{} {verb} {rest}", describe::nodes(*nodes))
        });
        let mut clauses: Vec<String> = clauses.collect();
        if clauses.len() > MAX_EFFECTS {
            clauses.splice(MAX_EFFECTS - 2..clauses.len() - 2, ["…".to_owned()]);
        }
        let colon = if clauses.is_empty() { "" } else { ": " };
        format!("{}{colon}{}.", describe::step(self.op, setup), clauses.join("; "))
    }

    fn effect(&mut self, id: u8, verb: &str, rest: String, note: String) {
        match self.effects.iter_mut().find(|(_, v, r)| v == verb && *r == rest) {
            Some((nodes, ..)) => *nodes |= 1 << id,
            None => self.effects.push((1 << id, verb.to_owned(), rest)),
        }
        self.events.push((id, DiagramEvent::Note(note)));
    }

    fn change_of_state(&mut self, id: u8, old: NodeState, new: NodeState) {
        let term = new.term;
        if (old.role, old.term) != (new.role, term) {
            self.events.push((id, DiagramEvent::Role(Some(new.role))));
            match new.role {
                RaftRole::Leader => {
                    self.effect(id, "win", format!("term {term}"), format!("leads term {term}"))
                }
                RaftRole::Candidate => self.effect(
                    id,
                    "campaign",
                    format!("for term {term}"),
                    format!("campaigns, term {term}"),
                ),
                RaftRole::PreCandidate => {
                    self.effect(id, "ask", "for pre-votes".to_owned(), "pre-vote".to_owned())
                }
                RaftRole::Follower if old.role == RaftRole::Leader => {
                    self.effect(id, "step", "down".to_owned(), "steps down".to_owned())
                }
                RaftRole::Follower => {}
            }
        }
        if new.role == RaftRole::Leader && new.commit > old.commit {
            self.effects.retain(|(nodes, verb, _)| (*nodes, verb.as_str()) != (1 << id, "commit"));
            self.effect(
                id,
                "commit",
                format!("index {}", new.commit),
                format!("commits {}", new.commit),
            );
        }
    }
}

impl Observer for Narrative {
    fn observe(&mut self, cluster: &Cluster, id: u8, event: &TraceEvent) {
        if let TraceEvent::Step(op) = *event {
            self.steps.push(NarratedStep { op, events: Vec::new(), effects: Vec::new() });
        }
        let (Some(step), node) = (self.steps.last_mut(), cluster.node(id)) else { return };
        match *event {
            TraceEvent::Step(op) if op.kind == OpKind::Crash => {
                step.events.push((id, DiagramEvent::Role(None)));
                if node.unsynced {
                    step.effect(
                        id,
                        "lose",
                        "its unsynced entries".to_owned(),
                        "loses unsynced entries".to_owned(),
                    );
                }
            }
            TraceEvent::Start(_) => {
                step.events.push((id, DiagramEvent::Role(Some(RaftRole::Follower))))
            }
            TraceEvent::State(state) if !node.starting => {
                step.change_of_state(id, node.state, state)
            }
            TraceEvent::Append { index, entry }
                if node.log.get(index).is_some_and(|old| old != entry) =>
            {
                step.effect(
                    id,
                    "overwrite",
                    format!("index {index}"),
                    format!("overwrites {index}"),
                );
            }
            TraceEvent::Snapshot(meta) => {
                let mut what = format!("a snapshot at index {}", meta.index);
                if node.log.last() > meta.index {
                    what += &format!(" in place of a log that reached index {}", node.log.last());
                }
                step.effect(id, "install", what, format!("snapshot at {}", meta.index));
            }
            TraceEvent::Apply { index, entry }
                if entry.is_write()
                    && entry.value & PROBE_VALUE == 0
                    && index > cluster.acknowledged =>
            {
                let write = describe::entry(entry);
                step.effect(
                    id,
                    "acknowledge",
                    format!("{write} at index {index}"),
                    format!("acks {write}"),
                );
            }
            TraceEvent::Members { members, .. } if members != node.members => {
                let note = if members.is_joint() { "joint members" } else { "new members" };
                step.effect(
                    id,
                    "move",
                    format!("to {}", describe::members(members)),
                    note.to_owned(),
                );
            }
            TraceEvent::ReadEnd { read, index } if read & PROBE_VALUE == 0 => {
                step.effect(
                    id,
                    "get",
                    format!("index {index} for read #{read}"),
                    format!("read #{read} at {index}"),
                );
            }
            TraceEvent::Send(message) => step.events.push((id, DiagramEvent::Send(message))),
            TraceEvent::Receive { message } => {
                step.events.push((id, DiagramEvent::Receive(message)))
            }
            _ => {}
        }
    }
}

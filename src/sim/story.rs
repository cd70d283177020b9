//! One run retold: a sentence for each step, and the moments that the diagram draws.

use super::cluster::Cluster;
use super::judge::Observer;
use super::script::{Op, OpKind, Setup};
use super::trace::{Event, Message, PROBE_VALUE, Role, State};
use super::words;

/// A step's sentence names this many of its effects.
const MAX_EFFECTS: usize = 6;

#[derive(Debug, Clone)]
pub enum Moment {
    Send(Message),
    Receive(usize),
    /// The node's role from here on; `None` while it is stopped.
    Role(Option<Role>),
    Note(String),
}

pub struct Chapter {
    pub op: Op,
    pub moments: Vec<(u8, Moment)>,
    /// What happened, each with the set of nodes that it happened to.
    effects: Vec<(u8, String, String)>,
}

#[derive(Default)]
pub struct Story {
    pub chapters: Vec<Chapter>,
}

impl Story {
    pub fn sentences(&self, setup: Setup) -> Vec<String> {
        self.chapters.iter().map(|chapter| chapter.sentence(setup)).collect()
    }
}

impl Chapter {
    fn sentence(&self, setup: Setup) -> String {
        let told = self.effects.iter().map(|(nodes, verb, rest)| {
            let verb = match (nodes.count_ones(), verb.strip_suffix('y')) {
                (1, Some(stem)) => format!("{stem}ies"),
                (1, None) => format!("{verb}s"),
                _ => verb.clone(),
            };
            format!("{} {verb} {rest}", words::nodes(*nodes))
        });
        let mut told: Vec<String> = told.collect();
        if told.len() > MAX_EFFECTS {
            told.splice(MAX_EFFECTS - 2..told.len() - 2, ["…".to_owned()]);
        }
        let colon = if told.is_empty() { "" } else { ": " };
        format!("{}{colon}{}.", words::step(self.op, setup), told.join("; "))
    }

    fn effect(&mut self, id: u8, verb: &str, rest: String, note: String) {
        match self.effects.iter_mut().find(|(_, v, r)| v == verb && *r == rest) {
            Some((nodes, ..)) => *nodes |= 1 << id,
            None => self.effects.push((1 << id, verb.to_owned(), rest)),
        }
        self.moments.push((id, Moment::Note(note)));
    }

    fn change_of_state(&mut self, id: u8, old: State, new: State) {
        let term = new.term;
        if (old.role, old.term) != (new.role, term) {
            self.moments.push((id, Moment::Role(Some(new.role))));
            match new.role {
                Role::Leader => {
                    self.effect(id, "win", format!("term {term}"), format!("leads term {term}"))
                }
                Role::Candidate => self.effect(
                    id,
                    "campaign",
                    format!("for term {term}"),
                    format!("campaigns, term {term}"),
                ),
                Role::PreCandidate => {
                    self.effect(id, "ask", "for pre-votes".to_owned(), "pre-vote".to_owned())
                }
                Role::Follower if old.role == Role::Leader => {
                    self.effect(id, "step", "down".to_owned(), "steps down".to_owned())
                }
                Role::Follower => {}
            }
        }
        if new.role == Role::Leader && new.commit > old.commit {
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

impl Observer for Story {
    fn observe(&mut self, cluster: &Cluster, id: u8, event: &Event) {
        if let Event::Step(op) = *event {
            self.chapters.push(Chapter { op, moments: Vec::new(), effects: Vec::new() });
        }
        let (Some(chapter), node) = (self.chapters.last_mut(), cluster.node(id)) else { return };
        match *event {
            Event::Step(op) if op.kind == OpKind::Crash => {
                chapter.moments.push((id, Moment::Role(None)));
                if node.unsynced {
                    chapter.effect(
                        id,
                        "lose",
                        "its unsynced entries".to_owned(),
                        "loses unsynced entries".to_owned(),
                    );
                }
            }
            Event::Start(_) => chapter.moments.push((id, Moment::Role(Some(Role::Follower)))),
            Event::State(state) if !node.starting => chapter.change_of_state(id, node.state, state),
            Event::Append { index, entry }
                if node.log.get(index).is_some_and(|old| old != entry) =>
            {
                chapter.effect(
                    id,
                    "overwrite",
                    format!("index {index}"),
                    format!("overwrites {index}"),
                );
            }
            Event::Snapshot(image) => {
                let mut what = format!("a snapshot at index {}", image.index);
                if node.log.last() > image.index {
                    what += &format!(" in place of a log that reached index {}", node.log.last());
                }
                chapter.effect(id, "install", what, format!("snapshot at {}", image.index));
            }
            Event::Apply { index, entry }
                if entry.is_write()
                    && entry.value & PROBE_VALUE == 0
                    && index > cluster.acknowledged =>
            {
                let write = words::entry(entry);
                chapter.effect(
                    id,
                    "acknowledge",
                    format!("{write} at index {index}"),
                    format!("acks {write}"),
                );
            }
            Event::Members { members, .. } if members != node.members => {
                let note = if members.is_joint() { "joint members" } else { "new members" };
                chapter.effect(
                    id,
                    "move",
                    format!("to {}", words::members(members)),
                    note.to_owned(),
                );
            }
            Event::ReadEnd { read, index } if read & PROBE_VALUE == 0 => {
                chapter.effect(
                    id,
                    "get",
                    format!("index {index} for read #{read}"),
                    format!("read #{read} at {index}"),
                );
            }
            Event::Send(message) => chapter.moments.push((id, Moment::Send(message))),
            Event::Receive { message } => chapter.moments.push((id, Moment::Receive(message))),
            _ => {}
        }
    }
}

//! Turns a trace into a sentence for each step, and into the events that the diagram draws.

use crate::domain::text;
use crate::sim::adapter::event::{Event, Message, PROBE_VALUE, State};
use crate::sim::check::history::History;
use crate::sim::describe::{self, Describer};
use crate::sim::schedule::{Op, Setup};

/// A step's sentence names at most this many of its effects.
const MAX_EFFECTS: usize = 6;

/// How a node's line is drawn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stance {
    Stopped,
    /// In the state that a node starts in.
    Plain,
    Contending,
    Leading,
}

#[derive(Debug, Clone)]
pub enum DiagramEvent {
    Send(Message),
    Receive(usize),
    Stance(Stance),
    Note(String),
}

pub struct NarratedStep {
    pub op: Op,
    pub events: Vec<(u8, DiagramEvent)>,
    /// The step's effects, each as a set of nodes, a verb and the rest of the clause: n1 and n2,
    /// "install", "a snapshot at index 4".
    effects: Vec<(u8, &'static str, String)>,
}

#[derive(Default)]
pub struct Narrative {
    pub steps: Vec<NarratedStep>,
}

impl Narrative {
    pub fn sentences(&self, describer: Describer, setup: Setup) -> Vec<String> {
        self.steps.iter().map(|step| step.sentence(describer.step(step.op, setup))).collect()
    }

    /// Notes what is told alike for every protocol, and returns the step for the family to add to.
    pub fn follow(
        &mut self,
        history: &History,
        id: u8,
        event: &Event,
    ) -> Option<&mut NarratedStep> {
        if let Event::Step(op) = *event {
            self.steps.push(NarratedStep { op, events: Vec::new(), effects: Vec::new() });
        }
        let (step, node) = (self.steps.last_mut()?, history.node(id));
        match *event {
            Event::Step(Op::Crash { .. }) => step.stance(id, Stance::Stopped),
            Event::CrashInWrite { landed } => {
                let fate = if landed { "reaches the disk" } else { "is lost" };
                step.effect(id, "crash", format!("in a write, which {fate}"), "crashes in a write");
                step.stance(id, Stance::Stopped);
            }
            Event::Start(_) => step.stance(id, Stance::Plain),
            Event::State(new) if has_moved(history, id, new) => match new.name {
                _ if history.is_leading(new) => step.stance(id, Stance::Leading),
                0 => step.stance(id, Stance::Plain),
                _ => step.stance(id, Stance::Contending),
            },
            Event::Members { members, .. } if members != node.members && !node.starting => {
                let note = if members.is_joint() { "joint members" } else { "new members" };
                step.effect(id, "move", format!("to {}", describe::members(members)), note);
            }
            Event::Answer { read, position } if read & PROBE_VALUE == 0 => {
                let what =
                    format!("{} {position} for read #{read}", history.describer.words.position);
                step.effect(id, "get", what, format!("read #{read} at {position}"));
            }
            Event::Refuse { request, reason } if request & PROBE_VALUE == 0 => {
                let why = format!("request #{request} ({})", text::one_line(reason, 100));
                step.effect(id, "refuse", why, format!("refuses #{request}"));
            }
            Event::Send(message) => step.events.push((id, DiagramEvent::Send(message))),
            Event::Receive { number, .. } => step.events.push((id, DiagramEvent::Receive(number))),
            _ => {}
        }
        Some(step)
    }
}

/// Whether a running node's state has a new name or round.
pub fn has_moved(history: &History, id: u8, new: State) -> bool {
    let node = history.node(id);
    !node.starting && (node.state.name, node.state.round) != (new.name, new.round)
}

impl NarratedStep {
    fn sentence(&self, action: String) -> String {
        let clauses = self.effects.iter().map(|&(nodes, verb, ref rest)| {
            let ending = match (nodes.count_ones(), verb.ends_with("sh")) {
                (1, true) => "es",
                (1, false) => "s",
                _ => "",
            };
            format!("{} {verb}{ending} {rest}", describe::nodes(nodes))
        });
        let mut clauses: Vec<String> = clauses.collect();
        if clauses.len() > MAX_EFFECTS {
            clauses.splice(MAX_EFFECTS - 2..clauses.len() - 2, ["…".to_owned()]);
        }
        let colon = if clauses.is_empty() { "" } else { ": " };
        format!("{action}{colon}{}.", clauses.join("; "))
    }

    fn stance(&mut self, id: u8, stance: Stance) {
        self.events.push((id, DiagramEvent::Stance(stance)));
    }

    /// Adds a clause to the sentence, and a note to the diagram.
    pub fn effect(
        &mut self,
        id: u8,
        verb: &'static str,
        rest: impl Into<String>,
        note: impl Into<String>,
    ) {
        let rest = rest.into();
        match self.effects.iter_mut().find(|(_, v, r)| *v == verb && *r == rest) {
            Some((nodes, ..)) => *nodes |= 1 << id,
            None => self.effects.push((1 << id, verb, rest)),
        }
        self.events.push((id, DiagramEvent::Note(note.into())));
    }

    /// Drops a node's clause with this verb, which a later one outdates.
    pub fn retract(&mut self, id: u8, verb: &str) {
        self.effects.retain(|effect| (effect.0, effect.1) != (1 << id, verb));
    }

    /// Tells of an event by what can be seen from outside.
    pub fn tell(&mut self, history: &History, id: u8, event: &Event) {
        let Describer { manifest, words } = history.describer;
        match *event {
            Event::State(new) if has_moved(history, id, new) => {
                let name = manifest.states.get(&new.name).map_or("active", String::as_str);
                let state = format!("{name} in {} {}", words.round, new.round);
                self.effect(id, "become", state.clone(), state);
            }
            Event::Restore(checkpoint) => {
                let contents = match checkpoint.position {
                    0 => "no decision".to_owned(),
                    position => format!("the decisions up to {} {position}", words.position),
                };
                self.effect(
                    id,
                    "install",
                    format!("a snapshot with {contents}"),
                    "installs a snapshot",
                );
            }
            Event::Decide { position, value, .. } if value & PROBE_VALUE == 0 => {
                let value = describe::value(value);
                let what = format!("{value} at {} {position}", words.position);
                self.effect(id, "decide", what, format!("decides {value}"));
            }
            Event::Acknowledge { write, .. } if write & PROBE_VALUE == 0 => {
                self.effect(
                    id,
                    "acknowledge",
                    format!("write #{write}"),
                    format!("acks write #{write}"),
                );
            }
            _ => {}
        }
    }
}

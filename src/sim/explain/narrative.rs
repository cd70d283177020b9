//! Turns a trace into a sentence for each step, and into the events that the diagram draws.

use crate::domain::text;
use crate::sim::adapter::event::{Event, Message, PROBE_VALUE, State};
use crate::sim::check::history::History;
use crate::sim::describe::{self, Describer};
use crate::sim::schedule::{Op, Setup};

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
    /// With the words for what a faulty sender made of the message.
    Receive {
        number: usize,
        kind: u8,
        change: Option<String>,
    },
    Stance(Stance),
    Note(String),
}

pub struct NarratedStep {
    pub op: Op,
    pub events: Vec<(u8, DiagramEvent)>,
    /// The step's effects, each as a set of nodes, a verb and the rest of the clause: n1 and n2,
    /// "install", "a snapshot at index 4".
    effects: Vec<(u8, &'static str, String)>,
    /// How the next message to arrive has been changed.
    changes: Vec<String>,
}

#[derive(Default)]
pub struct Narrative {
    pub steps: Vec<NarratedStep>,
    /// What nodes send and sign as they start. It is told with the first step.
    opening: Option<NarratedStep>,
}

impl Narrative {
    pub fn sentences(&self, describer: Describer, setup: Setup) -> Vec<String> {
        let sentence = |step: &NarratedStep| {
            step.sentence(describer.step(step.op, setup), describer.words.max_effects)
        };
        self.steps.iter().map(sentence).collect()
    }

    /// Notes what is told alike for every protocol, and returns the step for the family to add to.
    pub fn follow(
        &mut self,
        history: &History,
        id: u8,
        event: &Event,
    ) -> Option<&mut NarratedStep> {
        if let Event::Step(op) = *event {
            self.steps.push(NarratedStep { op, ..self.opening.take().unwrap_or_default() });
        }
        let step = match (self.steps.last_mut(), event) {
            (Some(step), _) => step,
            (None, Event::Send(_) | Event::Vote { .. }) => self.opening.get_or_insert_default(),
            (None, _) => return None,
        };
        let node = history.node(id);
        match *event {
            Event::Step(Op::Crash { .. }) => step.stance(id, Stance::Stopped),
            Event::CrashInWrite { landed } => {
                let fate = if landed { "reaches the disk" } else { "is lost" };
                step.effect(id, "crash", format!("in a write, which {fate}"), "crashes in a write");
                step.stance(id, Stance::Stopped);
            }
            Event::Stop => {
                step.effect(id, "stop", "for good", "stops");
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
            Event::Receive { number, message: Message { kind, .. } } => {
                let change = step.changes.drain(..).reduce(|a, b| format!("{a}, {b}"));
                step.events.push((id, DiagramEvent::Receive { number, kind, change }));
            }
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

impl Default for NarratedStep {
    fn default() -> Self {
        let (events, effects, changes) = Default::default();
        Self { op: Op::SETTLE_FULLY, events, effects, changes }
    }
}

impl NarratedStep {
    fn sentence(&self, action: String, max_effects: usize) -> String {
        let clauses = self.effects.iter().map(|&(nodes, verb, ref rest)| {
            let ending = match (nodes.count_ones(), verb.ends_with("sh")) {
                (1, true) => "es",
                (1, false) => "s",
                _ => "",
            };
            format!("{} {verb}{ending} {rest}", describe::nodes(nodes))
        });
        let mut clauses: Vec<String> = clauses.collect();
        if clauses.len() > max_effects {
            clauses.splice(max_effects - 2..clauses.len() - 2, ["…".to_owned()]);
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
        self.clause(id, verb, rest.into());
        self.note(id, note.into());
    }

    pub fn clause(&mut self, id: u8, verb: &'static str, rest: String) {
        match self.effects.iter_mut().find(|(_, v, r)| *v == verb && *r == rest) {
            Some((nodes, ..)) => *nodes |= 1 << id,
            None => self.effects.push((1 << id, verb, rest)),
        }
    }

    pub fn note(&mut self, id: u8, note: String) {
        self.events.push((id, DiagramEvent::Note(note)));
    }

    pub fn change_next_arrival(&mut self, change: String) {
        self.changes.push(change);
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

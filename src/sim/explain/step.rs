//! One step of a narrative: its sentence, and the events that the diagram draws for it.

use crate::sim::adapter::event::{Event, Message, PROBE_VALUE, State};
use crate::sim::check::history::History;
use crate::sim::describe::{self, Describer};
use crate::sim::schedule::{Op, Setup, node_ids};

/// A step names at most this many kinds of message, each with its sender.
const MAX_ARRIVALS: usize = 12;

/// How a node's line is drawn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stance {
    Stopped,
    /// In the state that a node starts in.
    Following,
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
    pub(super) arrivals: Vec<Arrival>,
}

#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub message: Message,
    /// Counted from 1.
    pub sent_in: usize,
    pub has_sender_restarted: bool,
}

/// Whether a running node's state has a new name or round.
pub fn has_moved(history: &History, id: u8, new: State) -> bool {
    let node = history.node(id);
    !node.starting && (node.state.name, node.state.round) != (new.name, new.round)
}

impl Default for NarratedStep {
    fn default() -> Self {
        let (events, effects, changes, arrivals) = Default::default();
        Self { op: Op::SETTLE_FULLY, events, effects, changes, arrivals }
    }
}

/// Such as "append n1→n2, n3; append ack n2→n1", in the order of their first arrival.
pub(super) fn exchanges(describer: Describer, arrivals: &[Arrival]) -> String {
    let mut routes: Vec<((u8, u8, bool), u8)> = Vec::new();
    for &Arrival { message: Message { kind, from, to, .. }, has_sender_restarted, .. } in arrivals {
        let source = (kind, from, has_sender_restarted);
        match routes.iter_mut().find(|route| route.0 == source) {
            Some((_, receivers)) => *receivers |= 1 << to,
            None => routes.push((source, 1 << to)),
        }
    }
    let route = |&((kind, from, is_old), receivers): &((u8, u8, bool), u8)| {
        let receivers: Vec<String> = node_ids(receivers).map(|id| format!("n{id}")).collect();
        let age = if is_old { ", sent before the crash" } else { "" };
        format!("{} n{from}→{}{age}", describer.message_kind(kind), receivers.join(","))
    };
    let mut routes: Vec<String> = routes.iter().map(route).collect();
    if routes.len() > MAX_ARRIVALS {
        routes.splice(MAX_ARRIVALS / 2..routes.len() - MAX_ARRIVALS / 2, ["…".to_owned()]);
    }
    routes.join("; ")
}

impl NarratedStep {
    /// What follows the words for the operation, where those do not say which messages arrive.
    fn what_arrives(&self, describer: Describer) -> String {
        match (self.op, self.arrivals.first()) {
            (
                Op::DeliverLate(_) | Op::Duplicate(_),
                Some(Arrival { message, sent_in: step, .. }),
            ) => {
                let (contents, round) =
                    ((describer.words.contents)(*message), describer.words.round);
                let kind = describer.message_kind(message.kind);
                format!(" (the {kind}{contents} of step {step}, {round} {})", message.round)
            }
            (Op::Settle { .. } | Op::Elapse { .. }, Some(_)) if describer.words.draws_upkeep => {
                format!(" ({})", exchanges(describer, &self.arrivals))
            }
            _ => String::new(),
        }
    }

    pub(super) fn sentence(&self, describer: Describer, setup: Setup) -> String {
        let action = describer.step(self.op, setup) + &self.what_arrives(describer);
        let max_effects = describer.words.max_effects;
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

    pub(super) fn stance(&mut self, id: u8, stance: Stance) {
        self.events.push((id, DiagramEvent::Stance(stance)));
    }

    pub(super) fn receive(&mut self, id: u8, number: usize, kind: u8) {
        let change = self.changes.drain(..).reduce(|a, b| format!("{a}, {b}"));
        self.events.push((id, DiagramEvent::Receive { number, kind, change }));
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

//! Turns a trace into a sentence for each step, and into the events that the diagram draws.

use std::collections::BTreeMap;

use super::losses::Losses;
use super::transcript::{Section, node_state};
use crate::domain::text;
use crate::sim::adapter::event::{Event, Message, PROBE_VALUE, State};
use crate::sim::check::history::History;
use crate::sim::check::violation::Violation;
use crate::sim::describe::{self, Describer};
use crate::sim::schedule::{Op, Setup, node_ids};

/// A step names at most this many kinds of message, each with its sender.
const MAX_ARRIVALS: usize = 12;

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
    arrivals: Vec<Arrival>,
}

#[derive(Clone, Copy)]
struct Arrival {
    message: Message,
    /// Counted from 1.
    sent_in: usize,
    has_sender_restarted: bool,
}

/// The step in which something happened, and the message that its node was handling.
type Moment = (usize, Option<Message>);

#[derive(Default)]
pub struct Narrative {
    pub steps: Vec<NarratedStep>,
    /// What nodes send and sign as they start. It is told with the first step.
    opening: Option<NarratedStep>,
    /// One for the start of the nodes, and then one for each step.
    pub sections: Vec<Section>,
    /// For each message, the step in which it was sent, counted from 1.
    sent_in: Vec<usize>,
    /// For each node, the step in which it last started.
    started_in: [usize; 8],
    losses: Losses,
    /// The step in which each earlier cause came about.
    causes: BTreeMap<&'static str, usize>,
    violations: Vec<Moment>,
    /// What still arrives at the end of a recovery that has run out of time.
    last_traffic: Vec<Arrival>,
    /// The state that the latest event reports. The history lacks it if it broke a rule.
    entered: Option<(u8, State)>,
}

impl Narrative {
    /// The steps that decide `violation` say so.
    pub fn sentences(
        &self,
        describer: Describer,
        setup: Setup,
        violation: Option<&Violation>,
    ) -> Vec<String> {
        let sentence = |step: &NarratedStep| {
            let action = describer.step(step.op, setup) + &step.what_arrives(describer);
            step.sentence(action, describer.words.max_effects)
        };
        let mut sentences: Vec<String> = self.steps.iter().map(sentence).collect();
        for (step, remark) in violation.into_iter().flat_map(|it| self.remarks(describer, it)) {
            sentences.get_mut(step).into_iter().for_each(|sentence| *sentence += &remark);
        }
        sentences
    }

    fn remarks(
        &self,
        describer: Describer,
        violation: &Violation,
    ) -> impl Iterator<Item = (usize, String)> {
        let cause = violation.earlier_cause.and_then(|it| Some((*self.causes.get(it)?, it)));
        let cause = cause.map(|(step, cause)| (step, format!(" The cause is here: {cause}.")));
        // The checks go on after a broken rule that has done no harm.
        let moment =
            if violation.is_latent() { self.violations.first() } else { self.violations.last() };
        let failure = match moment {
            _ if !self.last_traffic.is_empty() && moment.is_none() => {
                let traffic = exchanges(describer, &self.last_traffic);
                Some((
                    self.steps.len() - 1,
                    format!(" In the end only this goes round: {traffic}."),
                ))
            }
            Some(&(step, Some(Message { from, to, kind, .. }))) => {
                let kind = describer.message_kind(kind);
                Some((step, format!(" It fails here, once n{to} has the {kind} from n{from}.")))
            }
            moment => moment.map(|&(step, _)| (step, " It fails here.".to_owned())),
        };
        cause.into_iter().chain(failure)
    }

    /// A line for each node, as the last step leaves it.
    pub fn end_state(&self) -> &[String] {
        self.sections.last().map_or(&[], |section| &section.states)
    }

    /// `more` gives what the family knows of a node.
    pub fn close_section(&mut self, history: &History, more: impl Fn(u8) -> Option<String>) {
        let states = node_ids(history.all_nodes).map(|id| {
            let entered = self.entered.filter(|&(node, _)| node == id);
            let state = entered.map_or(history.node(id).state, |(_, state)| state);
            node_state(history, (id, state), more(id))
        });
        self.section().states = states.collect();
    }

    fn section(&mut self) -> &mut Section {
        self.sections.resize_with(self.steps.len() + 1, Section::default);
        &mut self.sections[self.steps.len()]
    }

    /// Called before each event, with what the events so far have brought about.
    pub fn note_cause(&mut self, cause: Option<&'static str>) {
        if let Some(cause) = cause {
            self.causes.entry(cause).or_insert(self.steps.len().saturating_sub(1));
        }
    }

    /// Keeps what a sentence can only tell later, or of an earlier step.
    fn remember(&mut self, history: &History, id: u8, event: &Event) {
        self.section().follow(history, id, event);
        self.entered = match *event {
            Event::State(state) => Some((id, state)),
            Event::Violation | Event::End => self.entered,
            _ => None,
        };
        let at = self.steps.len().saturating_sub(1);
        if let Some((crash, lost)) = self.losses.follow(history, at, id, event) {
            self.steps[crash].retract(id, "lose");
            if !lost.is_empty() {
                self.steps[crash].clause(id, "lose", lost);
            }
        }
        match (*event, self.steps.last_mut()) {
            (Event::Start(_), _) => self.started_in[usize::from(id)] = at + 1,
            (Event::Send(_), _) => self.sent_in.push(at + 1),
            (Event::Receive { number, message }, Some(step)) => {
                let sent_in = self.sent_in[number];
                let has_sender_restarted = self.started_in[usize::from(message.from)] > sent_in;
                step.arrivals.push(Arrival { message, sent_in, has_sender_restarted });
            }
            (Event::Violation, Some(step)) => {
                let input = step.arrivals.last().map(|arrival| arrival.message);
                self.violations.push((at, input.filter(|message| message.to == id)));
            }
            (Event::GiveUp, Some(step)) => {
                self.last_traffic = step.arrivals[step.arrivals.len() / 2..].to_vec();
            }
            _ => {}
        }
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
        self.remember(history, id, event);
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
        let (events, effects, changes, arrivals) = Default::default();
        Self { op: Op::SETTLE_FULLY, events, effects, changes, arrivals }
    }
}

/// Such as "append n1→n2, n3; append ack n2→n1", in the order of their first arrival.
fn exchanges(describer: Describer, arrivals: &[Arrival]) -> String {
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

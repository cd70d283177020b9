//! Follows a trace, and turns it into narrated steps.

use std::collections::BTreeMap;

use super::losses::Losses;
use super::step::{Arrival, DiagramEvent, NarratedStep, Stance, exchanges, has_moved};
use super::transcript::{Section, node_state};
use crate::domain::text;
use crate::sim::adapter::event::{Event, Message, PROBE_VALUE, State};
use crate::sim::check::history::History;
use crate::sim::check::violation::Violation;
use crate::sim::describe::{self, Describer};
use crate::sim::schedule::{Op, Setup, node_ids};

/// The step in which something happened, and the message that its node was handling.
type TracePoint = (usize, Option<Message>);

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
    violations: Vec<TracePoint>,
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
        let mut sentences: Vec<String> =
            self.steps.iter().map(|step| step.sentence(describer, setup)).collect();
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
        let point =
            if violation.is_latent() { self.violations.first() } else { self.violations.last() };
        let failure = match point {
            _ if !self.last_traffic.is_empty() && point.is_none() => {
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
            point => point.map(|&(step, _)| (step, " It fails here.".to_owned())),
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
            let mut step = self.opening.take().unwrap_or_default();
            step.op = op;
            self.steps.push(step);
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
            Event::Start(_) => step.stance(id, Stance::Following),
            Event::State(new) if has_moved(history, id, new) => match new.name {
                _ if history.is_leading(new) => step.stance(id, Stance::Leading),
                0 => step.stance(id, Stance::Following),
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
                step.receive(id, number, kind);
            }
            _ => {}
        }
        Some(step)
    }
}

//! The family's words for votes, lies and what nodes do.

use super::tally::{Lie, Tally};
use crate::sim::adapter::event::{Event, Message, Slot};
use crate::sim::check::history::History;
use crate::sim::describe::{self, Describer, Purpose, Words};
use crate::sim::explain::step::NarratedStep;
use crate::sim::schedule::{Mutation, Replacement};

pub static WORDS: Words = Words {
    round: "round",
    position: "height",
    contents,
    purpose,
    legend: "Red: a faulty node, and a message that it changed. Dotted: stopped. A stub never \
             arrives. Status messages are left out.",
    draws_upkeep: false,
    max_effects: 12,
};

fn contents(message: Message) -> String {
    match message.detail {
        0 => format!(", round {}", message.round),
        value => format!(" for {}", describe::block(value).trim_start_matches("block ")),
    }
}

/// The family leaves the kinds of message to the adapter, but for these ranges.
pub fn purpose(kind: u8) -> Purpose {
    match kind {
        ..8 => Purpose::Replication,
        8..12 => Purpose::Election,
        12..16 => Purpose::Query,
        _ => Purpose::Upkeep,
    }
}

fn round(round: u32, position: u32) -> String {
    let round = match round {
        ..0x2000_0000 => format!("round {round}"),
        _ => "a round beyond 2^29".to_owned(),
    };
    if position == 0 { round } else { format!("{round} of height {position}") }
}

pub fn vote(describer: Describer, slot: Slot, value: u32) -> String {
    let subject = match (value, purpose(slot.kind)) {
        (0, Purpose::Election) => String::new(),
        _ => format!(" for {}", describe::block(value)),
    };
    let kind = describer.message_kind(slot.kind);
    format!("a {kind}{subject} in {}", round(slot.round, slot.position))
}

/// What follows "a faulty node".
pub fn lie(describer: Describer, lie: Lie, with_kind: bool) -> String {
    match lie {
        Lie::Field(field) if !with_kind => {
            let name = describer.manifest.field(field).map_or("field", |field| &field.name);
            format!("changes the {name}")
        }
        Lie::Field(field) => format!("changes {}", describer.field(field)),
        Lie::Replay { kind } => format!("replays a {}", describer.message_kind(kind)),
        Lie::Repeat { kind } => format!("repeats a {}", describer.message_kind(kind)),
        Lie::Silence => "withholds messages".to_owned(),
    }
}

pub fn tell(tally: &Tally, history: &History, id: u8, event: &Event, step: &mut NarratedStep) {
    let describer = history.describer;
    match *event {
        Event::State(state) if !history.node(id).starting => {
            step.note(id, round(state.round, state.commit));
        }
        Event::Vote { slot, value } => {
            let is_first = tally.counts.iter().all(|count| count.value != value);
            let signed = match tally.block(value).parent {
                parent @ 1.. if is_first => {
                    format!("{} (its parent is #{parent})", vote(describer, slot, value))
                }
                _ => vote(describer, slot, value),
            };
            step.clause(id, "sign", signed);
        }
        Event::Lock { value, .. }
            if tally.locks[usize::from(id)].is_none_or(|it| it.1 != value) =>
        {
            step.note(id, format!("locks {}", describe::block(value)));
        }
        Event::Decide { position, value, .. } if history.is_correct(id) => {
            let block = describe::block(value);
            let what = format!("{block} at height {position}");
            step.effect(id, "decide", what, format!("decides {block}"));
        }
        Event::Mutate { message, mutation, change, .. } => {
            tell_mutation(describer, message, mutation, change, step);
        }
        _ => {}
    }
}

fn tell_mutation(
    describer: Describer,
    message: Message,
    mutation: Mutation,
    change: &str,
    step: &mut NarratedStep,
) {
    let (id, kind) = (message.from, describer.message_kind(message.kind));
    let change = match crate::domain::text::one_line(change, 100) {
        change if change.is_empty() => format!("to {}", describe::replacement(mutation.value)),
        change => change,
    };
    let caption = match (mutation.field, mutation.value) {
        _ if mutation.withholds() => {
            return step.note(id, format!("withholds a {kind} from n{}", message.to));
        }
        (Mutation::WHOLE_MESSAGE, Replacement::Repeated) => "sent twice".to_owned(),
        (Mutation::WHOLE_MESSAGE, _) => "an earlier one in its place".to_owned(),
        (field, _) => {
            step.retract(id, "change");
            step.clause(id, "change", format!("{} {change}", describer.field(field)));
            let name = describer.manifest.field(field).map_or("field", |field| &field.name);
            format!("{name} {change}")
        }
    };
    step.change_next_arrival(caption);
}

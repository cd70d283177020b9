//! Every event of a run as a line, and each node's state after each step.

use crate::sim::adapter::event::{Event, Message, Note, State};
use crate::sim::check::history::History;
use crate::sim::describe::{self, Describer};

/// The start of the nodes, or one step.
#[derive(Default)]
pub struct Section {
    pub events: Vec<String>,
    /// A line for each node, once the section is over.
    pub states: Vec<String>,
}

impl Section {
    pub fn follow(&mut self, history: &History, id: u8, event: &Event) {
        let indented = |text: &str| text.trim_end().replace('\n', "\n      ");
        match *event {
            Event::Note(Note::Fields, fields) => {
                self.events.last_mut().into_iter().for_each(|send| *send += &format!(" {fields}"));
            }
            Event::Note(Note::Log, line) => {
                self.events.push(format!("n{id} logs: {}", indented(line)))
            }
            Event::Note(Note::Backtrace, stack) => {
                self.events.push(format!("Backtrace:\n      {}", indented(stack)));
            }
            Event::RecoveryTick => {
                self.events.push(format!("Tick {} of the recovery", history.recovery_ticks + 1));
            }
            Event::GiveUp => self.events.push("The recovery has had all its time".to_owned()),
            _ => self.events.extend(
                describe_event(history, event).map(|it| format!("n{id} {}", indented(&it))),
            ),
        }
    }
}

fn describe_event(history: &History, event: &Event) -> Option<String> {
    let describer = history.describer;
    let at = |position: u32, round: u32| {
        format!("{} {position}, {} {round}", describer.words.position, describer.words.round)
    };
    let kind = |message: Message| describer.message_kind(message.kind);
    Some(match *event {
        Event::Start(from) => format!("starts from {}", at(from.position, from.round)),
        Event::State(new) => format!("is {}", state(describer, new)),
        Event::Restore(to) => format!("installs a snapshot at {}", at(to.position, to.round)),
        Event::Append { position, round, value } => {
            format!("appends {} at {}", describe::value(value), at(position, round))
        }
        Event::Stored { position, .. } => format!("has synced up to index {position}"),
        Event::Decide { position, round, value } => {
            format!("applies {} at {}", describe::value(value), at(position, round))
        }
        Event::Members { members, .. } => format!("goes by {}", describe::members(members)),
        Event::Send(message) => format!(
            "sends message {} to n{}: {} ({})",
            history.sent,
            message.to,
            kind(message),
            at(message.position, message.round)
        ),
        Event::Receive { number, message } => {
            format!("gets message {number} from n{}: {}", message.from, kind(message))
        }
        Event::Invoke { request, is_read: true } => format!("is sent {}", describe::read(request)),
        Event::Invoke { request, .. } => format!("is sent {}", describe::value(request)),
        Event::Acknowledge { write, .. } => format!("acknowledges {}", describe::value(write)),
        Event::Answer { read, position } => {
            format!("answers {} with {} {position}", describe::read(read), describer.words.position)
        }
        Event::Refuse { reason, .. } => format!("refuses a request: {reason}"),
        Event::Lock { value, .. } => format!("locks {}", describe::block(value)),
        Event::Certify { value, signers, .. } => {
            format!(
                "accepts a certificate for {} by {}",
                describe::block(value),
                describe::nodes(signers)
            )
        }
        Event::Mutate { message, mutation, change } => match mutation.field {
            0 => format!("withholds, repeats or replaces its {}", kind(message)),
            field => format!("changes {} {change}", describer.field(field)),
        },
        Event::CrashInWrite { landed: true } => "crashes in a write, which lands".to_owned(),
        Event::CrashInWrite { .. } => "crashes in a write, which is lost".to_owned(),
        Event::Stop => "stops for good".to_owned(),
        Event::Panic(text) => format!("panics at {text}"),
        Event::Violation => "BREAKS AN INVARIANT".to_owned(),
        _ => return None,
    })
}

fn state(
    Describer { manifest, words }: Describer,
    State { name, round, vote, commit }: State,
) -> String {
    let name = manifest.states.get(&name).map_or("active", String::as_str);
    let mut text = format!("{name} in {} {round}", words.round);
    if vote != 0 {
        text += &format!(", has voted for n{vote}");
    }
    match (manifest.logs, manifest.is_byzantine() && commit != 0) {
        (true, _) => format!("{text}, commit index {commit}"),
        (_, true) => format!("{text} of {} {commit}", words.position),
        _ => text,
    }
}

/// One node, with what its family has to add.
pub fn node_state(history: &History, (id, now): (u8, State), more: Option<String>) -> String {
    let (node, describer) = (history.node(id), history.describer);
    if !node.up {
        return format!("n{id}: down");
    }
    let position = describer.words.position;
    let parts = [
        Some(state(describer, now)),
        history.is_correct(id).then(|| format!("applied up to {position} {}", node.decided)),
        more,
        (!describer.manifest.is_byzantine()).then(|| describe::members(node.members)),
        (node.stalled != 0).then(|| format!("slow at {}", describe::stages(node.stalled))),
        (!history.is_correct(id)).then(|| "faulty".to_owned()),
    ];
    format!("n{id}: {}", parts.into_iter().flatten().collect::<Vec<String>>().join("; "))
}

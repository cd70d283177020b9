//! Checks that each operation and each kind of message in a manifest changes what some node does.

use anyhow::Result;

use super::Observation::{self, Met, Unmet};
use super::run::{Run, Runner};
use crate::domain::text;
use crate::sim::adapter::event::{Event, State};
use crate::sim::schedule::{Direction, Op, OpKind, Schedule};

/// Enough for the rarest messages of the built-in adapters, such as a snapshot's reply.
const MAX_SCHEDULES: u64 = 4_000;
const LEAST_SCHEDULES: u64 = 400;
const AT_A_TIME: u64 = 16;

pub fn all_have_one(runner: &mut Runner) -> Result<Observation> {
    let manifest = runner.judge.manifest.clone();
    let (mut operations, mut messages) =
        (manifest.operations.clone(), Vec::from_iter(manifest.messages.keys().copied()));
    let (mut sent, mut drawn) = (0u32, 0);
    while drawn < runner.budget.scaled(MAX_SCHEDULES).max(LEAST_SCHEDULES)
        && !(operations.is_empty() && messages.is_empty())
    {
        drawn += AT_A_TIME;
        let schedules = runner.draw(AT_A_TIME);
        for run in runner.run(&schedules)? {
            sent |= run.events.iter().fold(0, |kinds, (_, it)| {
                if let Event::Send(message) = it { kinds | 1 << message.kind } else { kinds }
            });
            for kind in std::mem::take(&mut operations) {
                operations.extend((!operation_matters(runner, &run, kind)?).then_some(kind));
            }
            for kind in std::mem::take(&mut messages) {
                messages.extend((!message_matters(runner, &run, kind)?).then_some(kind));
            }
        }
    }
    let named = |was_sent: bool| {
        let kinds = messages.iter().filter(|&&kind| (sent >> kind & 1 == 1) == was_sent);
        kinds.map(|kind| format!("`{}`", manifest.messages[kind])).collect::<Vec<String>>()
    };
    let idle = operations.iter().map(|kind| format!("`{kind}`")).collect();
    let flaws = [
        (idle, "changed nothing: hand each to the library"),
        (named(false), "was never sent: reach it, or give it the number of a related kind"),
        (named(true), "arrived, but changed nothing: hand each to the library"),
    ];
    let flaws = flaws
        .iter()
        .filter(|(names, _)| !names.is_empty())
        .map(|(names, flaw)| format!("{} {flaw}", text::list(names)));
    Ok(match flaws.collect::<Vec<String>>().join("; ") {
        none if none.is_empty() => Met(format!(
            "each of the manifest's {} operations and {} kinds of message had an effect",
            manifest.operations.len(),
            manifest.messages.len()
        )),
        flaws => Unmet(
            format!("in {drawn} schedules, {flaws}. Or else take it out of the manifest"),
            None,
        ),
    })
}

/// What the nodes did, as opposed to what was done to them. Each has its place among the events.
fn reactions(run: &Run) -> impl Iterator<Item = (usize, (u8, Event<'static>))> {
    let mut states = [State::default(); 8];
    run.events.iter().copied().enumerate().filter(move |&(_, (id, event))| match event {
        Event::Step(_) | Event::Receive { .. } | Event::Invoke { .. } => false,
        Event::State(state) => std::mem::replace(&mut states[usize::from(id)], state) != state,
        _ => true,
    })
}

fn differ(a: &Run, b: &Run) -> bool {
    !reactions(a).map(|(_, event)| event).eq(reactions(b).map(|(_, event)| event))
}

fn operation_matters(runner: &mut Runner, run: &Run, kind: OpKind) -> Result<bool> {
    if !run.has(|it| matches!(it, Event::Step(op) if op.kind() == kind)) {
        return Ok(false);
    }
    Ok(match kind {
        // Without a read, the later requests would have other numbers.
        OpKind::Read => run.has(|it| matches!(it, Event::Answer { .. })),
        _ => {
            let mut without = run.schedule.clone();
            without.ops.retain(|op| op.kind() != kind);
            runner.run(&[without])?.iter().any(|other| differ(run, other))
        }
    })
}

/// Either its receiver acts at once, or the run goes differently where it never arrives.
fn message_matters(runner: &mut Runner, run: &Run, kind: u8) -> Result<bool> {
    let is_arrival =
        |event: &Event| matches!(event, Event::Receive { message, .. } if message.kind == kind);
    if !run.has(is_arrival) {
        return Ok(false);
    }
    let follows_it = |(at, (id, _)): (usize, (u8, Event))| {
        run.events[..at].last().is_some_and(|(to, event)| *to == id && is_arrival(event))
    };
    if reactions(run).any(follows_it) {
        return Ok(true);
    }
    // These would undo the cut, or pick other messages because of it.
    let Schedule { setup, mut ops } = run.schedule.clone();
    ops.retain(|op| {
        use OpKind::*;
        !matches!(op.kind(), Deliver | Drop | DeliverLate | Duplicate | Cut | Heal | Recover)
    });
    let cuts = (1..=setup.nodes).map(|node| Op::Cut {
        node,
        group: 0,
        direction: Direction::Out,
        message_kinds: 1 << kind,
    });
    let held_back = Schedule { setup, ops: cuts.chain(ops.iter().copied()).collect() };
    let runs = runner.run(&[Schedule { setup, ops }, held_back])?;
    Ok(differ(&runs[0], &runs[1]))
}

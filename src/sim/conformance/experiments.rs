//! The experiments on determinism, progress, quorums and disks.

use anyhow::Result;

use super::Observation::{self, Inapplicable, Met, Unmet};
use super::run::{Run, Runner};
use super::schedules::{PlainSchedules, WRITES};
use crate::domain::{Category, Invariant};
use crate::sim::adapter::event::{Event, is_write};
use crate::sim::manifest::Wire;
use crate::sim::schedule::{Op, OpKind};

const SCHEDULES_TO_REPEAT: u64 = 200;
const NO_RESTARTS: &str = "the manifest offers no crash that a node comes back from";

/// The second process has them in reverse, which also shows state that outlives a schedule.
pub fn deterministic(runner: &mut Runner) -> Result<Observation> {
    let mut schedules = PlainSchedules(runner.judge).without_faults();
    schedules.extend(runner.draw(runner.budget.scaled(SCHEDULES_TO_REPEAT).max(8)));
    let first = runner.run(&schedules)?;
    schedules.reverse();
    let second = Runner::new(&mut runner.connection.fresh()?, runner.judge).run(&schedules)?;
    let mut pairs = first.iter().zip(second.iter().rev()).filter(|(a, b)| a.events != b.events);
    let Some((a, b)) = pairs.next() else {
        return Ok(Met(format!(
            "{} schedules gave the same events in a fresh process",
            first.len()
        )));
    };
    let at = a.events.iter().zip(&b.events).take_while(|(a, b)| a == b).count();
    let [one, other] = [a, b].map(|run| {
        run.events.get(at).map_or("nothing".to_owned(), |(id, event)| format!("n{id} {event:?}"))
    });
    let detail = format!(
        "{} of {} schedules went differently in a fresh process. In the first, event {at} is {one} in one \
         run and {other} in the other. Take time only from ticks and chance only from the setup's seed, \
         sort what comes out of a map, start no thread, and keep nothing in globals between schedules",
        1 + pairs.count(),
        first.len()
    );
    Ok(Unmet(detail, None))
}

pub fn completes(runner: &mut Runner) -> Result<Observation> {
    if runner.judge.manifest.wire == Wire::One {
        return Ok(Unmet(
            "wire 1 shows no clients. Move the adapter to an SDK, or to wire 2".to_owned(),
            None,
        ));
    }
    let is_byzantine = runner.judge.manifest.is_byzantine();
    for run in runner.run(&PlainSchedules(runner.judge).without_faults())? {
        let flaw = run.violation.as_ref().map(|it| it.message.clone());
        let stall =
            run.has(|it| *it == Event::GiveUp).then(|| "the cluster never recovers".to_owned());
        if let Some(flaw) = flaw.or(stall).or_else(|| unanswered(&run).filter(|_| !is_byzantine)) {
            let detail = format!(
                "with no fault at all, {flaw}. Pass on every message and tick, report the state named \
                 `leader` if there is one, and report each decision, acknowledgement and answer"
            );
            return Ok(Unmet(detail, Some(run.schedule)));
        }
    }
    Ok(Met("with no fault, clusters of two sizes decided and answered every request".to_owned()))
}

/// Recovery's probes are left out, since it repeats them until one succeeds.
fn unanswered(run: &Run) -> Option<String> {
    let before_recovery =
        run.events.iter().take_while(|(_, it)| !matches!(it, Event::Step(Op::Recover { .. })));
    let requests = before_recovery.filter_map(|&(id, event)| match event {
        Event::Invoke { request, is_read } => Some((id, request, is_read)),
        _ => None,
    });
    let requests: Vec<(u8, u32, bool)> = requests.collect();
    if requests.len() < WRITES {
        return Some("no node leads, four election timeouts after n1 has timed out".to_owned());
    }
    requests.into_iter().find_map(|(id, number, is_read)| {
        let is_reply = |event: &Event| matches!(*event, Event::Acknowledge { write: it, .. } | Event::Answer { read: it, .. } if it == number);
        let kind = if is_read { "answers the read" } else { "acknowledges the write" };
        (!run.has(is_reply)).then(|| format!("n{id} never {kind} {number}"))
    })
}

/// Beyond the tolerance, a real protocol stalls or forks. Made-up decisions do neither.
pub fn needs_quorum(runner: &mut Runner) -> Result<Observation> {
    let (plain, is_byzantine) =
        (PlainSchedules(runner.judge), runner.judge.manifest.is_byzantine());
    for run in runner.run(&[plain.without_quorum()])? {
        let is_decided = |it: &Event| matches!(*it, Event::Decide { value, .. } if is_write(value) || is_byzantine);
        if run.has(|it| is_decided(it) || matches!(it, Event::Acknowledge { .. })) {
            let detail = "a node decides or acknowledges, though no quorum can hear it. Report only what the \
                          library hands over as decided, and send every message through the SDK";
            return Ok(Unmet(detail.to_owned(), Some(run.schedule)));
        }
    }
    if !is_byzantine {
        return Ok(Met("nothing was decided without a quorum".to_owned()));
    }
    let forked = runner.run_with_planted_faults(&[plain.with_too_many_twins()])?;
    Ok(match forked.iter().any(|run| run.violation.as_ref().is_some_and(|it| it.invariant == Invariant::Agreement)) {
        true => Met("nothing was decided without a quorum, and too many twins made a fork".to_owned()),
        false => Unmet(
            "with two of four voters faulty, a split cluster did not fork. Give a twin its voter's key and \
             its messages, let it propose other blocks, and report the library's own decisions"
                .to_owned(),
            None,
        ),
    })
}

fn has_restarts(runner: &Runner) -> bool {
    runner.judge.manifest.offers(OpKind::Restart) && !runner.judge.manifest.volatile
}

pub fn durable(runner: &mut Runner) -> Result<Observation> {
    if !has_restarts(runner) {
        return Ok(Inapplicable(NO_RESTARTS));
    }
    let plain = PlainSchedules(runner.judge);
    let schedules = [vec![plain.restarting_all()], plain.restarting_one()].concat();
    let broken =
        runner.run(&schedules)?.into_iter().find_map(|run| Some((run.violation?, run.schedule)));
    Ok(match broken {
        None => Met(format!("{} plain restarts lost nothing", schedules.len())),
        Some((violation, schedule)) => Unmet(
            format!(
                "after a plain restart, {}. Write all that the library asks to keep before sending what \
                 depends on it, and start from all of it. If the library cannot restart, offer no crash",
                violation.message
            ),
            Some(schedule),
        ),
    })
}

pub fn lost_disk(runner: &mut Runner) -> Result<Observation> {
    if !has_restarts(runner) {
        return Ok(Inapplicable(NO_RESTARTS));
    }
    let runs = runner.run_with_planted_faults(&[PlainSchedules(runner.judge).restarting_all()])?;
    let caught = runs
        .into_iter()
        .find_map(|run| run.violation.filter(|it| it.invariant.category() != Category::Liveness));
    Ok(match caught {
        Some(violation) => Met(format!("disks that lose synced writes were caught: {}", violation.message)),
        None => Unmet(
            "every disk lost its synced writes, and no check noticed. Keep what survives a crash only on \
             the SDK's disk. Without an SDK, obey flag 8 of a batch"
                .to_owned(),
            None,
        ),
    })
}

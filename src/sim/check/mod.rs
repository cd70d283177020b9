//! Checks a trace against the invariants, up to its end or its first harmful violation.
//!
//! The checks here are those that every protocol shares. They judge nodes from outside: what
//! clients asked and got, and what nodes decided. A family adds sharper `Rules`, which go first.

mod calm;
mod clients;
pub mod coverage;
mod decisions;
pub mod history;
mod links;
pub mod panic_site;
pub mod progress;
pub mod violation;
mod well_formed;

use anyhow::{Result, ensure};

use super::adapter::decoder::{Decoder, Trace};
use super::adapter::event::Event;
use super::describe::Describer;
use super::manifest::Wire;
use super::schedule::confinement::Confinement;
use super::schedule::{Schedule, first_nodes};
use history::History;
use panic_site::LibrarySource;
use violation::{RuleResult, Violation};

/// A family's own model of one run, and its rules. Each sees the history as it was just before.
pub trait Rules {
    /// Whether a node may have a state at this position to start from.
    fn can_start_at(&self, history: &History, position: u32) -> bool {
        position <= history.furthest || history.step.is_none()
    }

    fn check(&mut self, _history: &History, _id: u8, _event: &Event) -> RuleResult {
        Ok(())
    }

    /// Follows an event that has done no harm.
    fn record(&mut self, _history: &History, _id: u8, _event: &Event) {}

    /// Names the cause of a violation, where the model knows better than the rule that found it.
    fn attribute(&mut self, _history: &History, _violation: &mut Violation) {}

    /// Called only if the cluster has had its time to recover.
    fn check_progress(&self, history: &History) -> RuleResult {
        history.stall().map_or(Ok(()), |stall| history.report(&stall))
    }

    /// Called at the end of every trace that has broken no rule. From outside, a write that was
    /// passed on to a busy leader looks the same as one that was lost.
    fn check_calm(&self, history: &History) -> RuleResult {
        history.check_calm(|it| !it.is_read && history.leaders() & (1 << it.node) == 0)
    }
}

pub struct CheckedTrace {
    /// The operations that had an effect, with their selectors resolved, up to any harmful
    /// violation.
    pub schedule: Schedule,
    pub violation: Option<Box<Violation>>,
    /// The number of operations up to a latent violation. Checking goes on after one, to see
    /// whether harm follows.
    pub latent_at: Option<usize>,
}

/// An error means that the trace is malformed, which says nothing about the library.
pub fn check_trace<R: Rules + ?Sized>(
    schedule: &Schedule,
    trace: Trace,
    (describer, library, confinement): (Describer, &LibrarySource, Confinement),
    rules: &mut R,
    mut observe: impl FnMut(&History, &R, u8, &Event),
) -> Result<CheckedTrace> {
    let history = &mut History::new(schedule.setup, describer);
    let checked = follow(schedule, trace, (library, confinement), history, rules, &mut observe)?;
    observe(history, rules, 0, &Event::End);
    Ok(checked)
}

#[inline(always)]
fn follow<R: Rules + ?Sized>(
    schedule: &Schedule,
    trace: Trace,
    (library, confinement): (&LibrarySource, Confinement),
    history: &mut History,
    rules: &mut R,
    mut observe: impl FnMut(&History, &R, u8, &Event),
) -> Result<CheckedTrace> {
    let describer = history.describer;
    let mut decoder = Decoder::new(trace, describer.manifest);
    let mut exact = Schedule { setup: schedule.setup, ops: Vec::with_capacity(schedule.ops.len()) };
    let has_clients = describer.manifest.wire != Wire::One;
    let (mut started, mut latent, mut earlier_stall) = (0, None, None);
    while let Some((id, event)) = decoder.next_event()? {
        history.check_well_formed(id, &event)?;
        if let Event::Start(checkpoint) = event {
            let is_reached = rules.can_start_at(history, checkpoint.position);
            ensure!(
                is_reached || !history.is_correct(id),
                "n{id} starts from a state that nobody reached: report each decision before the write that stores it"
            );
            started |= 1 << id;
        }
        if let Event::Members { position, members } = event
            && !confinement.admits_voters(members.voters)
            && !history.is_founding(position)
        {
            // What such a cluster does says nothing about the user's.
            return Ok(CheckedTrace { schedule: exact, violation: None, latent_at: None });
        }
        observe(history, rules, id, &event);
        if let Event::Step(op) = event {
            if history.has_given_up && earlier_stall.is_none() {
                earlier_stall = rules.check_progress(history).err();
            }
            exact.ops.push(op);
        }
        let is_judged = history.is_correct(id);
        if !is_judged && matches!(event, Event::Panic(_)) {
            // A faulty node has ended the process, perhaps before the others started.
            let (violation, latent_at) = latent.unzip();
            return Ok(CheckedTrace { schedule: exact, violation, latent_at });
        }
        let mut if_harmful = |rules: &mut R, mut violation: Box<Violation>| {
            rules.attribute(history, &mut violation);
            violation.fewest_voters = history.fewest_voters;
            observe(history, rules, violation.node, &Event::Violation);
            latent.get_or_insert_with(|| (violation.clone(), exact.ops.len()));
            (!violation.is_latent()).then_some(violation)
        };
        let by_family = match event {
            _ if !is_judged => Ok(()),
            Event::Panic(text) => library.panic_violation(id, text),
            _ => rules.check(history, id, &event),
        };
        let mut harm = by_family.err().and_then(|it| if_harmful(rules, it));
        if harm.is_none() && has_clients && is_judged {
            harm = history.check(id, &event).err().and_then(|it| if_harmful(rules, it));
        }
        if harm.is_some() {
            return Ok(CheckedTrace { schedule: exact, violation: harm, latent_at: None });
        }
        rules.record(history, id, &event);
        history.record(id, &event);
    }
    ensure!(
        started == first_nodes(schedule.setup.nodes),
        "it does not start each node of the cluster"
    );
    ensure!(history.has_had_voters, "no node has any voters: give the members in its checkpoint");
    ensure!(exact.ops.len() <= schedule.ops.len(), "it has more steps than its schedule");
    let (violation, latent_at) = latent.unzip();
    let stall = || history.may_have_stalled().then(|| rules.check_progress(history).err())?;
    let lost = || rules.check_calm(history).err();
    let fewest_voters = history.fewest_voters;
    let at_the_end = || stall().or(earlier_stall).or_else(lost);
    let violation =
        violation.or_else(|| at_the_end().map(|it| Box::new(Violation { fewest_voters, ..*it })));
    Ok(CheckedTrace { schedule: exact, violation, latent_at })
}

impl History<'_> {
    #[inline(always)]
    fn check(&self, id: u8, event: &Event) -> RuleResult {
        match *event {
            // Positions mean nothing across its nodes, so the family has its own rules for these.
            Event::Decide { .. } | Event::Acknowledge { .. }
                if self.describer.manifest.is_leaderless() =>
            {
                Ok(())
            }
            Event::Decide { position, value, .. } => self.check_decision(id, position, value),
            Event::Restore(checkpoint) => self.check_restore(id, checkpoint.position),
            Event::Vote { slot, value } => self.check_vote(id, slot, value),
            Event::Acknowledge { write, position } => self.check_write(id, write, position),
            Event::Answer { read, position } => self.check_read(id, read, position),
            _ => Ok(()),
        }
    }
}

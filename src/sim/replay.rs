//! Runs a stored schedule again on any revision, and traces it.

use std::collections::BTreeSet;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Simulator;
use super::adapter::build::Trust;
use super::adapter::connection::{AdapterConnection, batch_bytes};
use super::check::violation::{BugIdentity, Violation};
use super::evidence::{Rerun, SHARED_CHECKS_ONLY};
use super::judge::Judge;
use super::manifest::Manifest;
use super::schedule::Schedule;
use super::search::budget::Budget;
use super::search::shrink::{Shrinker, Shrunk};
use crate::domain::{Failure, Outcome, ScheduleWitness, text};

/// How a stored schedule ran, or one near it that fails as it did.
pub struct Replay {
    pub(super) run: Rerun,
    /// Whether it is the same failure as when it was stored.
    pub as_recorded: bool,
    /// Whether the stored schedule itself had left its course.
    pub is_nearby: bool,
    /// Why a run without a failure shows nothing: the user's adapter left out a part of the schedule.
    pub doubt: Option<String>,
}

impl Replay {
    pub fn outcome(&self) -> Option<Outcome> {
        self.run.violation.as_ref().map(|violation| violation.outcome())
    }

    /// A numbered line for each step.
    pub fn steps(&self) -> String {
        let steps = (1..).zip(self.run.sentences());
        steps.map(|(number, step)| format!("{number}. {step}\n")).collect()
    }

    /// The steps, and the nodes as the last one leaves them.
    pub fn steps_and_state(&self) -> String {
        format!("{}\n{}\n", self.steps(), self.run.narrative.end_state().join("\n"))
    }
}

/// The account of a run, and the command that runs it under a debugger.
pub struct Traced {
    pub text: String,
    pub debugger: Option<String>,
}

impl Simulator {
    /// On another revision a step may no longer apply, or come at another moment. So unless the
    /// schedule fails as recorded, `tries` variations of it are run, or fewer on a slow adapter.
    pub async fn replay(&self, witness: &ScheduleWitness, tries: u64) -> Result<Replay> {
        let (schedule, shared_checks_only) = stored(witness)?;
        let wire = witness.wire.clone();
        let judged = |run: Rerun, is_nearby: bool| {
            let as_recorded =
                run.violation.as_ref().is_some_and(|it| is_recorded(&witness.wire, it));
            Replay { run, as_recorded, is_nearby, doubt: None }
        };
        let exact = judged(self.rerun(schedule.clone(), shared_checks_only, false).await?, false);
        if exact.as_recorded {
            return Ok(exact);
        }
        let start = [schedule.clone()];
        let stop = CancellationToken::new();
        let (_stop_on_drop, token) = (stop.clone().drop_guard(), stop.clone());
        let search = move |connections: &mut [AdapterConnection], judge: Judge, found: &mut _| {
            connections.iter_mut().for_each(|connection| connection.is_searching = true);
            let wanted = |violation: &Violation| is_recorded(&wire, violation);
            let tries = Budget::of(&judge.manifest).scaled(tries);
            let mut shrinker =
                Shrinker { connections, judge: &judge, stopped: &|| token.is_cancelled() };
            if let Some(near) = shrinker.search_near(&start, tries, &wanted)? {
                *found = Some(match shrinker.shrink(&near)? {
                    Shrunk::Witness(shrunk) if wanted(&shrunk.violation) => shrunk.schedule,
                    _ => near.schedule,
                });
            }
            Ok(())
        };
        let cores = std::thread::available_parallelism()?.get();
        let (found, result) =
            self.with_adapters((cores, shared_checks_only), &stop, None, search).await?;
        result?;
        if let Some(near) = found {
            let near = judged(self.rerun(near, shared_checks_only, false).await?, true);
            if near.as_recorded {
                return Ok(near);
            }
        }
        Ok(Replay { doubt: self.doubt(witness, &schedule, &exact.run), ..exact })
    }

    /// Runs the first `steps` of a stored schedule, and nothing near it.
    pub async fn replay_until(&self, witness: &ScheduleWitness, steps: usize) -> Result<Replay> {
        let (mut schedule, shared_checks_only) = stored(witness)?;
        schedule.ops.truncate(steps);
        let run = self.rerun(schedule.clone(), shared_checks_only, false).await?;
        let as_recorded = run.violation.as_ref().is_some_and(|it| is_recorded(&witness.wire, it));
        let doubt = self.doubt(witness, &schedule, &run);
        Ok(Replay { run, as_recorded, is_nearby: false, doubt })
    }

    /// A built-in adapter offers all that its release has, so a failure that needs more is not in
    /// that release. A user's adapter may merely not drive it.
    fn doubt(&self, witness: &ScheduleWitness, schedule: &Schedule, run: &Rerun) -> Option<String> {
        let missing = not_offered(&run.judge.manifest, witness, schedule);
        if missing.is_empty() || run.violation.is_some() {
            return None;
        }
        let missing = text::one_line(&text::list(missing), 300);
        let doubt = format!("the schedule uses {missing}, which the adapter does not offer");
        if matches!(self.adapter.trust, Trust::BuiltIn(_)) {
            tracing::info!("{}: {doubt} for this release", self.target.name());
            return None;
        }
        Some(doubt)
    }

    /// Runs a replay's schedule once more. This simulator should be one for debugging.
    pub async fn trace(&self, replay: &Replay) -> Result<Traced> {
        let Rerun { schedule, judge, .. } = &replay.run;
        let run = self.rerun(schedule.clone(), judge.shared_checks_only, true).await?;
        let headings =
            (1..).zip(run.sentences()).map(|(number, step)| format!("Step {number}. {step}"));
        let headings = ["The nodes start.".to_owned()].into_iter().chain(headings);
        let mut text = String::new();
        for (heading, section) in headings.zip(&run.narrative.sections) {
            text += &format!("{heading}\n");
            section.events.iter().for_each(|event| text += &format!("    {event}\n"));
            section.states.iter().for_each(|state| text += &format!("  = {state}\n"));
            text += "\n";
        }
        // A debugger runs outside the sandbox.
        if self.adapter.needs_sandbox() {
            return Ok(Traced { text, debugger: None });
        }
        let input = self.lab.keep_input(&batch_bytes(judge.manifest.wire, schedule))?;
        Ok(Traced { text, debugger: Some(self.adapter.debugger_command(&self.workspace, &input)) })
    }
}

pub(super) fn stored(witness: &ScheduleWitness) -> Result<(Schedule, bool)> {
    let schedule = Schedule::from_json(&witness.wire).map_err(|error| {
        Failure::usage(format!(
            "cannot read the stored schedule: {error}. Use the Agora that stored it"
        ))
    })?;
    Ok((schedule, witness.wire[SHARED_CHECKS_ONLY] == true))
}

/// The operations and options of a stored schedule that an adapter ignores.
fn not_offered(
    manifest: &Manifest,
    witness: &ScheduleWitness,
    schedule: &Schedule,
) -> BTreeSet<String> {
    let kinds = schedule.ops.iter().map(|op| op.kind()).filter(|&kind| !manifest.offers(kind));
    let mut missing: BTreeSet<String> = kinds.map(|kind| format!("`{kind}`")).collect();
    let options = schedule.setup.options & !manifest.offered_options();
    if options != 0 {
        let is_offered = |name: &&String| manifest.options.values().any(|it| it.name == **name);
        let names = witness.options.iter().filter(|name| !is_offered(name));
        let names: Vec<String> = names.map(|name| format!("`{name}`")).collect();
        // A bit of `always_on` has no name.
        missing.extend(names.is_empty().then(|| format!("the option bits {options:#x}")));
        missing.extend(names);
    }
    missing
}

/// Whether a stored schedule names this failure, as it is named now or as it once was.
fn is_recorded(stored: &serde_json::Value, violation: &Violation) -> bool {
    let is_named = |property: &str, cause: &str| {
        stored["fails"]["property"] == property && stored["fails"]["cause"] == cause
    };
    let (BugIdentity { property, cause }, symptom) = (violation.identity(), &violation.symptom);
    let (is_format_1, has_earlier_cause) =
        (stored["format"] == 1, violation.earlier_cause.is_some());
    is_named(property, &cause)
        // It was stored before its earlier cause could be told.
        || has_earlier_cause && is_named(symptom.property, &symptom.cause)
        // Format 1 took some symptoms to be earlier causes themselves.
        || is_format_1 && has_earlier_cause && is_named(property, &symptom.cause)
        // Format 1 named some stalls by what comes before the colon alone.
        || is_format_1 && cause.split_once(':').is_some_and(|(start, _)| is_named(property, start))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::{Invariant, LOG_SAFETY};

    #[test]
    fn a_failure_is_known_by_its_former_names_in_the_formats_that_had_them() {
        let plain = *Invariant::Agreement.violated(1, "harm: detail", String::new()).unwrap_err();
        let explained = Violation { earlier_cause: Some("origin"), ..plain.clone() };
        for (violation, property, cause, expected) in [
            (&plain, "agreement", "harm: detail", [true, true]),
            (&plain, "agreement", "harm", [true, false]),
            (&plain, LOG_SAFETY, "harm: detail", [false, false]),
            (&explained, LOG_SAFETY, "origin", [true, true]),
            (&explained, "agreement", "harm: detail", [true, true]),
            (&explained, LOG_SAFETY, "harm: detail", [true, false]),
            (&explained, "agreement", "origin", [false, false]),
        ] {
            let fails = json!({"property": property, "cause": cause});
            let stored = [1, 2].map(|format| json!({"format": format, "fails": fails}));
            assert_eq!(stored.map(|it| is_recorded(&it, violation)), expected, "{fails}");
        }
    }
}

//! Runs a finding's witness again, with no model, on any revision.

use anyhow::Result;
use serde::Serialize;

use super::runs;
use crate::domain::{
    CheckKind, CheckStatus, Evidence, Failure, Origin, Outcome, ScheduleWitness, TestFile, Witness,
};
use crate::lab::{self, Lab, RunOptions, Target, TargetSpec};
use crate::sim::{self, Replay, Simulator, Traced};

/// A witness that failed only now and then gets this many chances.
const RUNS_IF_FLAKY: usize = 10;
/// The variations that a schedule gets once it has left its recorded course: a few seconds' worth.
pub(super) const USUAL_TRIES: u64 = 4_000;
/// Where a wrong "passed" would call an old finding new, or make two bugs one.
const THOROUGH_TRIES: u64 = 40_000;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Replayed {
    Reproduced {
        detail: String,
        output: String,
    },
    Passed,
    /// The target or the witness does not build, or the witness fails in another way.
    Unknown {
        detail: String,
        output: String,
    },
}

/// Only a mistake of the user's is an error. Whatever else goes wrong is `Unknown`.
pub async fn replay(lab: &Lab, evidence: &Evidence, spec: &TargetSpec) -> Result<Replayed> {
    replay_with(lab, evidence, spec, USUAL_TRIES).await
}

/// For code that differs from the finding's in ways that may only change a schedule's timing.
pub async fn replay_thoroughly(
    lab: &Lab,
    evidence: &Evidence,
    spec: &TargetSpec,
) -> Result<Replayed> {
    replay_with(lab, evidence, spec, THOROUGH_TRIES).await
}

/// Replays a schedule, or its first steps. With `is_traced`, it also gives all the events of that run.
/// The text is the whole account, whether or not the run fails.
pub async fn debug(
    lab: &Lab,
    witness: &ScheduleWitness,
    spec: &TargetSpec,
    (is_traced, until): (bool, Option<usize>),
) -> Result<(Replayed, Option<Traced>)> {
    let debugged = async {
        let simulator = simulator_for(lab, spec).await?;
        let replay = match until {
            Some(steps) => simulator.replay_until(witness, steps).await?,
            None => simulator.replay(witness, USUAL_TRIES).await?,
        };
        let traced = match is_traced {
            true => {
                Simulator::build_for_debugging(lab, simulator.target())
                    .await?
                    .trace(lab, &replay)
                    .await?
            }
            false => Traced { text: replay.steps_and_state(), debugger: None },
        };
        Ok((judged(&replay), Some(traced)))
    };
    debugged.await.or_else(|error| Ok((unknown(error, spec)?, None)))
}

async fn replay_with(
    lab: &Lab,
    evidence: &Evidence,
    spec: &TargetSpec,
    tries: u64,
) -> Result<Replayed> {
    let replayed = match &evidence.witness {
        Witness::Test(test) => replay_test(lab, evidence, test, spec).await,
        Witness::Schedule(schedule) => {
            async { Ok(judged(&simulator_for(lab, spec).await?.replay(schedule, tries).await?)) }
                .await
        }
        Witness::Input(fuzz) => super::input::replay(lab, evidence, fuzz, spec).await,
    };
    replayed.or_else(|error| unknown(error, spec))
}

fn unknown(error: anyhow::Error, spec: &TargetSpec) -> Result<Replayed> {
    // A checkout may be any commit that `git bisect` has reached, so its faults are no mistake.
    if Failure::is_usage(&error) && spec.checkout_dir().is_err() {
        return Err(error);
    }
    let said = format!("{error:#}");
    let (detail, output) = said.split_once('\n').unwrap_or((&said, ""));
    Ok(Replayed::Unknown { detail: detail.to_owned(), output: output.to_owned() })
}

async fn replay_test(
    lab: &Lab,
    evidence: &Evidence,
    test: &TestFile,
    spec: &TargetSpec,
) -> Result<Replayed> {
    let target = lab.prepare(&spec.clone().without_test(&test.path)).await?;
    let test = carried_over(evidence, test, &target);
    for _ in 0..chances(evidence) {
        let run = lab.run_test(&target, &test, RunOptions::default()).await?;
        let reproduced = runs::shows(target.language(), &test, &run, &evidence.outcome);
        let (detail, output) = (run.outcome.to_string(), run.output);
        if reproduced {
            return Ok(Replayed::Reproduced { detail, output });
        } else if run.outcome != Outcome::Passed {
            return Ok(Replayed::Unknown {
                detail: format!("not the recorded failure: {detail}"),
                output,
            });
        }
    }
    Ok(Replayed::Passed)
}

/// How many runs a witness gets to fail in.
pub fn chances(evidence: &Evidence) -> usize {
    let mut checks = evidence.verdict.checks().iter();
    let flaky = checks.any(|c| c.kind == CheckKind::Reproduces && c.status == CheckStatus::Failed);
    if flaky { RUNS_IF_FLAKY } else { 1 }
}

pub(super) async fn simulator_for(lab: &Lab, spec: &TargetSpec) -> Result<Simulator> {
    let target = sim::prepare_required(lab, spec).await?;
    Simulator::build_or_reuse(lab, &target).await
}

fn judged(replay: &Replay) -> Replayed {
    let Some(outcome) = replay.outcome() else { return Replayed::Passed };
    let output = replay.steps();
    match (replay.as_recorded, replay.is_nearby) {
        (true, false) => Replayed::Reproduced { detail: outcome.to_string(), output },
        (true, true) => {
            let detail = format!("{outcome}, in a schedule near the recorded one");
            Replayed::Reproduced { detail, output }
        }
        _ => Replayed::Unknown { detail: format!("not the recorded failure: {outcome}"), output },
    }
}

/// `test` as `target` needs it. A test moves between a scratch project and a checkout, and a
/// package's name can change between releases.
pub fn carried_over(evidence: &Evidence, test: &TestFile, target: &Target) -> TestFile {
    let mut test = test.clone();
    let current = format!("\"{}", target.package_name());
    for former in &evidence.revision.protocol.packages {
        if target.protocol().packages.iter().any(|package| package.name == target.package_name()) {
            let old = format!("\"{}", former.name);
            // `x/y` is also the start of `x/y/v2`.
            if !(current.starts_with(&old) && test.code.contains(&current)) {
                test.code = test.code.replace(&old, &current);
            }
        }
    }
    if matches!(evidence.revision.origin, Origin::Package { .. }) != target.is_package() {
        test.path = lab::default_test_path(
            target,
            test.path.rsplit('/').next().unwrap_or_default(),
            &test.code,
        );
    }
    test
}

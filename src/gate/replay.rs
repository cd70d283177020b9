//! Runs a finding's witness again, with no model, on any revision.

use anyhow::Result;
use serde::Serialize;

use super::runs;
use crate::domain::{
    CheckKind, CheckStatus, Evidence, Failure, Finding, Origin, Outcome, ScheduleWitness, TestFile,
    Witness, text,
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

/// A replay that can still be traced.
pub struct WitnessRun {
    pub replayed: Replayed,
    /// `None` unless the witness is a schedule, and it ran.
    schedule: Option<(Target, Replay)>,
}

impl WitnessRun {
    fn of_schedule(simulator: &Simulator, replay: Replay) -> Self {
        Self { replayed: judged(&replay), schedule: Some((simulator.target().clone(), replay)) }
    }

    /// A schedule's steps and the state that they leave, whether or not it fails.
    pub fn steps_and_state(&self) -> Option<Traced> {
        let (_, replay) = self.schedule.as_ref()?;
        Some(Traced { text: replay.steps_and_state(), debugger: None })
    }

    /// Adds all the events of a schedule, from a build for debugging. If that fails, the result is `Unknown`.
    pub async fn traced(self, lab: &Lab, spec: &TargetSpec) -> Result<(Replayed, Option<Traced>)> {
        let Some((target, replay)) = &self.schedule else { return Ok((self.replayed, None)) };
        let tracing =
            async { Simulator::build_for_debugging(lab, target).await?.trace(replay).await };
        match tracing.await {
            Ok(traced) => Ok((self.replayed, Some(traced))),
            Err(error) => Ok((unknown(error, spec)?, None)),
        }
    }
}

impl From<Replayed> for WitnessRun {
    fn from(replayed: Replayed) -> Self {
        Self { replayed, schedule: None }
    }
}

/// Only a mistake of the user's is an error. Whatever else goes wrong is `Unknown`.
pub async fn replay(lab: &Lab, evidence: &Evidence, spec: &TargetSpec) -> Result<Replayed> {
    Ok(replay_with(lab, evidence, spec, USUAL_TRIES).await?.replayed)
}

/// For code that differs from the finding's in ways that may only change a schedule's timing.
pub async fn replay_thoroughly(
    lab: &Lab,
    evidence: &Evidence,
    spec: &TargetSpec,
) -> Result<Replayed> {
    Ok(replay_with(lab, evidence, spec, THOROUGH_TRIES).await?.replayed)
}

/// The same, but a base that does not build is an error: as `Unknown`, it would make every finding new.
pub async fn replay_on_base(lab: &Lab, evidence: &Evidence, base: &TargetSpec) -> Result<Replayed> {
    Ok(run_witness(lab, evidence, base, THOROUGH_TRIES).await?.replayed)
}

/// Replays the finding's first witness. On other code, where a fix may have met one witness and
/// not the next, it goes on to any other that still fails.
pub async fn replay_finding(
    lab: &Lab,
    finding: &Finding,
    spec: &TargetSpec,
    is_other_code: bool,
) -> Result<WitnessRun> {
    let first = replay_with(lab, &finding.evidence, spec, USUAL_TRIES).await?;
    if is_other_code && !matches!(first.replayed, Replayed::Reproduced { .. }) {
        for other in finding.witnesses().skip(1) {
            let run = replay_with(lab, other, spec, USUAL_TRIES).await?;
            match &run.replayed {
                Replayed::Reproduced { .. } => return Ok(run),
                Replayed::Unknown { detail, .. } if first.replayed == Replayed::Passed => {
                    let detail = text::one_line(detail, 200);
                    tracing::warn!("another witness of {} cannot tell: {detail}", finding.id);
                }
                _ => {}
            }
        }
    }
    Ok(first)
}

/// Replays a schedule's first `steps`.
pub async fn replay_until(
    lab: &Lab,
    witness: &ScheduleWitness,
    spec: &TargetSpec,
    steps: usize,
) -> Result<WitnessRun> {
    let run = async {
        let simulator = simulator_for(lab, spec).await?;
        Ok(WitnessRun::of_schedule(&simulator, simulator.replay_until(witness, steps).await?))
    };
    run.await.or_else(|error| Ok(unknown(error, spec)?.into()))
}

async fn replay_with(
    lab: &Lab,
    evidence: &Evidence,
    spec: &TargetSpec,
    tries: u64,
) -> Result<WitnessRun> {
    let run = run_witness(lab, evidence, spec, tries).await;
    run.or_else(|error| Ok(unknown(error, spec)?.into()))
}

async fn run_witness(
    lab: &Lab,
    evidence: &Evidence,
    spec: &TargetSpec,
    tries: u64,
) -> Result<WitnessRun> {
    Ok(match &evidence.witness {
        Witness::Test(test) => replay_test(lab, evidence, test, spec).await?.into(),
        Witness::Schedule(schedule) => {
            let simulator = simulator_for(lab, spec).await?;
            WitnessRun::of_schedule(&simulator, simulator.replay(schedule, tries).await?)
        }
        Witness::Input(fuzz) => super::input::replay(lab, evidence, fuzz, spec).await?.into(),
    })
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
    let unknown = |detail| Replayed::Unknown { detail, output: String::new() };
    let Some(outcome) = replay.outcome() else {
        return replay.doubt.clone().map_or(Replayed::Passed, unknown);
    };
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

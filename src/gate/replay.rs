//! Runs a finding's witness again, with no model, on any revision.

use anyhow::Result;
use serde::Serialize;

use super::runs;
use crate::domain::{
    CheckKind, CheckStatus, Evidence, Failure, Origin, Outcome, ScheduleWitness, TestFile, Witness,
};
use crate::lab::{self, Lab, RunOptions, Target, TargetSpec};
use crate::sim::{self, Simulator};

/// A witness that failed only now and then gets this many chances.
const RUNS_IF_FLAKY: usize = 10;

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
    let replayed = match &evidence.witness {
        Witness::Test(test) => replay_test(lab, evidence, test, spec).await,
        Witness::Schedule(schedule) => replay_schedule(lab, schedule, spec).await,
        Witness::Input(fuzz) => super::input::replay(lab, evidence, fuzz, spec).await,
    };
    replayed.or_else(|error| {
        // A checkout may be any commit that `git bisect` has reached, so its faults are no mistake.
        if Failure::is_usage(&error) && spec.checkout_dir().is_err() {
            return Err(error);
        }
        let said = format!("{error:#}");
        let (detail, output) = said.split_once('\n').unwrap_or((&said, ""));
        Ok(Replayed::Unknown { detail: detail.to_owned(), output: output.to_owned() })
    })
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

async fn replay_schedule(
    lab: &Lab,
    schedule: &ScheduleWitness,
    spec: &TargetSpec,
) -> Result<Replayed> {
    let target =
        sim::prepare(lab, spec).await?.ok_or_else(|| sim::no_adapter(&spec.protocol.name))?;
    let Some(failure) = Simulator::build(lab, &target).await?.replay(schedule).await? else {
        return Ok(Replayed::Passed);
    };
    let (detail, output) = (failure.outcome.to_string(), failure.steps);
    Ok(if failure.as_recorded {
        Replayed::Reproduced { detail, output }
    } else {
        Replayed::Unknown { detail: format!("not the recorded failure: {detail}"), output }
    })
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

//! `agora replay`: runs findings again, with the exit codes that `git bisect run` expects.

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::invocation::{Invocation, TargetArguments};
use super::{Exit, output};
use crate::domain::{Failure, Finding, FindingLine, Witness, text};
use crate::gate::{self, Replayed};
use crate::lab::{Lab, TargetSpec};
use crate::memory::Memory;
use crate::sim::Traced;

const MAX_OUTPUT_BYTES: usize = 12_000;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// A finding's id, or the path of its report or bundle
    #[arg(required_unless_present = "all")]
    finding: Option<String>,
    /// Replay every finding that is not dismissed
    #[arg(long, conflicts_with = "finding")]
    all: bool,
    /// Print each message, each node's state after each step and the library's log, and then the
    /// command for a debugger
    #[arg(long, conflicts_with = "all")]
    trace: bool,
    /// Stop a schedule after this step
    #[arg(long, value_name = "STEP", conflicts_with = "all")]
    until: Option<usize>,
    #[command(flatten)]
    target: TargetArguments,
}

#[derive(Serialize)]
struct ReplayRow {
    id: String,
    name: String,
    title: String,
    on: String,
    #[serde(flatten)]
    replayed: ReplayResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    debugger: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
enum ReplayResult {
    /// `--until` left steps out, and the rest did not fail.
    Stopped,
    #[serde(untagged)]
    Judged(Replayed),
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let (memory, catalog) = (invocation.memory()?, invocation.catalog()?);
    let given = invocation.target(&arguments.target)?;
    let findings = match &arguments.finding {
        Some(reference) => vec![memory.findings().load(reference)?],
        None => findings_for(&memory, given.as_ref())?,
    };
    if let Some((step, finding)) = arguments.until.zip(findings.first()) {
        check_step(step, finding)?;
    }
    // Under `git bisect run`, any other code than 125 would call this commit bad.
    let lab = match invocation.lab().await {
        Ok(lab) => lab,
        Err(error) => {
            tracing::error!("{error:#}");
            return Ok(Exit::CannotTell);
        }
    };

    let mut rows = Vec::new();
    for finding in findings {
        let recorded = TargetSpec::recorded(&finding.evidence.revision, &catalog);
        let spec = given.clone().map_or(recorded.clone(), |given| given.built_like(&recorded));
        let (replayed, traced) = replay(&lab, &finding, &spec, given.is_some(), &arguments).await?;
        let FindingLine { id, name, title, .. } =
            FindingLine::of(&finding.signature, &finding.evidence);
        let (trace, debugger) = traced.map_or((None, None), |it| (Some(it.text), it.debugger));
        rows.push(ReplayRow { id, name, title, on: spec.describe(), replayed, trace, debugger });
    }
    output::show(invocation.globals.json, &json!({ "replays": rows }), || {
        describe(&rows, &arguments)
    })?;
    let any = |is: fn(&Replayed) -> bool| {
        rows.iter().any(|row| matches!(&row.replayed, ReplayResult::Judged(it) if is(it)))
    };
    Ok(if any(|replayed| matches!(replayed, Replayed::Reproduced { .. })) {
        Exit::Matched
    } else if any(|replayed| matches!(replayed, Replayed::Unknown { .. })) {
        Exit::CannotTell
    } else {
        Exit::Done
    })
}

fn check_step(step: usize, finding: &Finding) -> Result<()> {
    match &finding.evidence.witness {
        Witness::Schedule(it) if (1..=it.steps.len()).contains(&step) => Ok(()),
        Witness::Schedule(it) => {
            Err(Failure::usage(format!("--until takes a step from 1 to {}", it.steps.len())))
        }
        _ => Err(Failure::usage(format!(
            "{} is no simulator finding, so it has no steps. Leave out --until",
            finding.id
        ))),
    }
}

async fn replay(
    lab: &Lab,
    finding: &Finding,
    spec: &TargetSpec,
    is_other_code: bool,
    &Arguments { trace, until, .. }: &Arguments,
) -> Result<(ReplayResult, Option<Traced>)> {
    let (run, is_cut_short) = match (until, &finding.evidence.witness) {
        (Some(steps), Witness::Schedule(schedule)) => {
            (gate::replay_until(lab, schedule, spec, steps).await?, steps < schedule.steps.len())
        }
        _ => (gate::replay_finding(lab, finding, spec, is_other_code).await?, false),
    };
    let (replayed, traced) = if trace {
        run.traced(lab, spec).await?
    } else {
        let state = until.and_then(|_| run.steps_and_state());
        (run.replayed, state)
    };
    let is_stopped = is_cut_short && replayed == Replayed::Passed;
    Ok((if is_stopped { ReplayResult::Stopped } else { ReplayResult::Judged(replayed) }, traced))
}

/// The findings that can concern `target`: its own, or else, for a copy under another name,
/// those of the unlisted targets in its language.
fn findings_for(memory: &Memory, target: Option<&TargetSpec>) -> Result<Vec<Finding>> {
    if !memory.home().is_dir() {
        tracing::warn!("there is no folder {}; check --home", memory.home().display());
    }
    let mut findings = memory.findings().list(None)?;
    let stored = findings.len();
    if let Some(TargetSpec { protocol, .. }) = target {
        let is_known =
            !protocol.packages.is_empty() || findings.iter().any(|f| f.repo() == protocol.name);
        findings.retain(|finding| {
            let theirs = &finding.evidence.revision.protocol;
            theirs.name == protocol.name
                || (!is_known && theirs.packages.is_empty() && theirs.language == protocol.language)
        });
        if let Some(others) = text::count((stored - findings.len()) as u64, "finding") {
            tracing::info!("leaving out {others} of other targets than {}", protocol.name);
        }
    }
    Ok(findings)
}

fn describe(rows: &[ReplayRow], arguments: &Arguments) -> String {
    let lines =
        rows.iter().map(|ReplayRow { id, title, on, replayed, trace, debugger, .. }| {
            let (word, detail, output) = match replayed {
                ReplayResult::Judged(Replayed::Reproduced { detail, output }) => {
                    ("reproduced", detail.as_str(), output.as_str())
                }
                ReplayResult::Stopped => ("stopped", "nothing has failed so far", ""),
                ReplayResult::Judged(Replayed::Passed) => {
                    ("passed", "the failure does not occur", "")
                }
                ReplayResult::Judged(Replayed::Unknown { detail, output }) => {
                    ("cannot tell", detail.as_str(), output.as_str())
                }
            };
            let output = match trace {
                Some(trace) => trace.clone(),
                None if arguments.all => String::new(),
                None if arguments.trace => output.to_owned(),
                None => text::clip(output, MAX_OUTPUT_BYTES),
            };
            let debugger = debugger.as_ref().map(|command| {
                format!("\nTo run it under a debugger, outside the sandbox:\n  {command}")
            });
            let verdict = format!(
                "{word}  {id}  on {on}: {title}\n  {detail}{}",
                debugger.unwrap_or_default()
            );
            format!("{}\n{verdict}", output.trim_end()).trim_start().to_owned()
        });
    if rows.is_empty() {
        "There are no findings to replay.".to_owned()
    } else {
        lines.collect::<Vec<String>>().join("\n")
    }
}

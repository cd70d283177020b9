//! `agora replay`: runs findings again, with the exit codes that `git bisect run` expects.

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::invocation::{Invocation, TargetArguments};
use super::{Exit, output, summary};
use crate::domain::{Finding, text};
use crate::gate::{self, Replayed};
use crate::lab::TargetSpec;
use crate::memory::Memory;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// A finding's id, or the path of its report or bundle
    #[arg(required_unless_present = "all")]
    finding: Option<String>,
    /// Replay every finding that is not dismissed
    #[arg(long, conflicts_with = "finding")]
    all: bool,
    #[command(flatten)]
    target: TargetArguments,
}

#[derive(Serialize)]
struct ReplayRow {
    id: String,
    name: String,
    on: String,
    #[serde(flatten)]
    replayed: Replayed,
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let (memory, catalog) = (invocation.memory()?, invocation.catalog()?);
    let given = invocation.target(&arguments.target)?;
    let findings = match &arguments.finding {
        Some(reference) => vec![memory.findings().load(reference)?],
        None => suite(&memory, given.as_ref())?,
    };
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
        let mut replayed = gate::replay(&lab, &finding.evidence, &spec).await?;
        // On other code, a fix may have met one witness and not the next.
        for other in finding.witnesses().skip(1).filter(|_| given.is_some()) {
            if replayed == Replayed::Passed
                && let again @ Replayed::Reproduced { .. } =
                    gate::replay(&lab, other, &spec).await?
            {
                replayed = again;
            }
        }
        let name = text::one_line(&finding.evidence.scenario.name, 100);
        rows.push(ReplayRow { id: finding.id, name, on: spec.describe(), replayed });
    }
    output::show(invocation.globals.json, &json!({ "replays": rows }), || {
        describe(&rows, !arguments.all)
    })?;
    let any = |is: fn(&Replayed) -> bool| rows.iter().any(|row| is(&row.replayed));
    Ok(if any(|replayed| matches!(replayed, Replayed::Reproduced { .. })) {
        Exit::Matched
    } else if any(|replayed| matches!(replayed, Replayed::Unknown { .. })) {
        Exit::CannotTell
    } else {
        Exit::Done
    })
}

/// The findings that can concern `target`: its own, or else, for a copy under another name,
/// those of the unlisted targets in its language.
fn suite(memory: &Memory, target: Option<&TargetSpec>) -> Result<Vec<Finding>> {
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
        if let Some(others) = summary::count((stored - findings.len()) as u64, "finding") {
            tracing::info!("leaving out {others} of other targets than {}", protocol.name);
        }
    }
    Ok(findings)
}

fn describe(rows: &[ReplayRow], with_output: bool) -> String {
    let lines = rows.iter().map(|ReplayRow { id, name, on, replayed }| {
        let (word, detail, output) = match replayed {
            Replayed::Reproduced { detail, output } => {
                ("reproduced", detail.as_str(), output.as_str())
            }
            Replayed::Passed => ("passed", "the failure does not occur", ""),
            Replayed::Unknown { detail, output } => {
                ("cannot tell", detail.as_str(), output.as_str())
            }
        };
        let output = if with_output { text::clip(output, 4000) } else { String::new() };
        format!("{}\n{word}  {id}  {name}, on {on}\n  {detail}", output.trim_end())
            .trim_start()
            .to_owned()
    });
    if rows.is_empty() {
        "There are no findings to replay.".to_owned()
    } else {
        lines.collect::<Vec<String>>().join("\n")
    }
}

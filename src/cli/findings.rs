//! `agora findings`: list, show, export, review and dismiss.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::invocation::{Invocation, TargetArguments};
use super::table::table;
use super::{Exit, output};
use crate::domain::{Failure, Language, text};
use crate::lab::TargetSpec;
use crate::{gate, report};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// List only this target's findings
    #[arg(long, value_name = "TARGET")]
    repo: Option<String>,
    #[command(subcommand)]
    action: Option<FindingsCommand>,
}

#[derive(Subcommand)]
enum FindingsCommand {
    /// Print a finding's report
    Show {
        /// An id or its start, or the path of a report or a bundle
        id: String,
    },
    /// Write a finding as a patch that adds a plain, failing test
    Export {
        /// An id or its start, or the path of a report or a bundle
        id: String,
        #[command(flatten)]
        target: TargetArguments,
        /// Where the patch goes [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Judge a finding yourself, in the sceptic's place
    #[command(group = clap::ArgGroup::new("ruling").required(true))]
    Review {
        /// An id or its start, or the path of a report or a bundle
        id: String,
        /// The target is at fault. This confirms a finding whose other checks all passed
        #[arg(long, group = "ruling")]
        uphold: bool,
        /// The witness is at fault. The finding stays on the list, as suspected
        #[arg(long, group = "ruling")]
        refute: bool,
        /// The faulty line, or the flaw in the witness
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        why: String,
        /// Your name, for the report
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Record that a finding is no bug, in a file that a team can commit
    Dismiss {
        /// An id or its start, or the path of a report or a bundle
        id: String,
        /// Why it is no bug
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        why: String,
    },
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    match (arguments.action, arguments.repo) {
        (None, repo) => list(invocation, repo.as_deref()),
        (Some(_), Some(_)) => Err(Failure::usage("put the action first, and its options after it")),
        (Some(FindingsCommand::Show { id }), _) => show(invocation, &id),
        (Some(FindingsCommand::Export { id, target, output }), _) => {
            export(invocation, &id, &target, output.as_deref()).await
        }
        (Some(FindingsCommand::Review { id, uphold, why, by, .. }), _) => review(
            invocation,
            &id,
            &gate::Ruling { upholds: uphold, why: &why, name: by.as_deref() },
        ),
        (Some(FindingsCommand::Dismiss { id, why }), _) => {
            let dismissal = invocation.memory()?.findings().dismiss(&id, &why)?;
            output::show(invocation.globals.json, &json!({ "dismissed": dismissal }), || {
                let (id, why) = (&dismissal.id, text::one_line(&dismissal.why, 200));
                format!("Dismissed {id}: {why}\nCommit agora-dismissed.yaml to share this.")
            })
        }
    }
    .map(|()| Exit::Done)
}

fn list(invocation: &Invocation, repo: Option<&str>) -> Result<()> {
    let name = repo.map(|repo| invocation.stored_name(repo)).transpose()?;
    let outlines = invocation.memory()?.findings().outlines(name.as_deref())?;
    output::show(invocation.globals.json, &json!({ "findings": outlines }), || {
        let heading = ["ID", "GRADE", "TARGET", "SOURCE", "WITNESSES", "FOUND", "NAME"];
        let rows = outlines.iter().map(|outline| {
            [
                outline.line.id.clone(),
                outline.line.grade.to_string(),
                text::one_line(&outline.line.repo, 40),
                outline.line.source.to_string(),
                outline.witnesses.to_string(),
                outline.found.strftime("%Y-%m-%d").to_string(),
                match &outline.line.caveat {
                    Some(caveat) => {
                        format!("{} ({})", outline.line.name, text::one_line(caveat, 200))
                    }
                    None => outline.line.name.clone(),
                },
            ]
        });
        let rows: Vec<[String; 7]> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
        if outlines.is_empty() { "No findings.".to_owned() } else { table(&rows) }
    })
}

fn review(invocation: &Invocation, id: &str, ruling: &gate::Ruling<'_>) -> Result<()> {
    let outline = gate::rule(&invocation.memory()?, id, ruling)?.outline();
    output::show(invocation.globals.json, &json!({ "findings": [outline] }), || {
        let line = &outline.line;
        let mut said = format!("{} is {}.", line.id, line.standing());
        if !ruling.upholds {
            said += &format!(
                "\n`agora findings dismiss {} --why TEXT` takes it off the list.",
                line.id
            );
        }
        said
    })
}

fn show(invocation: &Invocation, id: &str) -> Result<()> {
    let findings = invocation.memory()?.findings();
    let finding = findings.load(id)?;
    let why = findings.why_dismissed(&finding)?;
    let mut whole = json!(finding);
    whole["grade"] = json!(finding.grade());
    whole["reviewed"] = json!(finding.evidence.verdict.review().is_some());
    whole["dismissed"] = json!(why);
    output::show(invocation.globals.json, &whole, || match &why {
        Some(why) => report::dismissed_markdown(&finding, why),
        None => report::markdown(&finding),
    })
}

async fn export(
    invocation: &Invocation,
    id: &str,
    target: &TargetArguments,
    output: Option<&Path>,
) -> Result<()> {
    let findings = invocation.memory()?.findings();
    let finding = findings.load(id)?;
    let (evidence, test) = gate::exportable(&finding)?;
    let recorded = TargetSpec::recorded(&evidence.revision, &invocation.catalog()?);
    let spec = invocation.target(target)?.map_or(recorded.clone(), |t| t.built_like(&recorded));
    let export = gate::export(&invocation.lab().await?, evidence, test, &spec).await?;

    if let Some(why) = findings.why_dismissed(&finding)? {
        tracing::warn!("this finding was dismissed: {why}");
    } else if let Some(check) = evidence.verdict.obstacle() {
        tracing::warn!("this finding is only suspected: {}", check.detail);
    }
    let (name, path) = (&export.name, &export.path);
    tracing::info!("{name} in {path} fails on {}; {}", spec.describe(), export.failure);
    if spec.protocol.language == Language::Cpp {
        tracing::warn!("the patch changes no build file: add {path} to a test program yourself");
    }
    if let Some(file) = output {
        output::write_file(file, &export.patch)?;
    }
    match output {
        _ if invocation.globals.json => output::print_json(&export),
        Some(file) => {
            let said = format!("Wrote {}. Add it to the target with `git apply`.", file.display());
            output::print(&text::printable(&said))
        }
        None if std::io::stdout().is_terminal() => output::print(&text::printable(&export.patch)),
        None => output::print(&export.patch),
    }
}

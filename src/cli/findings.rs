//! `agora findings`: show, explain, export, mark, review and dismiss.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::finding_list::{self, Filter};
use super::invocation::{Invocation, TargetArguments};
use super::{Exit, explain, export, output};
use crate::config::MARKS_FILE;
use crate::domain::{Failure, Status, text};
use crate::gate;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    filter: Filter,
    #[command(subcommand)]
    action: Option<FindingsCommand>,
}

impl Arguments {
    /// If so, Ctrl+C must let it return by itself.
    pub fn has_state_to_save(&self) -> bool {
        matches!(self.action, Some(FindingsCommand::Explain(_)))
    }
}

#[derive(Subcommand)]
enum FindingsCommand {
    /// Print a finding's report
    Show {
        /// An id or its start, or the path of a report or a bundle
        id: String,
    },
    /// Find the line at fault, with a model: the smallest patch that cures a finding
    Explain(explain::Arguments),
    /// Write a finding as a failing test that needs no Agora, with a draft issue
    Export {
        /// An id or its start, or the path of a report or a bundle
        id: String,
        #[command(flatten)]
        target: TargetArguments,
        /// The patch's file [default: standard output], or a project's folder [default: regression-ID]
        #[arg(long, short, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Record where a finding's bug stands upstream, in a file that a team can commit
    Mark {
        /// An id or its start, or the path of a report or a bundle
        id: String,
        status: Status,
        /// The address of its report
        #[arg(long, value_name = "URL")]
        link: Option<String>,
    },
    /// Judge a finding yourself, in the sceptic's place
    #[command(group = clap::ArgGroup::new("verdict").required(true))]
    Review {
        /// An id or its start, or the path of a report or a bundle
        id: String,
        /// The target is at fault. This confirms a finding whose other checks all passed
        #[arg(long, group = "verdict")]
        uphold: bool,
        /// The witness is at fault. The finding stays on the list, as suspected
        #[arg(long, group = "verdict")]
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
    let Some(action) = arguments.action else {
        return finding_list::run(invocation, &arguments.filter).map(|()| Exit::Done);
    };
    match action {
        _ if arguments.filter != Filter::default() => {
            Err(Failure::usage("put the action first, and its options after it"))
        }
        FindingsCommand::Show { id } => show(invocation, &id),
        FindingsCommand::Explain(arguments) => {
            return explain::run(invocation, arguments).await;
        }
        FindingsCommand::Export { id, target, output } => {
            export::run(invocation, &id, &target, output.as_deref()).await
        }
        FindingsCommand::Mark { id, status, link } => {
            mark(invocation, &id, status, link.as_deref())
        }
        FindingsCommand::Review { id, uphold, why, by, .. } => review(
            invocation,
            &id,
            &gate::PersonsReview { upholds: uphold, why: &why, name: by.as_deref() },
        ),
        FindingsCommand::Dismiss { id, why } => {
            let dismissal = invocation.memory()?.findings().dismiss(&id, &why)?;
            output::show(invocation.globals.json, &json!({ "dismissed": dismissal }), || {
                let (id, why) = (&dismissal.id, text::one_line(&dismissal.why, 200));
                format!("Dismissed {id}: {why}\nCommit agora-dismissed.yaml to share this.")
            })
        }
    }
    .map(|()| Exit::Done)
}

fn review(invocation: &Invocation, id: &str, given: &gate::PersonsReview<'_>) -> Result<()> {
    let memory = invocation.memory()?;
    let outline = memory.findings().outline(&gate::record_review(&memory, id, given)?)?;
    output::show(invocation.globals.json, &json!({ "findings": [outline] }), || {
        let line = &outline.line;
        let mut said = format!("{} is {}.", line.id, line.grade_label());
        if !given.upholds {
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
    // The bundle's own keys go before those of its line.
    let mut whole = json!(findings.outline(&finding)?.line);
    for (key, value) in json!(finding).as_object().into_iter().flatten() {
        whole[key] = value.clone();
    }
    whole["dismissed"] = json!(findings.why_dismissed(&finding)?);
    let report = findings.report(&finding)?;
    output::show(invocation.globals.json, &whole, || report)
}

fn mark(invocation: &Invocation, id: &str, status: Status, link: Option<&str>) -> Result<()> {
    let outline = invocation.memory()?.findings().mark(id, status, link)?;
    output::show(invocation.globals.json, &json!({ "findings": [outline] }), || {
        let bug = &outline.line.tracking.bug;
        format!(
            "Marked the bug {bug} as {status}.\nThe mark is in {MARKS_FILE}. Commit that to share it."
        )
    })
}

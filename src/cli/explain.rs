//! `agora findings explain`: the line at fault, and the patch that proves it.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::fix::RoundLimits;
use super::invocation::Invocation;
use super::{Exit, output};
use crate::config::HOW_TO_SET_A_MODEL;
use crate::domain::{Cause, text};
use crate::fix::{Explanation, FixWorkflow};
use crate::lab::TargetSpec;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// An id or its start, or the path of a report or a bundle
    id: String,
    /// The code to patch [default: the code that the finding was made on]
    #[arg(long, value_name = "TARGET")]
    repo: Option<String>,
    #[command(flatten)]
    limits: RoundLimits,
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let findings = invocation.memory()?.findings();
    // This fails now, before any money is spent, where the cause could not be stored.
    let finding = findings.amend(&arguments.id, |_| Ok(()))?;
    let (repo, revision) = (arguments.repo.as_deref(), &finding.evidence.revision);
    let spec = TargetSpec::given_or_recorded(repo, revision, &invocation.catalog()?)?;
    let refusal = format!("finding a cause needs a model. {HOW_TO_SET_A_MODEL}");
    let Some(model) = invocation.required_model(refusal).await? else {
        return Ok(Exit::Interrupted);
    };
    let (services, display) = invocation.services(Some(model.clone())).await?;
    let workflow = FixWorkflow { services, options: arguments.limits.options() };
    let explanation = workflow.explain(&model, &finding, &spec).await?;
    drop(display);

    let mut shown = json!({"id": finding.id, "cause": null, "cost_usd": model.usage().cost_usd});
    let (said, exit) = match explanation {
        Explanation::Proven(cause) => {
            shown["cause"] = json!(cause);
            (describe(&cause, &finding.report), Exit::Done)
        }
        Explanation::Unproven(report) => {
            let reason = text::clip(&report.result.reason, 2000);
            shown["reason"] = json!(reason);
            let said = format!(
                "No cause was proven for {}: {reason}\nAnother run learns from this one.",
                finding.id
            );
            (said, if report.environment_failed { Exit::Environment } else { Exit::Matched })
        }
        Explanation::Interrupted => {
            ("Interrupted. Run it again to resume.".to_owned(), Exit::Interrupted)
        }
    };
    output::show(invocation.globals.json, &shown, || said).map(|()| exit)
}

fn describe(cause: &Cause, report: &str) -> String {
    let mut lines = vec![format!("The cause is at {}, of {}.", cause.place(), cause.on)];
    lines.extend(cause.attributed_explanation());
    lines.push(format!("\n{}\nWith this patch {}.", cause.patch, cause.verification));
    if let [_, others @ ..] = &cause.cures[..]
        && !others.is_empty()
    {
        lines.push(format!(
            "It also cures {}, so they are one bug: {}.",
            text::list(others),
            cause.bug
        ));
    }
    lines.push(format!("The report has it: {report}"));
    lines.join("\n")
}

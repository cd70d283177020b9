//! Puts a person's or an MCP client's test through the gate.

use anyhow::Result;

use super::Round;
use super::iteration::Harvest;
use crate::domain::{Ending, Evidence, Failure, Outcome, Scenario, Source, Summary, TestFile};
use crate::gate::{self, Claim};
use crate::lab::{RunOptions, Target};
use crate::model::{Model, ModelError};
use crate::services::Services;
use crate::tools::CodeView;

/// Stores what the gate finds, and returns the evidence too, since a rejection has no report.
pub async fn verify(
    services: &Services,
    target: &Target,
    scenario: &Scenario,
    test: &TestFile,
    source: Source,
) -> Result<(Summary, Evidence)> {
    if let Some(reason) = target.cannot_run(test) {
        return Err(Failure::usage(reason));
    }
    services.memory.check(target.name())?;
    let mut harvest = Harvest::new(target.name(), source, None);
    let (view, model) =
        (CodeView::new(target.readable_roots()), services.model.as_ref().map(Model::metered));

    services.progress.stage(target.name(), "running the test");
    let first = services.lab.run_test(target, test, RunOptions::default()).await?;
    harvest.attempted(test, &first);
    let claim = Claim { target, view: &view, scenario, test, source, first: &first };
    let judgement = gate::judge_test(services, model.as_ref(), &claim).await?;

    let usage = judgement.evidence.usage;
    harvest.record.scenario = Some(scenario.clone());
    harvest.record.model = model.map(|model| model.name("sceptic"));
    harvest.record.usage = usage;
    harvest.record.ending =
        if first.outcome == Outcome::Passed { Ending::Passed } else { Ending::Gated };
    harvest.transcripts.insert("sceptic".to_owned(), judgement.transcript);
    harvest.judged.push((judgement.signature, judgement.evidence.clone()));
    let mut round = Round::default();
    harvest.store(&services.memory, &mut round)?;

    let mut summary = Summary {
        tests_run: round.tests_run,
        findings: round.findings,
        cost_usd: usage.cost_usd,
        tokens: usage.tokens(),
        ..Summary::default()
    };
    if let Some(error) = judgement.error {
        if error.downcast_ref() == Some(&ModelError::Budget) {
            summary.stopped = crate::domain::Stopped::Budget;
        } else {
            summary.stopped = crate::domain::Stopped::Error;
            summary.errors.insert(target.name().to_owned(), format!("{error:#}"));
        }
    }
    Ok((summary, judgement.evidence))
}

//! Puts a person's or an MCP client's test through the gate.

use anyhow::Result;

use super::result::{IterationResult, IterationTotals};
use crate::domain::{
    Ending, Evidence, Failure, Outcome, Scenario, Source, Stopped, Summary, TestFile,
};
use crate::gate::{self, Claim};
use crate::lab::{self, RunOptions, Target};
use crate::model::{Model, ModelError};
use crate::services::Services;
use crate::tools::CodeView;

/// Stores what the gate finds, and returns the evidence too, since a rejection has no report.
/// `None` if the run is stopped before there is any.
pub async fn verify(
    services: &Services,
    target: &Target,
    scenario: &Scenario,
    test: &TestFile,
    source: Source,
) -> Result<Option<(Summary, Evidence)>> {
    if let Some(reason) = lab::cannot_run(target, test) {
        return Err(Failure::usage(reason));
    }
    services.memory.check(target.name())?;
    let mut result = IterationResult::new(target.name(), source, None);
    let (view, model) =
        (CodeView::new(target.readable_roots()), services.model.as_ref().map(Model::metered));

    services.progress.stage(target.name(), "running the test");
    let run = services.lab.run_test(target, test, RunOptions::default());
    let Some(first) = services.stop.run_until_cancelled(run).await.transpose()? else {
        return Ok(None);
    };
    result.add_attempt(test, &first);
    let claim = Claim { target, view: &view, scenario, test, source, first: &first };
    let judge = Box::pin(gate::judge_test(services, &claim));
    let Some(judgement) = services.stop.run_until_cancelled(judge).await.transpose()? else {
        return Ok(None);
    };

    let (mut evidence, mut summary) = (judgement.evidence, Summary::default());
    if let Some((review, model)) = judgement.review.zip(model.as_ref()) {
        let ask = Box::pin(review.ask(services, model, &claim, &mut evidence));
        match services.stop.run_until_cancelled(ask).await {
            Some((transcript, reviewed)) => {
                result.transcripts.insert("sceptic".to_owned(), transcript);
                if let Err(error) = reviewed {
                    note_failed_review(&mut summary, target.name(), &error);
                }
            }
            None => summary.stopped = Stopped::Interrupted,
        }
        evidence.usage = model.usage();
    }

    result.record.scenario = Some(scenario.clone());
    result.record.model = model.map(|model| model.name("sceptic"));
    result.record.usage = evidence.usage;
    result.record.ending =
        if first.outcome == Outcome::Passed { Ending::Passed } else { Ending::Gated };
    result.judged.push((judgement.signature, evidence.clone()));
    let mut totals = IterationTotals::default();
    result.store(&services.memory, &mut totals)?;

    (summary.tests_run, summary.findings) = (totals.tests_run, totals.findings);
    (summary.cost_usd, summary.tokens) = (evidence.usage.cost_usd, evidence.usage.tokens());
    Ok(Some((summary, evidence)))
}

fn note_failed_review(summary: &mut Summary, repo: &str, error: &anyhow::Error) {
    match error.downcast_ref() {
        Some(ModelError::Budget) => summary.stopped = Stopped::Budget,
        Some(ModelError::Declined { .. }) => summary.note_failure(repo, error),
        _ => {
            summary.stopped = Stopped::Error;
            summary.errors.insert(repo.to_owned(), format!("{error:#}"));
        }
    }
}

//! Proves a finding's cause: a verified patch, cut down to what it needs, and what else it cures.

mod faulty_lines;
mod shrink;

use anyhow::{Context, Result};

use super::case::{Case, CaseCode};
use super::case_store::CaseStore;
use super::{CaseReport, FixResult, FixStatus, FixWorkflow};
use crate::config::known_issue;
use crate::domain::{Cause, Finding, text};
use crate::gate::{self, Replayed};
use crate::lab::TargetSpec;
use crate::model::Model;
use crate::services::Services;
use shrink::Shrunk;

pub enum Explanation {
    Proven(Cause),
    /// No patch was verified.
    Unproven(Box<CaseReport>),
    Interrupted,
}

impl FixWorkflow {
    /// Stores the cause with each finding that it cures. `spec` is the code to patch.
    pub async fn explain(
        &self,
        model: &Model,
        finding: &Finding,
        spec: &TargetSpec,
    ) -> Result<Explanation> {
        let Services { memory, stop, .. } = &self.services;
        let case = Case::Finding(Box::new(finding.clone()), spec.clone());
        let report = self
            .run(model, std::slice::from_ref(&case))
            .await?
            .pop()
            .context("one case has one report")?;
        if stop.is_cancelled() {
            return Ok(Explanation::Interrupted);
        } else if report.result.status != FixStatus::Success {
            return Ok(Explanation::Unproven(Box::new(report)));
        }
        let proof = Box::pin(self.prove(&case, finding, spec, &report.result));
        let Some(cause) = stop.run_until_cancelled(proof).await.transpose()? else {
            return Ok(Explanation::Interrupted);
        };
        for stored in memory.findings().list(Some(finding.repo()))? {
            let new = match cause.cures.contains(&stored.id) {
                true => Some(cause.clone()),
                false => stored.cause.clone().and_then(|old| old.superseded_by(&cause)),
            };
            if new != stored.cause {
                memory.findings().amend(&stored.id, |finding| {
                    finding.cause = new;
                    Ok(())
                })?;
            }
        }
        Ok(Explanation::Proven(cause))
    }

    async fn prove(
        &self,
        case: &Case,
        finding: &Finding,
        spec: &TargetSpec,
        result: &FixResult,
    ) -> Result<Cause> {
        let services @ Services { memory, lab, .. } = &self.services;
        let state = CaseStore::of(memory, case.id(), &self.options).state()?;
        let patch = state.context("the verified patch is gone")?.patch;
        let code = case.code(services).await?.context("a finding has code")?;
        let hunks = patch.hunks().len();
        let Shrunk { patch, mut verification, is_minimal } =
            self.shrink(case, finding, &code, patch, &result.reason).await?;
        if !is_minimal {
            verification += ". It was too large to cut down fully, so some of its lines may be no part of the cause";
        }

        let CaseCode { runner, spec: unpatched, .. } = &code;
        let patched = lab.checkout_of(&runner.target, &patch.files()).await?;
        let mut cured = vec![finding.clone()];
        // A hunk that is not needed may cure another bug.
        let others = memory.findings().list(Some(finding.repo()))?;
        for other in others.into_iter().filter(|_| is_minimal) {
            services.progress.stage(&finding.id, &format!("trying the patch on {}", other.id));
            if other.id != finding.id && is_cured(services, &other, unpatched, &patched).await? {
                cured.push(other);
            }
        }
        // A listed bug keeps its id, so that its marks and its link still hold.
        let listed =
            cured.iter().find_map(|it| known_issue(&Finding { cause: None, ..it.clone() }));
        let decision = result.rounds.last().and_then(|round| round.decision.as_ref());
        Ok(Cause {
            bug: listed.map_or(finding.id.clone(), |issue| issue.id),
            cures: cured.into_iter().map(|it| it.id).collect(),
            lines: faulty_lines::of(&patch),
            patch: patch.diff(),
            on: match spec.is_package() {
                true => spec.describe(),
                false => runner.target.revision().origin.to_string(),
            },
            verification,
            hunks_dropped: hunks.saturating_sub(patch.hunks().len()),
            explanation: decision.map(|it| text::one_line(&it.reason, 1_000)).unwrap_or_default(),
        })
    }
}

/// Whether every witness passes with the patch, and one fails without it.
async fn is_cured(
    services: &Services,
    finding: &Finding,
    unpatched: &TargetSpec,
    patched: &TargetSpec,
) -> Result<bool> {
    let (lab, mut failing) = (&services.lab, None);
    for evidence in finding.witnesses() {
        if gate::replay(lab, evidence, patched).await? != Replayed::Passed {
            return Ok(false);
        }
        if failing.is_none()
            && matches!(gate::replay(lab, evidence, unpatched).await?, Replayed::Reproduced { .. })
        {
            failing = Some(evidence);
        }
    }
    Ok(match failing {
        Some(evidence) => {
            gate::replay_thoroughly(lab, evidence, patched).await? == Replayed::Passed
        }
        None => false,
    })
}

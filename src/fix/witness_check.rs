//! Checks a patch against a finding's witness: a test and its control, or else a fresh search.

use anyhow::Result;

use super::baseline::UnusableTests;
use super::fresh_search::FreshSearch;
use super::result::{PatchRuling, Verification};
use super::test_runner::SandboxRunner;
use crate::domain::{Finding, Outcome, TestFile, Witness, digest};
use crate::gate::{self, Replayed};
use crate::lab::{self, RunOptions, TargetSpec};
use crate::services::Services;
use crate::tools::Patch;

const RUNS: usize = 3;

pub struct WitnessCheck {
    services: Services,
    runner: SandboxRunner,
    finding: Finding,
    unpatched: TargetSpec,
    /// How the witness fails.
    pub output: String,
}

impl WitnessCheck {
    /// `spec` is the unpatched code that `runner` was prepared from.
    pub async fn reproduce(
        services: &Services,
        runner: &SandboxRunner,
        spec: &TargetSpec,
        finding: &Finding,
    ) -> Result<Self> {
        let output = match gate::replay(&services.lab, &finding.evidence, spec).await? {
            // A schedule's output is its steps, which the task description already has.
            Replayed::Reproduced { detail, .. }
                if matches!(finding.evidence.witness, Witness::Schedule(_)) =>
            {
                detail
            }
            Replayed::Reproduced { detail, output } => format!("{detail}\n{output}"),
            Replayed::Passed => {
                return Err(UnusableTests::error(
                    "the witness already passes, so there is nothing to fix",
                    "",
                ));
            }
            Replayed::Unknown { detail, output } => {
                return Err(UnusableTests::error(
                    &format!("the witness does not replay: {detail}"),
                    &output,
                ));
            }
        };
        Ok(Self {
            services: services.clone(),
            runner: runner.clone(),
            finding: finding.clone(),
            unpatched: spec.clone(),
            output,
        })
    }

    pub fn test(&self) -> Option<TestFile> {
        let evidence = &self.finding.evidence;
        let Witness::Test(test) = &evidence.witness else { return None };
        Some(gate::carried_over(evidence, test, &self.runner.target))
    }

    pub async fn test_failure(&self, patch: &Patch) -> Result<Option<Verification>> {
        let Some(test) = self.test() else { return Ok(None) };
        let runs = std::iter::repeat_n(false, gate::chances(&self.finding.evidence).max(RUNS));
        for control in runs.chain([true]) {
            let options = RunOptions { control, ..RunOptions::default() };
            let run =
                lab::run_test_in(&self.runner.workspace(patch).await?, &test, options).await?;
            let (ruling, detail) = match &run.outcome {
                _ if !run.touched.is_empty() => (
                    PatchRuling::Refused,
                    format!("the patched code rewrites {}", run.touched.join(", ")),
                ),
                Outcome::Passed => continue,
                Outcome::BuildError => {
                    (PatchRuling::BuildError, "the patched code does not build".to_owned())
                }
                outcome if control => {
                    (PatchRuling::Regression, format!("the control run now fails: {outcome}"))
                }
                outcome => (
                    PatchRuling::StillFails,
                    format!("the proof of concept still fails: {outcome}"),
                ),
            };
            return Ok(Some(ruling.because(detail, &run.output)));
        }
        Ok(None)
    }

    /// A patch may meet the first witness and not the next, and `replay` would then still fail.
    pub async fn other_witness_failure(&self, patch: &Patch) -> Result<Option<Verification>> {
        let lab = &self.services.lab;
        for other in self.finding.witnesses().skip(1) {
            let patched = lab.checkout_of(&self.runner.target, &patch.files()).await?;
            if let Replayed::Reproduced { detail, output } =
                gate::replay(lab, other, &patched).await?
            {
                let detail = format!("another witness of the finding still fails: {detail}");
                return Ok(Some(PatchRuling::StillFails.because(detail, &output)));
            }
        }
        Ok(None)
    }

    /// `None` for a test, which has nothing to search with.
    pub async fn fresh_search(&self, patch: &Patch) -> Result<Option<Verification>> {
        if self.test().is_some() {
            return Ok(None);
        }
        let Self { services, runner, finding, unpatched, .. } = self;
        let patched = &services.lab.checkout_of(&runner.target, &patch.files()).await?;
        // The seed comes from the patch: no patch can be tuned to it, and anyone can repeat the search.
        let seed = u64::from_str_radix(&digest([patch.diff()])[..8], 16)?;
        FreshSearch { services, finding, unpatched, patched, seed }.check().await.map(Some)
    }
}

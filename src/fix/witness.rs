//! A finding's witness as a proof of concept: its replay and its control, or a fresh search.

use anyhow::Result;

use super::judge::Unusable;
use super::result::{Ruling, Verification};
use super::search::FreshSearch;
use super::site::Sandboxed;
use crate::domain::{Finding, Outcome, TestFile, Witness, digest};
use crate::gate::{self, Replayed};
use crate::lab::{RunOptions, TargetSpec};
use crate::services::Services;
use crate::tools::Patch;

const RUNS: usize = 3;

pub struct Witnessed {
    services: Services,
    site: Sandboxed,
    finding: Finding,
    unpatched: TargetSpec,
    /// How the witness fails.
    pub output: String,
}

impl Witnessed {
    /// `spec` is the unpatched code that `site` was prepared from.
    pub async fn establish(
        services: &Services,
        site: &Sandboxed,
        spec: &TargetSpec,
        finding: &Finding,
    ) -> Result<Self> {
        let output = match gate::replay(&services.lab, &finding.evidence, spec).await? {
            // A schedule's output is its steps, which the brief has.
            Replayed::Reproduced { detail, .. }
                if matches!(finding.evidence.witness, Witness::Schedule(_)) =>
            {
                detail
            }
            Replayed::Reproduced { detail, output } => format!("{detail}\n{output}"),
            Replayed::Passed => {
                return Err(Unusable::error(
                    "the witness already passes, so there is nothing to fix",
                    "",
                ));
            }
            Replayed::Unknown { detail, output } => {
                return Err(Unusable::error(
                    &format!("the witness does not replay: {detail}"),
                    &output,
                ));
            }
        };
        Ok(Self {
            services: services.clone(),
            site: site.clone(),
            finding: finding.clone(),
            unpatched: spec.clone(),
            output,
        })
    }

    pub fn test(&self) -> Option<TestFile> {
        let evidence = &self.finding.evidence;
        let Witness::Test(test) = &evidence.witness else { return None };
        Some(gate::carried_over(evidence, test, &self.site.target))
    }

    pub async fn test_failure(&self, patch: &Patch) -> Result<Option<Verification>> {
        let Some(test) = self.test() else { return Ok(None) };
        let runs = std::iter::repeat_n(false, gate::chances(&self.finding.evidence).max(RUNS));
        for control in runs.chain([true]) {
            let options = RunOptions { control, ..RunOptions::default() };
            let run = self.site.workspace(patch).await?.run_test(&test, options).await?;
            let (ruling, detail) = match &run.outcome {
                _ if !run.touched.is_empty() => (
                    Ruling::Refused,
                    format!("the patched code rewrites {}", run.touched.join(", ")),
                ),
                Outcome::Passed => continue,
                Outcome::BuildError => {
                    (Ruling::BuildError, "the patched code does not build".to_owned())
                }
                outcome if control => {
                    (Ruling::Regression, format!("the control run now fails: {outcome}"))
                }
                outcome => {
                    (Ruling::StillFails, format!("the proof of concept still fails: {outcome}"))
                }
            };
            return Ok(Some(ruling.because(detail, &run.output)));
        }
        Ok(None)
    }

    /// `None` for a test, which has nothing to search with.
    pub async fn fresh_search(&self, patch: &Patch) -> Result<Option<Verification>> {
        if self.test().is_some() {
            return Ok(None);
        }
        let Self { services, site, finding, unpatched, .. } = self;
        let patched = &services.lab.checkout_of(&site.target, &patch.files()).await?;
        // No patch can be fitted to a seed that it decides, and anyone can repeat the ruling.
        let seed = u64::from_str_radix(&digest([patch.diff()])[..8], 16)?;
        FreshSearch { services, finding, unpatched, patched, seed }.rule().await.map(Some)
    }
}

//! Verifies a patch: the guard, the proof of concept, the other tests, then a fresh search.

use anyhow::Result;
use tokio::sync::Mutex;

use super::baseline::Baseline;
use super::patch_guard::PatchGuard;
use super::regression_check::{self, build_failure, listed};
use super::result::{PatchRuling, Verification};
use super::test_results;
use super::test_runner::TestRunner;
use super::witness_check::WitnessCheck;
use crate::tools::Patch;

pub enum ProofOfConcept {
    Tests(Baseline),
    Witness(Box<WitnessCheck>),
}

pub struct Verifier {
    runner: TestRunner,
    guard: PatchGuard,
    proof: ProofOfConcept,
    regression: Baseline,
    latest: Mutex<Option<(Patch, Verification)>>,
}

impl Verifier {
    pub fn new(
        runner: TestRunner,
        guard: PatchGuard,
        proof: ProofOfConcept,
        regression: Baseline,
    ) -> Self {
        Self { runner, guard, proof, regression, latest: Mutex::default() }
    }

    /// A patch that has just been verified is not run again.
    pub async fn verify(&self, patch: &Patch) -> Result<Verification> {
        let mut latest = self.latest.lock().await;
        if let Some((_, verification)) = latest.as_ref().filter(|(verified, _)| verified == patch) {
            return Ok(verification.clone());
        }
        let verification = self.check(patch).await?;
        *latest = Some((patch.clone(), verification.clone()));
        Ok(verification)
    }

    async fn check(&self, patch: &Patch) -> Result<Verification> {
        if patch.is_empty() {
            return Ok(PatchRuling::NoPatch.because("no file has been changed", ""));
        }
        if let Some(why) =
            patch.0.iter().find_map(|(path, change)| self.guard.refusal(path, change))
        {
            return Ok(PatchRuling::Refused.because(why, ""));
        }
        let failure = match &self.proof {
            ProofOfConcept::Tests(baseline) => self.proof_failure(baseline, patch).await?,
            ProofOfConcept::Witness(witness_check) => witness_check.test_failure(patch).await?,
        };
        if let Some(failure) = failure {
            return Ok(failure);
        }
        let tested = regression_check::check(&self.runner, &self.regression, patch).await?;
        // A replay and a search resolve dependencies outside the sandbox, so they come last.
        let searched = match &self.proof {
            ProofOfConcept::Witness(witness_check) if tested.ruling == PatchRuling::Verified => {
                match witness_check.other_witness_failure(patch).await? {
                    Some(failure) => Some(failure),
                    None => witness_check.fresh_search(patch).await?,
                }
            }
            _ => None,
        };
        Ok(match searched {
            Some(searched) if searched.ruling == PatchRuling::Verified => Verification {
                detail: format!("{}; {}", tested.detail, searched.detail),
                warnings: [tested.warnings, searched.warnings].concat(),
                ..tested
            },
            refusal => refusal.unwrap_or(tested),
        })
    }

    async fn proof_failure(&self, proof: &Baseline, patch: &Patch) -> Result<Option<Verification>> {
        // One pass of a flaky proof would verify any edit.
        for (selector, before) in proof.runs().iter().flat_map(|run| [run; 3]) {
            let after = self.runner.run(selector, patch).await?;
            let (ruling, what, tests) = match test_results::still_failing(before, &after) {
                _ if before.built && !after.built => return Ok(Some(build_failure(&after))),
                tests if !tests.is_empty() => {
                    (PatchRuling::StillFails, "the proof of concept still fails", tests)
                }
                _ => (
                    PatchRuling::Regression,
                    "the patch breaks other tests",
                    test_results::broken(before, &after),
                ),
            };
            if !tests.is_empty() {
                return Ok(Some(ruling.because(listed(what, &tests), &after.output)));
            }
        }
        Ok(None)
    }
}

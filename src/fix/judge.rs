//! Rules on a patch by running it. No agent has a say here.

use anyhow::Result;
use tokio::sync::Mutex;

use super::guard::Guard;
use super::probe::Probe;
use super::regression;
use super::result::{Ruling, Verification};
use super::site::Site;
use super::tally;
use super::witness::Witnessed;
use crate::domain::text;
use crate::lab::{Suite, SuiteStatus};
use crate::tools::Patch;

/// The proof of concept cannot judge a patch: it passes already, or does not run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(pub String);

impl Unusable {
    pub fn error(what: &str, output: &str) -> anyhow::Error {
        Self(format!("{what}\n{}", text::clip(output.trim(), 1500)).trim().to_owned()).into()
    }
}

/// Tests, and how they ran on the unpatched code.
pub struct Baseline(Vec<(Probe, Suite)>);

pub enum Proof {
    Tests(Baseline),
    Witness(Box<Witnessed>),
}

pub struct Judge {
    site: Site,
    guard: Guard,
    proof: Proof,
    regression: Baseline,
    latest: Mutex<Option<(Patch, Verification)>>,
}

impl Baseline {
    async fn take(site: &Site, probes: Vec<Probe>) -> Result<Self> {
        let mut runs = Vec::new();
        for probe in probes {
            let suite = site.run(&probe, &Patch::default()).await?;
            runs.push((probe, suite));
        }
        Ok(Self(runs))
    }

    pub async fn of_proof(site: &Site, probes: Vec<Probe>) -> Result<Self> {
        let baseline = Self::take(site, probes).await?;
        let problem =
            match (baseline.count(SuiteStatus::Failed), baseline.count(SuiteStatus::Passed)) {
                (1.., _) => return Ok(baseline),
                _ if baseline.0.iter().any(|(_, suite)| !suite.built) => "does not build or start",
                (0, 0) => "did not run: no test matched, or it was skipped",
                (0, _) => "already passes, so there is nothing to fix",
            };
        Err(Unusable::error(&format!("the proof of concept {problem}"), &baseline.output()))
    }

    /// Tests that a sample names must run. A project may have none of its own.
    pub async fn of_regression(site: &Site, probes: Vec<Probe>) -> Result<Self> {
        let baseline = Self::take(site, probes).await?;
        let idle =
            |(probe, suite): &&(Probe, Suite)| suite.tests.is_empty() && *probe != Probe::ALL;
        match baseline.0.iter().find(idle) {
            Some((_, suite)) => Err(Unusable::error("no test of `test_paths` ran", &suite.output)),
            None => Ok(baseline),
        }
    }

    pub fn runs(&self) -> &[(Probe, Suite)] {
        &self.0
    }

    fn count(&self, status: SuiteStatus) -> usize {
        self.0.iter().map(|(_, suite)| tally::with_status(suite, status).count()).sum()
    }

    pub fn output(&self) -> String {
        self.0.iter().map(|(_, suite)| suite.output.as_str()).collect()
    }

    /// The failing tests' own names, without their files and parameters.
    pub fn failing_names(&self) -> Vec<String> {
        let ids =
            self.0.iter().flat_map(|(_, suite)| tally::with_status(suite, SuiteStatus::Failed));
        let names = ids.filter_map(|id| id.rsplit_once("::")?.1.split(['[', '/']).next());
        names.map(str::to_owned).collect()
    }
}

impl Judge {
    pub fn new(site: Site, guard: Guard, proof: Proof, regression: Baseline) -> Self {
        Self { site, guard, proof, regression, latest: Mutex::default() }
    }

    /// A patch that has just been judged is not run again.
    pub async fn verify(&self, patch: &Patch) -> Result<Verification> {
        let mut latest = self.latest.lock().await;
        if let Some((_, verification)) = latest.as_ref().filter(|(judged, _)| judged == patch) {
            return Ok(verification.clone());
        }
        let verification = self.rule(patch).await?;
        *latest = Some((patch.clone(), verification.clone()));
        Ok(verification)
    }

    async fn rule(&self, patch: &Patch) -> Result<Verification> {
        if patch.is_empty() {
            return Ok(Ruling::NoPatch.because("no file has been changed", ""));
        }
        if let Some(why) =
            patch.0.iter().find_map(|(path, change)| self.guard.objection(path, change))
        {
            return Ok(Ruling::Refused.because(why, ""));
        }
        let failure = match &self.proof {
            Proof::Tests(baseline) => self.proof_failure(baseline, patch).await?,
            Proof::Witness(witnessed) => witnessed.test_failure(patch).await?,
        };
        if let Some(failure) = failure {
            return Ok(failure);
        }
        let tested = regression::rule(&self.site, &self.regression, patch).await?;
        // A search resolves dependencies outside the sandbox, so it comes last.
        let searched = match &self.proof {
            Proof::Witness(witnessed) if tested.ruling == Ruling::Verified => {
                witnessed.fresh_search(patch).await?
            }
            _ => None,
        };
        Ok(match searched {
            Some(searched) if searched.ruling == Ruling::Verified => Verification {
                detail: format!("{}; {}", tested.detail, searched.detail),
                warnings: [tested.warnings, searched.warnings].concat(),
                ..tested
            },
            objection => objection.unwrap_or(tested),
        })
    }

    async fn proof_failure(&self, proof: &Baseline, patch: &Patch) -> Result<Option<Verification>> {
        // One pass of a flaky proof would verify any edit.
        for (probe, before) in proof.0.iter().flat_map(|run| [run; 3]) {
            let after = self.site.run(probe, patch).await?;
            let (ruling, what, tests) = match tally::unmended(before, &after) {
                _ if before.built && !after.built => return Ok(Some(unbuilt(&after))),
                tests if !tests.is_empty() => {
                    (Ruling::StillFails, "the proof of concept still fails", tests)
                }
                _ => (
                    Ruling::Regression,
                    "the patch breaks other tests",
                    tally::broken(before, &after),
                ),
            };
            if !tests.is_empty() {
                return Ok(Some(ruling.because(listed(what, &tests), &after.output)));
            }
        }
        Ok(None)
    }
}

pub fn unbuilt(suite: &Suite) -> Verification {
    Ruling::BuildError.because("the patched code does not build or load", &suite.output)
}

pub fn listed(what: &str, tests: &[&str]) -> String {
    format!("{what} ({}): {}", tests.len(), text::one_line(&tests.join(", "), 400))
}

//! Runs a case's tests on the unpatched code, for a patch's results to be compared with.

use anyhow::Result;

use super::test_results;
use super::test_runner::TestRunner;
use super::test_selector::TestSelector;
use crate::domain::text;
use crate::lab::{Suite, SuiteStatus};
use crate::tools::Patch;

/// The tests cannot verify a patch: the proof of concept passes already, or they do not run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnusableTests(pub String);

impl UnusableTests {
    pub fn error(what: &str, output: &str) -> anyhow::Error {
        Self(format!("{what}\n{}", text::clip(output.trim(), 1500)).trim().to_owned()).into()
    }
}

/// Tests, and how they ran on the unpatched code.
pub struct Baseline(Vec<(TestSelector, Suite)>);

impl Baseline {
    async fn take(runner: &TestRunner, selectors: Vec<TestSelector>) -> Result<Self> {
        let mut runs = Vec::new();
        for selector in selectors {
            let suite = runner.run(&selector, &Patch::default()).await?;
            runs.push((selector, suite));
        }
        Ok(Self(runs))
    }

    pub async fn of_proof(runner: &TestRunner, selectors: Vec<TestSelector>) -> Result<Self> {
        let baseline = Self::take(runner, selectors).await?;
        let problem =
            match (baseline.count(SuiteStatus::Failed), baseline.count(SuiteStatus::Passed)) {
                (1.., _) => return Ok(baseline),
                _ if baseline.0.iter().any(|(_, suite)| !suite.built) => "does not build or start",
                (0, 0) => "did not run: no test matched, or it was skipped",
                (0, _) => "already passes, so there is nothing to fix",
            };
        Err(UnusableTests::error(&format!("the proof of concept {problem}"), &baseline.output()))
    }

    /// Tests that a sample names must run. A project may have none of its own.
    pub async fn of_regression(runner: &TestRunner, selectors: Vec<TestSelector>) -> Result<Self> {
        let baseline = Self::take(runner, selectors).await?;
        let ran_no_test = |(selector, suite): &&(TestSelector, Suite)| {
            suite.tests.is_empty() && *selector != TestSelector::ALL
        };
        match baseline.0.iter().find(ran_no_test) {
            Some((_, suite)) => {
                Err(UnusableTests::error("no test of `test_paths` ran", &suite.output))
            }
            None => Ok(baseline),
        }
    }

    pub fn runs(&self) -> &[(TestSelector, Suite)] {
        &self.0
    }

    fn count(&self, status: SuiteStatus) -> usize {
        self.0.iter().map(|(_, suite)| test_results::with_status(suite, status).count()).sum()
    }

    pub fn output(&self) -> String {
        self.0.iter().map(|(_, suite)| suite.output.as_str()).collect()
    }

    /// The failing tests' own names, without their files and parameters.
    pub fn failing_names(&self) -> Vec<String> {
        let ids = self
            .0
            .iter()
            .flat_map(|(_, suite)| test_results::with_status(suite, SuiteStatus::Failed));
        let names = ids.filter_map(|id| id.rsplit_once("::")?.1.split(['[', '/']).next());
        names.map(str::to_owned).collect()
    }
}

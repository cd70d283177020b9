//! Runs a case's tests, in the sandbox or in an image, on a fresh copy of the code with a patch.

use anyhow::Result;

use super::image_runner::ImageRunner;
use super::test_results;
use super::test_selector::TestSelector;
use crate::lab::{self, Job, Lab, Suite, Target, Workspace};
use crate::tools::Patch;

pub enum TestRunner {
    Sandbox(SandboxRunner),
    Image(ImageRunner),
}

#[derive(Clone)]
pub struct SandboxRunner {
    pub lab: Lab,
    /// A checkout, or the copy of a package's source that stands in for one.
    pub target: Target,
}

impl SandboxRunner {
    pub async fn workspace(&self, patch: &Patch) -> Result<Workspace> {
        let workspace = self.lab.workspace(&self.target).await?;
        patch.files().into_iter().try_for_each(|(path, bytes)| workspace.write(path, bytes))?;
        Ok(workspace)
    }

    async fn run(&self, selector: &TestSelector, patch: &Patch) -> Result<Suite> {
        let workspace = self.workspace(patch).await?;
        match selector {
            TestSelector::Tests { paths, .. } => {
                let mut suite = lab::run_suite(&workspace, paths).await?;
                suite.tests.retain(|id, _| selector.selects(id));
                Ok(suite)
            }
            TestSelector::Script(script) => anyhow::bail!("{script} runs only in its image"),
            TestSelector::Command(command) => {
                let script = format!(
                    "PATH=$PWD/node_modules/.bin:$PATH; python() {{ python3 \"$@\"; }}; \
                     pytest() {{ python3 -m pytest \"$@\"; }}; {command}"
                );
                let job = Job::shell(&script).env("PYTEST_ADDOPTS", test_results::PYTEST_OPTIONS);
                let job = job.folder(self.target.workdir()).timeout(workspace.test_timeout());
                let mut finished = workspace.run(job).await?;
                // A test may be named by its path, which differs from one workspace to the next.
                finished.output =
                    finished.output.replace(&format!("{}/", workspace.root().display()), "");
                Ok(test_results::of_command(&finished))
            }
        }
    }
}

impl TestRunner {
    pub async fn run(&self, selector: &TestSelector, patch: &Patch) -> Result<Suite> {
        match self {
            Self::Sandbox(sandbox) => sandbox.run(selector, patch).await,
            Self::Image(image) => image.run(selector, patch).await,
        }
    }
}

//! Where a case's tests run. Every run starts from the unpatched code, and gets only the patch.

use anyhow::Result;

use super::image::Image;
use super::probe::Probe;
use super::tally;
use crate::lab::{Job, Lab, Suite, Target, Workspace};
use crate::tools::Patch;

pub enum Site {
    Sandbox(Sandboxed),
    Image(Image),
}

#[derive(Clone)]
pub struct Sandboxed {
    pub lab: Lab,
    /// A checkout, or the copy of a package's source that stands in for one.
    pub target: Target,
}

impl Sandboxed {
    pub async fn workspace(&self, patch: &Patch) -> Result<Workspace> {
        let workspace = self.lab.workspace(&self.target).await?;
        patch.files().into_iter().try_for_each(|(path, bytes)| workspace.write(path, bytes))?;
        Ok(workspace)
    }

    async fn run(&self, probe: &Probe, patch: &Patch) -> Result<Suite> {
        let workspace = self.workspace(patch).await?;
        match probe {
            Probe::Tests { paths, .. } => {
                let mut suite = workspace.run_suite(paths).await?;
                suite.tests.retain(|id, _| probe.means(id));
                Ok(suite)
            }
            Probe::Script(script) => anyhow::bail!("{script} runs only in its image"),
            Probe::Command(command) => {
                let script = format!(
                    "PATH=$PWD/node_modules/.bin:$PATH; python() {{ python3 \"$@\"; }}; \
                     pytest() {{ python3 -m pytest \"$@\"; }}; {command}"
                );
                let job = Job::shell(&script).env("PYTEST_ADDOPTS", tally::PYTEST_OPTIONS);
                let job = job.folder(self.target.workdir()).timeout(workspace.test_timeout());
                let mut finished = workspace.run(job).await?;
                // A test may be named by its path, which differs from one workspace to the next.
                finished.output =
                    finished.output.replace(&format!("{}/", workspace.root().display()), "");
                Ok(tally::of_command(&finished))
            }
        }
    }
}

impl Site {
    pub async fn run(&self, probe: &Probe, patch: &Patch) -> Result<Suite> {
        match self {
            Self::Sandbox(sandboxed) => sandboxed.run(probe, patch).await,
            Self::Image(image) => image.run(probe, patch).await,
        }
    }
}

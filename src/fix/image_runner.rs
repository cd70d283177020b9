//! Runs a sample's tests in its image, each time in a new container.

use std::time::Duration;

use anyhow::Result;

use super::sample_file::Sample;
use super::test_results;
use super::test_selector::TestSelector;
use crate::domain::{Failure, Language, text};
use crate::lab::{ContainerEngine, Lab, Suite, WorkingCopy};
use crate::tools::Patch;

/// PatchEval's own limit for one script.
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(600);
const PATCH_FILE: &str = "/tmp/agora.patch";

/// PatchEval's scripts always apply a patch, so the runs before any get one that does nothing.
const NO_OP_PATCH: &str = "diff --git a/.agora b/.agora\nnew file mode 100644\n--- /dev/null\n\
                          +++ b/.agora\n@@ -0,0 +1 @@\n+unpatched\n";

/// It is run on the unpatched code too. `vul-run.sh` cannot: in some images it passes on the flaw.
const PROOF_SCRIPT: &str = "fix-run.sh";
const REGRESSION_SCRIPT: &str = "unit_test.sh";

pub struct ImageRunner {
    lab: Lab,
    engine: ContainerEngine,
    name: String,
    language: Option<Language>,
    /// The project's folder in the image.
    folder: String,
    /// Those of PatchEval's scripts that it has.
    scripts: Vec<String>,
}

impl ImageRunner {
    /// Finds the project in the image, and copies it out.
    pub async fn open(lab: &Lab, name: &str, sample: &Sample) -> Result<(Self, WorkingCopy)> {
        let engine = ContainerEngine::choose(name).await?;
        let container = lab.container(engine, name, SCRIPT_TIMEOUT).await?;
        let known_file = sample.locations.first().map_or(".git", |location| &location.file);
        let arguments = ["survey", sample.work_dir.as_deref().unwrap_or(""), known_file];
        let found =
            container.run(include_str!("image_runner.sh"), &arguments, SCRIPT_TIMEOUT).await?;
        let values_of =
            |key: &'static str| found.output.lines().filter_map(move |l| l.strip_prefix(key));
        let folder = values_of("project ").next_back().ok_or_else(|| {
            Failure::usage(format!(
                "no folder of the image {name} holds {known_file}: set the record's `work_dir`. {}",
                text::one_line(&found.output, 300)
            ))
        })?;
        let copy = container.copy_source(folder).await?;
        let (lab, name, folder) = (lab.clone(), name.to_owned(), folder.to_owned());
        let scripts = values_of("script ").map(str::to_owned).collect();
        Ok((Self { lab, engine, name, language: sample.language, folder, scripts }, copy))
    }

    /// The proof of concept and the regression tests, if the image brings its own.
    pub fn own_selectors(&self) -> Option<(Vec<TestSelector>, Vec<TestSelector>)> {
        let selectors = |script: &'static str| -> Vec<TestSelector> {
            self.scripts
                .iter()
                .filter(|own| *own == script)
                .map(|_| TestSelector::Script(script))
                .collect()
        };
        Some((selectors(PROOF_SCRIPT), selectors(REGRESSION_SCRIPT)))
            .filter(|(proof, _)| !proof.is_empty())
    }

    pub async fn run(&self, selector: &TestSelector, patch: &Patch) -> Result<Suite> {
        let command = selector.command(self.language).ok_or_else(|| {
            Failure::usage(
                "in an image, this sample's `poc_test` and `test_paths` must be commands",
            )
        })?;
        let is_script = matches!(selector, TestSelector::Script(_));
        let step = if is_script { "script" } else { "command" };
        let diff = if patch.is_empty() { NO_OP_PATCH.to_owned() } else { patch.diff() };
        let container = self.lab.container(self.engine, &self.name, SCRIPT_TIMEOUT).await?;
        container.put(PATCH_FILE, diff.as_bytes()).await?;
        let arguments = [step, &self.folder, &command, PATCH_FILE, test_results::PYTEST_OPTIONS];
        let finished =
            container.run(include_str!("image_runner.sh"), &arguments, SCRIPT_TIMEOUT).await?;
        // Some scripts turn their tests' results around, so only the exit code can be believed.
        Ok(if is_script {
            test_results::of_exit(&finished)
        } else {
            test_results::of_command(&finished)
        })
    }
}

//! Runs a sample's tests in its image, each time in a new container.

use std::time::Duration;

use anyhow::Result;

use super::probe::Probe;
use super::sample::Sample;
use super::tally;
use crate::domain::{Failure, Language, text};
use crate::lab::{Draft, Engine, Lab, Suite};
use crate::tools::Patch;

/// PatchEval's own limit for one script.
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(600);
const PATCH_FILE: &str = "/tmp/agora.patch";

/// PatchEval's scripts always apply a patch, so the runs before any get one that does nothing.
const IDLE_PATCH: &str = "diff --git a/.agora b/.agora\nnew file mode 100644\n--- /dev/null\n\
                          +++ b/.agora\n@@ -0,0 +1 @@\n+unpatched\n";

/// It judges the unpatched code too. `vul-run.sh` cannot: in some images it passes on the flaw.
const PROOF_SCRIPT: &str = "fix-run.sh";
const REGRESSION_SCRIPT: &str = "unit_test.sh";

pub struct Image {
    lab: Lab,
    engine: Engine,
    name: String,
    language: Option<Language>,
    /// The project's folder in the image.
    folder: String,
    /// Those of PatchEval's scripts that it has.
    scripts: Vec<String>,
}

impl Image {
    /// Finds the project in the image, and copies it out.
    pub async fn open(lab: &Lab, name: &str, sample: &Sample) -> Result<(Self, Draft)> {
        let engine = Engine::choose(name).await?;
        let container = lab.container(engine, name, SCRIPT_TIMEOUT).await?;
        let mark = sample.spots.first().map_or(".git", |spot| &spot.file);
        let arguments = ["survey", sample.work_dir.as_deref().unwrap_or(""), mark];
        let found = container.run(include_str!("image.sh"), &arguments, SCRIPT_TIMEOUT).await?;
        let said =
            |key: &'static str| found.output.lines().filter_map(move |l| l.strip_prefix(key));
        let folder = said("project ").next_back().ok_or_else(|| {
            Failure::usage(format!(
                "no folder of the image {name} holds {mark}: set the record's `work_dir`. {}",
                text::one_line(&found.output, 300)
            ))
        })?;
        let draft = container.draft(folder).await?;
        let (lab, name, folder) = (lab.clone(), name.to_owned(), folder.to_owned());
        let scripts = said("script ").map(str::to_owned).collect();
        Ok((Self { lab, engine, name, language: sample.language, folder, scripts }, draft))
    }

    /// The proof of concept and the regression tests, if the image brings its own.
    pub fn own_probes(&self) -> Option<(Vec<Probe>, Vec<Probe>)> {
        let probes = |script: &'static str| -> Vec<Probe> {
            self.scripts
                .iter()
                .filter(|own| *own == script)
                .map(|_| Probe::Script(script))
                .collect()
        };
        Some((probes(PROOF_SCRIPT), probes(REGRESSION_SCRIPT)))
            .filter(|(proof, _)| !proof.is_empty())
    }

    pub async fn run(&self, probe: &Probe, patch: &Patch) -> Result<Suite> {
        let command = probe.command(self.language).ok_or_else(|| {
            Failure::usage(
                "in an image, this sample's `poc_test` and `test_paths` must be commands",
            )
        })?;
        let is_script = matches!(probe, Probe::Script(_));
        let step = if is_script { "script" } else { "command" };
        let diff = if patch.is_empty() { IDLE_PATCH.to_owned() } else { patch.diff() };
        let container = self.lab.container(self.engine, &self.name, SCRIPT_TIMEOUT).await?;
        container.put(PATCH_FILE, diff.as_bytes()).await?;
        let arguments = [step, &self.folder, &command, PATCH_FILE, tally::PYTEST_OPTIONS];
        let finished = container.run(include_str!("image.sh"), &arguments, SCRIPT_TIMEOUT).await?;
        // Some scripts turn their tests' results around, so only the exit code can be believed.
        Ok(if is_script { tally::of_exit(&finished) } else { tally::of_command(&finished) })
    }
}

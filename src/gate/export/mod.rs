//! A finding as a test that runs without Agora, checked to fail as the finding does.

mod input;
mod patch;
mod schedule;
mod test;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::domain::{Evidence, Failure, Finding, Language, Tracking, Witness, text};
use crate::lab::{Finished, Job, Lab, Target, TargetSpec};
use crate::report::{self, Reproduction};

#[derive(Debug, Serialize)]
pub struct Export {
    /// Where the test goes, relative to the target or to its own project.
    pub path: String,
    pub name: String,
    /// How it failed in the lab.
    pub failure: String,
    /// What runs it, from the root of the target or of its own project.
    pub command: Option<String>,
    /// `None` for a project of its own, which has `files` instead.
    pub patch: Option<String>,
    #[serde(skip)]
    pub files: BTreeMap<String, Vec<u8>>,
    /// `None` where they play no part.
    pub own_tests_build: Option<bool>,
}

impl Export {
    /// `spec` is what it was exported for, and `patch_name` the file that its patch goes in.
    pub fn draft_issue(
        &self,
        finding: &Finding,
        tracking: &Tracking,
        spec: &TargetSpec,
        patch_name: Option<&str>,
    ) -> String {
        let is_public = spec.is_recorded() || spec.is_package();
        let reproduction = Reproduction {
            on: &if is_public { spec.describe() } else { "my checkout".to_owned() },
            path: &self.path,
            patch: self.patch.as_ref().map(|_| patch_name.unwrap_or("bug.patch")),
            command: self.command.as_deref(),
            failure: &self.failure,
            own_tests_build: self.own_tests_build,
        };
        report::draft_issue(finding, exported_evidence(finding), tracking, &reproduction)
    }
}

/// The strongest witness that is a test already, or else the strongest of all.
pub fn exported_evidence(finding: &Finding) -> &Evidence {
    let is_test = |evidence: &&Evidence| matches!(evidence.witness, Witness::Test(_));
    finding.all_evidence().find(is_test).unwrap_or(&finding.evidence)
}

pub async fn export(lab: &Lab, finding: &Finding, spec: &TargetSpec) -> Result<Export> {
    let evidence = exported_evidence(finding);
    match &evidence.witness {
        Witness::Test(test) => test::export(lab, evidence, test, spec).await,
        Witness::Schedule(witness) => schedule::export(lab, finding, witness, spec).await,
        Witness::Input(fuzz) => input::export(lab, finding, fuzz, spec).await,
    }
}

/// The target with its own tests, or without them where they do not build.
async fn with_own_tests(lab: &Lab, spec: &TargetSpec) -> Result<(Target, Option<bool>)> {
    let error = match lab.prepare(spec).await {
        Ok(target) => {
            let builds = (!target.is_package()).then(|| target.own_tests_build());
            return Ok((target, builds));
        }
        Err(error) if matches!(spec.protocol.language, Language::Go | Language::Rust) => error,
        Err(error) => return Err(error),
    };
    let Ok(target) = lab.prepare_source(&spec.clone().without_go_tests()).await else {
        return Err(error);
    };
    tracing::warn!("{}", text::clip(&format!("{error:#}"), 1500));
    Ok((target, Some(false)))
}

/// Runs the very command that the user will, in a workspace that has `files` too.
async fn run(
    lab: &Lab,
    target: &Target,
    files: &[(&str, &[u8])],
    command: &str,
) -> Result<Finished> {
    let workspace = lab.workspace(target).await?;
    files.iter().try_for_each(|(path, bytes)| workspace.write(path, bytes))?;
    let finished = workspace.run(Job::shell(command)).await?;
    Ok(Finished { output: workspace.readable(&finished.output), ..finished })
}

fn passes_on(spec: &TargetSpec) -> anyhow::Error {
    Failure::usage(format!(
        "the test passes on {}, so nothing was exported. Give a target that has the bug; without \
         --repo it is the recorded one",
        spec.describe()
    ))
}

fn fails_otherwise(spec: &TargetSpec, how: &str, output: &str) -> anyhow::Error {
    Failure::environment(format!(
        "as a plain test on {}, it does not fail as the finding does, so nothing was exported. \
         It {how}:\n{}",
        spec.describe(),
        text::clip(output, 3000)
    ))
}

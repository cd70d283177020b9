//! `agora findings export`: a failing test, and a draft issue beside it.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::invocation::{Invocation, TargetArguments};
use super::output;
use crate::domain::{Failure, Language, Status, Witness, text};
use crate::gate::{self, Export};
use crate::lab::{self, TargetSpec};

const ISSUE_IN_PROJECT: &str = "ISSUE.md";

pub async fn run(
    invocation: &Invocation,
    id: &str,
    target: &TargetArguments,
    output: Option<&Path>,
) -> Result<()> {
    let findings = invocation.memory()?.findings();
    let finding = findings.load(id)?;
    let (evidence, tracking) =
        (gate::exported_evidence(&finding), findings.marks()?.tracking(&finding));
    let recorded = TargetSpec::recorded(&evidence.revision, &invocation.catalog()?);
    let spec = invocation.target(target)?.map_or(recorded.clone(), |t| t.built_like(&recorded));
    let export = gate::export(&invocation.lab().await?, &finding, &spec).await?;

    if let Some(why) = findings.why_dismissed(&finding)? {
        tracing::warn!("this finding was dismissed: {why}");
    } else if let Some(check) = evidence.verdict.obstacle() {
        tracing::warn!("this finding is only suspected: {}", check.detail);
    }
    if tracking.status != Status::Open {
        let link = tracking.upstream.as_ref().map(|link| format!(": {link}")).unwrap_or_default();
        tracing::warn!("before you file it: its bug is {}{link}", tracking.status_label());
    }
    let Export { name, path, failure, own_tests_build, .. } = &export;
    tracing::info!("{name} in {path} fails on {}; {failure}", spec.describe());
    if *own_tests_build == Some(false) {
        tracing::warn!(
            "the project's own tests do not build, so this one was checked without them"
        );
    }
    if spec.protocol.language == Language::Cpp && matches!(evidence.witness, Witness::Test(_)) {
        tracing::warn!("the patch changes no build file: add {path} to a test program yourself");
    }

    let patch_name = output.and_then(Path::file_name).map(|name| name.to_string_lossy());
    let issue = export.draft_issue(&finding, &tracking, &spec, patch_name.as_deref());
    let (mut shown, then) = (json!(export), export.command.as_deref().unwrap_or("its tests"));
    shown["issue"] = json!(issue);
    let said = match (&export.patch, output) {
        (Some(patch), None) if invocation.globals.json || !std::io::stdout().is_terminal() => {
            return if invocation.globals.json {
                output::print_json(&shown)
            } else {
                output::print_whole(patch)
            };
        }
        (Some(patch), None) => {
            format!("{patch}\n--output FILE writes this patch, and a draft issue beside it.")
        }
        (Some(patch), Some(file)) => {
            let beside = file.with_extension("issue.md");
            output::write_file(file, patch)?;
            output::write_file(&beside, &issue)?;
            let (file, beside) = (file.display(), beside.display());
            format!(
                "Wrote {file}, and a draft issue in {beside}.\nAdd it to the target with `git apply`, then run: {then}"
            )
        }
        (None, folder) => {
            let folder = folder.map_or_else(
                || PathBuf::from(format!("regression-{}", finding.id)),
                Path::to_owned,
            );
            write_project(&folder, &export, &issue)?;
            shown["project"] = json!(folder);
            format!(
                "Wrote the project {}, with a draft issue in {ISSUE_IN_PROJECT}.\nIn that folder, run: {then}",
                folder.display()
            )
        }
    };
    output::show(invocation.globals.json, &shown, || said)
}

fn write_project(folder: &Path, export: &Export, issue: &str) -> Result<()> {
    let refusal = |why: String| {
        let folder = text::printable(&folder.display().to_string());
        Failure::usage(format!(
            "cannot write the project to {folder} ({why}); choose another --output"
        ))
    };
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(refusal("it is not empty".to_owned()));
    }
    let files = export.files.iter().map(|(path, bytes)| (path.as_str(), bytes.as_slice()));
    for (path, bytes) in files.chain([(ISSUE_IN_PROJECT, issue.as_bytes())]) {
        lab::write_file(folder, path, bytes)
            .map_err(|error| refusal(error.root_cause().to_string()))?;
    }
    Ok(())
}

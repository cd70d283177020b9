//! A finding as a patch that adds a plain test, checked to fail as the finding does.

use anyhow::Result;
use serde::Serialize;
use similar::TextDiff;

use super::replay::{carried_over, chances};
use super::runs;
use crate::domain::{
    Evidence, Failure, Finding, Language, Outcome, TestFile, TestRun, Witness, text,
};
use crate::lab::{self, Lab, RunOptions, Target, TargetSpec};
use crate::syntax;

#[derive(Debug, Serialize)]
pub struct Export {
    /// Where the test goes, relative to the target.
    pub path: String,
    pub name: String,
    /// How it failed in the lab.
    pub failure: String,
    pub patch: String,
}

/// The strongest witness of `finding` that is a test. Any other needs Agora to run it.
pub fn exportable(finding: &Finding) -> Result<(&Evidence, &TestFile)> {
    let mut all = std::iter::once(&finding.evidence).chain(&finding.further);
    let test = all.find_map(|evidence| match &evidence.witness {
        Witness::Test(test) => Some((evidence, test)),
        _ => None,
    });
    test.ok_or_else(|| {
        let (what, runner, instead) = match finding.evidence.witness {
            Witness::Input(_) => ("a fuzz input", "its fuzz target", "its report shows both"),
            _ => ("a simulator schedule", "its adapter", "its report lists the steps"),
        };
        Failure::usage(format!(
            "finding {id} has no test to export: it rests on {what}, which only {runner} can run; \
             {instead} (`agora findings show {id}`). `agora replay {id}` is its regression test",
            id = finding.id
        ))
    })
}

pub async fn export(
    lab: &Lab,
    evidence: &Evidence,
    witness: &TestFile,
    spec: &TargetSpec,
) -> Result<Export> {
    let target = lab.prepare(&spec.clone().without_test(&witness.path)).await?;
    let test = placed(carried_over(evidence, witness, &target), &target);
    let in_checkout = spec.checkout_dir().ok().map(|dir| dir.join(&test.path));
    let replaced = in_checkout.and_then(|file| std::fs::read_to_string(file).ok());
    if replaced.as_ref().is_some_and(|code| *code != witness.code) {
        return Err(Failure::usage(format!("{} already has {}", spec.describe(), test.path)));
    } else if let Some(reason) = lab::cannot_add(&target, &test) {
        return Err(Failure::usage(format!("the test has no place in the target: {reason}")));
    }

    let mut last: Option<TestRun> = None;
    for code in syntax::without_trigger(target.language(), &test.code) {
        // With the marker still in, the lab itself says which assertion fails.
        let marked = TestFile { code, ..test.clone() };
        let shown = failing_run(lab, &target, &marked, evidence).await?;
        if !runs::shows(target.language(), &marked, &shown, &renamed(&evidence.outcome)) {
            last = Some(shown);
            continue;
        }
        let mut plain = TestFile { code: syntax::without_marker(&marked.code), ..marked };
        plain.code = lab.fit_to_lints(&target, &plain).await?;
        plain.code = lab.format(&target, &plain).await?;
        let run = failing_run(lab, &target, &plain, evidence).await?;
        if still_shows(&run, &shown.outcome) {
            let patch = patch(&target, &plain, replaced.as_deref())?;
            let failure = shown.outcome.to_string();
            return Ok(Export { path: plain.path, name: plain.name, failure, patch });
        }
        last = Some(run);
    }
    Err(refusal(last, spec))
}

/// A Go test from a scratch project gets a folder of its own, which fits the real project too.
fn placed(test: TestFile, target: &Target) -> TestFile {
    let TestFile { mut path, name, mut code } = test;
    if target.language() == Language::Go {
        let renamed = code.replacen("package scratch\n", "package regression\n", 1);
        if renamed != code && (target.is_package() || path.contains("regression/")) {
            code = renamed;
            path = if path.contains('/') { path } else { format!("regression/{path}") };
        }
    }
    TestFile { path: syntax::without_agora(&path), name: syntax::without_agora(&name), code }
}

fn renamed(outcome: &Outcome) -> Outcome {
    match outcome {
        Outcome::Violation { message } => {
            Outcome::Violation { message: syntax::without_agora(message) }
        }
        other => other.clone(),
    }
}

/// The first run that does not pass, or else the last.
async fn failing_run(
    lab: &Lab,
    target: &Target,
    test: &TestFile,
    evidence: &Evidence,
) -> Result<TestRun> {
    let mut left = chances(evidence);
    loop {
        let run = lab.run_test(target, test, RunOptions::default()).await?;
        left -= 1;
        if left == 0 || run.outcome != Outcome::Passed {
            return Ok(run);
        }
    }
}

/// Whether a run without the marker fails as the run with it did.
fn still_shows(run: &TestRun, marked: &Outcome) -> bool {
    match (&run.outcome, marked) {
        (Outcome::Failed { .. } | Outcome::Panicked { .. }, Outcome::Violation { .. }) => {
            marked.is_named_in(&run.output)
        }
        (outcome, _) => outcome.fails_like(marked),
    }
}

fn refusal(last: Option<TestRun>, spec: &TargetSpec) -> anyhow::Error {
    let on = spec.describe();
    match last {
        None => Failure::usage(
            "the test reads its trigger in a way that cannot be removed; adapt it by hand from \
             `agora findings show`",
        ),
        Some(run) if run.outcome == Outcome::Passed => Failure::usage(format!(
            "the test passes on {on}, so nothing was exported. Give a target that has the bug; \
             without --repo it is the recorded one"
        )),
        Some(run) => Failure::environment(format!(
            "as a plain test on {on}, it does not fail as the finding does, so nothing was \
             exported. It {}:\n{}",
            run.outcome,
            text::clip(&run.output, 3000)
        )),
    }
}

/// With no `diff --git` line, git reads the paths from the current folder, so the patch also
/// applies to a target that lies inside a larger repository.
fn patch(target: &Target, test: &TestFile, replaced: Option<&str>) -> Result<String> {
    let diff = |path: &str, old: Option<&str>, new: &str| {
        let from = old.map_or("/dev/null".to_owned(), |_| format!("a/{path}"));
        let lines = TextDiff::from_lines(old.unwrap_or_default(), new);
        lines.unified_diff().header(&from, &format!("b/{path}")).to_string()
    };
    let mut patch = diff(&test.path, replaced, &test.code);
    if let Some((file, addition)) = lab::registration(target, test).filter(|_| replaced.is_none()) {
        let old = std::fs::read_to_string(target.project_dir().join(&file))?;
        patch += &diff(&file, Some(&old), &(old.clone() + &addition));
    }
    Ok(patch)
}

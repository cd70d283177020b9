//! Exports a test: without its trigger and its marker, and in the project's own style.

use anyhow::Result;

use super::{Export, fails_otherwise, passes_on, patch, with_own_tests};
use crate::domain::{Evidence, Failure, Language, Outcome, TestFile, TestRun};
use crate::gate::replay::{carried_over, chances};
use crate::gate::runs;
use crate::lab::{self, Lab, RunOptions, Target, TargetSpec};
use crate::syntax;

pub async fn export(
    lab: &Lab,
    evidence: &Evidence,
    witness: &TestFile,
    spec: &TargetSpec,
) -> Result<Export> {
    let (target, own_tests_build) =
        with_own_tests(lab, &spec.clone().without_test(&witness.path)).await?;
    let test = placed(carried_over(evidence, witness, &target), &target);
    let in_checkout = spec.checkout_dir().ok().map(|dir| dir.join(&test.path));
    let replaced = in_checkout.and_then(|file| std::fs::read_to_string(file).ok());
    if replaced.as_ref().is_some_and(|code| *code != witness.code) {
        return Err(patch::is_present(spec, &test.path));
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
            let patch = Some(patch::of_test(&target, &plain, replaced.as_deref())?);
            let (failure, command) =
                (shown.outcome.to_string(), lab::test_command(&target, &plain));
            let (TestFile { path, name, .. }, files) = (plain, Default::default());
            return Ok(Export { path, name, failure, command, patch, files, own_tests_build });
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
    match last {
        None => Failure::usage(
            "the test reads its trigger in a way that cannot be removed; adapt it by hand from \
             `agora findings show`",
        ),
        Some(run) if run.outcome == Outcome::Passed => passes_on(spec),
        Some(run) => fails_otherwise(spec, &run.outcome.to_string(), &run.output),
    }
}

//! Exports a simulator's witness. The test must fail with its last step, and pass without it.

use anyhow::Result;

use super::{Export, fails_otherwise, passes_on, patch, run, with_own_tests};
use crate::domain::{
    Failure, Finding, Language, Outcome, ScheduleWitness, TestFile, TestRun, text,
};
use crate::gate::replay::{USUAL_TRIES, simulator_for};
use crate::lab::{self, Lab, RunOptions, TargetSpec};
use crate::sim::{BROKEN_GUARANTEE, PlainTest, Project, Regression, Simulator};

const FAILS_TOO_SOON: &str = "already fails before its last step";

pub async fn export(
    lab: &Lab,
    finding: &Finding,
    witness: &ScheduleWitness,
    spec: &TargetSpec,
) -> Result<Export> {
    let library = simulator_for(lab, spec).await?;
    let replay = library.replay(witness, USUAL_TRIES).await?;
    if let Some(other) = replay.outcome().filter(|_| !replay.as_recorded) {
        return Err(fails_otherwise(spec, &format!("ends in {other}"), &replay.steps()));
    }
    if spec.is_recorded() && !spec.is_package() && !library.has_plain_tests() {
        return Err(Failure::usage(
            "the exported project runs on a checkout as it is then. Name that checkout with --repo",
        ));
    }
    // A project is checked in the adapter's own build, which must not be one with counters.
    let is_reusable = !library.counts_lines || library.has_plain_tests();
    let simulator =
        if is_reusable { library } else { Simulator::build(lab, library.target()).await? };
    let title = finding.evidence.title(&finding.signature);
    let package = lab::go_test_package(simulator.target());
    match simulator.regression((&finding.id, &title), witness, &replay, &package)? {
        Regression::Plain(test) => plain(lab, test, &finding.evidence.outcome, spec).await,
        Regression::Project(project) => own_project(lab, project, spec).await,
    }
}

/// The guarantee that a test's output says is broken.
fn broken_guarantee(output: &str) -> Option<String> {
    let said = output.lines().find_map(|line| line.split_once(BROKEN_GUARANTEE))?.1;
    Some(text::one_line(said, 300))
}

/// Two runners may cut a panic's message at different places, so only its start is compared.
fn failure_in(run: &TestRun, recorded: &Outcome) -> Option<String> {
    let start = |outcome: &Outcome| outcome.gist().split(' ').take(4).collect::<String>();
    match (recorded, &run.outcome) {
        (Outcome::Panicked { .. }, Outcome::Panicked { in_target: true, .. }) => {
            (start(recorded) == start(&run.outcome)).then(|| run.outcome.to_string())
        }
        (Outcome::Panicked { .. }, _) | (_, Outcome::BuildError) => None,
        _ => broken_guarantee(&run.output),
    }
}

async fn plain(
    lab: &Lab,
    test: PlainTest,
    recorded: &Outcome,
    spec: &TargetSpec,
) -> Result<Export> {
    let PlainTest { stem, name, code, control } = test;
    let (target, own_tests_build) = with_own_tests(lab, spec).await?;
    let mut test = TestFile { path: lab::regression_test_path(&target, &stem), name, code };
    patch::refuse_if_present(spec, &target, &test.path)?;
    if target.language() == Language::Go {
        test.code = lab.fit_to_lints(&target, &test).await?;
    }
    test.code = lab.format(&target, &test).await?;

    let shown = lab.run_test(&target, &test, RunOptions::default()).await?;
    let Some(failure) = failure_in(&shown, recorded) else {
        return Err(match shown.outcome {
            Outcome::Passed => passes_on(spec),
            outcome => fails_otherwise(spec, &outcome.to_string(), &shown.output),
        });
    };
    let control = TestFile { code: control, ..test.clone() };
    let control = lab.run_test(&target, &control, RunOptions::default()).await?;
    if control.outcome != Outcome::Passed {
        return Err(fails_otherwise(spec, FAILS_TOO_SOON, &control.output));
    }
    let (command, patch) =
        (lab::test_command(&target, &test), patch::of_test(&target, &test, None)?);
    let (TestFile { path, name, .. }, files) = (test, Default::default());
    Ok(Export { path, name, failure, command, patch: Some(patch), files, own_tests_build })
}

async fn own_project(lab: &Lab, project: Project, spec: &TargetSpec) -> Result<Export> {
    let Project { mut files, mut test, control, command, built } = project;
    test.code = lab.format(&built, &test).await?;
    let shown = run(lab, &built, &[(&test.path, test.code.as_bytes())], command).await?;
    if shown.succeeded() {
        return Err(passes_on(spec));
    }
    // A compiler may quote the line that holds those words.
    let has_run = shown.output.contains("--- FAIL") || shown.output.contains("test result: FAILED");
    let failure = broken_guarantee(&shown.output).filter(|_| has_run);
    let failure =
        failure.ok_or_else(|| fails_otherwise(spec, "breaks no guarantee", &shown.output))?;
    let control = run(lab, &built, &[(&test.path, control.as_bytes())], command).await?;
    if !control.succeeded() {
        return Err(fails_otherwise(spec, FAILS_TOO_SOON, &control.output));
    }
    let TestFile { path, name, code } = test;
    files.insert(path.clone(), code.into());
    let command = Some(command.to_owned());
    Ok(Export { path, name, failure, command, patch: None, files, own_tests_build: None })
}

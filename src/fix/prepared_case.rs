//! Prepares a case for the agents: a copy to edit, the tests' baseline, and a verifier.

use anyhow::Result;

use super::FixOptions;
use super::baseline::{Baseline, UnusableTests};
use super::case::{Case, CaseCode};
use super::condensed_output::condensed;
use super::image_runner::ImageRunner;
use super::patch_guard::PatchGuard;
use super::sample_file::Sample;
use super::task_description::TaskDescription;
use super::test_runner::TestRunner;
use super::test_selector::TestSelector;
use super::verifier::{ProofOfConcept, Verifier};
use super::witness_check::WitnessCheck;
use crate::domain::{Failure, Finding, text};
use crate::lab::WorkingCopy;
use crate::services::Services;
use crate::tools::{CodeView, Editor};

pub struct PreparedCase {
    pub editor: Editor,
    pub verifier: Verifier,
    pub task: TaskDescription,
    _copy: WorkingCopy,
}

impl PreparedCase {
    pub async fn prepare(
        case: &Case,
        services: &Services,
        code: Option<&CaseCode>,
        options: &FixOptions,
    ) -> Result<Self> {
        let lab = &services.lab;
        match (case, code) {
            (Case::Finding(finding, _), Some(code)) => {
                of_finding(services, finding, code, options).await
            }
            (Case::Sample(sample, _), Some(code)) => {
                let copy = lab.copy_source(&code.runner.target).await?;
                of_sample(sample, TestRunner::Sandbox(code.runner.clone()), copy, options).await
            }
            (Case::Sample(sample, _), None) if sample.image.is_some() => {
                let name = sample.image.as_deref().unwrap_or_default();
                let (image, copy) = ImageRunner::open(lab, name, sample).await?;
                of_sample(sample, TestRunner::Image(image), copy, options).await
            }
            (_, None) => Err(Failure::usage("there is nowhere to run it: give --repo")),
        }
    }

    fn new(
        verifier: Verifier,
        guard: PatchGuard,
        mut task: TaskDescription,
        copy: WorkingCopy,
    ) -> Self {
        task.failure = condensed(&task.failure);
        let names = guard.names.clone();
        let editor = Editor::new(copy.dir(), move |path, change| guard.refusal(path, change));
        task.quote_proof(editor.view(), &names);
        Self { editor, verifier, task, _copy: copy }
    }
}

async fn of_sample(
    sample: &Sample,
    runner: TestRunner,
    copy: WorkingCopy,
    options: &FixOptions,
) -> Result<PreparedCase> {
    let view = CodeView::new(vec![(String::new(), copy.dir().to_owned())]);
    if let Some(location) = sample.locations.first() {
        view.read(&location.file).map_err(|_| {
            let file = text::one_line(&location.file, 200);
            Failure::usage(format!(
                "`file_path`: the project has no source file {file}. Check that field, and --repo or the image"
            ))
        })?;
    }
    let own = match &runner {
        TestRunner::Image(image) => image.own_selectors(),
        TestRunner::Sandbox(_) => None,
    };
    let (proof, regression) = own.map_or_else(|| selectors(sample, &view), Ok)?;
    let files = |selectors: &[TestSelector]| {
        selectors.iter().flat_map(|selector| selector.files(&view)).collect::<Vec<String>>()
    };
    let mut task = TaskDescription::of_sample(sample, &view, options);
    task.proof = files(&proof);
    let vulnerable: Vec<String> =
        sample.locations.iter().map(|location| location.file.clone()).collect();
    // A vulnerable file may hold its own tests, which the guard keeps apart from its code.
    let mut tests = [files(&proof), files(&regression)].concat();
    tests.retain(|file| !vulnerable.contains(file) && !holds_inline_tests(file));

    let proof = Baseline::of_proof(&runner, proof).await?;
    let regression = Baseline::of_regression(&runner, regression).await?;
    task.failure = proof.output();
    let guard =
        PatchGuard { root: copy.dir().to_owned(), tests, names: proof.failing_names(), vulnerable };
    Ok(PreparedCase::new(
        Verifier::new(runner, guard.clone(), ProofOfConcept::Tests(proof), regression),
        guard,
        task,
        copy,
    ))
}

fn holds_inline_tests(file: &str) -> bool {
    file.ends_with(".rs") && file.split('/').any(|part| part == "src")
}

/// The proof of concept and the regression tests that a sample names.
fn selectors(sample: &Sample, view: &CodeView) -> Result<(Vec<TestSelector>, Vec<TestSelector>)> {
    let read = |field: &str, written: &[String]| -> Result<Vec<TestSelector>> {
        let selectors = written.iter().map(|written| TestSelector::read(written, view));
        let selectors: Result<Vec<TestSelector>, String> = selectors.collect();
        Ok(TestSelector::merged(
            selectors.map_err(|problem| UnusableTests(format!("`{field}`: {problem}")))?,
        ))
    };
    if sample.poc.is_empty() {
        return Err(UnusableTests::error(
            "`poc_test` is missing, and the image has no fix-run.sh",
            "",
        ));
    }
    let regression = if sample.tests.is_empty() {
        vec![TestSelector::ALL]
    } else {
        read("test_paths", &sample.tests)?
    };
    Ok((read("poc_test", &sample.poc)?, regression))
}

async fn of_finding(
    services: &Services,
    finding: &Finding,
    code: &CaseCode,
    options: &FixOptions,
) -> Result<PreparedCase> {
    let witness_check =
        WitnessCheck::reproduce(services, &code.runner, &code.spec, finding).await?;
    let runner = TestRunner::Sandbox(code.runner.clone());
    let regression = Baseline::of_regression(&runner, vec![TestSelector::ALL]).await?;
    let copy = services.lab.copy_source(&code.runner.target).await?;
    let mut guard = PatchGuard { root: copy.dir().to_owned(), ..PatchGuard::default() };
    let mut task = TaskDescription::of_finding(finding, options);
    task.failure.clone_from(&witness_check.output);
    if let Some(test) = witness_check.test() {
        copy.add(&test.path, test.code.as_bytes())?;
        task.proof.push(test.path.clone());
        (guard.tests, guard.names) = (vec![test.path], vec![test.name]);
    }
    let verifier = Verifier::new(
        runner,
        guard.clone(),
        ProofOfConcept::Witness(Box::new(witness_check)),
        regression,
    );
    Ok(PreparedCase::new(verifier, guard, task, copy))
}

//! Exports a fuzz input in its language's usual form of a regression test.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Export, fails_otherwise, passes_on, patch, run, with_own_tests};
use crate::domain::paths::folder_of;
use crate::domain::{Failure, Finding, FuzzInput, Language, Outcome, TestFile};
use crate::gate::replay::carried_over;
use crate::lab::fuzz::{Harness, regression_script};
use crate::lab::{self, Finished, Lab, RunOptions, TargetSpec};
use crate::syntax;

/// As Go, libFuzzer, AddressSanitizer and Rust say it.
const HANG_OR_NO_MEMORY: [&str; 7] = [
    "panic: test timed out",
    "out of memory",
    "cannot allocate memory",
    "libFuzzer: timeout",
    "out-of-memory",
    "allocation-size-too-big",
    "memory allocation of",
];

pub async fn export(
    lab: &Lab,
    finding: &Finding,
    fuzz: &FuzzInput,
    spec: &TargetSpec,
) -> Result<Export> {
    match spec.protocol.language {
        Language::Go => seed_corpus_file(lab, finding, fuzz, spec).await,
        Language::Rust => test_with_bytes(lab, finding, fuzz, spec).await,
        _ => libfuzzer_input(lab, finding, fuzz, spec).await,
    }
}

/// A crash must be of its kind again, and in its function. A hang or a lack of memory may have no stack.
fn shows_crash(finding: &Finding, fuzz: &FuzzInput, output: &str) -> bool {
    let innermost =
        fuzz.stack.first().and_then(|it| it.split(' ').next()?.rsplit(['.', ':']).next());
    let mut words = output.split(|c: char| !c.is_alphanumeric() && c != '_');
    match &finding.evidence.outcome {
        Outcome::Panicked { message, .. } => {
            // Without Agora's sanitizer options, libFuzzer has one name for every signal.
            let is_of_its_kind = output.contains("libFuzzer: deadly signal")
                || message.split(' ').take(4).all(|word| output.contains(word));
            is_of_its_kind && words.any(|word| Some(word) == innermost)
        }
        _ => HANG_OR_NO_MEMORY.iter().any(|sign| output.contains(sign)),
    }
}

fn require_crash(
    finding: &Finding,
    fuzz: &FuzzInput,
    spec: &TargetSpec,
    run: &Finished,
) -> Result<()> {
    let has_run =
        ["goroutine ", "==ERROR: ", "ERROR: libFuzzer"].iter().any(|it| run.output.contains(it));
    match run.succeeded() {
        true => Err(passes_on(spec)),
        false if has_run && shows_crash(finding, fuzz, &run.output) => Ok(()),
        false => Err(fails_otherwise(spec, &format!("ends with {}", run.exit), &run.output)),
    }
}

fn stem(path: &str) -> &str {
    Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

/// `go test` runs each file under `testdata/fuzz/NAME` as a test of the fuzz target NAME.
async fn seed_corpus_file(
    lab: &Lab,
    finding: &Finding,
    fuzz: &FuzzInput,
    spec: &TargetSpec,
) -> Result<Export> {
    let (target, own_tests_build) = with_own_tests(lab, spec).await?;
    let stored = TestFile { path: fuzz.path.clone(), name: String::new(), code: fuzz.code.clone() };
    let mut harness = carried_over(&finding.evidence, &stored, &target);
    if target.is_package() && !harness.path.contains('/') {
        harness.path = format!("fuzz/{}", harness.path);
    }
    harness.code = lab.format(&target, &harness).await?;
    let mut names = syntax::symbols(Language::Go, &harness.code).into_iter().map(|it| it.name);
    harness.name = names.find(|name| name.starts_with("Fuzz")).unwrap_or_default();
    let name = harness.name.clone();
    let folder = Path::new(folder_of(&harness.path));
    let input = folder.join(format!("testdata/fuzz/{name}/{}", finding.id)).display().to_string();
    patch::refuse_if_present(spec, &target, &input)?;

    let command = lab::test_command(&target, &harness).context("the fuzz target has no path")?;
    // A hang would otherwise take Go's ten minutes to show.
    let command = command + " -timeout=30s";
    let files = [(&*harness.path, harness.code.as_bytes()), (&input, &fuzz.input.0)];
    require_crash(finding, fuzz, spec, &run(lab, &target, &files, &command).await?)?;
    let committed = std::fs::read_to_string(target.project_dir().join(&harness.path)).ok();
    let patch = patch::text(&harness.path, committed.as_deref(), &harness.code)
        + &patch::text(&input, None, &String::from_utf8_lossy(&fuzz.input.0));
    let (failure, files) = (finding.evidence.outcome.to_string(), Default::default());
    let (command, patch) = (Some(command), Some(patch));
    Ok(Export { path: harness.path, name, failure, command, patch, files, own_tests_build })
}

/// A `#[test]` that gives the bytes to the fuzz target's code, so it needs no fuzzer.
async fn test_with_bytes(
    lab: &Lab,
    finding: &Finding,
    fuzz: &FuzzInput,
    spec: &TargetSpec,
) -> Result<Export> {
    let function = syntax::fuzz_target_as_function(&fuzz.code, "feed").ok_or_else(|| {
        Failure::usage(format!(
            "its fuzz target does not take plain bytes, so only libFuzzer can run it. Copy the target \
             and `crash-input` from the bundle of {} into a `cargo fuzz` project",
            finding.id
        ))
    })?;
    let (target, own_tests_build) = with_own_tests(lab, spec).await?;
    let name = format!("{}_{}", stem(&fuzz.path), finding.id);
    let code = format!(
        "{function}\n#[test]\nfn {name}() {{\n    feed(b\"{}\");\n}}\n",
        fuzz.input.0.escape_ascii()
    );
    let home = fuzz.path.split("fuzz/fuzz_targets/").next().filter(|_| !target.is_package());
    let mut test =
        TestFile { path: format!("{}tests/{name}.rs", home.unwrap_or_default()), name, code };
    patch::refuse_if_present(spec, &target, &test.path)?;
    test.code = lab.fit_to_lints(&target, &test).await?;
    test.code = lab.format(&target, &test).await?;
    let shown = lab.run_test(&target, &test, RunOptions::default()).await?;
    match (&shown.outcome, &finding.evidence.outcome) {
        (Outcome::Passed, _) => return Err(passes_on(spec)),
        (Outcome::Panicked { .. }, _) if shows_crash(finding, fuzz, &shown.output) => {}
        (outcome, recorded) if outcome.fails_like(recorded) => {}
        (Outcome::Timeout | Outcome::Killed { .. }, Outcome::Timeout | Outcome::Killed { .. }) => {}
        (outcome, _) => return Err(fails_otherwise(spec, &outcome.to_string(), &shown.output)),
    }
    let (command, patch) =
        (lab::test_command(&target, &test), patch::of_test(&target, &test, None)?);
    let (TestFile { path, name, .. }, failure) = (test, shown.outcome.to_string());
    Ok(Export {
        path,
        name,
        failure,
        command,
        patch: Some(patch),
        files: Default::default(),
        own_tests_build,
    })
}

/// The input as a file, for the fuzz target under AddressSanitizer.
async fn libfuzzer_input(
    lab: &Lab,
    finding: &Finding,
    fuzz: &FuzzInput,
    spec: &TargetSpec,
) -> Result<Export> {
    let fuzzer = lab.fuzzer(&lab.prepare_source(spec).await?, folder_of(&fuzz.path)).await?;
    let (target, name) = (fuzzer.target(), stem(&fuzz.path).to_owned());
    let FuzzInput { path, code, build_script, .. } = fuzz.clone();
    let inputs = format!("{}/regressions/{name}", folder_of(&path));
    let (input, script_path) = (format!("{inputs}/crash-{}", finding.id), format!("{inputs}.sh"));
    patch::refuse_if_present(spec, target, &input)?;
    let script = regression_script(
        target,
        &Harness { path: path.clone(), code: code.clone(), build_script },
        &inputs,
    )?;
    let command = format!("bash {}", shlex::try_quote(&script_path)?);
    let texts = [(&*path, &*code), (&*script_path, &*script)];
    let mut files = texts.map(|(path, text)| (path, text.as_bytes())).to_vec();
    files.push((&input, &fuzz.input.0));
    require_crash(finding, fuzz, spec, &run(lab, target, &files, &command).await?)?;
    let committed = |path: &str| std::fs::read_to_string(target.project_dir().join(path)).ok();
    let patch =
        texts.map(|(path, text)| patch::text(path, committed(path).as_deref(), text)).concat();
    let patch = Some(patch + &patch::binary(target, &input, &fuzz.input.0));
    let (failure, command) = (finding.evidence.outcome.to_string(), Some(command));
    Ok(Export {
        path,
        name,
        failure,
        command,
        patch,
        files: Default::default(),
        own_tests_build: None,
    })
}

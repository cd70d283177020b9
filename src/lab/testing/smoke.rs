//! Smoke tests for `agora doctor`: one of the target's own tests runs, and so does an added one.

use std::fs;

use anyhow::Result;
use regex::Regex;

use super::placement::default_test_path;
use super::run_suite;
use crate::domain::paths::join;
use crate::domain::{Failure, Language, Outcome, TestFile, text};
use crate::lab::Lab;
use crate::lab::file_tree;
use crate::lab::target::Target;
use crate::lab::toolchain::{RunOptions, SuiteStatus, go};

/// A file's tests may all be skipped or left out by build tags, so a few files get a turn.
const FILES_TRIED: usize = 3;

impl Lab {
    /// Runs the target's smallest test file, and names a test that passed. `None` if it has none.
    pub async fn try_own_test(&self, target: &Target) -> Result<Option<String>> {
        let mut failure = None;
        for file in own_test_files(target)?.into_iter().take(FILES_TRIED) {
            let suite =
                run_suite(&self.workspace(target).await?, std::slice::from_ref(&file)).await?;
            let with = |wanted| suite.tests.iter().find(|(_, status)| **status == wanted);
            if let Some((name, _)) = with(SuiteStatus::Passed) {
                return Ok(Some(name.clone()));
            }
            if !suite.built || with(SuiteStatus::Failed).is_some() {
                failure.get_or_insert(format!(
                    "{file} does not pass in the sandbox, which has no network, no home folder and \
                     no data that git ignores. \
                     Give it what it needs with the catalog's `env` or `build_flags`, or list it in \
                     `exclude_tests`:\n{}",
                    text::clip(suite.output.trim(), 2000)
                ));
            }
        }
        failure.map_or(Ok(None), |said| Err(Failure::environment(said)))
    }

    /// Adds an empty test as a hunt would, and runs it with the catalog's `test_command`.
    pub async fn try_added_test(&self, target: &Target) -> Result<()> {
        let (file, name, code) = match target.language() {
            Language::Go => (
                "agora_smoke",
                "TestAgoraSmoke",
                &*format!(
                    "package {}\n\nimport \"testing\"\n\nfunc TestAgoraSmoke(t *testing.T) {{}}\n",
                    go_package(target)?
                ),
            ),
            Language::Rust => ("agora_smoke", "smoke", "#[test]\nfn smoke() {}\n"),
            Language::Java => (
                "AgoraSmokeTest",
                "smoke",
                "class AgoraSmokeTest {\n  @org.junit.jupiter.api.Test\n  void smoke() {}\n}\n",
            ),
            Language::Cpp => {
                ("agora_smoke", "Agora.Smoke", "#include <gtest/gtest.h>\nTEST(Agora, Smoke) {}\n")
            }
            other => return Err(Failure::usage(format!("Agora does not hunt in {other}"))),
        };
        let path = default_test_path(target, file, code);
        let test = TestFile { path, name: name.to_owned(), code: code.to_owned() };
        let run = self.run_test(target, &test, RunOptions::default()).await?;
        if run.outcome == Outcome::Passed {
            return Ok(());
        }
        Err(Failure::environment(format!(
            "an empty test at {} {}. Check the catalog's `workdir`, `test_command` and \
             `build_flags`:\n{}",
            test.path,
            run.outcome,
            text::clip(run.output.trim(), 2000)
        )))
    }
}

/// The package of the topmost Go test, since a `test_command` may expect to run beside that test.
fn go_package(target: &Target) -> Result<String> {
    let topmost = own_test_files(target)?.into_iter().min_by_key(|file| file.matches('/').count());
    let source = topmost.and_then(|file| fs::read_to_string(target.project_dir().join(file)).ok());
    Ok(source.as_deref().and_then(go::package_clause).unwrap_or("smoke").to_owned())
}

/// The files under the `workdir` that define a test, the smallest first.
fn own_test_files(target: &Target) -> Result<Vec<String>> {
    let defines_test = Regex::new(match target.language() {
        Language::Go => r"(?m)^func Test\w*\(\w+ \*testing\.T\)",
        Language::Rust => r"(?m)^\s*#\[(?:\w+::)?test\b",
        Language::Java => r"(?m)^\s*@Test\b",
        _ => r"(?m)^TEST(?:_F)?\(",
    })?;
    let dir = target.project_dir().join(target.workdir());
    let foreign = ["vendor", "third_party", "testdata", "examples", "target", "build"];
    let files =
        file_tree::list(&dir, |entry| foreign.iter().any(|name| entry.file_name() == *name))?;
    let mut found: Vec<(usize, String)> = files
        .iter()
        .filter_map(|file| file.to_str())
        .filter(|file| Language::of_path(file) == Some(target.language()))
        .filter_map(|file| {
            let source = fs::read_to_string(dir.join(file)).ok()?;
            defines_test.is_match(&source).then(|| (source.len(), join(target.workdir(), file)))
        })
        .collect();
    found.sort();
    Ok(found.into_iter().map(|(_, file)| file).collect())
}

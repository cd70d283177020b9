//! Runs an added test, or the target's own tests, through the target's toolchain.

mod formatter;
mod lint_suppression;
pub mod placement;
pub mod regression;
mod smoke;

use std::fs;
use std::time::Instant;

use anyhow::Result;

use crate::domain::{Failure, TestFile, TestRun, paths};
use crate::lab::Lab;
use crate::lab::target::Target;
use crate::lab::target::test_lines::TestLines;
use crate::lab::toolchain::{self, RawRun, RunOptions, Suite};
use crate::lab::workspace::Workspace;

impl Lab {
    /// Runs one test in a fresh workspace that holds its file and nothing else.
    pub async fn run_test(
        &self,
        target: &Target,
        test: &TestFile,
        options: RunOptions,
    ) -> Result<TestRun> {
        let started = Instant::now();
        let run = run_test_in(&self.workspace(target).await?, test, options).await?;
        Ok(TestRun { seconds: started.elapsed().as_secs_f64(), ..run })
    }
}

/// Tells the build of `test`, where the build would not find it by itself.
fn register(workspace: &Workspace, test: &TestFile) -> Result<()> {
    let Some((file, addition)) = placement::registration(workspace.target(), test) else {
        return Ok(());
    };
    workspace.write(&file, [workspace.read(&file)?, addition.into_bytes()].concat())
}

/// Adds `test` to `workspace` and runs it.
pub async fn run_test_in(
    workspace: &Workspace,
    test: &TestFile,
    options: RunOptions,
) -> Result<TestRun> {
    let started = Instant::now();
    let target = workspace.target();
    let toolchain = toolchain::of(target.language());
    let mut raw = match placement::cannot_run(target, test) {
        Some(reason) => RawRun::refused(reason),
        None => {
            let path = paths::relative_path(&test.path).unwrap_or_default();
            let test = TestFile { path, ..test.clone() };
            register(workspace, &test)?;
            toolchain.run_test(workspace, &test, options).await?
        }
    };
    if let Some(coverage) = &mut raw.coverage {
        TestLines::of(target).remove_from(coverage);
    }
    let repeats = workspace
        .output_file("repeats")
        .filter(|file| file.metadata().is_ok_and(|m| m.len() < 1024));
    let repeats = repeats.and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
    let repeats = repeats.lines().map(|code| code == "0").collect();
    let mut touched = workspace.touched();
    touched.retain(|path| !toolchain.is_build_output(path));
    Ok(TestRun {
        outcome: raw.outcome,
        cases: raw.cases,
        printed_marker: raw.printed_marker,
        output: workspace.readable(&raw.output),
        seconds: started.elapsed().as_secs_f64(),
        coverage: raw.coverage,
        touched,
        repeats,
    })
}

/// Runs the target's own tests, as the workspace now stands. `paths` are test files or
/// folders that narrow the run; none means all.
pub async fn run_suite(workspace: &Workspace, paths: &[String]) -> Result<Suite> {
    let inside = |path: &String| match paths::relative_path(path) {
        None if matches!(path.trim_end_matches('/'), "" | ".") => Ok(String::new()),
        None => Err(Failure::usage(format!("{path:?} is not a path inside the project"))),
        Some(path) => Ok(path),
    };
    let paths = paths.iter().map(inside).collect::<Result<Vec<String>>>()?;
    let mut suite =
        toolchain::of(workspace.target().language()).run_suite(workspace, &paths).await?;
    suite.output = workspace.readable(&suite.output);
    Ok(suite)
}

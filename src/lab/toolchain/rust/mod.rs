//! Cargo packages, through libtest's JSON events.

mod cargo;
mod denied_lints;
mod events;
mod panics;
mod placement;
mod suite;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;
use llvm_profparser::CoverageMapping;

use super::outcome::cut_short;
use super::subtests::ParsedCases;
use super::test_job::test_job;
use super::test_name::undefined;
use super::{BASELINE, RawRun, RunOptions, Suite, Toolchain, WarmStart};
use crate::domain::{Coverage, Language, Protocol, TestFile, paths};
use crate::lab::blocking::blocking;
use crate::lab::file_tree::write_script;
use crate::lab::host::{Host, cargo_files};
use crate::lab::process::{Env, Job, env_of};
use crate::lab::target::{BROKEN_TESTS, Install, Resolved, Target};
use crate::lab::workspace::Workspace;
use crate::syntax;
pub use denied_lints::denied_lints;
use events::TestLog;
pub use panics::frames;
use placement::Placement;
pub use placement::{test_arguments, test_folder};

const INSTRUMENT: &str = "instrument";

pub struct Rust;

fn cargo_test(target: &Target) -> Job {
    Job::new(["cargo", "test"]).args(&target.protocol().build.build_flags)
}

/// Builds the target's own crates with coverage counters, so that one cache serves every run.
fn instrumented(workspace: &Workspace, job: Job) -> Job {
    // A target that was prepared without its tests has no such cache.
    let wrapper = Some(workspace.cache().join(INSTRUMENT)).filter(|script| script.exists());
    job.env("RUSTC_WRAPPER", wrapper.unwrap_or_default().to_string_lossy())
        .env("AGORA_PROJECT", workspace.root().to_string_lossy())
        .env("AGORA_SOURCE", workspace.target().source_dir().to_string_lossy())
}

/// Empties the test files in which `job` finds errors, so that the other tests can run.
async fn builds_without_broken_tests(workspace: &Workspace, job: Job) -> Result<bool> {
    let job = job.args(["--message-format=short"]);
    // The compiler reports some errors only once those of an earlier stage are gone.
    for _ in 0..4 {
        let finished = workspace.run(job.clone()).await?;
        let errors = finished.output.lines().filter(|line| line.contains(": error"));
        let files = errors.filter_map(|line| paths::relative_path(line.split_once(':')?.0));
        let broken: BTreeSet<String> = files.filter(|file| syntax::is_test_path(file)).collect();
        if finished.succeeded() || broken.is_empty() {
            return Ok(finished.succeeded());
        }
        for file in broken {
            tracing::warn!(
                "{}: leaving out {file}, which does not build",
                workspace.target().name()
            );
            workspace.write(&file, "")?;
        }
    }
    Ok(false)
}

#[async_trait]
impl Toolchain for Rust {
    fn identify(&self, dir: &Path) -> Option<String> {
        let manifest = cargo_files::manifest(dir)?;
        let name = manifest.get("package").and_then(|package| package.get("name")?.as_str());
        Some(name.unwrap_or_default().to_owned())
    }

    fn enclosing(&self, dir: &Path) -> Option<PathBuf> {
        cargo_files::workspace_of(dir)
    }

    async fn install(&self, host: &Host) -> Result<Install> {
        cargo::install(host).await
    }

    async fn fetch(&self, host: &Host, root: &Path, _: &Protocol) -> Result<Resolved> {
        let needs = cargo::fetch(host, root).await?;
        Ok(Resolved {
            package: self.identify(host.dir()).unwrap_or_default(),
            published: None,
            needs,
        })
    }

    async fn depend_on(&self, host: &Host, name: &str, version: Option<&str>) -> Result<Resolved> {
        cargo::depend_on(host, name, version).await
    }

    /// A crate ships the lockfile of its release day, which no dependent uses and which may no
    /// longer build. The scratch project's has the versions that a finding was made with.
    fn checkout_files(&self, package: &Target) -> Vec<(&'static str, Vec<u8>)> {
        let lock = fs::read(package.project_dir().join("Cargo.lock"));
        lock.into_iter().map(|lock| ("Cargo.lock", lock)).collect()
    }

    fn env(&self, workspace: &Workspace) -> Env {
        env_of([
            ("CARGO_TARGET_DIR", &workspace.cache().join("target").to_string_lossy()),
            ("CARGO_PROFILE_DEV_DEBUG", "line-tables-only"),
            ("CARGO_PROFILE_TEST_DEBUG", "line-tables-only"),
            ("CARGO_INCREMENTAL", "0"),
            ("LLVM_PROFILE_FILE", "/dev/null"),
            ("RUSTC_WRAPPER", ""),
        ])
    }

    fn warm_start(&self) -> WarmStart {
        WarmStart::Sibling
    }

    async fn warm(&self, workspace: &Workspace) -> Result<()> {
        let target = workspace.target();
        write_script(&workspace.cache().join(INSTRUMENT), include_str!("instrument.sh"))?;
        // The cache may have come from another revision.
        let _ = fs::remove_file(workspace.cache().join(BROKEN_TESTS));
        let job = cargo_test(target).args(["--no-run"]).folder(target.workdir());
        let baseline = workspace.build(instrumented(workspace, job.clone()), BASELINE).await;
        // Publishing leaves out the sibling crates that a crate's own tests may need.
        if baseline.is_ok() || !target.project_dir().join("Cargo.toml.orig").exists() {
            return baseline;
        }
        fs::write(workspace.cache().join(BROKEN_TESTS), "")?;
        if builds_without_broken_tests(workspace, instrumented(workspace, job)).await? {
            return Ok(());
        }
        tracing::warn!("{}: the tests of this published crate do not build", target.name());
        let job = Job::new(["cargo", "build"]).args(&target.protocol().build.build_flags);
        workspace.build(instrumented(workspace, job), "the crate").await
    }

    fn default_test_path(&self, target: &Target, file_name: &str, _: &str) -> String {
        let stem = paths::slug(file_name.split('.').next().unwrap_or_default());
        paths::join(target.workdir(), &format!("tests/{stem}.rs"))
    }

    fn path_error(&self, path: &str) -> Option<String> {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let is_source = name.strip_suffix(".rs").is_some_and(|stem| !stem.contains('.'));
        (folder.is_empty() || !is_source)
            .then(|| format!("{path} is no test file: use tests/NAME.rs in a package"))
    }

    fn placement_error(&self, target: &Target, test: &TestFile) -> Option<String> {
        Placement::of(target, test).err()
    }

    /// The name may have modules before it, and a case after it: `tests::repeat::case_1`.
    fn name_error(&self, test: &TestFile) -> Option<String> {
        let steps = || test.name.split("::");
        let is_word = |step: &str| step.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let generated =
            steps().all(is_word) && steps().any(|step| syntax::macro_may_define(&test.code, step));
        undefined(Language::Rust, test, ":", |name| steps().any(|step| step == name))
            .filter(|_| !generated)
    }

    fn registration(&self, target: &Target, test: &TestFile) -> Option<(String, String)> {
        Placement::of(target, test).ok()?.registration
    }

    async fn run_suite(&self, workspace: &Workspace, paths: &[String]) -> Result<Suite> {
        suite::run(workspace, paths).await
    }

    async fn run_test(
        &self,
        workspace: &Workspace,
        test: &TestFile,
        options: RunOptions,
    ) -> Result<RawRun> {
        let (out, target) = (workspace.out(), workspace.target());
        let placement = Placement::of(target, test).map_err(anyhow::Error::msg)?;
        // It runs after the test. A test that forges the runner's lines and exits cannot name it.
        let sentinel = format!("zzzz_{:016x}", fastrand::u64(..));
        workspace.write(&test.path, format!("{}\n#[test]\nfn {sentinel}() {{}}\n", test.code))?;
        write_script(
            &out.join("agora-run"),
            concat!(include_str!("../launch.sh"), include_str!("run.sh")),
        )?;

        let usual = cargo_test(target).args(&placement.selector);
        let job = test_job(workspace, test, &placement.package, usual, options)
            .env(&cargo::runner_variable(target), "agora-run")
            .env("AGORA_OUT", out.to_string_lossy())
            .env("AGORA_TEST", &test.name)
            .env("AGORA_LAST", &sentinel)
            .env("AGORA_COVERAGE", if options.coverage { "yes" } else { "" });
        let finished = workspace.run(instrumented(workspace, job)).await?;

        let folder = workspace.root().join(&placement.package);
        let log = TestLog::parse(&finished.output, &sentinel);
        let parsed = cut_short(workspace, &finished.exit)
            .map_or_else(|| log.read(workspace, &folder, finished.succeeded()), ParsedCases::whole);
        let coverage = if options.coverage && parsed.finished {
            let workspace = workspace.clone();
            // The parser may panic on a profile that a test has damaged; that is no profile.
            blocking(move || coverage(&workspace)).await.ok()
        } else {
            None
        };
        let printed = log.printed();
        Ok(RawRun { coverage, ..parsed.into_run(Language::Rust, test, &printed, log.text) })
    }
}

pub fn coverage(workspace: &Workspace) -> Result<Coverage> {
    let left = |name: &str| workspace.output_file(name).ok_or_else(|| anyhow::anyhow!("no {name}"));
    let (profile, binaries) = (left("profile")?, [left("binary")?]);
    anyhow::ensure!(fs::metadata(&profile)?.len() < 64 << 20, "the profile is too large");
    let profile = llvm_profparser::parse(&profile)?;
    let report = CoverageMapping::new(&binaries, &profile, true)?.generate_report()?;
    let mut coverage = Coverage::default();
    for (path, result) in &report.files {
        let Some(file) = workspace.target().source_file(path, workspace.root()) else { continue };
        for (at, hits) in &result.hits {
            let [first, column, last] =
                [at.line_start, at.column_start, at.line_end].map(|n| n as u32);
            coverage.record(&file, first, column, last, *hits > 0);
        }
    }
    Ok(coverage)
}

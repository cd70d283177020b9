//! How each language resolves, builds and tests, and turns a run into an outcome.

mod cases;
mod cpp;
pub(super) mod go;
mod harness;
mod java;
mod javascript;
mod nulls;
mod python;
mod report;
pub(super) mod rust;
pub(super) mod stack;
mod suite;
mod trial;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;
use strum::IntoEnumIterator;

use super::host::Host;
use super::job::{Env, Exit, Job};
use super::target::Resolved;
use super::{Target, Workspace, tree};
use crate::domain::paths::folder_of;
use crate::domain::{
    Coverage, Failure, Language, Outcome, Protocol, TRIGGER_VARIABLE, TestCase, TestFile,
    VIOLATION_MARKER, text,
};
use crate::syntax;
pub use suite::{Suite, SuiteStatus};

/// Where a scratch project shows the published package's source.
pub const PACKAGE_FOLDER: &str = "target-src";

/// The file in a workspace's `out` that says the build is over and the test has begun.
const STARTED: &str = "started";

const ENDED_EARLY: &str = "the test process ended early, or its output contradicts its exit status";

const OWN_TESTS_ONLY: &str = "in this language Agora runs only a project's own tests";

const BASELINE: &str = "the target with its own tests (the catalog's `exclude_tests`, \
                        `build_flags` and `env` can help)";

#[derive(Debug, Clone, Copy, Default)]
pub struct RunOptions {
    /// Runs with `AGORA_TRIGGER=off`.
    pub control: bool,
    pub coverage: bool,
    /// Runs a quick failure again several times, without building again.
    pub repeat: bool,
    /// Builds so that a crash shows who supplied a null value. That is slower, and has no coverage.
    pub trace_nulls: bool,
}

/// A compiler on this machine, and what the sandbox needs to run it.
#[derive(Debug, Clone, Default)]
pub struct Install {
    pub version: String,
    pub readable: Vec<PathBuf>,
    pub bin: Vec<PathBuf>,
    pub env: Env,
}

/// What a new target's cache starts from.
pub enum WarmStart {
    Cold,
    /// The last build of another revision. Safe only if the tool rebuilds every newer file.
    Sibling,
    /// What this job compiles, once for all targets.
    StandardLibrary(Job),
}

pub struct Ran {
    pub outcome: Outcome,
    pub cases: Vec<TestCase>,
    pub printed_marker: bool,
    pub output: String,
    pub coverage: Option<Coverage>,
}

impl Ran {
    pub fn refused(reason: String) -> Self {
        let (outcome, output) = (Outcome::NotRun { reason }, String::new());
        Self { outcome, cases: Vec::new(), printed_marker: false, output, coverage: None }
    }
}

/// The defaults suit a language that needs no build, and in which Agora adds no test of its own.
#[async_trait]
pub trait Toolchain: Send + Sync {
    /// The name of the project in `dir`, if it is one of this language's.
    fn identify(&self, dir: &Path) -> Option<String>;

    /// The larger project that `dir` is a part of and cannot be built without.
    fn enclosing(&self, _dir: &Path) -> Option<PathBuf> {
        None
    }

    /// Finds the compiler that the host's folder uses, or says how to install one.
    async fn install(&self, host: &Host) -> Result<Install>;

    /// Fetches the dependencies of the checkout copied to `root`. The host is in its `workdir`.
    async fn fetch(&self, host: &Host, root: &Path, protocol: &Protocol) -> Result<Resolved>;

    /// Makes the host's folder a scratch project that depends on a published package.
    /// A bundle may already have laid its manifest and lockfile there.
    async fn depend_on(
        &self,
        _host: &Host,
        name: &str,
        _version: Option<&str>,
    ) -> Result<Resolved> {
        Err(Failure::usage(format!("unpack the source of {name}, and give its path")))
    }

    /// The files that a copy of a published package's source needs, to build as a checkout.
    fn checkout_files(&self, _package: &Target) -> Vec<(&'static str, Vec<u8>)> {
        Vec::new()
    }

    /// The variables of every command in a workspace.
    fn env(&self, _workspace: &Workspace) -> Env {
        Env::new()
    }

    fn warm_start(&self) -> WarmStart {
        WarmStart::Cold
    }

    /// Builds the target and its own tests, plain and for coverage, without running them.
    async fn warm(&self, _workspace: &Workspace) -> Result<()> {
        Ok(())
    }

    /// Whether a build may rewrite this file of the project.
    fn is_build_output(&self, _path: &str) -> bool {
        false
    }

    fn default_test_path(&self, _target: &Target, file_name: &str, _code: &str) -> String {
        file_name.to_owned()
    }

    /// Says why `path` is no test file of this language, whatever the target.
    fn misplaced(&self, _path: &str) -> Option<String> {
        Some(OWN_TESTS_ONLY.to_owned())
    }

    /// Says why `target` has no place for a new file at `test.path`.
    fn refuses(&self, _target: &Target, _test: &TestFile) -> Option<String> {
        None
    }

    /// Says why `test.name` names no test in its file. What this admits is safe in a shell command.
    fn lacks(&self, _test: &TestFile) -> Option<String> {
        Some(OWN_TESTS_ONLY.to_owned())
    }

    /// The file that must mention `test` for it to be built, and the text to append to that file.
    fn registration(&self, _target: &Target, _test: &TestFile) -> Option<(String, String)> {
        None
    }

    /// Writes `test`, which is already registered, and runs it.
    async fn run_test(
        &self,
        _workspace: &Workspace,
        _test: &TestFile,
        _options: RunOptions,
    ) -> Result<Ran> {
        Ok(Ran::refused(OWN_TESTS_ONLY.to_owned()))
    }

    /// Runs the target's own tests under `paths`, or all of them.
    async fn run_suite(&self, workspace: &Workspace, paths: &[String]) -> Result<Suite>;
}

pub fn of(language: Language) -> Result<&'static dyn Toolchain> {
    match language {
        Language::Go => Ok(&go::Go),
        Language::Rust => Ok(&rust::Rust),
        Language::Java => Ok(&java::Java),
        Language::Python => Ok(&python::Python),
        Language::JavaScript => Ok(&javascript::JavaScript),
        Language::Cpp => Ok(&cpp::Cpp),
    }
}

/// The language and the name of the project in `dir`.
pub fn detect(dir: &Path) -> Option<(Language, String)> {
    Language::iter().find_map(|language| Some((language, of(language).ok()?.identify(dir)?)))
}

/// The language of most source files in `dir`, for a project with no build file that says.
pub fn commonest_language(dir: &Path) -> Option<Language> {
    let skip = |entry: &walkdir::DirEntry| {
        let is_unreadable = entry.file_type().is_dir() && entry.path().read_dir().is_err();
        entry.depth() > 5 || entry.file_name() == ".git" || is_unreadable
    };
    let files = tree::list(dir, skip).ok()?;
    let found: Vec<Language> =
        files.iter().filter_map(|f| Language::of_path(f.to_str()?)).collect();
    let count = |language: &Language| found.iter().filter(|each| *each == language).count();
    Language::iter().max_by_key(count).filter(|_| !found.is_empty())
}

/// The job that runs `test` in `folder`: the catalog's own command, or else `usual`.
/// Its clock starts when the runner creates the file `STARTED`.
fn test_job(
    workspace: &Workspace,
    test: &TestFile,
    folder: &str,
    usual: Job,
    options: RunOptions,
) -> Job {
    let job = match &workspace.target().protocol().build.test_command {
        // `lacks` has admitted only a plain name, which no shell quoting can turn into code.
        Some(command) => {
            Job::shell(&command.replace("{test_name}", &test.name)).folder(folder_of(&test.path))
        }
        None => usual.folder(folder),
    };
    job.env(TRIGGER_VARIABLE, if options.control { "off" } else { "on" })
        .env("AGORA_REPEAT", if options.repeat { "yes" } else { "" })
        .timeout(workspace.test_timeout())
        .clock_starts_at(workspace.out().join(STARTED))
}

/// The outcome of a run that a limit ended, or that never reached its test.
fn cut_short(workspace: &Workspace, exit: &Exit) -> Option<Outcome> {
    let started = workspace.left(STARTED).is_some();
    match exit {
        Exit::Timeout => Some(Outcome::Timeout),
        Exit::Killed(reason) => Some(Outcome::Killed { reason: reason.clone() }),
        Exit::Code(0) if !started => Some(not_run("no test matched: the file was not compiled")),
        Exit::Code(_) => (!started).then_some(Outcome::BuildError),
    }
}

fn not_run(reason: &str) -> Outcome {
    Outcome::NotRun { reason: reason.to_owned() }
}

fn failed(message: &str) -> Outcome {
    Outcome::Failed { message: text::one_line(message, 500) }
}

/// A violation, if a failure's `message` holds the marker.
fn violation(message: &str) -> Option<Outcome> {
    let (_, said) = message.split_once(VIOLATION_MARKER)?;
    Some(Outcome::Violation { message: text::one_line(said, 500) })
}

/// Says why `test.name` is none of its file's tests. Beside an identifier's characters it may hold
/// `separators`, and `means` tells whether it stands for the test with a given name.
fn undefined(
    language: Language,
    test: &TestFile,
    separators: &str,
    means: impl Fn(&str) -> bool,
) -> Option<String> {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_plain =
        test.name.starts_with(word) && test.name.chars().all(|c| word(c) || separators.contains(c));
    let defined = syntax::test_names(language, &test.code);
    // A file that does not parse gets the compiler's better message. C++ is read without a parse.
    let is_broken =
        || language != Language::Cpp && syntax::first_error(language, &test.code).is_some();
    if is_plain && (defined.iter().any(|name| means(name)) || is_broken()) {
        return None;
    }
    let next = match defined[..] {
        [] => "the file defines no test".to_owned(),
        _ => format!("give one of the file's tests: {}", text::one_line(&defined.join(", "), 300)),
    };
    Some(format!("no test matched {:?}: {next}", text::one_line(&test.name, 100)))
}

pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// The nearest of `start` and the folders above it, up to `root`, that holds `file`.
fn nearest_with(root: &Path, start: &Path, file: &str) -> Option<PathBuf> {
    let mut folders = start.ancestors().take_while(|folder| folder.starts_with(root));
    folders.find(|folder| folder.join(file).is_file()).map(Path::to_owned)
}

/// Writes a shell script that a build tool will start in the place of another program.
fn write_script(path: &Path, script: &str) -> Result<()> {
    std::fs::write(path, script)?;
    Ok(std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755))?)
}

fn env_of<const N: usize>(pairs: [(&str, &str); N]) -> Env {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

//! The interface through which each language resolves dependencies, builds and runs tests.

mod build_info_store;
mod cpp;
mod detect;
pub(super) mod go;
mod java;
mod javascript;
mod null_origin;
mod outcome;
mod python;
mod runner_protocol;
pub(super) mod rust;
pub(super) mod stack;
mod subtests;
mod suite;
mod suite_report_parser;
mod test_job;
mod test_name;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;

use crate::domain::{Failure, Language, Protocol, TestFile};
use crate::lab::host::Host;
use crate::lab::process::{Env, Job};
use crate::lab::target::{Install, Resolved, Target};
use crate::lab::workspace::Workspace;
pub use detect::{commonest_language, detect};
pub use outcome::RawRun;
pub use suite::{Suite, SuiteStatus};
pub use test_job::RunOptions;

const OWN_TESTS_ONLY: &str = "in this language Agora runs only a project's own tests";

const BASELINE: &str = "the target with its own tests (the catalog's `exclude_tests`, \
                        `build_flags` and `env` can help)";

/// What a new target's cache starts from.
pub enum WarmStart {
    Cold,
    /// The last build of another revision. Safe only if the tool rebuilds every newer file.
    Sibling,
    /// What this job compiles, once for all targets.
    StandardLibrary(Job),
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
    fn path_error(&self, _path: &str) -> Option<String> {
        Some(OWN_TESTS_ONLY.to_owned())
    }

    /// Says why `target` has no place for a new file at `test.path`.
    fn placement_error(&self, _target: &Target, _test: &TestFile) -> Option<String> {
        None
    }

    /// Says why `test.name` names no test in its file. What this admits is safe in a shell command.
    fn name_error(&self, _test: &TestFile) -> Option<String> {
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
    ) -> Result<RawRun> {
        Ok(RawRun::refused(OWN_TESTS_ONLY.to_owned()))
    }

    /// Runs the target's own tests under `paths`, or all of them.
    async fn run_suite(&self, workspace: &Workspace, paths: &[String]) -> Result<Suite>;
}

pub fn of(language: Language) -> &'static dyn Toolchain {
    match language {
        Language::Go => &go::Go,
        Language::Rust => &rust::Rust,
        Language::Java => &java::Java,
        Language::Python => &python::Python,
        Language::JavaScript => &javascript::JavaScript,
        Language::Cpp => &cpp::Cpp,
    }
}

/// For a Go project with no `go.mod`: each first part of an import path, and its folder.
pub fn gopath_folders(target: &Target) -> BTreeMap<String, PathBuf> {
    match (target.language() == Language::Go).then(|| go::GoLayout::of(target)) {
        Some(layout @ go::GoLayout::Gopath(_)) => layout.imports(&target.project_dir()),
        _ => BTreeMap::new(),
    }
}

/// The module or crate under test, or the import path of a GOPATH project's `workdir`.
pub fn library_name(target: &Target) -> String {
    let workdir = target.project_dir().join(target.workdir());
    let imported = gopath_folders(target).into_values().find_map(|folder| {
        let path =
            workdir.starts_with(&folder).then(|| workdir.strip_prefix(folder.parent()?).ok())??;
        Some(path.to_string_lossy().into_owned())
    });
    imported.unwrap_or_else(|| target.package_name().to_owned())
}

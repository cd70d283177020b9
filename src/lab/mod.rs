//! The only place that starts a process. Each part imports only those listed before it:
//!
//! - `blocking`: slow work off the runtime's threads.
//! - `file_tree`, `scratch`, `cache`: folders on disk, short-lived ones, and the cache of built ones.
//! - `process`: starts a command and enforces its limits.
//! - `sandbox`: what a confined command may see and write.
//! - `host`: commands and settings outside the sandbox.
//! - `target`: a prepared target, as plain data.
//! - `workspace`: a disposable view of a target, in which commands run.
//! - `checkout`: which of a user's files a build gets.
//! - `toolchain`: how each language resolves, builds and tests.
//! - `prepare`: turns a TARGET argument into a target, and opens its workspaces.
//! - `testing`: adds a test to a workspace and runs it.
//! - `container`, `fuzz`, `line_counters`: container images, fuzz engines, and a program's coverage.

mod blocking;
mod cache;
mod checkout;
mod container;
mod file_tree;
pub mod fuzz;
mod host;
pub mod line_counters;
mod prepare;
mod process;
mod sandbox;
mod scratch;
mod target;
mod testing;
mod toolchain;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use nix::sys::resource::{Resource, setrlimit};
use tokio::sync::Semaphore;

use crate::config::Settings;
use crate::domain::digest;
use host::Host;
use sandbox::Sandbox;

pub use cache::{Cache, CachedItem};
pub use container::ContainerEngine;
pub use file_tree::write as write_file;
#[cfg(feature = "fleet")]
pub use prepare::fleet_archive::{ArchiveOrigin, UnpackedTarget};
pub use prepare::{Changes, GitHistory, Program, TARGET_FORMS, TargetSpec, WorkingCopy};
pub use process::{Finished, Job, ProcessExit, Server, ServerHandle};
pub use sandbox::supervisor::run_if_asked as supervise_if_asked;
pub use target::{PACKAGE_FOLDER, Target, without_package_folder};
pub use testing::placement::{cannot_add, cannot_run, default_test_path, misnamed, registration};
pub use testing::regression::{go_test_package, regression_test_path, test_command};
pub use testing::{run_suite, run_test_in};
pub use toolchain::{RunOptions, Suite, SuiteStatus, gopath_folders, library_name};
pub use workspace::Workspace;

#[derive(Clone)]
pub struct Lab {
    settings: Arc<Settings>,
    sandbox: Sandbox,
    cache: Cache,
    /// Builds and tests take turns on the cores, so that load cannot pass for a timeout.
    cores: Arc<Semaphore>,
    /// Whether a build goes on when its caller stops waiting.
    finishes_builds: bool,
}

impl Lab {
    /// With `confined` false, commands run bare.
    pub async fn open(settings: &Settings, confined: bool) -> Result<Self> {
        // Children inherit this, and crashing is their job.
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
        let cache = Cache::open(&settings.cache_dir)?;
        let sandbox =
            if confined { Sandbox::choose(settings, &cache).await? } else { Sandbox::Bare };
        let cores = Arc::new(Semaphore::new(std::thread::available_parallelism()?.get()));
        Ok(Self {
            settings: Arc::new(settings.clone()),
            sandbox,
            cache,
            cores,
            finishes_builds: false,
        })
    }

    /// For callers that may give up on a long build and ask again. The process's end still ends it.
    #[must_use]
    pub fn finishing_builds(self) -> Self {
        Self { finishes_builds: true, ..self }
    }

    async fn run_build<T: Send + 'static>(
        &self,
        build: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        if self.finishes_builds { tokio::spawn(build).await? } else { Box::pin(build).await }
    }

    pub fn sandbox_name(&self) -> &'static str {
        self.sandbox.name()
    }

    pub fn has_sandbox(&self) -> bool {
        !matches!(self.sandbox, Sandbox::Bare)
    }

    /// What the sandbox in use gives up, and how to get it back.
    pub fn sandbox_weakness(&self) -> Option<String> {
        self.sandbox.weakness()
    }

    /// Puts a program's input where a command of the user's can read it later.
    pub fn keep_input(&self, bytes: &[u8]) -> Result<PathBuf> {
        let name = format!("{}/{:.16}", cache::KEPT_INPUTS, digest([bytes]));
        file_tree::write(self.cache.root(), &name, bytes)?;
        Ok(self.cache.root().join(name))
    }

    fn host(&self) -> Host {
        let dir = self.cache.root().to_owned();
        Host {
            cache: dir.clone(),
            dir,
            env: process::Env::new(),
            timeout: self.settings.build_timeout,
            sandbox: self.sandbox.clone(),
            foreign: false,
            build_flags: Vec::new(),
        }
    }
}

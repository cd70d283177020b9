//! The only place that starts a process: targets, their disposable workspaces, the sandbox and
//! the toolchains.

mod cache;
mod capture;
mod checkout;
mod container;
mod copy;
mod family;
mod flags;
mod format;
pub mod fuzz;
mod git;
mod host;
mod job;
mod lints;
#[cfg(feature = "fleet")]
mod parcel;
mod prepare;
mod process;
mod sandbox;
mod spec;
mod target;
mod test_code;
mod toolchain;
mod tree;
mod workspace;

use std::sync::Arc;

use anyhow::Result;
use nix::sys::resource::{Resource, setrlimit};
use tokio::sync::Semaphore;

use crate::config::Settings;
use crate::domain::{Language, TestFile, TestRun};
use cache::Cache;
use host::Host;
use sandbox::Sandbox;

pub use container::Engine;
pub use copy::Draft;
pub use git::Changes;
pub use job::{Exit, Finished, Job};
#[cfg(feature = "fleet")]
pub use parcel::{Sender, Unpacked};
pub use prepare::Program;
pub use process::ServerHandle;
pub use sandbox::supervisor::run_if_asked as supervise_if_asked;
pub use spec::TargetSpec;
pub use target::{Target, misnamed};
pub use toolchain::{PACKAGE_FOLDER, RunOptions, Suite, SuiteStatus};
pub use workspace::Workspace;

#[derive(Clone)]
pub struct Lab {
    settings: Arc<Settings>,
    sandbox: Sandbox,
    cache: Cache,
    /// Builds and tests take turns on the cores, so that load cannot pass for a timeout.
    cores: Arc<Semaphore>,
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
        Ok(Self { settings: Arc::new(settings.clone()), sandbox, cache, cores })
    }

    pub fn sandbox_name(&self) -> &'static str {
        self.sandbox.name()
    }

    /// What the sandbox in use gives up, and how to get it back.
    pub fn sandbox_weakness(&self) -> Option<String> {
        self.sandbox.weakness()
    }

    /// The compiler's version line, or how to install it.
    pub async fn toolchain_version(&self, language: Language) -> Result<String> {
        let install = toolchain::of(language)?.install(&self.host()).await?;
        Ok(install.version)
    }

    /// Runs one test in a fresh workspace that holds its file and nothing else.
    pub async fn run_test(
        &self,
        target: &Target,
        test: &TestFile,
        options: RunOptions,
    ) -> Result<TestRun> {
        let started = std::time::Instant::now();
        let run = self.workspace(target).await?.run_test(test, options).await?;
        Ok(TestRun { seconds: started.elapsed().as_secs_f64(), ..run })
    }

    fn host(&self) -> Host {
        let dir = self.cache.root().to_owned();
        Host {
            cache: dir.clone(),
            dir,
            env: job::Env::new(),
            timeout: self.settings.build_timeout,
            sandbox: self.sandbox.clone(),
            foreign: false,
            build_flags: Vec::new(),
        }
    }
}

/// Runs slow file work off the runtime's own threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

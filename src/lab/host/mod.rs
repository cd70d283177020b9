//! Commands that run outside the sandbox, with the network and the user's registry settings.
//!
//! Only Agora's own commands run here, and only before any generated code exists.

pub mod cargo_files;
pub mod flags;
pub mod git;

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::domain::{Failure, text};
use crate::lab::process::{self, Env, Job, Limits};
use crate::lab::sandbox::{Policy, Sandbox};

const MAX_STDOUT_BYTES: u64 = 64 << 20;
/// A git hook has these set, and they would turn every git command to the hook's repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

#[derive(Debug, Clone)]
pub struct Host {
    pub dir: PathBuf,
    /// The cache's top folder.
    pub cache: PathBuf,
    pub env: Env,
    pub timeout: Duration,
    pub sandbox: Sandbox,
    /// Whether the project came out of a bundle, which anyone may have written.
    pub foreign: bool,
    /// The catalog's, which may name further dependencies.
    pub build_flags: Vec<String>,
}

impl Host {
    /// The folder that commands run in.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.to_owned(), ..self.clone() }
    }

    /// The command's standard output. Any other end than success is an error that quotes it.
    pub async fn run(&self, job: Job) -> Result<String> {
        self.run_in(&Sandbox::Bare, Policy { tmp: std::env::temp_dir(), ..Policy::default() }, job)
            .await
    }

    /// For a tool that cannot resolve dependencies without running the project's build script: it
    /// has the network, but only the files in `policy`. A bundle's script gets no user's variables.
    pub async fn run_confined(&self, mut policy: Policy, job: Job) -> Result<String> {
        let tmp = tempfile::tempdir()?;
        (policy.network, policy.tmp) = (true, tmp.path().to_owned());
        policy.readable.push("/etc/resolv.conf".into());
        self.run_in(&self.sandbox, policy, job).await
    }

    fn command(&self, sandbox: &Sandbox, policy: &Policy, job: &Job) -> (Command, Limits) {
        let withheld = |name: &str| {
            crate::config::KEY_VARIABLES.contains(&name)
                || REPOSITORY_VARIABLES.contains(&name)
                || (policy.network && (name == "TMPDIR" || (self.foreign && name != "PATH")))
        };
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let users = inherited.chain(self.env.clone()).filter(|(name, _)| !withheld(name));
        let env: Env = users.chain(job.env.clone()).collect();
        let command = sandbox.command(policy, &job.argv, &self.dir.join(&job.folder), &env);
        (command, Limits { timeout: job.timeout.or(Some(self.timeout)), ..Limits::default() })
    }

    async fn run_in(&self, sandbox: &Sandbox, policy: Policy, job: Job) -> Result<String> {
        let (command, limits) = self.command(sandbox, &policy, &job);
        tracing::debug!("running {:?} in {}", job.argv, self.dir.display());
        let mut stdout = tempfile::tempfile()?;
        let finished = process::run(command, limits, Some(stdout.try_clone()?.into())).await?;
        let mut bytes = Vec::new();
        stdout.rewind()?;
        stdout.take(MAX_STDOUT_BYTES).read_to_end(&mut bytes)?;
        let printed = String::from_utf8_lossy(&bytes).into_owned();
        if finished.succeeded() {
            return Ok(printed);
        }
        let said = if finished.output.trim().is_empty() { &printed } else { &finished.output };
        Err(Failure::environment(format!(
            "`{}` failed ({}):\n{}",
            text::one_line(&job.argv.join(" "), 200),
            finished.exit,
            text::clip(said.trim(), 3000)
        )))
    }
}

/// Like `process::which`, but a missing program is an error that says how to `install` it.
pub fn require(program: &str, install: &str) -> Result<PathBuf> {
    process::which(program)
        .ok_or_else(|| Failure::environment(format!("`{program}` is not on the PATH. {install}")))
}

//! Containers without a network, through the `docker` or the `podman` command.

use std::time::Duration;

use anyhow::{Context, Result};

use super::copy::Draft;
use super::host::{self, Host};
use super::{Exit, Finished, Job, Lab};
use crate::domain::{Failure, text};

const ENGINES: [&str; 2] = ["docker", "podman"];
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);

/// It is removed when dropped. If Agora is killed, it ends by itself and the engine removes it.
pub struct Container {
    lab: Lab,
    host: Host,
    engine: &'static str,
    name: String,
}

impl Lab {
    /// Starts `image`, which is pulled if need be, for commands that take up to `lifetime` in all.
    pub async fn container(&self, image: &str, lifetime: Duration) -> Result<Container> {
        let engine = ENGINES.into_iter().find(|name| host::which(name).is_some()).ok_or_else(|| {
            Failure::environment(
                "neither `docker` nor `podman` is on the PATH. Install one, or give a checkout with --repo",
            )
        })?;
        let name = format!("agora-{:016x}", fastrand::u64(..));
        // It exists before the start, so that a start that is cut short is cleaned up too.
        let container = Container { lab: self.clone(), host: self.host(), engine, name };
        let memory = format!("{}m", self.settings.test_memory_mb);
        let seconds = lifetime.saturating_add(self.settings.build_timeout).as_secs().to_string();
        let start = Job::new([engine, "run", "--detach", "--rm", "--name", &container.name])
            .args(["--network", "none", "--security-opt", "no-new-privileges"])
            .args(["--memory", &memory, "--pids-limit", "8192", "--stop-timeout", "0"])
            .args(["--entrypoint", "sleep", image, &seconds]);
        container
            .host
            .run(start)
            .await
            .with_context(|| format!("cannot start the image {image}"))?;
        Ok(container)
    }
}

impl Container {
    /// Runs a shell `script`, whose `$1`, `$2`… are `arguments`.
    pub async fn run(
        &self,
        script: &str,
        arguments: &[&str],
        timeout: Duration,
    ) -> Result<Finished> {
        let job = Job::new([self.engine, "exec", &self.name, "sh", "-c", script, "sh"]);
        let finished =
            self.host.watch(job.args(arguments.iter().copied()).timeout(timeout)).await?;
        if finished.exit == Exit::Code(125) {
            let said = text::one_line(&finished.output, 500);
            return Err(Failure::environment(format!("`{} exec` failed: {said}", self.engine)));
        }
        Ok(finished)
    }

    pub async fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let scratch = self.lab.cache.scratch()?;
        let file = scratch.path().join("file");
        std::fs::write(&file, bytes)?;
        let to = format!("{}:{path}", self.name);
        self.host.run(Job::new([self.engine, "cp", &file.to_string_lossy(), &to])).await.map(drop)
    }

    /// A copy of what the container's `folder` holds.
    pub async fn draft(&self, folder: &str) -> Result<Draft> {
        let draft = Draft(self.lab.cache.scratch()?);
        let from = format!("{}:{folder}/.", self.name);
        self.host.run(Job::new([self.engine, "cp", &from, &draft.dir().to_string_lossy()])).await?;
        Ok(draft)
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let remove = Job::new([self.engine, "rm", "--force", "--volumes", &self.name]);
        // A task could be dropped at shutdown, so this waits, also when the work was interrupted.
        let removed = tokio::task::block_in_place(|| {
            tokio::runtime::Handle::current()
                .block_on(self.host.run(remove.timeout(REMOVAL_TIMEOUT)))
        });
        if let Err(error) = removed {
            tracing::warn!(
                "cannot remove the container {}, if it ever started: {error:#}",
                self.name
            );
        }
    }
}

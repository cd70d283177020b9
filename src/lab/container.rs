//! Containers without a network, through the `docker` or the `podman` command.

use std::fs::{self, File, Permissions};
use std::io::Seek;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::domain::{Failure, text};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::file_tree;
use crate::lab::prepare::WorkingCopy;
use crate::lab::process::{self, Finished, Limits, ProcessExit};

const ENGINES: [ContainerEngine; 2] = [ContainerEngine("docker"), ContainerEngine("podman")];
/// For what an engine does without an image to pull or a project to copy.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
pub struct ContainerEngine(&'static str);

impl ContainerEngine {
    /// The first that has `image`, else the first that works: a `docker` on the `PATH` may be a
    /// client with no daemon.
    pub async fn choose(image: &str) -> Result<Self> {
        let installed: Vec<Self> =
            ENGINES.into_iter().filter(|engine| process::which(engine.0).is_some()).collect();
        if installed.len() > 1 {
            for question in [&["image", "inspect", image][..], &["info"]] {
                for engine in &installed {
                    if engine.watch(question, PROMPT_TIMEOUT, None).await?.succeeded() {
                        return Ok(*engine);
                    }
                }
            }
        }
        installed.first().copied().ok_or_else(|| {
            Failure::environment(
                "neither `docker` nor `podman` is on the PATH. Install one, or give a checkout with --repo",
            )
        })
    }

    /// No supervisor stands over an engine's command, since it would kill what that leaves behind.
    /// Podman has no daemon, so its running container is just such a process.
    async fn watch(
        self,
        arguments: &[&str],
        timeout: Duration,
        stdout: Option<Stdio>,
    ) -> Result<Finished> {
        let mut command = Command::new(self.0);
        let is_key = |name: &std::ffi::OsStr| name.as_encoded_bytes().ends_with(b"_API_KEY");
        let without_keys = std::env::vars_os().filter(|(name, _)| !is_key(name));
        command.args(arguments).env_clear().envs(without_keys);
        process::run(command, Limits { timeout: Some(timeout), ..Limits::default() }, stdout).await
    }

    /// Any other end than success is an error that quotes the engine.
    async fn run(self, arguments: &[&str], timeout: Duration, stdout: Option<Stdio>) -> Result<()> {
        let finished = self.watch(arguments, timeout, stdout).await?;
        if finished.succeeded() { Ok(()) } else { Err(self.failure(arguments[0], &finished)) }
    }

    fn failure(self, verb: &str, Finished { exit, output, .. }: &Finished) -> anyhow::Error {
        let said = text::clip(output.trim(), 3000);
        Failure::environment(format!("`{} {verb}` failed ({exit}):\n{said}", self.0))
    }
}

/// It is removed when dropped. If Agora is killed, it ends by itself and the engine removes it.
pub struct Container {
    lab: Lab,
    engine: ContainerEngine,
    name: String,
}

impl Lab {
    /// Starts `image`, which is pulled if need be, for commands that take up to `lifetime` in all.
    pub async fn container(
        &self,
        engine: ContainerEngine,
        image: &str,
        lifetime: Duration,
    ) -> Result<Container> {
        let name = format!("agora-{:016x}", fastrand::u64(..));
        // It exists before the start, so that a start that is cut short is cleaned up too.
        let container = Container { lab: self.clone(), engine, name };
        let memory = format!("{}m", self.settings.test_memory_mb);
        let seconds = lifetime.saturating_add(self.settings.build_timeout).as_secs().to_string();
        let mut start = vec!["run", "--detach", "--rm", "--name", &container.name];
        start.extend(["--network", "none", "--security-opt", "no-new-privileges"]);
        start.extend(["--memory", &memory, "--pids-limit", "8192", "--stop-timeout", "0"]);
        // Podman would hand the container the user's proxy addresses, and the passwords in them.
        start.extend((engine.0 == "podman").then_some("--http-proxy=false"));
        start.extend(["--entrypoint", "sleep", image, &seconds]);
        let started = engine.run(&start, self.settings.build_timeout, None).await;
        started.with_context(|| format!("cannot start the image {image}"))?;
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
        let exec = [&["exec", &self.name, "sh", "-c", script, "sh"], arguments].concat();
        let finished = self.engine.watch(&exec, timeout, None).await?;
        if finished.exit == ProcessExit::Code(125) {
            return Err(self.engine.failure("exec", &finished));
        }
        Ok(finished)
    }

    pub async fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let scratch = self.lab.cache.scratch()?;
        let file = scratch.path().join("file");
        fs::write(&file, bytes)?;
        // The image's user need not be the one who owns the copy.
        fs::set_permissions(&file, Permissions::from_mode(0o644))?;
        self.copy(&file.to_string_lossy(), &format!("{}:{path}", self.name), None).await
    }

    /// A copy of what the container's `folder` holds.
    pub async fn copy_source(&self, folder: &str) -> Result<WorkingCopy> {
        let from = format!("{}:{folder}/.", self.name);
        let mut copy = WorkingCopy(self.lab.cache.scratch()?);
        // Docker does not unpack a link that leads out of the folder, but it does pack one.
        if self.copy(&from, &copy.dir().to_string_lossy(), None).await.is_err() {
            copy = WorkingCopy(self.lab.cache.scratch()?);
            let mut archive = tempfile::tempfile_in(copy.dir())?;
            self.copy(&from, "-", Some(archive.try_clone()?.into())).await?;
            archive.rewind()?;
            let to = copy.dir().to_owned();
            blocking(move || unpack(archive, &to)).await?;
        }
        let (dir, folder) = (copy.dir().to_owned(), folder.to_owned());
        blocking(move || move_links(&dir, &folder)).await?;
        Ok(copy)
    }

    async fn copy(&self, from: &str, to: &str, stdout: Option<Stdio>) -> Result<()> {
        self.engine.run(&["cp", from, to], self.lab.settings.build_timeout, stdout).await
    }
}

/// The crate writes nothing outside `to`, by name or through a link.
fn unpack(archive: File, to: &Path) -> Result<()> {
    tar::Archive::new(archive).unpack(to).context("cannot unpack the image's project")
}

/// An absolute link in `copy` named a place in the image. One into the project's `folder` is
/// pointed at the copy, and any other goes, since here it would name one of the user's files.
fn move_links(copy: &Path, folder: &str) -> Result<()> {
    for file in file_tree::list(copy, |_| false)? {
        let link = copy.join(file);
        // In a read-only folder it stays, and agents still read nothing outside the copy.
        if let Some(target) = fs::read_link(&link).ok().filter(|target| target.is_absolute())
            && fs::remove_file(&link).is_ok()
            && let Ok(inside) = target.strip_prefix(folder)
        {
            std::os::unix::fs::symlink(copy.join(inside), link)?;
        }
    }
    Ok(())
}

impl Drop for Container {
    fn drop(&mut self) {
        let remove = ["rm", "--force", "--volumes", &self.name];
        // A task could be dropped at shutdown, so this waits, also when the work was interrupted.
        let removed = tokio::task::block_in_place(|| {
            tokio::runtime::Handle::current().block_on(self.engine.run(
                &remove,
                PROMPT_TIMEOUT,
                None,
            ))
        });
        if let Err(error) = removed {
            tracing::warn!(
                "cannot remove the container {}, if it ever started: {error:#}",
                self.name
            );
        }
    }
}

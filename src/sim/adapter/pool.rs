//! The processes of an adapter in the sandbox, with a watchdog. It reports one that crashes, hangs
//! or breaks the wire format.

use std::io::{BufReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::connection::{AdapterConnection, AdapterError, AdapterProcess, Launcher, WaitTimer};
use crate::domain::mutex::locked;
use crate::domain::{Failure, text};
use crate::lab::{Job, Server, ServerHandle, Workspace};

/// A batch is sized to take a fraction of a second, so an adapter that takes this long has hung.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const REPLY_TIMEOUT_ONCE_STOPPED: Duration = Duration::from_secs(2);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

struct SandboxLauncher {
    workspace: Workspace,
    job: Job,
    package: String,
    runtime: Handle,
    /// `None` once they have been killed, after which no more are started.
    running: Mutex<Option<Vec<Weak<ServerHandle>>>>,
}

impl SandboxLauncher {
    fn running(&self) -> MutexGuard<'_, Option<Vec<Weak<ServerHandle>>>> {
        locked(&self.running)
    }

    fn kill_all(&self) {
        let running = self.running().take().unwrap_or_default();
        running.iter().filter_map(Weak::upgrade).for_each(|process| process.kill());
    }
}

impl Launcher for SandboxLauncher {
    fn launch(&self) -> Result<AdapterProcess> {
        // A sandbox ends with the thread that started it, so that must be one of the runtime's.
        let (workspace, job) = (self.workspace.clone(), self.job.clone());
        let serving = self.runtime.spawn(async move { workspace.serve(job).await });
        let Server { stdin, stdout, handle } = self.runtime.block_on(serving)??;
        let handle = Arc::new(handle);
        let mut running = self.running();
        let running = running.as_mut().context("it was stopped")?;
        running.retain(|process| process.strong_count() > 0);
        running.push(Arc::downgrade(&handle));
        let output: Box<dyn Read + Send> = Box::new(stdout);
        Ok(AdapterProcess {
            input: Box::new(stdin),
            output: BufReader::with_capacity(1 << 16, output),
            end: Box::new(move || handle.end()),
        })
    }

    fn package(&self) -> &str {
        &self.package
    }
}

/// Dropping it ends the processes.
pub struct AdapterPool {
    launcher: Arc<SandboxLauncher>,
    waits: Vec<WaitTimer>,
}

impl Drop for AdapterPool {
    fn drop(&mut self) {
        self.launcher.kill_all();
    }
}

impl AdapterPool {
    /// `package` is the library's, in which a death is a finding.
    pub fn new(workspace: &Workspace, job: &Job, package: String, size: usize) -> Self {
        let launcher = SandboxLauncher {
            workspace: workspace.clone(),
            job: job.clone(),
            package,
            runtime: Handle::current(),
            running: Mutex::new(Some(Vec::new())),
        };
        Self {
            launcher: Arc::new(launcher),
            waits: (0..size).map(|_| WaitTimer::default()).collect(),
        }
    }

    /// Runs blocking `work` over the connections. `state` comes back even if an adapter failed,
    /// beside the error, so that partial results are not lost.
    pub async fn work<T: Send + 'static>(
        self,
        stop: &CancellationToken,
        mut state: T,
        work: impl FnOnce(Vec<AdapterConnection>, &mut T) -> Result<()> + Send + 'static,
    ) -> Result<(T, Result<()>)> {
        let (launcher, waits) = (Arc::clone(&self.launcher), self.waits.clone());
        let mut task = tokio::task::spawn_blocking(move || {
            let open = |wait| AdapterConnection::open(launcher.clone(), wait);
            let connections: Result<Vec<_>> = waits.into_iter().map(open).collect();
            let result = connections.and_then(|connections| work(connections, &mut state));
            (state, result)
        });
        let limit = self.launcher.workspace.test_timeout().min(REPLY_TIMEOUT);
        let mut hung = false;
        let (state, result) = loop {
            if let Ok(done) = tokio::time::timeout(WATCH_INTERVAL, &mut task).await {
                break done?;
            }
            let limit = if stop.is_cancelled() { REPLY_TIMEOUT_ONCE_STOPPED } else { limit };
            if self.waits.iter().any(|wait| wait.exceeds(limit)) {
                hung = true;
                self.launcher.kill_all();
            }
        };
        let Some(error) = result.err().filter(|_| !stop.is_cancelled()) else {
            return Ok((state, Ok(())));
        };
        let cause =
            if hung { format!("it hung for {} s", limit.as_secs()) } else { format!("{error:#}") };
        let stderr = error.downcast_ref::<AdapterError>().map_or("", |error| &error.stderr);
        Ok((state, Err(self.failure(&cause, stderr))))
    }

    fn failure(&self, cause: &str, stderr: &str) -> anyhow::Error {
        let workspace = &self.launcher.workspace;
        let stderr = text::clip(workspace.readable(stderr).trim(), 2000);
        let stderr = if stderr.is_empty() { stderr } else { format!("\nIt said:\n{stderr}") };
        Failure::environment(format!(
            "the simulator's adapter for {} failed: {}. This is no finding. Check the adapter \
             against docs/adapters.md, and that the library passes its own tests{stderr}",
            workspace.target().name(),
            text::one_line(cause, 500)
        ))
    }
}

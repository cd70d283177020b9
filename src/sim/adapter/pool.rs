//! A pool of adapter processes, with a watchdog. It reports one that crashes, hangs or breaks the
//! wire format.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::connection::{AdapterConnection, WaitTimer};
use crate::domain::{Failure, text};
use crate::lab::{Job, ServerHandle, Workspace};
use crate::sim::check::panic_site::LibrarySource;

/// A batch takes milliseconds, so an adapter that takes this long has hung.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const REPLY_TIMEOUT_ONCE_STOPPED: Duration = Duration::from_secs(2);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Dropping it ends the processes.
pub struct AdapterPool {
    workspace: Workspace,
    connections: Vec<AdapterConnection>,
    processes: Vec<(ServerHandle, WaitTimer)>,
}

impl AdapterPool {
    pub async fn start(
        workspace: &Workspace,
        job: &Job,
        library: &Arc<LibrarySource>,
        size: usize,
    ) -> Result<Self> {
        let mut pool =
            Self { workspace: workspace.clone(), connections: Vec::new(), processes: Vec::new() };
        for _ in 0..size {
            let server = workspace.serve(job.clone()).await?;
            let connection = AdapterConnection::new(
                Box::new(server.stdin),
                Box::new(server.stdout),
                Arc::clone(library),
            );
            pool.processes.push((server.handle, connection.wait.clone()));
            pool.connections.push(connection);
        }
        Ok(pool)
    }

    /// Runs blocking `work` over the connections. Its output comes back even if an adapter failed,
    /// beside the error, so that partial results are not lost.
    pub async fn work<T: Send + 'static>(
        mut self,
        stop: &CancellationToken,
        work: impl FnOnce(&mut [AdapterConnection]) -> (T, Result<()>) + Send + 'static,
    ) -> Result<(T, Result<()>)> {
        let mut connections = std::mem::take(&mut self.connections);
        let mut task = tokio::task::spawn_blocking(move || work(&mut connections));
        let limit = self.workspace.test_timeout().min(REPLY_TIMEOUT);
        let mut hung = false;
        let (output, result) = loop {
            if let Ok(done) = tokio::time::timeout(WATCH_INTERVAL, &mut task).await {
                break done?;
            }
            let limit = if stop.is_cancelled() { REPLY_TIMEOUT_ONCE_STOPPED } else { limit };
            if self.processes.iter().any(|(_, wait)| wait.exceeds(limit)) {
                hung = true;
                self.processes.iter().for_each(|(process, _)| process.kill());
            }
        };
        let cause = match result {
            Err(_) if hung && !stop.is_cancelled() => format!("it hung for {} s", limit.as_secs()),
            Err(error) if !stop.is_cancelled() => format!("{error:#}"),
            _ => return Ok((output, Ok(()))),
        };
        Ok((output, Err(self.failure(&cause).await)))
    }

    async fn failure(self, cause: &str) -> anyhow::Error {
        // The end of the adapter's stderr may still be in the pipe.
        tokio::time::sleep(2 * WATCH_INTERVAL).await;
        let stderr =
            self.processes.iter().map(|(process, _)| process.stderr()).max_by_key(String::len);
        let stderr = text::clip(self.workspace.readable(&stderr.unwrap_or_default()).trim(), 2000);
        let stderr = if stderr.is_empty() { stderr } else { format!("\nIt said:\n{stderr}") };
        Failure::environment(format!(
            "the simulator's adapter for {} failed: {cause}. This is no finding. Check the adapter \
             against docs/adapters.md, and that the library passes its own tests{stderr}",
            self.workspace.target().name()
        ))
    }
}

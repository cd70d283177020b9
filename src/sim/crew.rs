//! Running adapters, and the clear error when one crashes, hangs or talks nonsense.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::library::Library;
use super::link::{Link, Wait};
use crate::domain::{Failure, text};
use crate::lab::{Job, ServerHandle, Workspace};

/// A batch takes milliseconds.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const SILENCE_ONCE_STOPPED: Duration = Duration::from_secs(2);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Dropping it ends the processes.
pub struct Crew {
    workspace: Workspace,
    links: Vec<Link>,
    processes: Vec<(ServerHandle, Wait)>,
}

impl Crew {
    pub async fn start(
        workspace: &Workspace,
        job: &Job,
        library: &Arc<Library>,
        size: usize,
    ) -> Result<Self> {
        let mut crew =
            Self { workspace: workspace.clone(), links: Vec::new(), processes: Vec::new() };
        for _ in 0..size {
            let server = workspace.serve(job.clone()).await?;
            let link =
                Link::new(Box::new(server.stdin), Box::new(server.stdout), Arc::clone(library));
            crew.processes.push((server.handle, link.wait.clone()));
            crew.links.push(link);
        }
        Ok(crew)
    }

    /// Runs blocking `work` over the links. It gives what it achieved, and how it ended.
    pub async fn work<T: Send + 'static>(
        mut self,
        stop: &CancellationToken,
        work: impl FnOnce(&mut [Link]) -> (T, Result<()>) + Send + 'static,
    ) -> Result<(T, Result<()>)> {
        let mut links = std::mem::take(&mut self.links);
        let mut task = tokio::task::spawn_blocking(move || work(&mut links));
        let limit = self.workspace.test_timeout().min(MAX_SILENCE);
        let mut hung = false;
        let (achieved, ending) = loop {
            if let Ok(done) = tokio::time::timeout(WATCH_INTERVAL, &mut task).await {
                break done?;
            }
            let limit = if stop.is_cancelled() { SILENCE_ONCE_STOPPED } else { limit };
            if self.processes.iter().any(|(_, wait)| wait.exceeds(limit)) {
                hung = true;
                self.processes.iter().for_each(|(process, _)| process.kill());
            }
        };
        let cause = match ending {
            Err(_) if hung && !stop.is_cancelled() => format!("it hung for {} s", limit.as_secs()),
            Err(error) if !stop.is_cancelled() => format!("{error:#}"),
            _ => return Ok((achieved, Ok(()))),
        };
        Ok((achieved, Err(self.failure(&cause).await)))
    }

    async fn failure(self, cause: &str) -> anyhow::Error {
        // Its last words may still be in the pipe.
        tokio::time::sleep(2 * WATCH_INTERVAL).await;
        let said =
            self.processes.iter().map(|(process, _)| process.stderr()).max_by_key(String::len);
        let said = text::clip(self.workspace.readable(&said.unwrap_or_default()).trim(), 2000);
        let said = if said.is_empty() { said } else { format!("\nIt said:\n{said}") };
        Failure::environment(format!(
            "the simulator's adapter for {} failed: {cause}. This is no finding. Check the adapter \
             against docs/adapters.md, and that the library passes its own tests{said}",
            self.workspace.target().name()
        ))
    }
}

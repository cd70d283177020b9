//! Runs slow file work off the runtime's own threads.

use anyhow::Result;

/// `work` must start no process: see `process`.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

//! Turns Ctrl+C, SIGTERM and a closed terminal into a request to stop.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Exit;

/// The first signal asks the work to save its state. A second Ctrl+C or SIGTERM exits at once, and
/// the children die with their parent.
pub fn stop_token() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let asked = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if asked.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            asked.cancel();
            tracing::info!("stopping; press Ctrl+C again to quit at once");
        }
    });
    // A closing terminal may send two, one from the kernel and one from the shell.
    if !is_ignored(SignalKind::hangup()) {
        let (mut hangup, asked) = (signal(SignalKind::hangup())?, stop.clone());
        tokio::spawn(async move {
            hangup.recv().await;
            asked.cancel();
        });
    }
    Ok(stop)
}

/// Under `nohup` a run must outlive its terminal, and a handler would undo that.
fn is_ignored(signal: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal.as_raw_value() - 1) & 1 == 1)
}

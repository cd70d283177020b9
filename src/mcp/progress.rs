//! Tells a client that asked for it what a long call is doing.

use std::convert::Infallible;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;

use crate::domain::Progress;

const INTERVAL: Duration = Duration::from_secs(2);

/// Notifies even while the stage stays the same, since some clients time out on silence.
pub async fn notify(request: &RequestContext<RoleServer>, progress: &Progress) -> Infallible {
    let Some(token) = request.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let mut elapsed = Duration::ZERO;
    loop {
        tokio::time::sleep(INTERVAL).await;
        elapsed += INTERVAL;
        let stages = progress.rows().into_iter().map(|(target, row)| match row.schedules {
            0 => format!("{target}: {}", row.stage),
            count => format!("{target}: {}, {count} schedules", row.stage),
        });
        let note = ProgressNotificationParam::new(token.clone(), elapsed.as_secs_f64());
        let message = stages.collect::<Vec<String>>().join("; ");
        // A client that has gone cancels the call.
        let _ = request.peer.notify_progress(note.with_message(message)).await;
    }
}

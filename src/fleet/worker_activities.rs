//! The Temporal activity that a worker serves: it takes a slot, starts an attempt and sends heartbeats.

use std::sync::Arc;
use std::time::Duration;

use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use super::coordinator_client::{CoordinatorClient, CoordinatorTimeout, JobClosed};
use super::messages::JobRef;
use super::worker_attempt::{AttemptEnd, WorkerAttempt};
use super::worker_discovery;
use super::worker_state::WorkerState;

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

pub struct WorkerActivities(pub Arc<WorkerState>);

#[activities]
impl WorkerActivities {
    #[activity]
    pub async fn iterate(
        self: Arc<Self>,
        context: ActivityContext,
        job_ref: JobRef,
    ) -> Result<(), ActivityError> {
        let state = &self.0;
        // A poll of one queue stays open while another queue's task fills the last slot.
        let slot = state.slots.try_acquire().ok().filter(|_| !state.services.stop.is_cancelled());
        let _slot = slot.ok_or_else(|| retry("no free slot"))?;
        let coordinator =
            Arc::new(CoordinatorClient::new(context.client(), job_ref, context.info().attempt));
        let attempt = WorkerAttempt::new(state.clone(), coordinator);
        let stop = attempt.stop.clone();
        let mut running = state.threads.spawn(async move { attempt.run().await });
        let ended = loop {
            context.record_heartbeat(()).await?;
            if context.is_cancelled() {
                stop.cancel();
            }
            if let Ok(ended) = tokio::time::timeout(HEARTBEAT_INTERVAL, &mut running).await {
                break ended?;
            }
        };
        match ended {
            Ok(AttemptEnd::Delivered) => Ok(()),
            Ok(AttemptEnd::Requeued) => Err(retry("the worker is shutting down")),
            Err(error) if error.is::<JobClosed>() => Ok(()),
            // Retrying the jobs of a coordinator that is gone would take slots from other campaigns.
            Err(error) if error.is::<CoordinatorTimeout>() => {
                tracing::warn!("dropping an iteration: {CoordinatorTimeout}");
                Err(ActivityError::Application(Box::new(ApplicationFailure::non_retryable(
                    CoordinatorTimeout,
                ))))
            }
            Err(error) => {
                tracing::warn!("{error:#}");
                Err(retry(state.services.memory.scrub(&format!("{error:#}"))))
            }
        }
    }
}

fn retry(why: impl std::fmt::Display) -> ActivityError {
    ActivityError::Application(Box::new(ApplicationFailure::new(format!(
        "{}: {why}",
        worker_discovery::own_name()
    ))))
}

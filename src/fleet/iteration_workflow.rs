//! The Temporal workflow of one iteration. The coordinator hosts it, and a worker runs its activity.

use std::time::Duration;

use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{ActivityCancellationType, ActivityOptions, WorkflowContext, WorkflowResult};

use super::messages::JobRef;
use super::worker_activities::WorkerActivities;

/// A worker that is silent for this long has lost its iteration.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);
pub const ITERATION_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[workflow]
#[derive(Default)]
pub struct AgoraIteration;

#[workflow_methods]
impl AgoraIteration {
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, job_ref: JobRef) -> WorkflowResult<()> {
        // A busy worker returns a task by failing it, so retries have no limit here. The job table
        // limits the attempts that really began.
        let options = ActivityOptions::with_start_to_close_timeout(ITERATION_TIMEOUT)
            .task_queue(job_ref.worker_queue.clone())
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(RetryPolicy::builder().backoff_coefficient(1.0).build())
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted);
        Ok(context.execute_activity(WorkerActivities::iterate, job_ref, options.build()).await?)
    }
}

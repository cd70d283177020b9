//! The two workflows. The coordinator hosts both, and each is one activity long.

use std::time::Duration;

use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, LocalActivityOptions, WorkflowContext,
    WorkflowResult,
};

use super::desk::Counter;
use super::message::{Call, Reply, Ticket};
use super::worker::Hands;

/// A worker that is silent for this long has lost its iteration.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);
pub const LONGEST_ITERATION: Duration = Duration::from_secs(24 * 3600);

#[workflow]
#[derive(Default)]
pub struct AgoraIteration;

#[workflow_methods]
impl AgoraIteration {
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, ticket: Ticket) -> WorkflowResult<()> {
        // A busy worker hands a task back by failing it, so the desk limits the attempts that began.
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ITERATION)
            .task_queue(ticket.queue.clone())
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(RetryPolicy::builder().backoff_coefficient(1.0).build())
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted);
        Ok(context.execute_activity(Hands::iterate, ticket, options.build()).await?)
    }
}

/// A worker's call to the coordinator.
#[workflow]
#[derive(Default)]
pub struct AgoraCall;

#[workflow_methods]
impl AgoraCall {
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, call: Call) -> WorkflowResult<Reply> {
        let options = LocalActivityOptions::default();
        Ok(context.execute_local_activity(Counter::answer, call, options).await?)
    }
}

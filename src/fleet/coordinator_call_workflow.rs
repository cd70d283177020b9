//! The Temporal workflow that carries one call from a worker to the coordinator's job table.

use std::sync::Arc;

use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{LocalActivityOptions, WorkflowContext, WorkflowResult};

use super::job_table::JobTable;
use super::messages::{CallReply, CoordinatorCall};

#[workflow]
#[derive(Default)]
pub struct AgoraCall;

#[workflow_methods]
impl AgoraCall {
    #[run]
    pub async fn run(
        context: &mut WorkflowContext<Self>,
        call: CoordinatorCall,
    ) -> WorkflowResult<CallReply> {
        let options = LocalActivityOptions::default();
        Ok(context.execute_local_activity(CoordinatorActivities::answer, call, options).await?)
    }
}

pub struct CoordinatorActivities(pub Arc<JobTable>);

#[activities]
impl CoordinatorActivities {
    #[activity]
    pub async fn answer(
        self: Arc<Self>,
        _context: ActivityContext,
        call: CoordinatorCall,
    ) -> Result<CallReply, ActivityError> {
        Ok(self.0.reply(call).await.unwrap_or(CallReply::JobClosed))
    }
}

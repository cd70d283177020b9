//! Runs a campaign whose iterations go to the workers.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use temporalio_sdk::WorkerOptions;

use super::coordinator_call_workflow::{AgoraCall, CoordinatorActivities};
use super::coordinator_state::CoordinatorState;
use super::dispatcher::Dispatcher;
use super::iteration_workflow::AgoraIteration;
use super::job_table::JobTable;
use super::temporal::{self, Temporal};
use crate::campaign::{Backend, Campaign};
use crate::domain::{Failure, Summary, Usage};
use crate::hunt::{HuntOptions, IterationRunner};
use crate::lab::TargetSpec;
use crate::model::Ledger;
use crate::services::Services;

/// Keeps some jobs queued for workers that start later.
const MIN_PARALLEL: usize = 4;

/// With `fill_slots`, at least as many iterations run at a time as the workers have slots.
pub async fn coordinate(
    temporal: &Temporal,
    services: &Services,
    mut campaign: Campaign,
    fill_slots: bool,
    secrets: Vec<String>,
) -> Result<Summary> {
    let ledger = Ledger::new(services.settings.max_budget_usd, services.settings.max_total_tokens);
    let jobs = JobTable::new(ledger, services.memory.clone());
    let coordinator = CoordinatorState::new(temporal.client.clone(), jobs, secrets);
    let slots: usize = coordinator.workers().await?.iter().map(|worker| worker.slots).sum();
    if fill_slots {
        campaign.parallel = slots.max(MIN_PARALLEL);
    }
    let options = WorkerOptions::new(coordinator.queue.clone())
        .deployment_options(temporal::deployment())
        .register_activities(CoordinatorActivities(coordinator.jobs.clone()))
        .register_workflow::<AgoraIteration>()?
        .register_workflow::<AgoraCall>()?;
    let mut poller = temporal.poller(options.build())?;
    tokio::select! {
        summary = campaign.run_with(services, Arc::new(coordinator)) => summary,
        ended = poller.run() => {
            let why = ended.map_or_else(|error| error.to_string(), |()| "it shut down".to_owned());
            Err(Failure::environment(format!("the Temporal server was lost: {why}")))
        }
    }
}

#[async_trait]
impl Backend for CoordinatorState {
    async fn open(
        &self,
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
    ) -> Result<Arc<dyn IterationRunner>> {
        services.progress.stage(&spec.protocol.name, "looking for workers");
        services.memory.check(&spec.protocol.name)?;
        let capability = self.capability_for(spec.protocol.language).await?;
        Ok(Arc::new(Dispatcher::open(self.clone(), services, spec, options, capability).await?))
    }

    fn spent(&self) -> Option<Usage> {
        Some(self.jobs.spent())
    }
}

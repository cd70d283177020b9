//! One attempt at a job on a worker: a local hunt, with a snapshot of the coordinator's memory and
//! the coordinator's ledger.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::chunks;
use super::coordinator_client::CoordinatorClient;
use super::messages::{CallRequest, JobResult, JobSpec, RemoteError};
use super::worker_discovery::Capability;
use super::worker_state::WorkerState;
use crate::domain::mutex::locked;
use crate::domain::{Ending, Scenario, Source};
use crate::hunt::{FollowUp, Hunt, HuntOptions, IterationResult, IterationRunner};
use crate::lab::UnpackedTarget;
use crate::model::ModelError;
use crate::services::Services;

pub enum AttemptEnd {
    Delivered,
    /// This worker is stopping, so another must run the job.
    Requeued,
}

pub struct WorkerAttempt {
    state: Arc<WorkerState>,
    coordinator: Arc<CoordinatorClient>,
    /// Cancelled by the coordinator, through Temporal, and by this worker's own Ctrl+C.
    pub stop: CancellationToken,
}

impl WorkerAttempt {
    pub fn new(state: Arc<WorkerState>, coordinator: Arc<CoordinatorClient>) -> Self {
        Self { stop: state.services.stop.child_token(), state, coordinator }
    }

    pub async fn run(&self) -> Result<AttemptEnd> {
        let job: JobSpec = self.coordinator.fetch(|chunk| CallRequest::FetchSpec { chunk }).await?;
        tracing::info!("{}: starting an iteration", job.repo);
        let empty = || IterationResult::new(&job.repo, Source::Agent, None);
        let home = tempfile::Builder::new().prefix("agora-attempt-").tempdir()?;
        let opened = self.stop.run_until_cancelled(self.open(&job, home.path())).await;
        let (result, status) = match opened {
            Some(Ok((hunt, _unpacked))) => self.hunt(&hunt, &job).await,
            Some(Err(error)) => (empty(), Err(error)),
            None => (empty(), Ok(())),
        };
        let is_unfinished = result.record.ending == Ending::Stopped && result.judged.is_empty();
        if self.state.services.stop.is_cancelled() && is_unfinished {
            self.coordinator.call(CallRequest::Progress { scenario: None }).await?;
            return Ok(AttemptEnd::Requeued);
        }
        let (ending, error) = (result.record.ending.to_string(), status.err());
        tracing::info!("{}: {}", job.repo, error.as_ref().map_or(ending, |it| format!("{it:#}")));
        let job_result = JobResult { result, error: error.as_ref().map(RemoteError::of) };
        let delivered = self.deliver(&job_result).await;
        if let Some(error) = error.filter(|it| it.downcast_ref().is_some_and(ModelError::is_fatal))
        {
            *locked(&self.state.fatal) = Some(error);
            self.state.services.stop.cancel();
        }
        delivered.map(|()| AttemptEnd::Delivered)
    }

    async fn open(
        &self,
        job: &JobSpec,
        home: &std::path::Path,
    ) -> Result<(Hunt, Arc<UnpackedTarget>)> {
        let own = &self.state.services;
        let memory = own.memory.moved_to(home);
        memory.plant(&job.repo, &job.memory)?;
        let model = own.model.as_ref().filter(|_| job.capability == Capability::Agents);
        let model = model.map(|model| model.with_remote_ledger(self.coordinator.clone()));
        let services = Services { memory, model, stop: self.stop.clone(), ..own.clone() };
        let unpacked = self.fetch_target(job).await?;
        let (focus, sim_seed) = (job.focus.clone(), Some(job.sim_seed));
        let options =
            HuntOptions { focus, sim_seed, profile: job.profile.clone(), ..HuntOptions::default() };
        Ok((Hunt::open(&services, &unpacked.spec, &options).await?, unpacked))
    }

    async fn fetch_target(&self, job: &JobSpec) -> Result<Arc<UnpackedTarget>> {
        let WorkerState { services, catalog, archives, .. } = &*self.state;
        let known = locked(archives).get(&job.repo).cloned();
        if let Some((_, unpacked)) = known.filter(|(digest, _)| *digest == job.archive_digest) {
            return Ok(unpacked);
        }
        let archive = self.coordinator.fetch(|chunk| CallRequest::FetchArchive { chunk }).await?;
        let unpacked = Arc::new(services.lab.unpack(archive, catalog)?);
        locked(archives).insert(job.repo.clone(), (job.archive_digest.clone(), unpacked.clone()));
        Ok(unpacked)
    }

    async fn hunt(&self, hunt: &Hunt, job: &JobSpec) -> (IterationResult, Result<()>) {
        let others: Vec<Arc<Scenario>> =
            job.scenarios_in_flight.iter().cloned().map(Arc::new).collect();
        hunt.scenarios_in_flight().extend(others.iter().cloned());
        hunt.taken_suspicions().clone_from(&job.taken_suspicions);
        let follow_up =
            job.follow_up.as_ref().map(|(parent, kind)| FollowUp { parent, kind: *kind });
        tokio::select! {
            finished = hunt.run_iteration(follow_up.as_ref()) => finished,
            never = self.report_progress(hunt, others.len()) => match never {},
        }
    }

    /// Tells the coordinator the scenario, and what each request really cost.
    async fn report_progress(&self, hunt: &Hunt, others: usize) -> Infallible {
        let mut reported = (0, None);
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let own =
                hunt.scenarios_in_flight().get(others).map(|own| Box::new(Scenario::clone(own)));
            let progress = (self.coordinator.settlements(), own);
            let request = CallRequest::Progress { scenario: progress.1.clone() };
            if progress != reported && self.coordinator.call(request).await.is_ok() {
                reported = progress;
            }
        }
    }

    async fn deliver(&self, job_result: &JobResult) -> Result<()> {
        let json = self.state.services.memory.scrub(&serde_json::to_string(job_result)?);
        for chunk in chunks::split(&json) {
            self.coordinator.call(CallRequest::Deliver(chunk)).await?;
        }
        Ok(())
    }
}

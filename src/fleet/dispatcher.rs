//! Sends one target's iterations to the workers, and watches each until its result arrives.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;
use temporalio_client::{Client, WorkflowHandle, WorkflowStartOptions};
use temporalio_common::HasWorkflowDefinition;
use tokio::time::{sleep, timeout};

use super::chunks::{self, Chunk};
use super::coordinator_state::{CoordinatorState, no_worker};
use super::iteration_workflow::{AgoraIteration, HEARTBEAT_TIMEOUT, ITERATION_TIMEOUT};
use super::job_table::JobOutcome;
use super::messages::{JobRef, JobSpec};
use super::worker_discovery::{self, Capability};
use crate::domain::{Ending, Failure, Language, Source, digest, text};
use crate::hunt::{FollowUp, HuntOptions, IterationResult, IterationRunner};
use crate::lab::{ArchiveOrigin, TargetSpec};
use crate::services::Services;

/// How long the server may stay silent before an iteration fails.
const MAX_OUTAGE: Duration = Duration::from_secs(60);
/// How long a finished iteration waits for Temporal to close its workflow.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Dispatcher {
    coordinator: CoordinatorState,
    services: Services,
    language: Language,
    /// What all of this target's jobs have in common.
    job_spec: JobSpec,
    archive: Arc<[Chunk]>,
    sender: ArchiveOrigin,
    next_seed: AtomicU64,
}

impl Dispatcher {
    pub async fn open(
        coordinator: CoordinatorState,
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
        capability: Capability,
    ) -> Result<Self> {
        let repo = spec.protocol.name.clone();
        if capability == Capability::Simulator {
            tracing::info!("{repo}: no worker has a model, so this hunt uses the fault simulator");
        }
        let (archive, sender) = services.lab.pack(spec, &coordinator.secrets).await?;
        let archive = serde_json::to_string(&archive)?;
        let unused = services.memory.history().peek(&repo)?.iterations + 1;
        let next_seed = AtomicU64::new(options.sim_seed.unwrap_or(unused));
        let job_spec = JobSpec {
            repo,
            archive_digest: digest([&archive]),
            capability,
            focus: options.focus.clone(),
            follow_up: None,
            sim_seed: 0,
            profile: options.profile.clone(),
            memory: Default::default(),
            scenarios_in_flight: Vec::new(),
            taken_suspicions: Default::default(),
        };
        let (services, language) = (services.clone(), spec.protocol.language);
        let archive = chunks::split(&archive).into();
        Ok(Self { coordinator, services, language, job_spec, archive, sender, next_seed })
    }

    fn job_spec(&self, follow_up: Option<&FollowUp<'_>>) -> JobSpec {
        let follow_up = follow_up.map(|FollowUp { parent, kind }| {
            // Only the scenario and the witness reach a prompt.
            let mut parent = (*parent).clone();
            parent.further.clear();
            parent.evidence.runs.clear();
            parent.evidence.revision.files.clear();
            (parent, *kind)
        });
        let sim_seed = self.next_seed.fetch_add(1, Ordering::Relaxed);
        JobSpec { follow_up, sim_seed, ..self.job_spec.clone() }
    }

    /// `None` if the campaign stopped, and no worker had anything to deliver.
    async fn run(&self, job: &str, job_spec: JobSpec) -> Option<JobOutcome> {
        let CoordinatorState { client, jobs, queue: own_queue, .. } = &self.coordinator;
        let queue = worker_discovery::queue(self.language, job_spec.capability);
        let mut delivered = jobs.open(job, job_spec, self.archive.clone());
        let job_ref = JobRef {
            job: job.to_owned(),
            coordinator_queue: own_queue.clone(),
            worker_queue: queue.clone(),
        };
        let options =
            WorkflowStartOptions::new(own_queue, job).execution_timeout(ITERATION_TIMEOUT);
        let handle = match client
            .start_workflow(AgoraIteration::run, job_ref, options.build())
            .await
        {
            Ok(handle) => handle,
            Err(error) => return Some(Err(error).context("Temporal did not take an iteration")),
        };
        let (outcome, is_done) = tokio::select! {
            biased;
            outcome = &mut delivered => (outcome.ok(), true),
            error = self.watch(job, &queue, &handle) => (Some(Err(error)), false),
            () = self.services.stop.cancelled() => (None, false),
        };
        if !is_done {
            let _ = timeout(CLOSE_TIMEOUT, handle.cancel(Default::default())).await;
        }
        // A worker that is cancelled still delivers what it has.
        let outcome = match outcome {
            None if !jobs.is_queued(job) => timeout(HEARTBEAT_TIMEOUT, delivered).await.ok()?.ok(),
            outcome => outcome,
        };
        let _ = timeout(CLOSE_TIMEOUT, handle.get_result(Default::default())).await;
        outcome
    }

    /// Tells the job table of each retry, and returns once no result can arrive.
    async fn watch<W: HasWorkflowDefinition>(
        &self,
        job: &str,
        queue: &str,
        handle: &WorkflowHandle<Client, W>,
    ) -> anyhow::Error {
        let (jobs, mut answered) = (&self.coordinator.jobs, Instant::now());
        let mut served = Instant::now();
        loop {
            sleep(Duration::from_secs(1)).await;
            let described = match handle.describe(Default::default()).await {
                Ok(described) => described.into_raw(),
                Err(_) if answered.elapsed() < MAX_OUTAGE => continue,
                Err(error) => {
                    return Failure::environment(format!("the Temporal server was lost: {error}"));
                }
            };
            answered = Instant::now();
            if described.workflow_execution_info.is_some_and(|info| info.close_time.is_some()) {
                let why = handle.get_result(Default::default()).await.err();
                let why =
                    why.map_or(String::new(), |why| format!(": {:#}", anyhow::Error::from(why)));
                return Failure::environment(format!("workflow {job} ended with no result{why}"));
            }
            if let Some(activity) = described.pending_activities.first() {
                jobs.advance_to(job, activity.attempt.unsigned_abs());
            }
            if !jobs.is_queued(job)
                || self
                    .coordinator
                    .workers()
                    .await
                    .is_ok_and(|all| worker_discovery::serves(&all, queue))
            {
                served = Instant::now();
            } else if served.elapsed() > MAX_OUTAGE {
                return no_worker(self.language);
            }
        }
    }
}

#[async_trait]
impl IterationRunner for Dispatcher {
    async fn run_iteration(
        &self,
        follow_up: Option<&FollowUp<'_>>,
    ) -> (IterationResult, Result<()>) {
        let repo = &self.job_spec.repo;
        self.services.progress.stage(repo, "with the workers");
        let job = format!("agora-{repo}-{:016x}", fastrand::u64(..));
        let source = if self.job_spec.capability == Capability::Agents {
            Source::Agent
        } else {
            Source::Sim
        };
        let mut empty =
            IterationResult::new(repo, source, follow_up.map(|it| it.parent.id.clone()));
        let (mut result, status) = match self.run(&job, self.job_spec(follow_up)).await {
            Some(Ok((job_result, worker))) => (
                job_result.result,
                job_result.error.map_or(Ok(()), |it| Err(it.into_error(&worker))),
            ),
            Some(Err(error)) => {
                let message = text::one_line(&format!("{error:#}"), 500);
                empty.record.ending = Ending::Error { message };
                (empty, Err(error))
            }
            None => (empty, Ok(())),
        };
        result.record.usage = self.coordinator.jobs.close(&job);
        for (_, evidence) in &mut result.judged {
            self.sender.restore(&mut evidence.revision);
        }
        (result, status)
    }

    fn runs_follow_ups(&self) -> bool {
        self.job_spec.capability == Capability::Agents
    }
}

//! Sends one target's iterations to the workers, and watches each until its harvest is in.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;
use temporalio_client::{Client, WorkflowHandle, WorkflowStartOptions};
use temporalio_common::HasWorkflowDefinition;
use tokio::time::{sleep, timeout};

use super::coordinator::{Coordinator, no_worker};
use super::desk::Outcome;
use super::message::{self, Order, Piece, Ticket};
use super::roll::{self, Skill};
use super::workflows::{AgoraIteration, HEARTBEAT_TIMEOUT, LONGEST_ITERATION};
use crate::domain::{Ending, Failure, Language, Source, digest, text};
use crate::hunt::{FollowUp, Harvest, HuntOptions, Hunter};
use crate::lab::{Sender, TargetSpec};
use crate::services::Services;

/// How long the server may stay silent before an iteration fails.
const OUTAGE: Duration = Duration::from_secs(60);
/// How long a finished iteration waits for Temporal to close its workflow.
const CLOSING: Duration = Duration::from_secs(3);

pub struct Dispatch {
    coordinator: Coordinator,
    services: Services,
    language: Language,
    /// What all of this target's orders have in common.
    order: Order,
    parcel: Arc<[Piece]>,
    sender: Sender,
    next_seed: AtomicU64,
}

impl Dispatch {
    pub async fn open(
        coordinator: Coordinator,
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
        skill: Skill,
    ) -> Result<Self> {
        let repo = spec.protocol.name.clone();
        if skill == Skill::Simulator {
            tracing::info!("{repo}: no worker has a model, so this hunt uses the fault simulator");
        }
        let (parcel, sender) = services.lab.pack(spec, &coordinator.secrets).await?;
        let parcel = serde_json::to_string(&parcel)?;
        let next_seed = AtomicU64::new(services.memory.history().peek(&repo)?.iterations + 1);
        let order = Order {
            repo,
            parcel: digest([&parcel]),
            skill,
            focus: options.focus.clone(),
            follow_up: None,
            sim_seed: 0,
            memory: Default::default(),
            under_way: Vec::new(),
        };
        let (services, language) = (services.clone(), spec.protocol.language);
        let parcel = message::cut(&parcel).into();
        Ok(Self { coordinator, services, language, order, parcel, sender, next_seed })
    }

    fn order(&self, follow_up: Option<&FollowUp<'_>>) -> Order {
        let follow_up = follow_up.map(|FollowUp { parent, angle }| {
            // Only the scenario and the witness reach a prompt.
            let mut parent = (*parent).clone();
            parent.further.clear();
            parent.evidence.runs.clear();
            parent.evidence.revision.files.clear();
            (parent, *angle)
        });
        let sim_seed = self.next_seed.fetch_add(1, Ordering::Relaxed);
        Order { follow_up, sim_seed, ..self.order.clone() }
    }

    /// `None` if the campaign stopped, and no worker had anything to deliver.
    async fn run(&self, job: &str, order: Order) -> Option<Outcome> {
        let Coordinator { client, desk, queue: own_queue, .. } = &self.coordinator;
        let queue = roll::queue(self.language, order.skill);
        let mut delivered = desk.open(job, order, self.parcel.clone());
        let ticket = Ticket { job: job.to_owned(), desk: own_queue.clone(), queue: queue.clone() };
        let options =
            WorkflowStartOptions::new(own_queue, job).execution_timeout(LONGEST_ITERATION);
        let handle = match client.start_workflow(AgoraIteration::run, ticket, options.build()).await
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
            let _ = timeout(CLOSING, handle.cancel(Default::default())).await;
        }
        // A worker that is cancelled still delivers what it has.
        let outcome = match outcome {
            None if !desk.is_queued(job) => timeout(HEARTBEAT_TIMEOUT, delivered).await.ok()?.ok(),
            outcome => outcome,
        };
        let _ = timeout(CLOSING, handle.get_result(Default::default())).await;
        outcome
    }

    /// Tells the desk of each retry, and returns when no harvest can come any more.
    async fn watch<W: HasWorkflowDefinition>(
        &self,
        job: &str,
        queue: &str,
        handle: &WorkflowHandle<Client, W>,
    ) -> anyhow::Error {
        let (desk, mut answered) = (&self.coordinator.desk, Instant::now());
        let mut served = Instant::now();
        loop {
            sleep(Duration::from_secs(1)).await;
            let described = match handle.describe(Default::default()).await {
                Ok(described) => described.into_raw(),
                Err(_) if answered.elapsed() < OUTAGE => continue,
                Err(error) => {
                    return Failure::environment(format!("the Temporal server was lost: {error}"));
                }
            };
            answered = Instant::now();
            if described.workflow_execution_info.is_some_and(|info| info.close_time.is_some()) {
                let why = handle.get_result(Default::default()).await.err();
                let why =
                    why.map_or(String::new(), |why| format!(": {:#}", anyhow::Error::from(why)));
                return Failure::environment(format!("workflow {job} ended with no harvest{why}"));
            }
            if let Some(activity) = described.pending_activities.first() {
                desk.advance_to(job, activity.attempt.unsigned_abs());
            }
            if !desk.is_queued(job)
                || self.coordinator.workers().await.is_ok_and(|all| roll::serves(&all, queue))
            {
                served = Instant::now();
            } else if served.elapsed() > OUTAGE {
                return no_worker(self.language);
            }
        }
    }
}

#[async_trait]
impl Hunter for Dispatch {
    async fn harvest(&self, follow_up: Option<&FollowUp<'_>>) -> (Harvest, Result<()>) {
        let repo = &self.order.repo;
        self.services.progress.stage(repo, "with the workers");
        let job = format!("agora-{repo}-{:016x}", fastrand::u64(..));
        let source = if self.order.skill == Skill::Agents { Source::Agent } else { Source::Sim };
        let mut nothing = Harvest::new(repo, source, follow_up.map(|it| it.parent.id.clone()));
        let (mut harvest, result) = match self.run(&job, self.order(follow_up)).await {
            Some(Ok((delivery, worker))) => {
                (delivery.harvest, delivery.setback.map_or(Ok(()), |it| Err(it.at(&worker))))
            }
            Some(Err(error)) => {
                let message = text::one_line(&format!("{error:#}"), 500);
                nothing.record.ending = Ending::Error { message };
                (nothing, Err(error))
            }
            None => (nothing, Ok(())),
        };
        harvest.record.usage = self.coordinator.desk.close(&job);
        for (_, evidence) in &mut harvest.judged {
            self.sender.restore(&mut evidence.revision);
        }
        (harvest, result)
    }

    fn exploits(&self) -> bool {
        self.order.skill == Skill::Agents
    }
}

//! A worker: polls the task queues that its toolchains can serve, and runs what it is given.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use strum::IntoEnumIterator;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{ApplicationFailure, Worker, WorkerOptions};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::Semaphore;

use super::line::{Abandoned, Line, Over};
use super::message::Ticket;
use super::roll::{self, Member, Skill};
use super::shift::{Handed, Shift};
use super::workflows::HEARTBEAT_TIMEOUT;
use super::{Temporal, locked, server};
use crate::config::Catalog;
use crate::domain::{Failure, Language};
use crate::lab::Unpacked;
use crate::services::Services;

const HEARTBEAT: Duration = Duration::from_secs(1);

pub struct Bench {
    pub services: Services,
    pub catalog: Catalog,
    /// The last parcel of each target, with its digest.
    pub parcels: Mutex<HashMap<String, (String, Arc<Unpacked>)>>,
    /// Why this worker can do no more.
    pub fatal: Mutex<Option<anyhow::Error>>,
    /// Shared by all task queues.
    slots: Semaphore,
    threads: Handle,
}

/// Takes work until `services.stop` is cancelled, or the provider refuses the key.
pub async fn work(
    temporal: &Temporal,
    services: &Services,
    catalog: Catalog,
    slots: usize,
) -> Result<()> {
    let queues = queues(services).await?;
    let member = Member { agora: roll::VERSION.to_owned(), name: roll::own_name(), slots, queues };
    let services = Services { stop: services.stop.child_token(), ..services.clone() };
    let stop = services.stop.clone();
    let runtime = Runtime::new()?;
    let (threads, _threads) = (runtime.handle().clone(), Threads(Some(runtime)));
    let (parcels, fatal) = Default::default();
    let bench = Arc::new(Bench {
        services,
        catalog,
        parcels,
        fatal,
        slots: Semaphore::new(slots),
        threads,
    });

    let polled = member.queues.iter().map(String::as_str).chain([roll::QUEUE]);
    let pollers = polled.map(|queue| poller(temporal, &bench, &member, queue));
    let mut pollers = pollers.collect::<Result<Vec<Worker>>>()?;
    let shutdowns: Vec<_> = pollers.iter().map(Worker::shutdown_handle).collect();
    tracing::info!("worker {} serves {}, {slots} at a time", member.name, member.queues.join(", "));
    let stopped = async {
        stop.cancelled().await;
        shutdowns.iter().for_each(|shutdown| shutdown());
        tokio::time::sleep(HEARTBEAT_TIMEOUT).await;
    };
    tokio::select! {
        ended = try_join_all(pollers.iter_mut().map(Worker::run)) => {
            ended.map_err(|error| Failure::environment(format!("the Temporal server was lost: {error}")))?;
        }
        () = stopped => {}
    }
    locked(&bench.fatal).take().map_or(Ok(()), Err)
}

async fn queues(services: &Services) -> Result<Vec<String>> {
    let mut queues = Vec::new();
    for language in Language::iter() {
        match services.lab.toolchain_version(language).await {
            Ok(_) => {
                queues
                    .extend(services.model.is_some().then(|| roll::queue(language, Skill::Agents)));
                queues.push(roll::queue(language, Skill::Simulator));
            }
            Err(error) => tracing::debug!("leaving {language} to others: {error:#}"),
        }
    }
    if queues.is_empty() {
        return Err(Failure::environment(
            "this machine has no toolchain. `agora doctor` says what to install",
        ));
    }
    Ok(queues)
}

fn poller(temporal: &Temporal, bench: &Arc<Bench>, member: &Member, queue: &str) -> Result<Worker> {
    let slots = || FixedSizeSlotSupplier::new(member.slots);
    let tuner = TunerHolder::builder()
        .activity_task_slot_supplier(slots())
        .workflow_task_slot_supplier(slots())
        .local_activity_task_slot_supplier(slots())
        .nexus_task_slot_supplier(slots());
    let options = WorkerOptions::new(queue)
        .deployment_options(server::deployment())
        .client_identity_override(serde_json::to_string(member)?)
        .max_cached_workflows(0)
        .max_heartbeat_throttle_interval(HEARTBEAT)
        .tuner(tuner.build())
        .register_activities(Hands(bench.clone()));
    temporal.poller(options.build())
}

fn retry(why: impl std::fmt::Display) -> ActivityError {
    ActivityError::Application(Box::new(ApplicationFailure::new(format!(
        "{}: {why}",
        roll::own_name()
    ))))
}

/// The bench, as one task queue reaches it.
pub struct Hands(Arc<Bench>);

#[activities]
impl Hands {
    #[activity]
    pub async fn iterate(
        self: Arc<Self>,
        context: ActivityContext,
        ticket: Ticket,
    ) -> Result<(), ActivityError> {
        let bench = &self.0;
        // A poll of one queue stays open while another queue's task fills the last slot.
        let slot = bench.slots.try_acquire().ok().filter(|_| !bench.services.stop.is_cancelled());
        let _slot = slot.ok_or_else(|| retry("no free slot"))?;
        let line = Arc::new(Line::new(context.client(), ticket, context.info().attempt));
        let shift = Shift::new(bench.clone(), line);
        let stop = shift.stop.clone();
        let mut running = bench.threads.spawn(async move { shift.run().await });
        let ended = loop {
            context.record_heartbeat(()).await?;
            if context.is_cancelled() {
                stop.cancel();
            }
            if let Ok(ended) = tokio::time::timeout(HEARTBEAT, &mut running).await {
                break ended?;
            }
        };
        match ended {
            Ok(Handed::In) => Ok(()),
            Ok(Handed::Back) => Err(retry("the worker is shutting down")),
            Err(error) if error.is::<Over>() => Ok(()),
            // Retries of a dead campaign's work would keep the slots from the living.
            Err(error) if error.is::<Abandoned>() => {
                tracing::warn!("dropping an iteration: {Abandoned}");
                Err(ActivityError::Application(Box::new(ApplicationFailure::non_retryable(
                    Abandoned,
                ))))
            }
            Err(error) => {
                tracing::warn!("{error:#}");
                Err(retry(bench.services.memory.scrub(&format!("{error:#}"))))
            }
        }
    }
}

/// Iterations compute and block, so on Temporal's own threads they would hold up the heartbeats.
struct Threads(Option<Runtime>);

impl Drop for Threads {
    fn drop(&mut self) {
        // A runtime's plain drop waits, which asynchronous code may not.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

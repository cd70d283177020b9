//! A worker: polls the task queues that its toolchains can serve, and runs what it is given.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::try_join_all;
use strum::IntoEnumIterator;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Worker, WorkerOptions};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use super::iteration_workflow::HEARTBEAT_TIMEOUT;
use super::temporal::{self, Temporal};
use super::worker_activities::{HEARTBEAT_INTERVAL, WorkerActivities};
use super::worker_discovery::{self, Capability, WorkerInfo};
use super::worker_state::WorkerState;
use crate::config::Catalog;
use crate::domain::mutex::locked;
use crate::domain::{Failure, Language};
use crate::services::Services;

/// Takes work until `services.stop` is cancelled, or the provider refuses the key.
pub async fn work(
    temporal: &Temporal,
    services: &Services,
    catalog: Catalog,
    slots: usize,
) -> Result<()> {
    let queues = queues(services).await?;
    let worker = WorkerInfo {
        agora: worker_discovery::VERSION.to_owned(),
        name: worker_discovery::own_name(),
        slots,
        queues,
    };
    let services = Services { stop: services.stop.child_token(), ..services.clone() };
    let stop = services.stop.clone();
    let runtime = Runtime::new()?;
    let (threads, _threads) = (runtime.handle().clone(), BackgroundRuntime(Some(runtime)));
    let (archives, fatal) = Default::default();
    let state = Arc::new(WorkerState {
        services,
        catalog,
        archives,
        fatal,
        slots: Semaphore::new(slots),
        threads,
    });

    let polled = worker.queues.iter().map(String::as_str).chain([worker_discovery::PRESENCE_QUEUE]);
    let pollers = polled.map(|queue| poller(temporal, &state, &worker, queue));
    let mut pollers = pollers.collect::<Result<Vec<Worker>>>()?;
    let shutdowns: Vec<_> = pollers.iter().map(Worker::shutdown_handle).collect();
    tracing::info!("worker {} serves {}, {slots} at a time", worker.name, worker.queues.join(", "));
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
    locked(&state.fatal).take().map_or(Ok(()), Err)
}

async fn queues(services: &Services) -> Result<Vec<String>> {
    let mut queues = Vec::new();
    for language in Language::iter() {
        match services.lab.toolchain_version(language).await {
            Ok(_) => {
                queues.extend(
                    services
                        .model
                        .is_some()
                        .then(|| worker_discovery::queue(language, Capability::Agents)),
                );
                queues.push(worker_discovery::queue(language, Capability::Simulator));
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

fn poller(
    temporal: &Temporal,
    state: &Arc<WorkerState>,
    worker: &WorkerInfo,
    queue: &str,
) -> Result<Worker> {
    let slots = || FixedSizeSlotSupplier::new(worker.slots);
    let tuner = TunerHolder::builder()
        .activity_task_slot_supplier(slots())
        .workflow_task_slot_supplier(slots())
        .local_activity_task_slot_supplier(slots())
        .nexus_task_slot_supplier(slots());
    let options = WorkerOptions::new(queue)
        .deployment_options(temporal::deployment())
        .client_identity_override(serde_json::to_string(worker)?)
        .max_cached_workflows(0)
        .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL)
        .tuner(tuner.build())
        .register_activities(WorkerActivities(state.clone()));
    temporal.poller(options.build())
}

/// Iterations compute and block, so on Temporal's own threads they would hold up the heartbeats.
struct BackgroundRuntime(Option<Runtime>);

impl Drop for BackgroundRuntime {
    fn drop(&mut self) {
        // A runtime's plain drop waits, which asynchronous code may not.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

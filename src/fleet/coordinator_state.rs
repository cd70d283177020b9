//! What the coordinator's dispatchers share: the Temporal client, the job table and the known workers.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use temporalio_client::Client;

use super::job_table::JobTable;
use super::worker_discovery::{self, Capability, WorkerInfo};
use crate::domain::mutex::locked;
use crate::domain::{Failure, Language};

/// Workers that were started with the coordinator have this long to appear.
const WORKER_STARTUP_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct CoordinatorState {
    pub client: Client,
    pub jobs: Arc<JobTable>,
    /// The coordinator's task queue. Each campaign has its own.
    pub queue: String,
    /// A file that holds one of these stays on this machine.
    pub secrets: Arc<[String]>,
    started: Instant,
    announced: Arc<Mutex<BTreeSet<String>>>,
}

impl CoordinatorState {
    pub fn new(client: Client, jobs: JobTable, secrets: Vec<String>) -> Self {
        Self {
            client,
            jobs: Arc::new(jobs),
            queue: format!("agora-campaign-{:016x}", fastrand::u64(..)),
            secrets: secrets.into(),
            started: Instant::now(),
            announced: Arc::default(),
        }
    }

    /// The workers of this version. Each worker is announced, or refused, once.
    pub async fn workers(&self) -> Result<Vec<WorkerInfo>> {
        let mut workers = worker_discovery::list_workers(&self.client).await?;
        for worker in workers.iter().filter(|it| locked(&self.announced).insert(it.name.clone())) {
            match worker.version_mismatch() {
                Some(version_mismatch) => {
                    tracing::warn!("{version_mismatch}. Install one version everywhere")
                }
                None => {
                    tracing::info!("worker {} serves {}", worker.name, worker.queues.join(", "))
                }
            }
        }
        workers.retain(|worker| worker.version_mismatch().is_none());
        Ok(workers)
    }

    /// As on one machine, the simulator works alone only where there is no model.
    pub async fn capability_for(&self, language: Language) -> Result<Capability> {
        loop {
            let workers = self.workers().await?;
            let is_served = |capability: &Capability| {
                worker_discovery::serves(&workers, &worker_discovery::queue(language, *capability))
            };
            if let Some(capability) =
                [Capability::Agents, Capability::Simulator].into_iter().find(is_served)
            {
                return Ok(capability);
            } else if self.started.elapsed() > WORKER_STARTUP_WAIT {
                return Err(no_worker(language));
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

pub fn no_worker(language: Language) -> anyhow::Error {
    Failure::environment(format!(
        "no worker of agora {} can hunt {language}. Start `agora worker --temporal URL` on a \
         machine with that toolchain",
        worker_discovery::VERSION
    ))
}

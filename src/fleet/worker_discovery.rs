//! Finds the live workers, and names the task queue for each language and capability.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use temporalio_client::{Client, NamespacedClient, tonic};
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueType;
use temporalio_common::protos::temporal::api::taskqueue::v1::{PollerInfo, TaskQueue};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;

use crate::domain::{Language, text};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// No task is ever put here. Workers of every version poll it, so that Temporal lists them.
pub const PRESENCE_QUEUE: &str = "agora-roll";
/// A poll lasts up to a minute, and the server remembers a poller for longer than it lives.
const ABSENT_AFTER: Duration = Duration::from_secs(150);

/// How a worker can hunt. `Agents` needs a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Capability {
    Agents,
    Simulator,
}

/// A worker's identity, as JSON. Every version must be able to read `agora` and `name`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkerInfo {
    pub agora: String,
    pub name: String,
    #[serde(default)]
    pub slots: usize,
    #[serde(default)]
    pub queues: Vec<String>,
}

impl WorkerInfo {
    /// Why this coordinator gives it no work, if that is so.
    pub fn version_mismatch(&self) -> Option<String> {
        let [name, version] = [&self.name, &self.agora].map(|value| text::one_line(value, 80));
        (version != VERSION).then(|| {
            format!("worker {name} is refused: it runs agora {version}, and this is {VERSION}")
        })
    }
}

/// The version is part of the name, so that another version's worker cannot take the work.
pub fn queue(language: Language, capability: Capability) -> String {
    format!("agora-{VERSION}-{language}-{capability}")
}

pub fn own_name() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    format!("{}@{}", std::process::id(), host.trim())
}

/// The workers that have polled lately.
pub async fn list_workers(client: &Client) -> Result<Vec<WorkerInfo>> {
    let request = DescribeTaskQueueRequest {
        namespace: client.namespace(),
        task_queue: Some(TaskQueue { name: PRESENCE_QUEUE.to_owned(), ..TaskQueue::default() }),
        task_queue_type: TaskQueueType::Activity.into(),
        ..DescribeTaskQueueRequest::default()
    };
    let mut service = client.connection().workflow_service();
    let described = service.describe_task_queue(tonic::Request::new(request)).await;
    let described = described.map_err(|status| anyhow::anyhow!("{}", status.message()))?;
    let is_present = |poller: &PollerInfo| {
        let seen = poller.last_access_time.and_then(|time| SystemTime::try_from(time).ok());
        seen.and_then(|seen| seen.elapsed().ok()).is_none_or(|ago| ago < ABSENT_AFTER)
    };
    let pollers = described.into_inner().pollers.into_iter().filter(is_present);
    Ok(pollers.filter_map(|poller| serde_json::from_str(&poller.identity).ok()).collect())
}

pub fn serves(workers: &[WorkerInfo], queue: &str) -> bool {
    workers.iter().flat_map(|worker| &worker.queues).any(|served| served == queue)
}

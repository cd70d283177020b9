//! The client through which a worker calls the coordinator, during one attempt at one job.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{Client, WorkflowStartOptions};

use super::coordinator_call_workflow::AgoraCall;
use super::messages::{CallReply, CallRequest, CoordinatorCall, JobRef};
use super::{chunks, worker_discovery};
use crate::domain::mutex::locked;
use crate::model::{Amount, Charge, ModelError, RemoteLedger};

/// A coordinator that takes longer to answer is taken to be gone.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The coordinator no longer wants this attempt's result.
#[derive(Debug, thiserror::Error)]
#[error("the coordinator has ended this iteration, or given it to another worker")]
pub struct JobClosed;

#[derive(Debug, thiserror::Error)]
#[error("the coordinator did not answer in {} seconds", CALL_TIMEOUT.as_secs())]
pub struct CoordinatorTimeout;

pub struct CoordinatorClient {
    client: Client,
    job_ref: JobRef,
    attempt: u32,
    next_reservation_id: AtomicU64,
    /// Every call repeats all settled charges, so that a lost call loses none of them.
    settled: Mutex<Vec<(u64, Charge)>>,
}

impl CoordinatorClient {
    pub fn new(client: Client, job_ref: JobRef, attempt: u32) -> Self {
        Self {
            client,
            job_ref,
            attempt,
            next_reservation_id: AtomicU64::default(),
            settled: Mutex::default(),
        }
    }

    pub fn settlements(&self) -> usize {
        locked(&self.settled).len()
    }

    pub async fn call(&self, request: CallRequest) -> Result<CallReply> {
        let JobRef { job, coordinator_queue, .. } = &self.job_ref;
        loop {
            let call = CoordinatorCall {
                job: job.clone(),
                attempt: self.attempt,
                worker: worker_discovery::own_name(),
                settled: locked(&self.settled).clone(),
                request: request.clone(),
            };
            let id = format!("{job}-call-{:016x}", fastrand::u64(..));
            let options = WorkflowStartOptions::new(coordinator_queue, id)
                .execution_timeout(CALL_TIMEOUT)
                .build();
            let reply = async {
                let handle = self.client.start_workflow(AgoraCall::run, call, options).await?;
                match handle.get_result(Default::default()).await {
                    Err(WorkflowGetResultError::TimedOut) => bail!(CoordinatorTimeout),
                    reply => anyhow::Ok(reply?),
                }
            };
            match reply.await.context("a call through Temporal failed")? {
                CallReply::Wait => {}
                CallReply::JobClosed => bail!(JobClosed),
                reply => return Ok(reply),
            }
        }
    }

    pub async fn fetch<T: DeserializeOwned>(&self, request: fn(usize) -> CallRequest) -> Result<T> {
        let mut chunks = Vec::new();
        loop {
            let CallReply::Chunk(chunk) = self.call(request(chunks.len())).await? else {
                bail!("the coordinator sent something else than was asked for");
            };
            let chunk_count = chunk.count;
            chunks.push(chunk);
            if chunks.len() >= chunk_count {
                return chunks::join(&chunks);
            }
        }
    }
}

impl std::fmt::Debug for CoordinatorClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.job_ref.fmt(f)
    }
}

#[async_trait]
impl RemoteLedger for CoordinatorClient {
    async fn hold(&self, wanted: Amount, headroom: Amount) {
        // Without the coordinator the first reservation fails too, and says why.
        let _ = self.call(CallRequest::Hold { wanted, headroom }).await;
    }

    async fn reserve(&self, worst: Charge, held: bool) -> Result<u64, ModelError> {
        let reservation_id = self.next_reservation_id.fetch_add(1, Ordering::Relaxed);
        match self.call(CallRequest::Reserve { reservation_id, worst, held }).await {
            Ok(CallReply::Done) => Ok(reservation_id),
            Ok(_) => Err(ModelError::Budget),
            Err(error) => Err(ModelError::Unreachable(format!("{error:#}"))),
        }
    }

    fn settle(&self, reservation_id: u64, charge: Charge) {
        locked(&self.settled).push((reservation_id, charge));
    }
}

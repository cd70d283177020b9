//! A worker's line to the coordinator, for one attempt at one iteration.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{Client, WorkflowStartOptions};

use super::message::{self, Ask, Call, Reply, Ticket};
use super::workflows::AgoraCall;
use super::{locked, roll};
use crate::model::{Amount, Bank, Charge, ModelError};

/// A coordinator that takes longer over a call is gone.
const PATIENCE: Duration = Duration::from_secs(30);

/// Nobody waits for this attempt any more.
#[derive(Debug, thiserror::Error)]
#[error("the coordinator has ended this iteration, or given it to another worker")]
pub struct Over;

#[derive(Debug, thiserror::Error)]
#[error("the coordinator did not answer in {} seconds", PATIENCE.as_secs())]
pub struct Abandoned;

pub struct Line {
    client: Client,
    ticket: Ticket,
    attempt: u32,
    receipts: AtomicU64,
    /// Every call carries all of these, so that a call that is lost loses none.
    settled: Mutex<Vec<(u64, Charge)>>,
}

impl Line {
    pub fn new(client: Client, ticket: Ticket, attempt: u32) -> Self {
        Self { client, ticket, attempt, receipts: AtomicU64::default(), settled: Mutex::default() }
    }

    pub fn settlements(&self) -> usize {
        locked(&self.settled).len()
    }

    pub async fn call(&self, ask: Ask) -> Result<Reply> {
        let Ticket { job, desk, .. } = &self.ticket;
        loop {
            let call = Call {
                job: job.clone(),
                attempt: self.attempt,
                worker: roll::own_name(),
                settled: locked(&self.settled).clone(),
                ask: ask.clone(),
            };
            let id = format!("{job}-call-{:016x}", fastrand::u64(..));
            let options = WorkflowStartOptions::new(desk, id).execution_timeout(PATIENCE).build();
            let reply = async {
                let handle = self.client.start_workflow(AgoraCall::run, call, options).await?;
                match handle.get_result(Default::default()).await {
                    Err(WorkflowGetResultError::TimedOut) => bail!(Abandoned),
                    reply => anyhow::Ok(reply?),
                }
            };
            match reply.await.context("a call through Temporal failed")? {
                Reply::Wait => {}
                Reply::Over => bail!(Over),
                reply => return Ok(reply),
            }
        }
    }

    pub async fn fetch<T: DeserializeOwned>(&self, ask: fn(usize) -> Ask) -> Result<T> {
        let mut pieces = Vec::new();
        loop {
            let Reply::Piece(piece) = self.call(ask(pieces.len())).await? else {
                bail!("the coordinator sent something else than was asked for");
            };
            let whole = piece.of;
            pieces.push(piece);
            if pieces.len() >= whole {
                return message::join(&pieces);
            }
        }
    }
}

impl std::fmt::Debug for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.ticket.fmt(f)
    }
}

#[async_trait]
impl Bank for Line {
    async fn hold(&self, wanted: Amount, headroom: Amount) {
        // Without the coordinator the first reservation fails too, and says why.
        let _ = self.call(Ask::Hold { wanted, headroom }).await;
    }

    async fn reserve(&self, worst: Charge, held: bool) -> Result<u64, ModelError> {
        let receipt = self.receipts.fetch_add(1, Ordering::Relaxed);
        match self.call(Ask::Reserve { receipt, worst, held }).await {
            Ok(Reply::Done) => Ok(receipt),
            Ok(_) => Err(ModelError::Budget),
            Err(error) => Err(ModelError::Unreachable(format!("{error:#}"))),
        }
    }

    fn settle(&self, receipt: u64, charge: Charge) {
        locked(&self.settled).push((receipt, charge));
    }
}

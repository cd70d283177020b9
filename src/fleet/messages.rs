//! The messages between a coordinator and its workers.
//!
//! Both ends run one version, which the task queues ensure, so these may change in any release.

use serde::{Deserialize, Serialize};

use super::chunks::Chunk;
use super::worker_discovery::Capability;
use crate::domain::{Failure, Finding, Profile, Scenario};
use crate::hunt::{FollowUpKind, IterationResult, TakenSuspicions};
use crate::memory::Snapshot;
use crate::model::{Amount, Charge, ModelError};

/// The input of an iteration's workflow and activity.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobRef {
    pub job: String,
    pub coordinator_queue: String,
    pub worker_queue: String,
}

/// What a worker is to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobSpec {
    pub repo: String,
    /// The digest of the target's archive, which a worker fetches once.
    pub archive_digest: String,
    pub capability: Capability,
    pub focus: Option<String>,
    pub follow_up: Option<(Finding, FollowUpKind)>,
    pub sim_seed: u64,
    pub profile: Profile,
    pub memory: Snapshot,
    /// The scenarios that other workers are testing on this target.
    pub scenarios_in_flight: Vec<Scenario>,
    /// All but the one that is kept for this job.
    pub taken_suspicions: TakenSuspicions,
}

/// What a worker sends back.
#[derive(Serialize, Deserialize)]
pub struct JobResult {
    pub result: IterationResult,
    pub error: Option<RemoteError>,
}

/// A worker's error, keeping the distinctions that a campaign acts on.
#[derive(Debug, Serialize, Deserialize)]
pub enum RemoteError {
    Budget,
    Refused(String),
    NoSuchModel(String),
    Declined(String),
    Other(String),
}

impl RemoteError {
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(ModelError::Budget) => Self::Budget,
            Some(ModelError::Refused(why)) => Self::Refused(why.clone()),
            Some(ModelError::NoSuchModel(why)) => Self::NoSuchModel(why.clone()),
            Some(ModelError::Declined(why)) => Self::Declined(why.clone()),
            _ => Self::Other(format!("{error:#}")),
        }
    }

    pub fn into_error(self, worker: &str) -> anyhow::Error {
        match self {
            Self::Budget => ModelError::Budget.into(),
            Self::Refused(why) => ModelError::Refused(format!("{why}, on worker {worker}")).into(),
            Self::NoSuchModel(why) => {
                ModelError::NoSuchModel(format!("on worker {worker}: {why}")).into()
            }
            Self::Declined(why) => ModelError::Declined(why).into(),
            Self::Other(why) => Failure::environment(format!("on worker {worker}: {why}")),
        }
    }
}

/// Calls are idempotent, since one may arrive twice.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CoordinatorCall {
    pub job: String,
    /// Temporal's count of the activity's attempts.
    pub attempt: u32,
    pub worker: String,
    /// What the attempt's requests have cost, by reservation id.
    pub settled: Vec<(u64, Charge)>,
    pub request: CallRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum CallRequest {
    FetchSpec { chunk: usize },
    FetchArchive { chunk: usize },
    Progress { scenario: Option<Box<Scenario>> },
    Hold { wanted: Amount, headroom: Amount },
    Reserve { reservation_id: u64, worst: Charge, held: bool },
    Deliver(Chunk),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum CallReply {
    Done,
    Chunk(Chunk),
    /// The ledger waits for other requests to end. Ask again.
    Wait,
    OverBudget,
    /// The job has ended, or has gone to another attempt.
    JobClosed,
}

//! The coordinator's table of open jobs. It answers the workers' calls: it serves each job's spec,
//! reserves budget, and accepts each job's result once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::chunks::{self, Chunk};
use super::messages::{CallReply, CallRequest, CoordinatorCall, JobResult, JobSpec};
use crate::domain::mutex::locked;
use crate::domain::{Failure, Scenario, Usage, text};
use crate::hunt::{self, TakenSuspicions};
use crate::memory::Memory;
use crate::model::{Ledger, RemoteAccount};

/// An iteration that loses this many workers may be what kills them.
const MAX_ATTEMPTS: u32 = 3;
/// A call must end well within a workflow task's ten seconds.
const LEDGER_TIMEOUT: Duration = Duration::from_secs(3);

/// A job's result, and the name of the worker that sent it.
pub type JobOutcome = Result<(JobResult, String)>;

pub struct JobTable {
    ledger: Ledger,
    memory: Memory,
    jobs: Mutex<HashMap<String, OpenJob>>,
    /// By target.
    taken_suspicions: Mutex<HashMap<String, TakenSuspicions>>,
}

struct OpenJob {
    spec: JobSpec,
    archive: Arc<[Chunk]>,
    /// Taken by the first complete result.
    outcome: Option<oneshot::Sender<JobOutcome>>,
    /// Calls from earlier attempts are refused.
    min_attempt: u32,
    attempts_begun: u32,
    current: Option<RunningAttempt>,
    /// What the attempts that have ended were charged.
    usage: Usage,
}

struct RunningAttempt {
    worker: String,
    started: Timestamp,
    spec: Vec<Chunk>,
    account: Arc<RemoteAccount>,
    scenario: Option<Scenario>,
    delivered: Vec<Chunk>,
}

impl OpenJob {
    fn end_attempt(&mut self) -> Option<RunningAttempt> {
        let attempt = self.current.take()?;
        self.usage += attempt.account.close();
        Some(attempt)
    }

    fn advance_to(&mut self, attempt: u32) {
        if attempt > self.min_attempt {
            self.min_attempt = attempt;
            if let Some(RunningAttempt { worker, .. }) = self.end_attempt() {
                tracing::warn!(
                    "{}: worker {worker} left an iteration; it starts again",
                    self.spec.repo
                );
            }
        }
    }

    fn finish(&mut self, outcome: JobOutcome) {
        if let Some(waiting) = self.outcome.take() {
            let _ = waiting.send(outcome);
        }
    }

    fn receive_chunk(&mut self, chunk: Chunk) {
        let Some(attempt) = &mut self.current else { return };
        let chunk_count = chunk.count;
        if chunk.index == attempt.delivered.len() {
            attempt.delivered.push(chunk);
        }
        if attempt.delivered.len() == chunk_count
            && let Some(RunningAttempt { worker, started, delivered, .. }) = self.end_attempt()
        {
            self.finish(chunks::join(&delivered).map(|mut job_result: JobResult| {
                // The machines' clocks may differ.
                job_result.result.record.started = started;
                (job_result, worker)
            }));
        }
    }
}

impl JobTable {
    pub fn new(ledger: Ledger, memory: Memory) -> Self {
        Self { ledger, memory, jobs: Mutex::default(), taken_suspicions: Mutex::default() }
    }

    pub fn spent(&self) -> Usage {
        self.ledger.spent()
    }

    /// The spec gets its memory snapshot when an attempt begins, which may be much later.
    pub fn open(
        &self,
        id: &str,
        spec: JobSpec,
        archive: Arc<[Chunk]>,
    ) -> oneshot::Receiver<JobOutcome> {
        let (sender, receiver) = oneshot::channel();
        let (outcome, usage) = (Some(sender), Usage::default());
        let job = OpenJob {
            spec,
            archive,
            outcome,
            min_attempt: 0,
            attempts_begun: 0,
            current: None,
            usage,
        };
        locked(&self.jobs).insert(id.to_owned(), job);
        receiver
    }

    /// Notes that Temporal has given up on the attempts before this one.
    pub fn advance_to(&self, id: &str, attempt: u32) {
        if let Some(job) = locked(&self.jobs).get_mut(id) {
            job.advance_to(attempt);
        }
    }

    pub fn is_queued(&self, id: &str) -> bool {
        locked(&self.jobs).get(id).is_some_and(|job| job.current.is_none() && job.outcome.is_some())
    }

    /// Returns what all of the job's attempts were charged.
    pub fn close(&self, id: &str) -> Usage {
        let Some(mut job) = locked(&self.jobs).remove(id) else { return Usage::default() };
        job.end_attempt();
        job.usage
    }

    /// `None` if the job has ended, or has gone to a later attempt.
    pub async fn reply(&self, call: CoordinatorCall) -> Option<CallReply> {
        let account = self.admit(&call)?;
        call.settled
            .iter()
            .for_each(|(reservation_id, charge)| account.settle(*reservation_id, *charge));
        let decided = match call.request {
            CallRequest::Hold { wanted, headroom } => {
                tokio::time::timeout(LEDGER_TIMEOUT, account.hold(wanted, headroom))
                    .await
                    .map(|()| true)
            }
            CallRequest::Reserve { reservation_id, worst, held } => {
                tokio::time::timeout(LEDGER_TIMEOUT, account.reserve(reservation_id, worst, held))
                    .await
            }
            _ => return self.transfer(call),
        };
        Some(decided.map_or(CallReply::Wait, |fits| {
            if fits { CallReply::Done } else { CallReply::OverBudget }
        }))
    }

    /// The account of the calling attempt, unless it has been replaced. Its first call begins it.
    fn admit(&self, call: &CoordinatorCall) -> Option<Arc<RemoteAccount>> {
        let mut jobs = locked(&self.jobs);
        let job = jobs.get_mut(&call.job)?;
        job.advance_to(call.attempt);
        if call.attempt < job.min_attempt || job.outcome.is_none() {
            return None;
        } else if let Some(attempt) = &job.current {
            return Some(attempt.account.clone());
        }
        let mut spec = job.spec.clone();
        let same_target = jobs.values().filter(|other| other.spec.repo == spec.repo);
        spec.scenarios_in_flight =
            same_target.filter_map(|other| other.current.as_ref()?.scenario.clone()).collect();
        let job = jobs.get_mut(&call.job)?;
        job.attempts_begun += 1;
        match self.begin(spec, &call.worker, job.attempts_begun) {
            Ok(attempt) => Some(job.current.insert(attempt).account.clone()),
            Err(error) => {
                job.finish(Err(error));
                None
            }
        }
    }

    fn begin(&self, mut spec: JobSpec, worker: &str, count: u32) -> Result<RunningAttempt> {
        if count > MAX_ATTEMPTS {
            return Err(Failure::environment(format!(
                "{MAX_ATTEMPTS} workers in a row left one iteration unfinished. See their logs"
            )));
        }
        spec.memory = self.memory.snapshot(&spec.repo)?;
        let mut taken = locked(&self.taken_suspicions);
        let taken = taken.entry(spec.repo.clone()).or_default();
        let (notebook, aim) =
            (&spec.memory.knowledge.notebook, hunt::aim(spec.focus.as_deref(), None));
        let reserved = spec.follow_up.is_none().then(|| taken.take_best(notebook, aim.as_deref()));
        spec.taken_suspicions = TakenSuspicions::all_but(notebook, reserved.flatten().as_ref());
        Ok(RunningAttempt {
            worker: text::one_line(worker, 80),
            started: Timestamp::now(),
            spec: chunks::split(&serde_json::to_string(&spec)?),
            account: Arc::new(RemoteAccount::new(&self.ledger)),
            scenario: None,
            delivered: Vec::new(),
        })
    }

    fn transfer(&self, call: CoordinatorCall) -> Option<CallReply> {
        let mut jobs = locked(&self.jobs);
        let job = jobs.get_mut(&call.job).filter(|job| job.min_attempt == call.attempt)?;
        let attempt = job.current.as_mut()?;
        match call.request {
            CallRequest::FetchSpec { chunk } => {
                return attempt.spec.get(chunk).cloned().map(CallReply::Chunk);
            }
            CallRequest::FetchArchive { chunk } => {
                return job.archive.get(chunk).cloned().map(CallReply::Chunk);
            }
            CallRequest::Progress { scenario } => {
                attempt.scenario = scenario.map(|scenario| *scenario)
            }
            CallRequest::Deliver(chunk) => job.receive_chunk(chunk),
            CallRequest::Hold { .. } | CallRequest::Reserve { .. } => return None,
        }
        Some(CallReply::Done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Source;
    use crate::fleet::worker_discovery::Capability;
    use crate::hunt::IterationResult;
    use crate::model::Charge;

    fn dollars(cost_usd: f64) -> Charge {
        Charge { usage: Usage { cost_usd, ..Usage::default() }, unpriced: false }
    }

    #[tokio::test]
    async fn a_replaced_attempt_pays_for_its_open_request_and_can_neither_spend_nor_deliver() {
        let home = tempfile::tempdir().unwrap();
        let jobs = JobTable::new(Ledger::new(10.0, 0), Memory::open(home.path()).unwrap());
        let spec = JobSpec {
            repo: "toy".to_owned(),
            archive_digest: String::new(),
            capability: Capability::Agents,
            focus: None,
            follow_up: None,
            sim_seed: 1,
            profile: Default::default(),
            memory: Default::default(),
            scenarios_in_flight: Vec::new(),
            taken_suspicions: Default::default(),
        };
        let outcome = jobs.open("job", spec, Arc::new([]));
        let call = |attempt: u32, settled, request| {
            jobs.reply(CoordinatorCall {
                job: "job".to_owned(),
                attempt,
                worker: attempt.to_string(),
                settled,
                request,
            })
        };
        let reserve = |reservation_id, usd| CallRequest::Reserve {
            reservation_id,
            worst: dollars(usd),
            held: false,
        };
        let job_result =
            JobResult { result: IterationResult::new("toy", Source::Agent, None), error: None };
        let deliver = CallRequest::Deliver(
            chunks::split(&serde_json::to_string(&job_result).unwrap()).remove(0),
        );

        for _twice in 0..2 {
            assert!(matches!(call(1, vec![], reserve(0, 6.0)).await, Some(CallReply::Done)));
        }
        assert!(matches!(call(2, vec![], reserve(0, 6.0)).await, Some(CallReply::OverBudget)));
        assert!(matches!(call(2, vec![], reserve(1, 4.0)).await, Some(CallReply::Done)));
        assert!(call(1, vec![(0, dollars(0.5))], reserve(1, 0.1)).await.is_none());
        assert!(call(1, vec![], deliver.clone()).await.is_none());
        assert!(call(2, vec![(1, dollars(1.0))], deliver.clone()).await.is_some());
        assert!(call(3, vec![], deliver).await.is_none());

        assert_eq!(outcome.await.unwrap().unwrap().1, "2");
        assert_eq!((jobs.close("job").cost_usd, jobs.spent().cost_usd), (7.0, 7.0));
    }
}

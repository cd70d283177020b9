//! The coordinator's side of the calls: it gives out orders and money, and takes each job's
//! harvest once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::oneshot;

use super::locked;
use super::message::{self, Ask, Call, Delivery, Order, Piece, Reply};
use crate::domain::{Failure, Scenario, Usage, text};
use crate::memory::Memory;
use crate::model::{Account, Ledger};

/// An iteration that loses this many workers may be what kills them.
const MAX_ATTEMPTS: u32 = 3;
/// A call must end well within a workflow task's ten seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// A delivery, and the worker that made it.
pub type Outcome = Result<(Delivery, String)>;

pub struct Desk {
    ledger: Ledger,
    memory: Memory,
    jobs: Mutex<HashMap<String, Job>>,
}

struct Job {
    order: Order,
    parcel: Arc<[Piece]>,
    /// Taken by the first complete delivery.
    outcome: Option<oneshot::Sender<Outcome>>,
    /// Calls from lower attempts come too late.
    least_attempt: u32,
    begun: u32,
    current: Option<Attempt>,
    /// Of the attempts that have ended.
    usage: Usage,
}

struct Attempt {
    worker: String,
    started: Timestamp,
    order: Vec<Piece>,
    account: Arc<Account>,
    scenario: Option<Scenario>,
    delivered: Vec<Piece>,
}

impl Job {
    fn end_attempt(&mut self) -> Option<Attempt> {
        let attempt = self.current.take()?;
        self.usage += attempt.account.close();
        Some(attempt)
    }

    fn advance_to(&mut self, attempt: u32) {
        if attempt > self.least_attempt {
            self.least_attempt = attempt;
            if let Some(Attempt { worker, .. }) = self.end_attempt() {
                tracing::warn!(
                    "{}: worker {worker} left an iteration; it starts again",
                    self.order.repo
                );
            }
        }
    }

    fn finish(&mut self, outcome: Outcome) {
        if let Some(waiting) = self.outcome.take() {
            let _ = waiting.send(outcome);
        }
    }

    fn take_piece(&mut self, piece: Piece) {
        let Some(attempt) = &mut self.current else { return };
        let whole = piece.of;
        if piece.number == attempt.delivered.len() {
            attempt.delivered.push(piece);
        }
        if attempt.delivered.len() == whole
            && let Some(Attempt { worker, started, delivered, .. }) = self.end_attempt()
        {
            self.finish(message::join(&delivered).map(|mut delivery: Delivery| {
                // The machines' clocks may differ.
                delivery.harvest.record.started = started;
                (delivery, worker)
            }));
        }
    }
}

/// The desk, as Temporal reaches it.
pub struct Counter(pub Arc<Desk>);

#[activities]
impl Counter {
    #[activity]
    pub async fn answer(
        self: Arc<Self>,
        _context: ActivityContext,
        call: Call,
    ) -> Result<Reply, ActivityError> {
        Ok(self.0.reply(call).await.unwrap_or(Reply::Over))
    }
}

impl Desk {
    pub fn new(ledger: Ledger, memory: Memory) -> Self {
        Self { ledger, memory, jobs: Mutex::default() }
    }

    pub fn spent(&self) -> Usage {
        self.ledger.spent()
    }

    /// The order gets its memory when an attempt begins, which may be much later.
    pub fn open(&self, id: &str, order: Order, parcel: Arc<[Piece]>) -> oneshot::Receiver<Outcome> {
        let (sender, receiver) = oneshot::channel();
        let (outcome, usage) = (Some(sender), Usage::default());
        let job = Job { order, parcel, outcome, least_attempt: 0, begun: 0, current: None, usage };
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

    async fn reply(&self, call: Call) -> Option<Reply> {
        let account = self.admit(&call)?;
        call.settled.iter().for_each(|(receipt, charge)| account.settle(*receipt, *charge));
        let decided = match call.ask {
            Ask::Hold { wanted, headroom } => {
                tokio::time::timeout(LONGEST_WAIT, account.hold(wanted, headroom))
                    .await
                    .map(|()| true)
            }
            Ask::Reserve { receipt, worst, held } => {
                tokio::time::timeout(LONGEST_WAIT, account.reserve(receipt, worst, held)).await
            }
            _ => return self.exchange(call),
        };
        Some(decided.map_or(Reply::Wait, |fits| if fits { Reply::Done } else { Reply::OverBudget }))
    }

    /// The account of the calling attempt, unless its time is over. Its first call begins it.
    fn admit(&self, call: &Call) -> Option<Arc<Account>> {
        let mut jobs = locked(&self.jobs);
        let job = jobs.get_mut(&call.job)?;
        job.advance_to(call.attempt);
        if call.attempt < job.least_attempt || job.outcome.is_none() {
            return None;
        } else if let Some(attempt) = &job.current {
            return Some(attempt.account.clone());
        }
        let mut order = job.order.clone();
        let alike = jobs.values().filter(|other| other.order.repo == order.repo);
        order.under_way =
            alike.filter_map(|other| other.current.as_ref()?.scenario.clone()).collect();
        let job = jobs.get_mut(&call.job)?;
        job.begun += 1;
        match self.begin(order, &call.worker, job.begun) {
            Ok(attempt) => Some(job.current.insert(attempt).account.clone()),
            Err(error) => {
                job.finish(Err(error));
                None
            }
        }
    }

    fn begin(&self, mut order: Order, worker: &str, count: u32) -> Result<Attempt> {
        if count > MAX_ATTEMPTS {
            return Err(Failure::environment(format!(
                "{MAX_ATTEMPTS} workers in a row left one iteration unfinished. See their logs"
            )));
        }
        order.memory = self.memory.snapshot(&order.repo)?;
        Ok(Attempt {
            worker: text::one_line(worker, 80),
            started: Timestamp::now(),
            order: message::cut(&serde_json::to_string(&order)?),
            account: Arc::new(Account::new(&self.ledger)),
            scenario: None,
            delivered: Vec::new(),
        })
    }

    fn exchange(&self, call: Call) -> Option<Reply> {
        let mut jobs = locked(&self.jobs);
        let job = jobs.get_mut(&call.job).filter(|job| job.least_attempt == call.attempt)?;
        let attempt = job.current.as_mut()?;
        match call.ask {
            Ask::Order { piece } => return attempt.order.get(piece).cloned().map(Reply::Piece),
            Ask::Parcel { piece } => return job.parcel.get(piece).cloned().map(Reply::Piece),
            Ask::Report { scenario } => attempt.scenario = scenario.map(|scenario| *scenario),
            Ask::Deliver(piece) => job.take_piece(piece),
            Ask::Hold { .. } | Ask::Reserve { .. } => return None,
        }
        Some(Reply::Done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Source;
    use crate::fleet::roll::Skill;
    use crate::hunt::Harvest;
    use crate::model::Charge;

    fn dollars(cost_usd: f64) -> Charge {
        Charge { usage: Usage { cost_usd, ..Usage::default() }, unpriced: false }
    }

    #[tokio::test]
    async fn a_replaced_attempt_pays_for_its_open_request_and_can_neither_spend_nor_deliver() {
        let home = tempfile::tempdir().unwrap();
        let desk = Desk::new(Ledger::new(10.0, 0), Memory::open(home.path()).unwrap());
        let order = Order {
            repo: "toy".to_owned(),
            parcel: String::new(),
            skill: Skill::Agents,
            focus: None,
            follow_up: None,
            sim_seed: 1,
            memory: Default::default(),
            under_way: Vec::new(),
        };
        let outcome = desk.open("job", order, Arc::new([]));
        let call = |attempt: u32, settled, ask| {
            desk.reply(Call {
                job: "job".to_owned(),
                attempt,
                worker: attempt.to_string(),
                settled,
                ask,
            })
        };
        let reserve = |receipt, usd| Ask::Reserve { receipt, worst: dollars(usd), held: false };
        let delivery =
            Delivery { harvest: Harvest::new("toy", Source::Agent, None), setback: None };
        let deliver =
            Ask::Deliver(message::cut(&serde_json::to_string(&delivery).unwrap()).remove(0));

        for _twice in 0..2 {
            assert!(matches!(call(1, vec![], reserve(0, 6.0)).await, Some(Reply::Done)));
        }
        assert!(matches!(call(2, vec![], reserve(0, 6.0)).await, Some(Reply::OverBudget)));
        assert!(matches!(call(2, vec![], reserve(1, 4.0)).await, Some(Reply::Done)));
        assert!(call(1, vec![(0, dollars(0.5))], reserve(1, 0.1)).await.is_none());
        assert!(call(1, vec![], deliver.clone()).await.is_none());
        assert!(call(2, vec![(1, dollars(1.0))], deliver.clone()).await.is_some());
        assert!(call(3, vec![], deliver).await.is_none());

        assert_eq!(outcome.await.unwrap().unwrap().1, "2");
        assert_eq!((desk.close("job").cost_usd, desk.spent().cost_usd), (7.0, 7.0));
    }
}

//! The one account of a command's spending. What is spent, reserved and held never passes the limit.

use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::ModelError;
use crate::domain::Usage;

/// An amount of both budgets. Money is whole, so that sums do not drift.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    nano_usd: u64,
    /// Only tokens without a price count.
    tokens: u64,
}

impl Amount {
    pub fn new(usd: f64, tokens: u64) -> Self {
        Self { nano_usd: ((usd * 1e9).round() as u64).max(u64::from(usd > 0.0)), tokens }
    }

    fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            nano_usd: join(self.nano_usd, other.nano_usd),
            tokens: join(self.tokens, other.tokens),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    fn minus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    fn least(self, other: Self) -> Self {
        self.zip(other, u64::min)
    }

    fn half(self) -> Self {
        Self { nano_usd: self.nano_usd / 2, tokens: self.tokens / 2 }
    }

    fn fits(self, room: Self) -> bool {
        self.least(room) == self
    }
}

/// A request's possible or real consumption.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Charge {
    pub usage: Usage,
    /// Whether the tokens count against the token limit.
    pub unpriced: bool,
}

impl Charge {
    pub fn amount(&self) -> Amount {
        Amount::new(self.usage.cost_usd, if self.unpriced { self.usage.tokens() } else { 0 })
    }
}

/// The ledger of another process, which decides for this one.
#[async_trait]
pub trait Bank: Debug + Send + Sync {
    async fn hold(&self, wanted: Amount, headroom: Amount);

    /// Returns a receipt. With `held`, the request draws on the hold first.
    async fn reserve(&self, worst: Charge, held: bool) -> Result<u64, ModelError>;

    fn settle(&self, receipt: u64, charge: Charge);
}

#[derive(Debug, Default)]
struct Books {
    bank: Option<Arc<dyn Bank>>,
    limit: Amount,
    spent: Amount,
    /// Reservations and holds together.
    promised: Amount,
    in_flight: usize,
    usage: Usage,
}

impl Books {
    fn free(&self) -> Amount {
        self.limit.minus(self.spent).minus(self.promised)
    }
}

/// Shared by all parallel work.
#[derive(Debug, Clone)]
pub struct Ledger(watch::Sender<Books>);

impl Ledger {
    pub fn new(max_usd: f64, max_tokens: u64) -> Self {
        let limit = Amount::new(max_usd, max_tokens);
        Self(watch::Sender::new(Books { limit, ..Books::default() }))
    }

    /// A ledger with no limit but the bank's.
    #[cfg(feature = "fleet")]
    pub(super) fn of_bank(bank: Arc<dyn Bank>) -> Self {
        let limit = Amount { nano_usd: u64::MAX, tokens: u64::MAX };
        Self(watch::Sender::new(Books { bank: Some(bank), limit, ..Books::default() }))
    }

    fn bank(&self) -> Option<Arc<dyn Bank>> {
        self.0.borrow().bank.clone()
    }

    pub fn spent(&self) -> Usage {
        self.0.borrow().usage
    }

    /// Sets `worst` aside, from `hold` first. It waits for requests in flight, which always end, and
    /// never for a hold, whose owner may be the one who waits.
    pub(super) async fn reserve(
        &self,
        worst: Charge,
        hold: Option<&Arc<Hold>>,
        meters: &[Arc<Meter>],
    ) -> Result<Reservation, ModelError> {
        let receipt = match self.bank() {
            Some(bank) => Some(bank.reserve(worst, hold.is_some()).await?),
            None => None,
        };
        let drawn = self.decide(|books| {
            let held = hold.map_or_else(Amount::default, |hold| hold.adjust(|left| left));
            let drawn = held.least(worst.amount());
            let rest = worst.amount().minus(drawn);
            // A provider that charged above a reservation has eaten into the holds.
            let overdrawn = !worst.amount().fits(books.limit.minus(books.spent));
            if overdrawn || !rest.fits(books.free()) {
                return (books.in_flight == 0).then_some(Err(ModelError::Budget));
            }
            hold.map(|hold| hold.adjust(|left| left.minus(drawn)));
            books.promised = books.promised.plus(rest);
            books.in_flight += 1;
            Some(Ok(drawn))
        });
        Ok(Reservation {
            drawn: drawn.await?,
            receipt,
            ledger: self.clone(),
            hold: hold.cloned(),
            meters: meters.to_vec(),
            reserved: worst.amount(),
            charge: worst,
        })
    }

    /// Holds back `wanted`, or less where that would leave the work itself too little: `headroom`
    /// stays free, and so does half of the rest.
    pub(super) async fn hold(&self, wanted: Amount, headroom: Amount) -> Hold {
        if let Some(bank) = self.bank() {
            bank.hold(wanted, headroom).await;
        }
        let granted = self.decide(|books| {
            let granted = wanted.least(books.free().minus(headroom).half());
            (granted == wanted || books.in_flight == 0).then(|| {
                books.promised = books.promised.plus(granted);
                granted
            })
        });
        Hold { left: Mutex::new(granted.await), ledger: self.clone() }
    }

    /// Asks `decision` again whenever something is released, until it answers.
    async fn decide<T>(&self, decision: impl Fn(&mut Books) -> Option<T>) -> T {
        let mut releases = self.0.subscribe();
        loop {
            let mut answer = None;
            self.0.send_if_modified(|books| {
                answer = decision(books);
                false
            });
            if let Some(answer) = answer {
                return answer;
            }
            releases.changed().await.expect("this ledger is a sender");
        }
    }
}

/// Budget kept for later requests. Dropping it releases what is left.
#[derive(Debug)]
pub struct Hold {
    ledger: Ledger,
    /// Changes only while the books are locked.
    left: Mutex<Amount>,
}

impl Hold {
    fn adjust(&self, change: impl FnOnce(Amount) -> Amount) -> Amount {
        let mut left = self.left.lock().unwrap_or_else(PoisonError::into_inner);
        *left = change(*left);
        *left
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let left = self.adjust(|left| left);
        self.ledger.0.send_modify(|books| books.promised = books.promised.minus(left));
    }
}

/// Counts the requests of one part of the work.
#[derive(Debug, Default)]
pub(super) struct Meter(Mutex<Usage>);

impl Meter {
    pub fn read(&self) -> Usage {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request in flight. Dropped unsettled, it is charged in full.
#[derive(Debug)]
pub(super) struct Reservation {
    ledger: Ledger,
    hold: Option<Arc<Hold>>,
    meters: Vec<Arc<Meter>>,
    reserved: Amount,
    /// The part of `reserved` that came from the hold.
    drawn: Amount,
    receipt: Option<u64>,
    charge: Charge,
}

impl Reservation {
    pub fn settle(mut self, charge: Charge) {
        self.charge = charge;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        for meter in &self.meters {
            *meter.0.lock().unwrap_or_else(PoisonError::into_inner) += self.charge.usage;
        }
        if let Some((bank, receipt)) = self.ledger.bank().zip(self.receipt) {
            bank.settle(receipt, self.charge);
        }
        let unused = self.drawn.minus(self.charge.amount());
        self.ledger.0.send_modify(|books| {
            self.hold.as_ref().map(|hold| hold.adjust(|left| left.plus(unused)));
            books.promised = books.promised.minus(self.reserved).plus(unused);
            books.spent = books.spent.plus(self.charge.amount());
            books.usage += self.charge.usage;
            books.in_flight -= 1;
        });
    }
}

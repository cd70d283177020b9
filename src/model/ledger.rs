//! Tracks a command's spending. What is spent, reserved and held together never passes the limit.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::ModelError;
use crate::domain::Usage;
use crate::domain::mutex::locked;

/// Money and tokens. Money is an integer, so that sums have no rounding error.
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

    fn min(self, other: Self) -> Self {
        self.zip(other, u64::min)
    }

    fn half(self) -> Self {
        Self { nano_usd: self.nano_usd / 2, tokens: self.tokens / 2 }
    }

    fn fits(self, room: Self) -> bool {
        self.min(room) == self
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

/// The ledger of another process, which approves this process's requests.
#[async_trait]
pub trait RemoteLedger: Debug + Send + Sync {
    async fn hold(&self, wanted: Amount, headroom: Amount);

    /// Returns the reservation's id. With `held`, the request draws on the hold first.
    async fn reserve(&self, worst: Charge, held: bool) -> Result<u64, ModelError>;

    fn settle(&self, reservation_id: u64, charge: Charge);
}

#[derive(Debug, Default)]
struct Balances {
    remote: Option<Arc<dyn RemoteLedger>>,
    limit: Amount,
    spent: Amount,
    /// Reservations and holds together.
    set_aside: Amount,
    in_flight: usize,
    usage: Usage,
}

impl Balances {
    fn free(&self) -> Amount {
        self.limit.minus(self.spent).minus(self.set_aside)
    }
}

/// Shared by all parallel work.
#[derive(Debug, Clone)]
pub struct Ledger(watch::Sender<Balances>);

impl Ledger {
    pub fn new(max_usd: f64, max_tokens: u64) -> Self {
        let limit = Amount::new(max_usd, max_tokens);
        Self(watch::Sender::new(Balances { limit, ..Balances::default() }))
    }

    /// A ledger with no limit of its own: `remote` decides.
    #[cfg(feature = "fleet")]
    pub(super) fn backed_by(remote: Arc<dyn RemoteLedger>) -> Self {
        let limit = Amount { nano_usd: u64::MAX, tokens: u64::MAX };
        Self(watch::Sender::new(Balances { remote: Some(remote), limit, ..Balances::default() }))
    }

    fn remote(&self) -> Option<Arc<dyn RemoteLedger>> {
        self.0.borrow().remote.clone()
    }

    pub fn spent(&self) -> Usage {
        self.0.borrow().usage
    }

    /// `None` where a remote ledger decides.
    pub(super) fn free_usd(&self) -> Option<f64> {
        let balances = self.0.borrow();
        balances.remote.is_none().then(|| balances.free().nano_usd as f64 / 1e9)
    }

    /// Sets `worst` aside, from `hold` first. It waits for requests in flight, which always end, and
    /// never for a hold, whose owner may be the one who waits.
    pub(super) async fn reserve(
        &self,
        worst: Charge,
        hold: Option<&Arc<Hold>>,
        meters: &[Arc<Meter>],
    ) -> Result<Reservation, ModelError> {
        let reservation_id = match self.remote() {
            Some(remote) => Some(remote.reserve(worst, hold.is_some()).await?),
            None => None,
        };
        let drawn = self.decide(|balances| {
            let held = hold.map_or_else(Amount::default, |hold| hold.adjust(|left| left));
            let drawn = held.min(worst.amount());
            let rest = worst.amount().minus(drawn);
            // A provider that charged above a reservation has eaten into the holds.
            let overdrawn = !worst.amount().fits(balances.limit.minus(balances.spent));
            if overdrawn || !rest.fits(balances.free()) {
                return (balances.in_flight == 0).then_some(Err(ModelError::Budget));
            }
            hold.map(|hold| hold.adjust(|left| left.minus(drawn)));
            balances.set_aside = balances.set_aside.plus(rest);
            balances.in_flight += 1;
            Some(Ok(drawn))
        });
        Ok(Reservation {
            drawn: drawn.await?,
            reservation_id,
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
        if let Some(remote) = self.remote() {
            remote.hold(wanted, headroom).await;
        }
        let granted = self.decide(|balances| {
            let granted = wanted.min(balances.free().minus(headroom).half());
            (granted == wanted || balances.in_flight == 0).then(|| {
                balances.set_aside = balances.set_aside.plus(granted);
                granted
            })
        });
        Hold { left: Mutex::new(granted.await), ledger: self.clone() }
    }

    /// Asks `decision` again whenever something is released, until it answers.
    async fn decide<T>(&self, decision: impl Fn(&mut Balances) -> Option<T>) -> T {
        let mut releases = self.0.subscribe();
        loop {
            let mut answer = None;
            self.0.send_if_modified(|balances| {
                answer = decision(balances);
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
    /// Changes only while the balances are locked.
    left: Mutex<Amount>,
}

impl Hold {
    fn adjust(&self, change: impl FnOnce(Amount) -> Amount) -> Amount {
        let mut left = locked(&self.left);
        *left = change(*left);
        *left
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let left = self.adjust(|left| left);
        self.ledger.0.send_modify(|balances| balances.set_aside = balances.set_aside.minus(left));
    }
}

/// Counts the requests of one part of the work.
#[derive(Debug, Default)]
pub(super) struct Meter(Mutex<Usage>);

impl Meter {
    pub fn read(&self) -> Usage {
        *locked(&self.0)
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
    reservation_id: Option<u64>,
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
            *locked(&meter.0) += self.charge.usage;
        }
        if let Some((remote, reservation_id)) = self.ledger.remote().zip(self.reservation_id) {
            remote.settle(reservation_id, self.charge);
        }
        let unused = self.drawn.minus(self.charge.amount());
        self.ledger.0.send_modify(|balances| {
            self.hold.as_ref().map(|hold| hold.adjust(|left| left.plus(unused)));
            balances.set_aside = balances.set_aside.minus(self.reserved).plus(unused);
            balances.spent = balances.spent.plus(self.charge.amount());
            balances.usage += self.charge.usage;
            balances.in_flight -= 1;
        });
    }
}

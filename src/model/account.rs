//! What another process draws from this one's ledger.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::ledger::{Amount, Charge, Meter, Reservation};
use super::{Hold, Ledger};
use crate::domain::Usage;

/// The other end of a `Bank`. Each call may be repeated.
pub struct Account {
    ledger: Ledger,
    meters: [Arc<Meter>; 1],
    /// `None` once it is closed.
    open: Mutex<Option<Open>>,
}

#[derive(Default)]
struct Open {
    hold: Option<Arc<Hold>>,
    /// `None` where the request has been settled.
    reservations: HashMap<u64, Option<Reservation>>,
}

impl Account {
    pub fn new(ledger: &Ledger) -> Self {
        let open = Mutex::new(Some(Open::default()));
        Self { ledger: ledger.clone(), meters: Default::default(), open }
    }

    pub async fn hold(&self, wanted: Amount, headroom: Amount) {
        let hold = Arc::new(self.ledger.hold(wanted, headroom).await);
        if let Some(open) = &mut *self.open() {
            open.hold.get_or_insert(hold);
        }
    }

    /// Whether the request may be sent.
    pub async fn reserve(&self, receipt: u64, worst: Charge, held: bool) -> bool {
        let hold = match &*self.open() {
            Some(open) if open.reservations.contains_key(&receipt) => return true,
            Some(open) => open.hold.clone().filter(|_| held),
            None => return false,
        };
        let Ok(reservation) = self.ledger.reserve(worst, hold.as_ref(), &self.meters).await else {
            return false;
        };
        match &mut *self.open() {
            Some(open) if !open.reservations.contains_key(&receipt) => {
                open.reservations.insert(receipt, Some(reservation));
                true
            }
            open => {
                reservation.settle(Charge::default());
                open.is_some()
            }
        }
    }

    pub fn settle(&self, receipt: u64, charge: Charge) {
        let take = |open: &mut Open| open.reservations.get_mut(&receipt)?.take();
        if let Some(reservation) = self.open().as_mut().and_then(take) {
            reservation.settle(charge);
        }
    }

    /// Charges in full each request that was not settled, and returns all that was charged.
    pub fn close(&self) -> Usage {
        drop(self.open().take());
        self.meters[0].read()
    }

    fn open(&self) -> MutexGuard<'_, Option<Open>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! Tracks what another process reserves and spends from this process's ledger.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::ledger::{Amount, Charge, Meter, Reservation};
use super::{Hold, Ledger};
use crate::domain::Usage;
use crate::domain::mutex::locked;

/// The server side of a `RemoteLedger`. Every method is idempotent, since a call may arrive twice.
pub struct RemoteAccount {
    ledger: Ledger,
    meters: [Arc<Meter>; 1],
    /// `None` once it is closed.
    open: Mutex<Option<AccountState>>,
}

#[derive(Default)]
struct AccountState {
    hold: Option<Arc<Hold>>,
    /// `None` where the request has been settled.
    reservations: HashMap<u64, Option<Reservation>>,
}

impl RemoteAccount {
    pub fn new(ledger: &Ledger) -> Self {
        let open = Mutex::new(Some(AccountState::default()));
        Self { ledger: ledger.clone(), meters: Default::default(), open }
    }

    pub async fn hold(&self, wanted: Amount, headroom: Amount) {
        let hold = Arc::new(self.ledger.hold(wanted, headroom).await);
        if let Some(open) = &mut *self.open() {
            open.hold.get_or_insert(hold);
        }
    }

    /// Whether the request may be sent.
    pub async fn reserve(&self, reservation_id: u64, worst: Charge, held: bool) -> bool {
        let hold = match &*self.open() {
            Some(open) if open.reservations.contains_key(&reservation_id) => return true,
            Some(open) => open.hold.clone().filter(|_| held),
            None => return false,
        };
        let Ok(reservation) = self.ledger.reserve(worst, hold.as_ref(), &self.meters).await else {
            return false;
        };
        match &mut *self.open() {
            Some(open) if !open.reservations.contains_key(&reservation_id) => {
                open.reservations.insert(reservation_id, Some(reservation));
                true
            }
            open => {
                reservation.settle(Charge::default());
                open.is_some()
            }
        }
    }

    pub fn settle(&self, reservation_id: u64, charge: Charge) {
        let take = |open: &mut AccountState| open.reservations.get_mut(&reservation_id)?.take();
        if let Some(reservation) = self.open().as_mut().and_then(take) {
            reservation.settle(charge);
        }
    }

    /// Charges in full each request that was not settled, and returns all that was charged.
    pub fn close(&self) -> Usage {
        drop(self.open().take());
        self.meters[0].read()
    }

    fn open(&self) -> MutexGuard<'_, Option<AccountState>> {
        locked(&self.open)
    }
}

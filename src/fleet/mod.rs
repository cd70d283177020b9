//! A campaign across machines, on Temporal.
//!
//! The coordinator runs the campaign, and owns the ledger and the memory. Each iteration is an
//! activity that a worker runs. The worker asks the coordinator for its order and for every
//! reservation, and delivers the harvest, in calls that also go through Temporal.

mod coordinator;
mod desk;
mod dispatch;
mod line;
mod message;
mod roll;
mod server;
mod shift;
mod worker;
mod workflows;

pub use coordinator::coordinate;
pub use server::Temporal;
pub use worker::work;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

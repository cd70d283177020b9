//! Locks a mutex, even one that a panic has poisoned.

use std::sync::{Mutex, MutexGuard, PoisonError};

#[inline]
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

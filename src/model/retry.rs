//! When to ask again after a failed try.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::ModelError;
use super::error::FailedTry;
use crate::domain::mutex::locked;

const MAX_TRIES: u32 = 5;
/// Tries that cost money get fewer chances.
const MAX_BILLED_TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_USUAL_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Providers count their limits by the minute, so this outlasts two windows.
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(150);

/// Since when a server has answered only with its rate limit. All requests share it, so that a
/// limit that lasts all day is waited for once.
#[derive(Debug, Default)]
pub(super) struct RateLimit(Mutex<Option<Instant>>);

impl RateLimit {
    /// How long the limit has lasted, if `failure` is one.
    pub fn age(&self, failure: &FailedTry) -> Option<Duration> {
        let mut since = locked(&self.0);
        failure.is_rate_limit().then(|| since.get_or_insert_with(Instant::now).elapsed())
    }

    pub fn lift(&self) {
        *locked(&self.0) = None;
    }
}

#[derive(Debug)]
pub(super) struct Backoff {
    max_tries: u32,
    tries: u32,
    /// The tries that met anything but a rate limit.
    other_tries: u32,
    billed_tries: u32,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(MAX_TRIES)
    }
}

impl Backoff {
    pub fn up_to(max_tries: u32) -> Self {
        Self { max_tries, tries: 0, other_tries: 0, billed_tries: 0 }
    }

    /// Waits until the next try is due, or gives up with the failure's error.
    pub async fn after(
        &mut self,
        failure: FailedTry,
        rate_limited_for: Option<Duration>,
    ) -> Result<(), ModelError> {
        let Some(pause) = self.pause(&failure, rate_limited_for) else { return Err(failure.error) };
        tracing::info!("{}; trying again in {:.1} s", failure.error, pause.as_secs_f64());
        tokio::time::sleep(pause).await;
        Ok(())
    }

    pub fn pause(
        &mut self,
        failure: &FailedTry,
        rate_limited_for: Option<Duration>,
    ) -> Option<Duration> {
        // Jitter keeps parallel agents from coming back together.
        let usual = (FIRST_PAUSE * 2u32.pow(self.tries.min(8))).min(LONGEST_USUAL_PAUSE);
        let usual = usual.mul_f64(1.0 + fastrand::f64() / 4.0);
        self.tries += 1;
        self.other_tries += u32::from(rate_limited_for.is_none());
        self.billed_tries += u32::from(failure.billable);
        let has_tries = self.tries < self.max_tries;
        // A server that keeps saying "at once" is not hammered.
        let pause = failure.retry_after.map_or(usual, |told| match has_tries {
            true => told,
            false => told.max(usual),
        });
        let goes_on = match rate_limited_for {
            Some(age) => has_tries || age < MAX_RATE_LIMIT_WAIT,
            None => self.other_tries < self.max_tries,
        };
        let is_affordable = self.billed_tries < MAX_BILLED_TRIES;
        (failure.retry && goes_on && is_affordable && pause <= LONGEST_PAUSE).then_some(pause)
    }
}

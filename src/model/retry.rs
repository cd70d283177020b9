//! When to ask again after a setback.

use std::time::Duration;

use super::ModelError;
use super::error::Setback;

const MAX_TRIES: u32 = 5;
/// Tries that cost money get fewer chances.
const MAX_BILLED_TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(super) struct Backoff {
    max_tries: u32,
    tries: u32,
    billed_tries: u32,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(MAX_TRIES)
    }
}

impl Backoff {
    pub fn up_to(max_tries: u32) -> Self {
        Self { max_tries, tries: 0, billed_tries: 0 }
    }

    /// Waits until the next try is due, or gives up with the setback's error.
    pub async fn after(&mut self, setback: Setback) -> Result<(), ModelError> {
        // Jitter keeps parallel agents from coming back together.
        let usual = (FIRST_PAUSE * 2u32.pow(self.tries)).mul_f64(1.0 + fastrand::f64() / 4.0);
        let pause = setback.retry_after.unwrap_or(usual);
        self.tries += 1;
        self.billed_tries += u32::from(setback.billable);
        let spent = self.tries >= self.max_tries || self.billed_tries >= MAX_BILLED_TRIES;
        if !setback.retry || spent || pause > LONGEST_PAUSE {
            return Err(setback.error);
        }
        tracing::info!("{}; trying again in {:.1} s", setback.error, pause.as_secs_f64());
        tokio::time::sleep(pause).await;
        Ok(())
    }
}

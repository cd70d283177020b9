//! Sizes the search for an adapter's speed.
//!
//! The speed is the one that the manifest declares, never a measured one, so that a seed gives the
//! same findings on any machine.

use crate::sim::manifest::Manifest;

/// At this many schedules a CPU-second, and above, every budget has its full size.
const FULL_SPEED: u64 = 1000;

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    speed: u64,
}

impl Budget {
    pub fn of(manifest: &Manifest) -> Self {
        let declared = u64::from(manifest.speed);
        Self { speed: if declared == 0 { FULL_SPEED } else { declared.min(FULL_SPEED) } }
    }

    /// How many schedules take as long as `count` do at full speed.
    pub fn scaled(self, count: u64) -> u64 {
        count.saturating_mul(self.speed).div_ceil(FULL_SPEED)
    }

    /// Schedules between two updates of the corpus.
    pub fn generation(self) -> u64 {
        self.scaled(1024).max(32)
    }

    /// How many prefixes a command leaves for the next.
    pub fn stored_prefixes(self) -> usize {
        self.generation() as usize / 4
    }

    /// Schedules in one request to an adapter, which has a fixed time to answer.
    pub fn batch(self) -> u64 {
        self.scaled(16)
    }

    /// How many variations are tried for one of a failure's conditions, if all of them have `share`.
    pub fn runs_per_condition(self, share: u64) -> u64 {
        const USUAL_CONDITIONS: u64 = 12;
        (share / USUAL_CONDITIONS).clamp(self.scaled(16), self.scaled(200))
    }

    /// The most runs that shrinking one failure may take.
    pub fn shrink_runs(self) -> u64 {
        self.scaled(6000).max(200)
    }
}

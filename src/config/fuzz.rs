//! The thresholds of `agora fuzz`.

use std::time::Duration;

use anyhow::Result;

use super::variables::{Variables, decimal, duration, whole};

/// Coverage and gains are in percentage points.
#[derive(Debug, Clone, PartialEq)]
pub struct FuzzSettings {
    pub round_time: Duration,
    /// Of the fresh search after `agora fix` has patched a crash.
    pub fix_time: Duration,
    pub input_timeout: Duration,
    pub max_repairs: u32,
    pub max_restarts: u32,
    pub good_coverage: f64,
    pub good_gain: f64,
    pub stalled_gain: f64,
    pub max_stalled_rounds: u32,
    pub max_rounds: u32,
    pub max_visits: u32,
}

impl Default for FuzzSettings {
    fn default() -> Self {
        Self {
            round_time: Duration::from_secs(60),
            fix_time: Duration::from_secs(30),
            input_timeout: Duration::from_secs(10),
            max_repairs: 3,
            max_restarts: 1,
            good_coverage: 50.0,
            good_gain: 5.0,
            stalled_gain: 1.0,
            max_stalled_rounds: 3,
            max_rounds: 5,
            max_visits: 10,
        }
    }
}

impl FuzzSettings {
    pub(super) fn read(vars: &Variables) -> Result<Self> {
        let usual = Self::default();
        let time = |name, usual| anyhow::Ok(vars.get(name, duration)?.unwrap_or(usual));
        let count =
            |name, least, usual| anyhow::Ok(vars.get(name, whole(least..=1000))?.unwrap_or(usual));
        let percent = |name, usual| {
            let parse = |text: &str| decimal(100.0)(text.trim_end_matches(['%', ' ']));
            anyhow::Ok(vars.get(name, parse)?.unwrap_or(usual))
        };
        Ok(Self {
            round_time: time("FUZZ_SECONDS", usual.round_time)?,
            fix_time: time("FIX_FUZZ_SECONDS", usual.fix_time)?,
            input_timeout: time("FUZZ_INPUT_TIMEOUT", usual.input_timeout)?,
            max_repairs: count("FUZZ_MAX_REPAIRS", 0, usual.max_repairs)?,
            max_restarts: count("FUZZ_MAX_RESTARTS", 0, usual.max_restarts)?,
            good_coverage: percent("FUZZ_GOOD_COVERAGE", usual.good_coverage)?,
            good_gain: percent("FUZZ_GOOD_GAIN", usual.good_gain)?,
            stalled_gain: percent("FUZZ_STALLED_GAIN", usual.stalled_gain)?,
            max_stalled_rounds: count("FUZZ_MAX_STALLED_ROUNDS", 1, usual.max_stalled_rounds)?,
            max_rounds: count("FUZZ_MAX_ROUNDS", 1, usual.max_rounds)?,
            max_visits: count("FUZZ_MAX_VISITS", 1, usual.max_visits)?,
        })
    }
}

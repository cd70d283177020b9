//! The interface through which a campaign runs one target's iterations.

use anyhow::Result;
use async_trait::async_trait;

use super::follow_up::FollowUp;
use super::replays::Replays;
use super::result::IterationResult;
use crate::domain::Summary;

/// A `Hunt` on this machine, or a dispatcher to a fleet's workers.
#[async_trait]
pub trait IterationRunner: Send + Sync {
    /// What one iteration produced, and the error that cut it short. It stores nothing.
    async fn run_iteration(
        &self,
        follow_up: Option<&FollowUp<'_>>,
    ) -> (IterationResult, Result<()>);

    /// Whether a confirmed finding starts follow-ups.
    fn runs_follow_ups(&self) -> bool;

    /// Adds which changed lines ran and what `replays` show.
    async fn finish_summary(&self, _summary: &mut Summary, _replays: Replays) -> Result<()> {
        Ok(())
    }
}

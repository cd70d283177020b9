//! Runs and stores a batch: one iteration, then the follow-ups to the bugs that it confirmed.

use anyhow::Result;

use super::follow_up::FollowUp;
use super::result::IterationTotals;
use super::runner::IterationRunner;
use crate::domain::{Ending, Finding, Source};
use crate::services::Services;

#[derive(Debug, Default)]
pub struct IterationBatch {
    pub totals: IterationTotals,
    /// How the first iteration ended.
    pub ending: Option<Ending>,
    /// What cut the iteration or a follow-up short.
    pub error: Option<anyhow::Error>,
}

impl IterationBatch {
    /// Returns early when `stop` is cancelled, having saved what there was.
    pub async fn run(runner: &dyn IterationRunner, services: &Services) -> Self {
        let mut batch = Self::default();
        batch.error = batch.run_all(runner, services).await.err();
        batch
    }

    async fn run_all(&mut self, runner: &dyn IterationRunner, services: &Services) -> Result<()> {
        let mut confirmed = self.run_one(runner, services, None).await?;
        if !runner.runs_follow_ups() {
            return Ok(());
        }
        // One search can confirm many bugs at once, and each follow-up costs money.
        confirmed
            .dedup_by(|a, b| [a, b].iter().all(|finding| finding.evidence.source == Source::Sim));
        let attempts = services.settings.max_bug_exploitation_attempts;
        // What a follow-up confirms starts no follow-ups of its own.
        for follow_up in confirmed.iter().flat_map(|parent| FollowUp::of(parent, attempts)) {
            if services.stop.is_cancelled() {
                break;
            }
            let FollowUp { parent, kind } = &follow_up;
            tracing::info!("{}: following up {}: {kind}", parent.repo(), parent.id);
            self.run_one(runner, services, Some(&follow_up)).await?;
        }
        Ok(())
    }

    /// Runs and records one iteration, and returns the findings that it was the first to confirm.
    async fn run_one(
        &mut self,
        runner: &dyn IterationRunner,
        services: &Services,
        follow_up: Option<&FollowUp<'_>>,
    ) -> Result<Vec<Finding>> {
        let (result, status) = runner.run_iteration(follow_up).await;
        self.ending.get_or_insert_with(|| result.record.ending.clone());
        let confirmed = result.store(&services.memory, &mut self.totals)?;
        status.map(|()| confirmed)
    }
}

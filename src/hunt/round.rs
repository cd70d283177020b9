//! One iteration with its follow-ups, wherever they run. Their harvests are stored here.

use anyhow::Result;
use async_trait::async_trait;

use super::exploit::FollowUp;
use super::iteration::Harvest;
use crate::domain::{Ending, Finding, FindingLine, Source, Summary};
use crate::services::Services;

/// Runs a target's iterations: a `Hunt` on this machine, or a fleet's workers.
#[async_trait]
pub trait Hunter: Send + Sync {
    /// What one iteration produced, and what cut it short. It stores nothing.
    async fn harvest(&self, follow_up: Option<&FollowUp<'_>>) -> (Harvest, Result<()>);

    /// Whether a confirmed finding starts follow-ups.
    fn exploits(&self) -> bool;

    /// Adds which changed lines ran and, with `against_base`, which confirmed findings are new.
    async fn conclude(&self, _summary: &mut Summary, _against_base: bool) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct Round {
    pub tests_run: u64,
    /// Whether one of them passed, or failed in a way that the gate looks at.
    pub has_result: bool,
    pub schedules: u64,
    pub findings: Vec<FindingLine>,
    /// How the iteration itself ended.
    pub ending: Option<Ending>,
    /// What cut the iteration or a follow-up short.
    pub error: Option<anyhow::Error>,
    /// The home could not take the results, so more work would be lost too.
    pub is_unstored: bool,
}

impl Round {
    /// Returns early when `stop` is cancelled, having saved what there was.
    pub async fn run(hunter: &dyn Hunter, services: &Services) -> Self {
        let mut round = Self::default();
        round.error = round.fill(hunter, services).await.err();
        round
    }

    async fn fill(&mut self, hunter: &dyn Hunter, services: &Services) -> Result<()> {
        let mut confirmed = self.iterate(hunter, services, None).await?;
        if !hunter.exploits() {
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
            let FollowUp { parent, angle } = &follow_up;
            tracing::info!("{}: following up {}: {angle}", parent.repo(), parent.id);
            self.iterate(hunter, services, Some(&follow_up)).await?;
        }
        Ok(())
    }

    /// Runs and records one iteration, and returns the findings that it was the first to confirm.
    async fn iterate(
        &mut self,
        hunter: &dyn Hunter,
        services: &Services,
        follow_up: Option<&FollowUp<'_>>,
    ) -> Result<Vec<Finding>> {
        let (harvest, result) = hunter.harvest(follow_up).await;
        self.ending.get_or_insert_with(|| harvest.record.ending.clone());
        let confirmed = harvest.store(&services.memory, self)?;
        result.map(|()| confirmed)
    }
}

//! Within a hunt, has a sceptic review what is found through an adapter that nobody vouches for.

use anyhow::Result;
use tokio::sync::OnceCell;

use super::result::IterationResult;
use crate::gate::{self, AdapterSceptic};
use crate::lab::Target;
use crate::model::Model;
use crate::services::Services;
use crate::sim;

#[derive(Default)]
pub struct AdapterTrust {
    /// It is run when the first finding needs it.
    passes_check: OnceCell<bool>,
}

impl AdapterTrust {
    /// A finding that the adapter is to blame for is dropped.
    pub async fn review(
        &self,
        services: &Services,
        model: &Model,
        target: &Target,
        result: &mut IterationResult,
    ) -> Result<()> {
        if !result.judged.iter().any(|(_, evidence)| gate::awaits_adapter_review(evidence)) {
            return Ok(());
        }
        let mut sceptic = AdapterSceptic::new(services, model, target)?;
        if let Some(objection) = sceptic.standing_objection() {
            tracing::warn!(
                "{}: its findings stay suspected until the adapter is mended: {objection}",
                target.name()
            );
            return Ok(());
        }
        if !*self.passes_check.get_or_try_init(|| passes_check(services, target)).await? {
            return Ok(());
        }
        let reviewed = sceptic.review_findings(&mut result.judged).await;
        result.transcripts.insert("adapter_sceptic".to_owned(), sceptic.transcripts.into());
        if let Some(fault) = reviewed? {
            tracing::warn!(
                "{}: a finding is dropped, since the adapter is at fault: {fault} `agora adapt` \
                 with the same --repo repairs it",
                target.name()
            );
        }
        Ok(())
    }
}

async fn passes_check(services: &Services, target: &Target) -> Result<bool> {
    services.progress.stage(target.name(), "checking the adapter");
    let Some((conformance, _)) = sim::check_adapter(&services.lab, target, &services.stop).await?
    else {
        return Ok(false);
    };
    if let Some(failure) = conformance.failure() {
        tracing::warn!(
            "{}: its findings stay suspected, since the adapter fails the check `{}`: {}",
            target.name(),
            failure.name,
            failure.detail
        );
    }
    Ok(conformance.failure().is_none())
}

//! Searches patched code afresh, since a patch can dodge one schedule or input and leave the bug.

use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::result::{Ruling, Verification};
use crate::domain::{Evidence, Finding, Signature, Witness};
use crate::gate::{self, Replayed};
use crate::lab::TargetSpec;
use crate::services::Services;
use crate::sim::{self, Limit, Simulator};

const SCHEDULES: u64 = 100_000;
const FUZZ_TIME: Duration = Duration::from_secs(30);

pub struct FreshSearch<'a> {
    pub services: &'a Services,
    pub finding: &'a Finding,
    pub unpatched: &'a TargetSpec,
    /// The simulator's, for both searches.
    pub seed: u64,
}

impl FreshSearch<'_> {
    /// Objects if `patched` still has the finding's bug, or has one that the unpatched code lacks.
    pub async fn failure(&self, patched: &TargetSpec) -> Result<Option<Verification>> {
        let found = self.bugs(patched).await?;
        // A patch can move a crash to another caller, which changes its stack but is no fix.
        let own = &self.finding.signature;
        let survives = |bug: &Signature| {
            let shared = |frame: &str| own.place.split(" < ").any(|known| known == frame);
            bug.property == own.property && bug.place.split(" < ").any(shared)
        };
        if let Some((_, evidence)) = found.iter().find(|(bug, _)| survives(bug)) {
            return Ok(Some(Self::objection(Ruling::StillFails, "the same bug", evidence)));
        }
        let mut earlier = None;
        for (bug, evidence) in &found {
            let replayed = gate::replay(&self.services.lab, evidence, self.unpatched).await?;
            if matches!(replayed, Replayed::Reproduced { .. }) {
                continue;
            }
            // The patch may only have changed which witness shows an old bug.
            if earlier.is_none() {
                earlier = Some(self.bugs(self.unpatched).await?);
            }
            if !earlier.iter().flatten().any(|(old, _)| same(old, bug)) {
                let what = "a bug that the unpatched code lacks";
                return Ok(Some(Self::objection(Ruling::Regression, what, evidence)));
            }
        }
        Ok(None)
    }

    async fn bugs(&self, spec: &TargetSpec) -> Result<Vec<(Signature, Evidence)>> {
        let (Services { lab, settings, .. }, evidence) = (self.services, &self.finding.evidence);
        if let Witness::Input(_) = evidence.witness {
            return Ok(Vec::from_iter(gate::search_inputs(lab, evidence, spec, FUZZ_TIME).await?));
        }
        let target =
            sim::prepare(lab, spec).await?.ok_or_else(|| sim::no_adapter(&spec.protocol.name))?;
        let schedules = settings.sim_schedules.filter(|count| *count > 0).unwrap_or(SCHEDULES);
        // Only dropping this work stops the search, so one that was cut short never counts.
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        let search = sim::Search {
            seed: self.seed,
            limit: Limit::Schedules(schedules),
            plan: None,
            threads: 0,
            stop,
        };
        tracing::info!(
            "{}: searching {} with seed {}",
            self.finding.id,
            spec.describe(),
            self.seed
        );
        let report = Simulator::build(lab, &target).await?.search(search).await?;
        report.failure.map_or(Ok(report.findings), Err)
    }

    fn objection(ruling: Ruling, what: &str, evidence: &Evidence) -> Verification {
        let detail = format!("a fresh search finds {what}: {}", evidence.outcome);
        ruling.because(detail, &super::brief::steps(&evidence.witness).join("\n"))
    }
}

/// A copy of the code may go by another target's name.
fn same(a: &Signature, b: &Signature) -> bool {
    (&a.property, &a.place) == (&b.property, &b.place)
}

//! The fresh search for a simulator's finding.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{FreshSearch, build_failure, new_bug, no_bug_found, same_bug};
use crate::domain::{Evidence, Progress, Signature};
use crate::fix::result::Verification;
use crate::fix::task_description::steps;
use crate::gate::{self, Replayed};
use crate::lab::TargetSpec;
use crate::sim::{self, Limit, SearchReport, Simulator};

/// A slow adapter runs fewer.
const SCHEDULES: u64 = 100_000;
/// A new bug can fail in the same way as an old one. It then shows as that failure becoming this
/// many times as common.
const MAX_RATE_INCREASE: u64 = 10;

impl FreshSearch<'_> {
    pub(super) async fn of_schedules(&self) -> Result<Verification> {
        let patched = match self.simulator(self.patched).await {
            Ok(simulator) => simulator,
            Err(error) => return Ok(build_failure(&error)),
        };
        if let Some(failure) = self.witness_failure().await? {
            return Ok(failure);
        }
        let seed = self.seed;
        let after = self.search(&patched, "patched", seed).await?;
        let description = |evidence: &Evidence| steps(&evidence.witness).join("\n");
        let own = &self.finding.signature;
        // A copy of the code may go by another target's name.
        let is_own = |bug: &Signature| (&bug.property, &bug.place) == (&own.property, &own.place);
        if let Some((_, evidence)) = after.findings.iter().find(|(bug, _)| is_own(bug)) {
            return Ok(same_bug(&evidence.outcome, &description(evidence)));
        }
        let mut before = None;
        for (bug, evidence) in &after.findings {
            let replayed = gate::replay(&self.services.lab, evidence, self.unpatched).await?;
            if matches!(replayed, Replayed::Reproduced { .. }) {
                continue;
            }
            // The patch may only have changed which schedule shows an old bug.
            if before.is_none() {
                let unpatched = self.simulator(self.unpatched).await?;
                before = Some(self.search(&unpatched, "unpatched", seed).await?);
            }
            let old = before.as_ref().map_or(0, |before| hits(before, bug));
            if old == 0 || hits(&after, bug) > MAX_RATE_INCREASE * (old + 1) {
                return Ok(new_bug(&evidence.outcome, &description(evidence)));
            }
        }
        Ok(no_bug_found(&format!("{} schedules", after.schedules)))
    }

    async fn simulator(&self, spec: &TargetSpec) -> Result<Simulator> {
        let lab = &self.services.lab;
        let target = sim::prepare_required(lab, spec).await?;
        Simulator::build(lab, &target).await
    }

    async fn search(&self, simulator: &Simulator, code: &str, seed: u64) -> Result<SearchReport> {
        let limit = Limit::chosen_or(self.services.settings.sim_schedules, SCHEDULES);
        // Only dropping this work stops the search, so one that was cut short never counts.
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        let id = &self.finding.id;
        tracing::info!("{id}: searching schedules of the {code} code with seed {seed}");
        let progress = Progress::default();
        let search = sim::SearchRequest { seed, limit, plan: None, threads: 0, stop, progress };
        simulator.search(search).await?.completed()
    }
}

/// How many schedules failed as `bug` does.
fn hits(report: &SearchReport, bug: &Signature) -> u64 {
    let mut failures = report.failure_stats.iter();
    let seen = failures.find(|seen| seen.property == bug.property && seen.cause == bug.place);
    seen.map_or(0, |seen| seen.schedules)
}

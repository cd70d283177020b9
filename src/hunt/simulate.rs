//! The simulator's part in a hunt, and `agora sim`.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::Round;
use super::iteration::Harvest;
use crate::domain::{Ending, Plan, Source, Stopped, Summary, text};
use crate::lab::{Target, TargetSpec};
use crate::services::Services;
use crate::sim::{self, Limit, SearchReport, SearchRequest, Simulator};

/// An iteration with no model: a few seconds on two cores.
const SCHEDULES_ALONE: u64 = 40_000;
/// For each scenario that a model submits.
const SCHEDULES_STEERED: u64 = 10_000;

pub struct Simulation {
    simulator: Simulator,
    /// Counts on from the history, so that a second hunt tries other schedules.
    next_seed: AtomicU64,
}

impl Simulation {
    pub async fn open(services: &Services, target: &Target) -> Result<Self> {
        services.progress.stage(target.name(), "building the adapter");
        let next_seed =
            AtomicU64::new(services.memory.history().peek(target.name())?.iterations + 1);
        Ok(Self { simulator: Simulator::build(&services.lab, target).await?, next_seed })
    }

    pub fn start_at(&self, seed: u64) {
        self.next_seed.store(seed, Ordering::Relaxed);
    }

    /// A whole iteration, with no model.
    pub async fn iterate(
        &self,
        services: &Services,
        focus: Option<&str>,
        harvest: &mut Harvest,
    ) -> Result<()> {
        let search = self.search(services, SCHEDULES_ALONE, focus.map(Plan::from_text));
        gather(services, &self.simulator, search, harvest).await?.failure.map_or(Ok(()), Err)
    }

    /// Explores a model's scenario. Its test is written whatever becomes of the adapter.
    pub async fn steer(&self, services: &Services, plan: Plan, harvest: &mut Harvest) {
        let search = self.search(services, SCHEDULES_STEERED, Some(plan));
        let searched = gather(services, &self.simulator, search, harvest).await;
        if let Some(error) = searched.map_or_else(Some, |report| report.failure) {
            tracing::warn!("{}: {error:#}", harvest.record.repo);
        }
    }

    fn search(&self, services: &Services, schedules: u64, plan: Option<Plan>) -> SearchRequest {
        let seed = self.next_seed.fetch_add(1, Ordering::Relaxed);
        SearchRequest {
            seed,
            limit: Limit::Schedules(services.settings.sim_schedules.unwrap_or(schedules)),
            plan,
            threads: 0,
            stop: services.stop.clone(),
        }
    }
}

/// Moves a search's findings into `harvest`, and returns the rest of its report.
async fn gather(
    services: &Services,
    simulator: &Simulator,
    search: SearchRequest,
    harvest: &mut Harvest,
) -> Result<SearchReport> {
    services.progress.stage(&harvest.record.repo, &format!("simulating, seed {}", search.seed));
    let mut searched = simulator.search(search).await;
    if let Ok(report) = &mut searched {
        harvest.record.schedules += report.schedules;
        harvest.judged.append(&mut report.findings);
    }
    harvest.record.ending = match &searched {
        _ if !harvest.judged.is_empty() => Ending::Gated,
        Err(error) => Ending::Error { message: text::one_line(&format!("{error:#}"), 500) },
        Ok(_) if services.stop.is_cancelled() => Ending::Stopped,
        Ok(report) if report.failure_stats.is_empty() => Ending::Passed,
        Ok(_) => Ending::Gated,
    };
    searched
}

pub async fn build_simulator(services: &Services, spec: &TargetSpec) -> Result<Simulator> {
    let name = &spec.protocol.name;
    services.memory.check(name)?;
    services.progress.stage(name, "preparing");
    let Some(target) = sim::prepare(&services.lab, spec).await? else {
        return Err(sim::no_adapter(name));
    };
    services.progress.stage(name, "building the adapter");
    Simulator::build(&services.lab, &target).await
}

/// Runs one search, and stores it as an iteration.
pub async fn simulate(
    services: &Services,
    simulator: &Simulator,
    search: SearchRequest,
) -> Result<(Summary, SearchReport)> {
    let name = simulator.target().name();
    let (mut harvest, mut round) = (Harvest::new(name, Source::Sim, None), Round::default());
    let searched = gather(services, simulator, search, &mut harvest).await;
    harvest.store(&services.memory, &mut round)?;
    let report = searched?;
    let mut summary =
        Summary { schedules: round.schedules, findings: round.findings, ..Summary::default() };
    summary.iterations.insert(name.to_owned(), 1);
    if let Some(error) = &report.failure {
        summary.stopped = Stopped::Error;
        summary.errors.insert(name.to_owned(), format!("{error:#}"));
    } else if services.stop.is_cancelled() {
        summary.stopped = Stopped::Interrupted;
    }
    Ok((summary, report))
}

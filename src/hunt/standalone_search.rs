//! One simulator search outside a hunt, for `agora sim` and the MCP server.

use anyhow::Result;

use super::result::{IterationResult, IterationTotals};
use super::simulation::run_search;
use crate::domain::{Source, Stopped, Summary};
use crate::lab::TargetSpec;
use crate::services::Services;
use crate::sim::{self, SearchReport, SearchRequest, Simulator};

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
    let (mut result, mut totals) =
        (IterationResult::new(name, Source::Sim, None), IterationTotals::default());
    let searched = run_search(services, simulator, search, &mut result).await;
    result.store(&services.memory, &mut totals)?;
    let report = searched?;
    let mut summary =
        Summary { schedules: totals.schedules, findings: totals.findings, ..Summary::default() };
    summary.iterations.insert(name.to_owned(), 1);
    if let Some(error) = &report.failure {
        summary.stopped = Stopped::Error;
        summary.errors.insert(name.to_owned(), format!("{error:#}"));
    } else if services.stop.is_cancelled() {
        summary.stopped = Stopped::Interrupted;
    }
    Ok((summary, report))
}

//! The deterministic fault simulator: it searches schedules over a real library, checks the
//! invariants, and shrinks what fails. `docs/simulator.md` describes it.
//!
//! `search` picks the next `schedule`, an `adapter` runs it and returns a trace, and `check` tests
//! the trace against the invariants. For a failure, `explain` writes the steps and the diagram that
//! `evidence` puts into a finding.

mod adapter;
mod check;
mod evidence;
mod explain;
mod schedule;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;
use strum::IntoEnumIterator;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::domain::{Evidence, Failure, Outcome, Plan, ScheduleWitness, Signature};
use crate::lab::{Job, Lab, Target, Workspace};
use adapter::build::{Adapter, Trust, library_dir};
use adapter::connection::AdapterConnection;
use adapter::pool::AdapterPool;
use check::panic_site::LibrarySource;
use check::violation::BugIdentity;
use evidence::Rerun;
use explain::narrative::Narrative;
use schedule::Schedule;
use search::coverage::Situation;
use search::{SearchConfig, SearchStats, Searcher};

pub use adapter::build::{no_adapter, prepare, supports};
pub use search::Limit;

pub struct SearchRequest {
    pub seed: u64,
    pub limit: Limit,
    pub plan: Option<Plan>,
    /// How many adapters run at once; 0 for one on each core.
    pub threads: usize,
    pub stop: CancellationToken,
}

pub struct SearchReport {
    pub schedules: u64,
    /// Operations performed and messages delivered.
    pub steps: u64,
    /// How many schedules reached each rare situation.
    pub situations: BTreeMap<&'static str, u64>,
    /// In the order of discovery. Each was shrunk, run again in a fresh process and graded.
    pub findings: Vec<(Signature, Evidence)>,
    /// Every distinct failure, including those that an earlier search has already reported.
    pub failure_stats: Vec<FailureStats>,
    /// Why the search ended early, if its adapter failed after something was found.
    pub failure: Option<anyhow::Error>,
}

/// How often one failure occurred in a search, and when it first did.
#[derive(Serialize)]
pub struct FailureStats {
    pub id: String,
    pub property: &'static str,
    pub cause: String,
    /// How many schedules failed in this way.
    pub schedules: u64,
    pub first_schedule: u64,
    pub first_seconds: f64,
}

/// How a replayed schedule failed.
pub struct Reproduction {
    /// Whether it is the same bug as when it was stored.
    pub as_recorded: bool,
    pub outcome: Outcome,
    /// What happened this time, a numbered line for each step.
    pub steps: String,
}

/// Variations of the search that benchmarks compare with the usual one.
#[derive(Debug, Clone, Copy, Default)]
pub struct BenchmarkOptions {
    /// Plain random testing: fixed action weights, and no coverage feedback.
    pub plain: bool,
    /// How many extra times the adapter runs each batch without recording a trace.
    pub bare_runs: u32,
}

/// Successive searches share a corpus, and report a bug again only if a new witness shows more
/// harm.
pub struct Simulator {
    target: Target,
    workspace: Workspace,
    start: Job,
    trust: Trust,
    library: Arc<LibrarySource>,
    searcher: Arc<Mutex<Searcher>>,
    pub benchmark: BenchmarkOptions,
}

impl Simulator {
    pub async fn build(lab: &Lab, target: &Target) -> Result<Self> {
        let Adapter { program, start, trust } = Adapter::of(target)?;
        let built = lab.build_program(target, program).await?;
        Ok(Self {
            target: target.clone(),
            workspace: lab.read_only_workspace(&built)?,
            start,
            trust,
            library: Arc::new(LibrarySource::new(library_dir(target))),
            searcher: Arc::new(Mutex::new(Searcher::new())),
            benchmark: BenchmarkOptions::default(),
        })
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub async fn search(&self, search: SearchRequest) -> Result<SearchReport> {
        let stop = search.stop.clone();
        let (mut stats, result) = self.explore(search).await?;
        if result.is_err() && !stats.unshrunk.is_empty() {
            stats = self.shrink_after_adapter_failure(stats, &stop).await?;
        }
        let mut hits: Vec<_> =
            stats.hits.into_iter().filter_map(|(key, hit)| Some((hit.first?, key, hit))).collect();
        hits.sort_by_key(|&((first_schedule, _), ..)| first_schedule);
        let (mut findings, mut failure_stats) = (Vec::new(), Vec::new());
        for ((first_schedule, first_after), identity, hit) in hits {
            let signature = identity.signature(self.target.name());
            if let Some(witness) = hit.witness {
                let rerun = self.rerun(witness.schedule.clone()).await?;
                let revision = self.target.revision();
                let evidence = evidence::assemble(
                    &witness.schedule,
                    &witness.violation,
                    &rerun,
                    self.trust,
                    revision,
                )?;
                findings.push((signature.clone(), evidence));
            }
            let (BugIdentity { property, cause }, first_seconds) =
                (identity, first_after.as_secs_f64());
            failure_stats.push(FailureStats {
                id: signature.id(),
                property,
                cause,
                schedules: hit.count,
                first_schedule,
                first_seconds,
            });
        }
        let failure = match result {
            Err(error) if findings.is_empty() => return Err(error),
            result => result.err(),
        };
        let situations = Situation::iter().map(Into::into).zip(stats.situations).collect();
        Ok(SearchReport {
            schedules: stats.schedules,
            steps: stats.steps,
            situations,
            findings,
            failure_stats,
            failure,
        })
    }

    /// Runs a stored schedule. On another revision an operation may no longer apply, such as the
    /// delivery of a message that was never sent. It then does nothing.
    pub async fn replay(&self, witness: &ScheduleWitness) -> Result<Option<Reproduction>> {
        let schedule = Schedule::from_json(&witness.wire).map_err(|error| {
            Failure::usage(format!(
                "cannot read the stored schedule: {error}. Use the Agora that stored it"
            ))
        })?;
        let setup = schedule.setup;
        let Rerun { narrative, violation, .. } = self.rerun(schedule).await?;
        let steps = (1..)
            .zip(narrative.sentences(setup))
            .map(|(number, step)| format!("{number}. {step}\n"));
        Ok(violation.map(|violation| Reproduction {
            as_recorded: witness.wire["fails"] == serde_json::json!(violation.identity()),
            outcome: violation.outcome(),
            steps: steps.collect(),
        }))
    }

    async fn explore(&self, search: SearchRequest) -> Result<(SearchStats, Result<()>)> {
        let SearchRequest { seed, limit, plan, threads, stop } = search;
        let threads =
            if threads == 0 { std::thread::available_parallelism()?.get() } else { threads };
        let mut searcher = Arc::clone(&self.searcher).lock_owned().await;
        let token = stop.clone();
        let (plan, BenchmarkOptions { plain, bare_runs }) =
            (plan.unwrap_or_default().clamped(), self.benchmark);
        let pool = AdapterPool::start(&self.workspace, &self.start, &self.library, threads).await?;
        pool.work(&stop, move |connections| {
            connections.iter_mut().for_each(|connection| connection.bare_runs = bare_runs);
            let config =
                SearchConfig { seed, limit, plan, plain, stopped: &|| token.is_cancelled() };
            let mut stats = SearchStats::default();
            let result = searcher.explore(connections, &config, &mut stats);
            (stats, result)
        })
        .await
    }

    /// A broken library can crash its adapter. The failures found before that are still valid, so
    /// they are shrunk in a new adapter process.
    async fn shrink_after_adapter_failure(
        &self,
        mut stats: SearchStats,
        stop: &CancellationToken,
    ) -> Result<SearchStats> {
        let (mut searcher, token) = (Arc::clone(&self.searcher).lock_owned().await, stop.clone());
        let pool = AdapterPool::start(&self.workspace, &self.start, &self.library, 1).await?;
        let shrink = move |connections: &mut [AdapterConnection]| {
            let result =
                searcher.shrink_failures(&mut connections[0], &mut stats, &|| token.is_cancelled());
            (stats, result)
        };
        Ok(pool.work(stop, shrink).await?.0)
    }

    async fn rerun(&self, schedule: Schedule) -> Result<Rerun> {
        let started = Instant::now();
        let pool = AdapterPool::start(&self.workspace, &self.start, &self.library, 1).await?;
        let run = move |connections: &mut [AdapterConnection]| match connections[0]
            .run(&[schedule], Narrative::default)
        {
            Ok(mut results) => (results.pop(), Ok(())),
            Err(error) => (None, Err(error)),
        };
        let (output, result) = pool.work(&CancellationToken::new(), run).await?;
        result?;
        let (checked, narrative) = output.context("the adapter gave no trace")?;
        Ok(Rerun {
            narrative,
            violation: checked.violation,
            seconds: started.elapsed().as_secs_f64(),
        })
    }
}

//! Runs one search on a simulator's adapters, and turns its failures into findings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::adapter::connection::{AdapterConnection, AdapterError};
use super::announcer::Announcer;
use super::check::violation::BugIdentity;
use super::judge::Judge;
use super::search::guidance::Guidance;
use super::search::shrink::Shrinker;
use super::search::stored_corpus::StoredCorpus;
use super::search::{Limit, SearchConfig, SearchStats};
use super::{Simulator, evidence};
use crate::domain::{Evidence, Failure, Plan, Progress, Signature};

/// An iteration with no model: about half a minute on two cores. A slow adapter runs fewer schedules.
pub const USUAL_EFFORT: u64 = 40_000;

pub struct SearchRequest {
    pub seed: u64,
    pub limit: Limit,
    pub plan: Option<Plan>,
    /// How many adapters run at once; 0 for one on each core.
    pub threads: usize,
    pub stop: CancellationToken,
    pub progress: Progress,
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
    /// Schedules that ended differently when they were run again.
    pub unrepeated: u64,
    /// With the shared checks alone, the failures in which the family's rules see nothing wrong.
    pub unexplained: Option<u64>,
    /// The adapter's first failure, if something was found all the same. It ended the search early,
    /// or kept a witness from running again.
    pub failure: Option<anyhow::Error>,
    /// What a later command can go on from, if the simulator was resumed and the search ran to its end.
    pub corpus: Option<StoredCorpus>,
}

impl SearchReport {
    /// For a caller to whom a search that ended early shows nothing.
    pub fn completed(mut self) -> Result<Self> {
        self.failure.take().map_or(Ok(self), Err)
    }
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

/// Variations of the search, for measuring it and for checking an adapter.
#[derive(Debug, Clone, Copy, Default)]
pub struct SearchVariant {
    pub guidance: Guidance,
    /// How many extra times the adapter runs each batch without recording a trace.
    pub rehearsals: u32,
    /// Runs every schedule again in a fresh process, and counts the traces that differ.
    pub repeat_all: bool,
    /// Leaves out the rules of the adapter's family.
    pub shared_checks_only: bool,
}

impl Simulator {
    /// Makes the next search go on from `stored`, which may be empty, and every search report a corpus.
    pub async fn resume(&self, stored: StoredCorpus) {
        self.searcher.lock().await.resume(stored);
    }

    pub async fn search(&self, search: SearchRequest) -> Result<SearchReport> {
        let (stop, shared_checks_only) = (search.stop.clone(), self.variant.shared_checks_only);
        let (mut stats, result) = self.explore(search).await?;
        let result =
            result.map_err(|error| self.with_reproduction(error, stats.fatal_input.take()));
        self.has_lost_counts.fetch_or(result.is_err(), Ordering::Relaxed);
        if result.is_err() && !stats.unshrunk.is_empty() {
            stats = self.shrink_after_adapter_failure(stats, &stop).await?;
        }
        let mut failure = result.err();
        let mut hits: Vec<_> =
            stats.hits.into_iter().filter_map(|(key, hit)| Some((hit.first?, key, hit))).collect();
        hits.sort_by_key(|&((first_schedule, _), ..)| first_schedule);
        let (mut findings, mut failure_stats) = (Vec::new(), Vec::new());
        for ((first_schedule, first_after), identity, hit) in hits {
            let signature = identity.signature(self.target.name());
            if let Some(witness) = hit.witness {
                match self.rerun(witness.schedule.clone(), shared_checks_only, false).await {
                    Ok(rerun) => {
                        stats.unrepeated +=
                            u64::from(rerun.violation.as_ref() != Some(&witness.violation));
                        let (trust, revision) = (self.adapter.trust, self.target.revision());
                        let evidence =
                            evidence::assemble(&witness, hit.conditions, &rerun, trust, revision)?;
                        findings.push((signature.clone(), evidence));
                    }
                    // It cannot be graded, but the other witnesses can.
                    Err(error) => failure = failure.or(Some(error)),
                }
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
        if let Some(error) = failure.take_if(|_| findings.is_empty()) {
            return Err(error);
        }
        Ok(SearchReport {
            schedules: stats.schedules,
            steps: stats.steps,
            situations: stats.situations,
            unrepeated: stats.unrepeated,
            unexplained: shared_checks_only.then_some(stats.unexplained),
            findings,
            failure_stats,
            failure,
            corpus: stats.corpus,
        })
    }

    /// Adds to an adapter's failure how to run the schedule that caused it.
    fn with_reproduction(&self, error: anyhow::Error, input: Option<Vec<u8>>) -> anyhow::Error {
        let Some(input) = input.and_then(|it| self.lab.keep_input(&it).ok()) else { return error };
        let how = match self.adapter.needs_sandbox() {
            true => {
                format!("The schedule that ends it, as its standard input: {}", input.display())
            }
            false => format!(
                "To run the schedule that ends it, outside the sandbox:\n{}",
                self.adapter.command(&self.workspace, &input)
            ),
        };
        Failure::environment(format!("{error:#}\n{how}"))
    }

    async fn explore(&self, search: SearchRequest) -> Result<(SearchStats, Result<()>)> {
        let SearchRequest { seed, limit, plan, threads, stop, progress } = search;
        let threads =
            if threads == 0 { std::thread::available_parallelism()?.get() } else { threads };
        let (mut searcher, token) = (Arc::clone(&self.searcher).lock_owned().await, stop.clone());
        let SearchVariant { guidance, rehearsals, repeat_all, shared_checks_only } = self.variant;
        let plan = plan.filter(|_| guidance != Guidance::none()).unwrap_or_default().clamped();
        let (profile, mut announcer) =
            (self.profile.clone(), Announcer::new(self.target.name(), progress));
        // Measuring leaves the profile, and the lines that it ran would count as the search's.
        let measures_conditions = !self.counts_lines || profile.is_empty();
        let explore = move |connections: &mut [AdapterConnection],
                            judge: Judge,
                            stats: &mut SearchStats| {
            connections.iter_mut().for_each(|connection| connection.rehearsals = rehearsals);
            let (judge, stopped) = (&judge.confined_to(&profile)?, &|| token.is_cancelled());
            let config = SearchConfig {
                seed,
                limit,
                plan,
                guidance,
                repeat_all,
                measures_conditions,
                judge,
                stopped,
            };
            let explored =
                searcher.explore(connections, &config, stats, |stats| announcer.announce(stats));
            let error = explored.as_ref().err().and_then(|it| it.downcast_ref::<AdapterError>());
            stats.fatal_input = error.and_then(|it| it.fatal_input.clone());
            explored
        };
        self.with_adapters((threads, shared_checks_only), &stop, SearchStats::default(), explore)
            .await
    }

    /// A broken library can crash its adapter. The failures found before that are still valid, so
    /// they are shrunk in a new adapter process.
    async fn shrink_after_adapter_failure(
        &self,
        stats: SearchStats,
        stop: &CancellationToken,
    ) -> Result<SearchStats> {
        let (mut searcher, token) = (Arc::clone(&self.searcher).lock_owned().await, stop.clone());
        let profile = self.profile.clone();
        let shrink = move |connections: &mut [AdapterConnection], judge: Judge, stats: &mut _| {
            let (judge, stopped) = (&judge.confined_to(&profile)?, &|| token.is_cancelled());
            searcher.shrink_failures(&mut Shrinker { connections, judge, stopped }, stats)
        };
        Ok(self.with_adapters((1, self.variant.shared_checks_only), stop, stats, shrink).await?.0)
    }
}

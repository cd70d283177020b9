//! The coverage-guided search loop, and the triage of the failures that it finds.
//!
//! Schedules run in generations. The corpus is fixed during a generation, and the results are
//! merged in schedule order, so a seed gives the same findings on any number of cores.

pub mod corpus;
pub mod coverage;
pub mod swarm;
mod transitions;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use fastrand::Rng;
use strum::EnumCount;

use super::adapter::connection::AdapterConnection;
use super::check::CheckedTrace;
use super::check::violation::{BugIdentity, Harm};
use super::schedule::Schedule;
use super::schedule::shrink::{FailingSchedule, shrink};
use crate::domain::Plan;
use corpus::ScheduleCorpus;
use coverage::{CoverageObserver, Situation, TraceCoverage};

const GENERATION_SIZE: u64 = 1024;
const BATCH_SIZE: u64 = 16;
/// Later hits of a failure are shrunk too, while its witness is longer than this.
const SHORT_WITNESS_OPS: usize = 20;
/// Of the hits that may give a better witness, this many are shrunk, then the 8th, the 16th, ...
const EAGER_SHRINKS: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Schedules(u64),
    Seconds(Duration),
}

pub struct SearchConfig<'a> {
    pub seed: u64,
    pub limit: Limit,
    pub plan: Plan,
    /// Without swarm testing or feedback.
    pub plain: bool,
    pub stopped: &'a (dyn Fn() -> bool + Sync),
}

/// The schedules that failed with one `BugIdentity`.
#[derive(Default)]
pub struct FailureHits {
    pub count: u64,
    /// How many schedules had run, and how much time had passed, at the first hit. `None` if no hit
    /// has reproduced during shrinking.
    pub first: Option<(u64, Duration)>,
    pub witness: Option<FailingSchedule>,
    /// For each `Harm`, how many hits might have given a better witness.
    shrink_candidates: [u64; 4],
}

#[derive(Default)]
pub struct SearchStats {
    pub schedules: u64,
    pub steps: u64,
    /// How many schedules reached each `Situation`.
    pub situations: [u64; Situation::COUNT],
    pub hits: BTreeMap<BugIdentity, FailureHits>,
    /// Failures that wait to be shrunk. They stay here if an adapter fails.
    pub unshrunk: VecDeque<(FailingSchedule, (u64, Duration))>,
}

/// Holds the state that lasts from one search to the next.
pub struct Searcher {
    corpus: ScheduleCorpus,
    /// The harm that each failure's best witness showed.
    reported: BTreeMap<BugIdentity, Harm>,
}

struct ExecutedSchedule {
    number: u64,
    reached: TraceCoverage,
    checked: CheckedTrace,
}

impl Searcher {
    pub fn new() -> Self {
        Self { corpus: ScheduleCorpus::new(), reported: BTreeMap::new() }
    }

    /// Adds to `stats` as it goes, so that an adapter's failure loses nothing.
    pub fn explore(
        &mut self,
        connections: &mut [AdapterConnection],
        config: &SearchConfig,
        stats: &mut SearchStats,
    ) -> Result<()> {
        let started = Instant::now();
        let (total, time) = match config.limit {
            Limit::Schedules(total) => (total, Duration::MAX),
            Limit::Seconds(time) => (u64::MAX, time),
        };
        let stopped = config.stopped;
        let should_stop = || stopped() || started.elapsed() >= time;
        while stats.schedules < total && !should_stop() {
            let numbers = stats.schedules..total.min(stats.schedules + GENERATION_SIZE);
            let (runs, result) = self.run_generation(connections, config, numbers, &should_stop);
            let elapsed = started.elapsed();
            for run in runs {
                let failing = self.merge(run, stats);
                stats.unshrunk.extend(failing.map(|failing| (failing, (stats.schedules, elapsed))));
            }
            result?;
            self.shrink_failures(&mut connections[0], stats, stopped)?;
        }
        Ok(())
    }

    pub fn shrink_failures(
        &mut self,
        connection: &mut AdapterConnection,
        stats: &mut SearchStats,
        stopped: &dyn Fn() -> bool,
    ) -> Result<()> {
        while let Some((failing, first)) = stats.unshrunk.pop_front().filter(|_| !stopped()) {
            self.triage(connection, stats, failing, first)?;
        }
        Ok(())
    }

    fn run_generation(
        &self,
        connections: &mut [AdapterConnection],
        config: &SearchConfig,
        numbers: std::ops::Range<u64>,
        should_stop: &(dyn Fn() -> bool + Sync),
    ) -> (Vec<ExecutedSchedule>, Result<()>) {
        let (next, seed, plain, plan) =
            (AtomicU64::new(numbers.start), config.seed, config.plain, &config.plan);
        let draw = |number: u64| {
            let stream = Rng::with_seed(seed).u64(..);
            let rng = &mut Rng::with_seed(Rng::with_seed(stream ^ number).u64(..));
            if plain { corpus::plain_schedule(rng) } else { self.corpus.next_schedule(rng, plan) }
        };
        let work = |connection: &mut AdapterConnection, runs: &mut Vec<ExecutedSchedule>| loop {
            let first = next.fetch_add(BATCH_SIZE, Ordering::Relaxed);
            if first >= numbers.end || should_stop() {
                return anyhow::Ok(());
            }
            let schedules: Vec<Schedule> =
                (first..numbers.end.min(first + BATCH_SIZE)).map(draw).collect();
            runs.extend(self.run_batch(connection, first, &schedules)?);
        };
        let mut per_thread: Vec<Vec<ExecutedSchedule>> =
            connections.iter().map(|_| Vec::new()).collect();
        let result = std::thread::scope(|scope| {
            let workers = connections
                .iter_mut()
                .zip(&mut per_thread)
                .map(|(connection, runs)| scope.spawn(|| work(connection, runs)));
            let mut workers = workers.collect::<Vec<_>>().into_iter();
            workers.try_for_each(|worker| {
                worker.join().map_err(|_| anyhow!("a search thread panicked"))?
            })
        });
        let mut runs: Vec<ExecutedSchedule> = per_thread.into_iter().flatten().collect();
        runs.sort_unstable_by_key(|run| run.number);
        (runs, result)
    }

    fn run_batch(
        &self,
        connection: &mut AdapterConnection,
        first: u64,
        schedules: &[Schedule],
    ) -> Result<Vec<ExecutedSchedule>> {
        let results = connection.run(schedules, || CoverageObserver::new(&self.corpus.coverage))?;
        let runs = (first..).zip(results).map(|(number, (checked, observer))| ExecutedSchedule {
            number,
            reached: observer.reached,
            checked,
        });
        Ok(runs.collect())
    }

    /// Feeds one result back into the corpus, and returns its failure if it has one.
    ///
    /// A schedule that hits a harmful bug stays out of the corpus: most of its mutants would hit
    /// the same bug and hide rarer ones. The states that it covered are penalised instead.
    /// Otherwise a corpus entry whose mutants always fail would never gain visits, and would be
    /// chosen as rare for ever.
    fn merge(&mut self, run: ExecutedSchedule, stats: &mut SearchStats) -> Option<FailingSchedule> {
        stats.schedules += 1;
        stats.steps += run.reached.steps;
        for (bit, count) in stats.situations.iter_mut().enumerate() {
            *count += u64::from(run.reached.situations >> bit & 1);
        }
        let CheckedTrace { mut schedule, violation, latent_at } = run.checked;
        let reported = violation.as_ref().and_then(|it| self.reported.get(&it.identity()).copied());
        if violation.as_ref().map(|it| it.harm).max(reported) <= Some(Harm::Latent) {
            self.corpus.add_run(&schedule, &run.reached.states);
        } else if reported.is_some() {
            run.reached.states.iter().for_each(|&(state, _)| self.corpus.coverage.penalise(state));
        }
        schedule.ops.truncate(latent_at.unwrap_or(usize::MAX));
        Some(FailingSchedule { schedule, violation: violation? })
    }

    /// Counts a failure, and shrinks it if that may give a better witness. The more often a failure
    /// recurs, the less often it is shrunk, which leaves time to find others.
    fn triage(
        &mut self,
        connection: &mut AdapterConnection,
        stats: &mut SearchStats,
        failing: FailingSchedule,
        first: (u64, Duration),
    ) -> Result<()> {
        let identity = failing.violation.identity();
        let reported = self.reported.get(&identity).copied();
        let hit = stats.hits.entry(identity).or_default();
        hit.count += 1;
        if reported.is_some() {
            hit.first.get_or_insert(first);
        }
        let harm = Some(failing.violation.harm);
        let is_long =
            hit.witness.as_ref().is_some_and(|best| best.schedule.ops.len() > SHORT_WITNESS_OPS);
        if harm < reported || harm == reported && !is_long {
            return Ok(());
        }
        let shrink_candidates = &mut hit.shrink_candidates[failing.violation.harm as usize];
        *shrink_candidates += 1;
        if *shrink_candidates > EAGER_SHRINKS && !shrink_candidates.is_power_of_two() {
            return Ok(());
        }
        if let Some(shrunk) = shrink(connection, failing)? {
            self.keep_if_better(stats, shrunk, first);
        }
        Ok(())
    }

    /// Shrinking can reveal a different cause, so `shrunk` is filed under its own identity.
    fn keep_if_better(
        &mut self,
        stats: &mut SearchStats,
        shrunk: FailingSchedule,
        first: (u64, Duration),
    ) {
        let (identity, harm) = (shrunk.violation.identity(), shrunk.violation.harm);
        let reported = self.reported.get(&identity).copied();
        let hit = stats.hits.entry(identity.clone()).or_default();
        hit.count = hit.count.max(1);
        hit.first.get_or_insert(first);
        let is_shorter = hit
            .witness
            .as_ref()
            .is_some_and(|best| shrunk.schedule.ops.len() < best.schedule.ops.len());
        if Some(harm) > reported || Some(harm) == reported && is_shorter {
            match harm {
                Harm::Latent => {
                    self.corpus.add_latent_witness(identity.clone(), shrunk.schedule.clone())
                }
                _ => self.corpus.remove_latent_witness(&identity),
            }
            self.reported.insert(identity, harm);
            hit.witness = Some(shrunk);
        }
    }
}

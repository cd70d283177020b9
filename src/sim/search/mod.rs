//! The coverage-guided search loop.
//!
//! Schedules run in generations. The corpus is fixed during a generation, and the results are
//! merged in schedule order, so a seed gives the same findings on any number of cores.

pub mod budget;
mod conditions;
pub mod corpus;
pub mod draw;
pub mod guidance;
mod nearby;
pub mod novelty;
pub mod shrink;
pub mod stored_corpus;
pub mod swarm;
pub mod triage;
mod workers;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;

use super::adapter::connection::AdapterConnection;
use super::adapter::decoder::Trace;
use super::check::CheckedTrace;
use super::check::coverage::TraceCoverage;
use super::check::violation::Harm;
use super::judge::{Gather, Judge};
use super::schedule::Schedule;
use crate::domain::Plan;
use budget::Budget;
use corpus::{Lineage, ScheduleCorpus};
use draw::ScheduleSampler;
use guidance::{Guidance, SearchPart};
use shrink::{FailingSchedule, Shrinker, Shrunk};
use stored_corpus::StoredCorpus;
use triage::{Hits, SearchTime, Triage};

/// Measuring conditions after a search runs about one schedule for this many of its own.
const CONDITIONS_SHARE: u64 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Schedules(u64),
    /// This many schedules of a fast adapter, and in proportion fewer of a slow one.
    Effort(u64),
    Seconds(Duration),
}

impl Limit {
    /// The user's number of schedules. With none, or with the 0 that keeps a hunt from searching, `effort`.
    pub fn chosen_or(schedules: Option<u64>, effort: u64) -> Self {
        schedules.filter(|&count| count > 0).map_or(Self::Effort(effort), Self::Schedules)
    }
}

pub struct SearchConfig<'a> {
    pub seed: u64,
    pub limit: Limit,
    pub plan: Plan,
    pub guidance: Guidance,
    /// Runs every schedule again in a fresh process, and compares the traces.
    pub repeat_all: bool,
    /// Whether to measure each failure's conditions at the end.
    pub measures_conditions: bool,
    pub judge: &'a Judge,
    pub stopped: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Default)]
pub struct SearchStats {
    pub schedules: u64,
    pub steps: u64,
    /// How many schedules reached each situation.
    pub situations: BTreeMap<&'static str, u64>,
    pub hits: Hits,
    /// Schedules that ended differently when they were run again.
    pub unrepeated: u64,
    /// With the shared checks alone, the failures in which the family's rules see nothing wrong.
    pub unexplained: u64,
    /// Failures that wait to be shrunk. They stay here if an adapter fails.
    pub unshrunk: VecDeque<(FailingSchedule, SearchTime)>,
    /// Only after `Searcher::resume`. `None` too if the search failed or was stopped: it may not have
    /// shrunk the stored witnesses again.
    pub corpus: Option<StoredCorpus>,
    /// The input with which one schedule ended the adapter's process, outside the library.
    pub fatal_input: Option<Vec<u8>>,
}

/// Holds the state that lasts from one search to the next.
#[derive(Default)]
pub struct Searcher {
    corpus: ScheduleCorpus,
    triage: Triage,
    /// From an earlier command. Its schedules are taken out as they are run.
    stored: StoredCorpus,
    is_resumed: bool,
    /// How many schedules this command has run.
    schedules: u64,
}

struct ExecutedSchedule {
    number: u64,
    lineage: Lineage,
    reached: TraceCoverage,
    checked: CheckedTrace,
    is_unrepeated: bool,
    is_unexplained: bool,
}

impl Searcher {
    pub fn resume(&mut self, stored: StoredCorpus) {
        (self.stored, self.is_resumed) = (stored, true);
    }

    /// What a search was too short to run again stays in.
    fn stored_corpus(&self, budget: Budget) -> StoredCorpus {
        let StoredCorpus { drawn, witnesses, prefixes } = self.stored.clone();
        let room = budget.stored_prefixes().saturating_sub(prefixes.len());
        StoredCorpus {
            drawn: drawn.wrapping_add(self.schedules),
            witnesses: witnesses.into_iter().chain(self.corpus.witnesses().cloned()).collect(),
            prefixes: prefixes.into_iter().chain(self.corpus.rarest().take(room)).collect(),
        }
    }

    /// Adds to `stats` as it goes, so that an adapter's failure loses nothing, and shows them to
    /// `on_generation` whenever a generation's failures are shrunk.
    pub fn explore(
        &mut self,
        connections: &mut [AdapterConnection],
        config: &SearchConfig,
        stats: &mut SearchStats,
        mut on_generation: impl FnMut(&SearchStats),
    ) -> Result<()> {
        let (started, &SearchConfig { judge, stopped, .. }) = (Instant::now(), config);
        connections.iter_mut().for_each(|connection| connection.is_searching = true);
        let (budget, situations) = (Budget::of(&judge.manifest), judge.situations());
        stats.situations = situations.iter().map(|&(_, name)| (name, 0)).collect();
        let (total, time) = match config.limit {
            Limit::Schedules(total) => (total, Duration::MAX),
            Limit::Effort(total) => (budget.scaled(total), Duration::MAX),
            Limit::Seconds(time) => (u64::MAX, time),
        };
        self.stored.witnesses.retain(|it| judge.can_run(it));
        self.stored.prefixes.retain(|it| judge.can_run(it));
        let should_stop = || stopped() || started.elapsed() >= time;
        while stats.schedules < total && !should_stop() {
            let numbers = stats.schedules..total.min(stats.schedules + budget.generation());
            let (runs, result) = self.run_generation(connections, config, numbers, &should_stop);
            let elapsed = started.elapsed();
            self.stored.drop_first(runs.len());
            for (bit, name) in &situations {
                let reached = runs.iter().filter(|run| run.reached.situations >> bit & 1 == 1);
                *stats.situations.entry(name).or_default() += reached.count() as u64;
            }
            for run in runs {
                let failing = self.merge(run, stats);
                stats.unshrunk.extend(failing.map(|failing| (failing, (stats.schedules, elapsed))));
            }
            result?;
            self.shrink_failures(&mut Shrinker { connections, judge, stopped }, stats)?;
            on_generation(stats);
        }
        if config.measures_conditions {
            let shrinker = &mut Shrinker { connections, judge, stopped };
            let now = (stats.schedules, started.elapsed());
            self.triage.measure_conditions(
                shrinker,
                &mut stats.hits,
                stats.schedules / CONDITIONS_SHARE,
                now,
            )?;
        }
        stats.corpus = (self.is_resumed && !stopped()).then(|| self.stored_corpus(budget));
        Ok(())
    }

    pub fn shrink_failures(
        &mut self,
        shrinker: &mut Shrinker,
        stats: &mut SearchStats,
    ) -> Result<()> {
        while let Some((failing, when)) =
            stats.unshrunk.pop_front().filter(|_| !(shrinker.stopped)())
        {
            if self.triage.count_variant(&mut stats.hits, &failing.violation, when) {
                continue;
            }
            self.triage.sample(&failing, shrinker.judge.manifest.usual);
            let is_known = self.triage.reported(&failing.violation).is_some();
            let failing = if is_known { failing } else { shrinker.isolate(failing)? };
            if !self.triage.count(&mut stats.hits, &failing.violation, when) {
                continue;
            }
            match shrinker.shrink(&failing)? {
                Shrunk::Witness(witness) => {
                    if self.triage.keep_if_better(&mut stats.hits, &witness, when) {
                        self.corpus.note_witness(witness.schedule, &witness.violation);
                    }
                }
                Shrunk::OnlySlow => {}
                Shrunk::Unrepeated => stats.unrepeated += 1,
            }
        }
        Ok(())
    }

    fn run_generation(
        &self,
        connections: &mut [AdapterConnection],
        config: &SearchConfig,
        numbers: Range<u64>,
        should_stop: &(dyn Fn() -> bool + Sync),
    ) -> (Vec<ExecutedSchedule>, Result<()>) {
        let (next, batch) =
            (AtomicU64::new(numbers.start), Budget::of(&config.judge.manifest).batch());
        let &SearchConfig { judge, guidance, ref plan, .. } = config;
        let sampler = ScheduleSampler {
            repertoire: judge.repertoire(),
            plan,
            guidance,
            corpus: &self.corpus,
        };
        let StoredCorpus { drawn, witnesses, prefixes } = &self.stored;
        let draw = |number: u64| {
            let stream = Rng::with_seed(config.seed).u64(..);
            let rng =
                &mut Rng::with_seed(Rng::with_seed(stream ^ drawn.wrapping_add(number)).u64(..));
            let nth = (number - numbers.start) as usize;
            if let Some(witness) = witnesses.get(nth) {
                (witness.clone(), Lineage { mix: sampler.mix(rng), parent_state: None })
            } else if let Some(prefix) = prefixes.get(nth - witnesses.len()) {
                sampler.resumed(rng, prefix.clone())
            } else {
                sampler.next(rng)
            }
        };
        let per_thread = workers::on_each(connections, |_, connection| {
            let mut runs = Vec::new();
            loop {
                let first = next.fetch_add(batch, Ordering::Relaxed);
                if first >= numbers.end || should_stop() {
                    return (runs, Ok(()));
                }
                let drawn = (first..numbers.end.min(first + batch)).map(draw).unzip();
                match self.run_batch(connection, config, first, drawn) {
                    Ok(more) => runs.extend(more),
                    Err(error) => return (runs, Err(error)),
                }
            }
        });
        let (runs, results): (Vec<_>, Vec<_>) = per_thread.into_iter().unzip();
        let mut runs: Vec<ExecutedSchedule> = runs.into_iter().flatten().collect();
        runs.sort_unstable_by_key(|run| run.number);
        (runs, results.into_iter().collect())
    }

    fn run_batch(
        &self,
        connection: &mut AdapterConnection,
        &SearchConfig { judge, repeat_all, guidance, .. }: &SearchConfig,
        first: u64,
        (schedules, lineages): (Vec<Schedule>, Vec<Lineage>),
    ) -> Result<Vec<ExecutedSchedule>> {
        let (has_corpus, mut traces) = (guidance.has(SearchPart::Corpus), Vec::new());
        let results = connection.run(&schedules, |schedule, trace| {
            let mut reached = TraceCoverage::default();
            reached.skips_states = !has_corpus;
            reached.states.reserve(512);
            let checked = judge.check(schedule, trace, Gather::Coverage(&mut reached))?;
            reached.states.retain(|&(state, _)| !self.corpus.novelty.is_common(state));
            reached.states.shrink_to_fit();
            let is_unexplained = judge.shared_checks_only
                && checked.violation.is_some()
                && judge.family_passes(schedule, trace)?;
            traces.extend(repeat_all.then(|| trace.bytes.to_vec()));
            Ok((reached, checked, is_unexplained))
        })?;
        let numbered = (first..).zip(lineages).zip(results);
        let mut runs: Vec<ExecutedSchedule> = numbered
            .map(|((number, lineage), (reached, checked, is_unexplained))| ExecutedSchedule {
                number,
                lineage,
                reached,
                checked,
                is_unrepeated: false,
                is_unexplained,
            })
            .collect();
        for ((run, schedule), first_time) in runs.iter_mut().zip(&schedules).zip(traces) {
            let differs = |_: &Schedule, trace: Trace| Ok(trace.bytes != first_time);
            run.is_unrepeated =
                connection.fresh()?.run(std::slice::from_ref(schedule), differs)? == [true];
        }
        Ok(runs)
    }

    /// Feeds one result back into the corpus, and returns its failure if it has one.
    fn merge(&mut self, run: ExecutedSchedule, stats: &mut SearchStats) -> Option<FailingSchedule> {
        self.schedules += 1;
        stats.schedules += 1;
        stats.steps += run.reached.steps;
        stats.unrepeated += u64::from(run.is_unrepeated);
        stats.unexplained += u64::from(run.is_unexplained);
        let CheckedTrace { mut schedule, violation, latent_at } = run.checked;
        let reported = violation.as_ref().and_then(|violation| self.triage.reported(violation));
        if violation.as_ref().map(|it| it.harm).max(reported.map(|it| it.harm))
            <= Some(Harm::Latent)
        {
            self.corpus.add_run(&schedule, run.lineage, &run.reached.states);
        } else {
            self.corpus.reject_run(&run.lineage);
        }
        schedule.ops.truncate(latent_at.unwrap_or(usize::MAX));
        Some(FailingSchedule { schedule, violation: violation? })
    }
}

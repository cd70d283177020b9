//! The search. It goes in generations, merged in a fixed order, so the core count changes nothing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use fastrand::Rng;
use strum::EnumCount;

use super::corpus::{self, Corpus};
use super::coverage::{Coverage, Reached, Situation};
use super::judge::Judgement;
use super::link::Link;
use super::script::Script;
use super::shrink::{Failing, shrink};
use super::violation::{Harm, Identity};
use crate::domain::Plan;

const GENERATION: u64 = 1024;
const BATCH: u64 = 16;
/// Later hits of a failure are shrunk too, while its witness is longer than this.
const SHORT_ENOUGH: usize = 20;
const EAGER_SHRINKS: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Schedules(u64),
    Seconds(Duration),
}

pub struct Quest<'a> {
    pub seed: u64,
    pub limit: Limit,
    pub plan: Plan,
    /// Without swarm testing or feedback.
    pub plain: bool,
    pub stopped: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Default)]
pub struct Hit {
    pub count: u64,
    /// How many schedules had run, and how much time had passed, at the first. `None` if no hit
    /// has stood up to shrinking.
    pub first: Option<(u64, Duration)>,
    pub witness: Option<Failing>,
    /// For each `Harm`, how many hits might have given a better witness.
    chances: [u64; 4],
}

#[derive(Default)]
pub struct Tally {
    pub schedules: u64,
    pub steps: u64,
    /// How many schedules reached each `Situation`.
    pub situations: [u64; Situation::COUNT],
    pub hits: BTreeMap<Identity, Hit>,
    /// Left over when an adapter fails.
    pub unshrunk: VecDeque<(Failing, (u64, Duration))>,
}

/// What one search leaves for the next.
pub struct Explorer {
    corpus: Corpus,
    /// The harm that each failure's best witness showed.
    reported: BTreeMap<Identity, Harm>,
}

struct Run {
    number: u64,
    reached: Reached,
    judgement: Judgement,
}

impl Explorer {
    pub fn new() -> Self {
        Self { corpus: Corpus::new(), reported: BTreeMap::new() }
    }

    /// Adds to `tally` as it goes, so that an adapter's failure loses nothing.
    pub fn explore(&mut self, links: &mut [Link], quest: &Quest, tally: &mut Tally) -> Result<()> {
        let started = Instant::now();
        let (total, time) = match quest.limit {
            Limit::Schedules(total) => (total, Duration::MAX),
            Limit::Seconds(time) => (u64::MAX, time),
        };
        let stopped = quest.stopped;
        let over = || stopped() || started.elapsed() >= time;
        while tally.schedules < total && !over() {
            let numbers = tally.schedules..total.min(tally.schedules + GENERATION);
            let (runs, ending) = self.run_generation(links, quest, numbers, &over);
            let elapsed = started.elapsed();
            for run in runs {
                let failing = self.merge(run, tally);
                tally.unshrunk.extend(failing.map(|failing| (failing, (tally.schedules, elapsed))));
            }
            ending?;
            self.shrink_failures(&mut links[0], tally, stopped)?;
        }
        Ok(())
    }

    pub fn shrink_failures(
        &mut self,
        link: &mut Link,
        tally: &mut Tally,
        stopped: &dyn Fn() -> bool,
    ) -> Result<()> {
        while let Some((failing, first)) = tally.unshrunk.pop_front().filter(|_| !stopped()) {
            self.record(link, tally, failing, first)?;
        }
        Ok(())
    }

    fn run_generation(
        &self,
        links: &mut [Link],
        quest: &Quest,
        numbers: std::ops::Range<u64>,
        over: &(dyn Fn() -> bool + Sync),
    ) -> (Vec<Run>, Result<()>) {
        let (next, seed, plain, plan) =
            (AtomicU64::new(numbers.start), quest.seed, quest.plain, &quest.plan);
        let draw = |number: u64| {
            let stream = Rng::with_seed(seed).u64(..);
            let rng = &mut Rng::with_seed(Rng::with_seed(stream ^ number).u64(..));
            if plain { corpus::plain(rng) } else { self.corpus.guided(rng, plan) }
        };
        let work = |link: &mut Link, runs: &mut Vec<Run>| loop {
            let first = next.fetch_add(BATCH, Ordering::Relaxed);
            if first >= numbers.end || over() {
                return anyhow::Ok(());
            }
            let scripts: Vec<Script> = (first..numbers.end.min(first + BATCH)).map(draw).collect();
            runs.extend(self.run_batch(link, first, &scripts)?);
        };
        let mut shares: Vec<Vec<Run>> = links.iter().map(|_| Vec::new()).collect();
        let ending = std::thread::scope(|scope| {
            let workers = links
                .iter_mut()
                .zip(&mut shares)
                .map(|(link, runs)| scope.spawn(|| work(link, runs)));
            let mut workers = workers.collect::<Vec<_>>().into_iter();
            workers.try_for_each(|worker| {
                worker.join().map_err(|_| anyhow!("a search thread panicked"))?
            })
        });
        let mut runs: Vec<Run> = shares.into_iter().flatten().collect();
        runs.sort_unstable_by_key(|run| run.number);
        (runs, ending)
    }

    fn run_batch(&self, link: &mut Link, first: u64, scripts: &[Script]) -> Result<Vec<Run>> {
        let judged = link.run(scripts, || Coverage::new(&self.corpus.seen))?;
        let runs = (first..).zip(judged).map(|(number, (judgement, coverage))| Run {
            number,
            reached: coverage.reached,
            judgement,
        });
        Ok(runs.collect())
    }

    /// A run that meets a harmful bug is never kept: its offspring would mostly fail the same way, and
    /// hide the rest. Its states still count, or a start that always fails would stay rare for ever.
    fn merge(&mut self, run: Run, tally: &mut Tally) -> Option<Failing> {
        tally.schedules += 1;
        tally.steps += run.reached.steps;
        for (bit, count) in tally.situations.iter_mut().enumerate() {
            *count += u64::from(run.reached.situations >> bit & 1);
        }
        let Judgement { mut script, violation, latent_at } = run.judgement;
        let reported = violation.as_ref().and_then(|it| self.reported.get(&it.identity()).copied());
        if violation.as_ref().map(|it| it.harm).max(reported) <= Some(Harm::Latent) {
            self.corpus.learn(&script, &run.reached.states);
        } else if reported.is_some() {
            run.reached.states.iter().for_each(|&(state, _)| self.corpus.seen.tire_of(state));
        }
        script.ops.truncate(latent_at.unwrap_or(usize::MAX));
        Some(Failing { script, violation: violation? })
    }

    /// Effort falls off with the count, so that a frequent failure leaves time for the rest.
    fn record(
        &mut self,
        link: &mut Link,
        tally: &mut Tally,
        failing: Failing,
        first: (u64, Duration),
    ) -> Result<()> {
        let identity = failing.violation.identity();
        let reported = self.reported.get(&identity).copied();
        let hit = tally.hits.entry(identity).or_default();
        hit.count += 1;
        if reported.is_some() {
            hit.first.get_or_insert(first);
        }
        let harm = Some(failing.violation.harm);
        let is_long = hit.witness.as_ref().is_some_and(|best| best.script.ops.len() > SHORT_ENOUGH);
        if harm < reported || harm == reported && !is_long {
            return Ok(());
        }
        let chances = &mut hit.chances[failing.violation.harm as usize];
        *chances += 1;
        if *chances > EAGER_SHRINKS && !chances.is_power_of_two() {
            return Ok(());
        }
        if let Some(shrunk) = shrink(link, failing)? {
            self.keep_if_better(tally, shrunk, first);
        }
        Ok(())
    }

    /// Shrinking can show that the cause is another one, so `shrunk` is filed afresh.
    fn keep_if_better(&mut self, tally: &mut Tally, shrunk: Failing, first: (u64, Duration)) {
        let (identity, harm) = (shrunk.violation.identity(), shrunk.violation.harm);
        let reported = self.reported.get(&identity).copied();
        let hit = tally.hits.entry(identity.clone()).or_default();
        hit.count = hit.count.max(1);
        hit.first.get_or_insert(first);
        let is_shorter = hit
            .witness
            .as_ref()
            .is_some_and(|best| shrunk.script.ops.len() < best.script.ops.len());
        if Some(harm) > reported || Some(harm) == reported && is_shorter {
            match harm {
                Harm::Latent => self.corpus.follow(identity.clone(), shrunk.script.clone()),
                _ => self.corpus.drop_lead(&identity),
            }
            self.reported.insert(identity, harm);
            hit.witness = Some(shrunk);
        }
    }
}

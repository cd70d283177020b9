//! The corpus of schedule prefixes that reached new coverage, and the choice of the next schedule:
//! a newly generated one, or a mutant of a corpus entry.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::budget::Budget;
use super::novelty::NoveltyMap;
use super::swarm::{draw_mix, draw_setup, focus_options, plain_mix};
use crate::domain::Plan;
use crate::sim::check::violation::{BugIdentity, Violation};
use crate::sim::schedule::Schedule;
use crate::sim::schedule::generator::{Generator, Repertoire};
use crate::sim::schedule::mix::Mix;

const CAPACITY: usize = 20_000;
const TOURNAMENT_SIZE: usize = 5;
const FRESH_PERCENT: u8 = 50;
/// The percentage of schedules that extend a latent witness: for `LATENT_BOOST_RUNS` runs after a
/// new one is found, and from then on.
const LATENT_PERCENTS: [u8; 2] = [20, 5];
const LATENT_BOOST_RUNS: u64 = 10_000;
/// A longer prefix costs more to run than its coverage is worth.
const MAX_ENTRY_OPS: u16 = 90;

struct CorpusEntry {
    /// Cut off at the operation that reached `state`.
    schedule: Schedule,
    state: u32,
}

pub struct ScheduleCorpus {
    pub novelty: NoveltyMap,
    entries: Vec<CorpusEntry>,
    /// The shrunk witnesses of bugs that have broken a rule but done no harm yet. The search
    /// extends them in the hope of showing the harm, such as a lost write.
    latent_witnesses: BTreeMap<BugIdentity, Schedule>,
    runs_since_latent: u64,
}

impl ScheduleCorpus {
    pub fn new() -> Self {
        Self {
            novelty: NoveltyMap::new(),
            entries: Vec::new(),
            latent_witnesses: BTreeMap::new(),
            runs_since_latent: 0,
        }
    }

    /// Takes note of a bug's best witness so far.
    pub fn note_witness(&mut self, witness: Schedule, violation: &Violation) {
        if !violation.is_latent() {
            self.latent_witnesses.remove(&violation.identity());
        } else if self.latent_witnesses.insert(violation.identity(), witness).is_none() {
            self.runs_since_latent = 0;
        }
    }

    /// Counts a run's visits to its states. For each state that is new, or was reached in far fewer
    /// operations than before, the prefix that led to it joins the corpus.
    pub fn add_run(&mut self, schedule: &Schedule, states: &[(u32, u16)]) {
        self.runs_since_latent = self.runs_since_latent.saturating_add(1);
        for &(state, ops) in states.iter().filter(|&&(_, ops)| ops <= MAX_ENTRY_OPS) {
            if self.novelty.visit(state, ops) {
                let ops = schedule.ops.iter().take(ops.into()).copied().collect();
                self.entries
                    .push(CorpusEntry { schedule: Schedule { setup: schedule.setup, ops }, state });
            }
        }
        if self.entries.len() > CAPACITY {
            let novelty = &self.novelty;
            self.entries.retain(|entry| {
                entry.schedule.ops.len() <= novelty.get(entry.state).shortest.into()
            });
            self.entries.sort_by_cached_key(|entry| novelty.get(entry.state).visits);
            self.entries.truncate(CAPACITY * 3 / 4);
        }
    }

    /// Tournament selection: of a few random entries, the one with the least visited state wins.
    /// Its mutants visit that state again, so no entry stays the favourite.
    fn choose(&self, rng: &mut Rng) -> Option<&Schedule> {
        let count = u32::try_from(self.entries.len()).ok().filter(|&count| count > 0)?;
        let contenders = (0..TOURNAMENT_SIZE).map(|_| &self.entries[rng.u32(..count) as usize]);
        contenders
            .min_by_key(|entry| self.novelty.get(entry.state).visits)
            .map(|entry| &entry.schedule)
    }

    /// A newly generated schedule, or one that extends a corpus entry or a latent witness.
    pub fn next_schedule(&self, rng: &mut Rng, repertoire: &Repertoire, plan: &Plan) -> Schedule {
        let mix = &draw_mix(rng, repertoire, plan);
        let boosted_runs = Budget::of(repertoire.manifest).scaled(LATENT_BOOST_RUNS);
        let latent_percent = LATENT_PERCENTS[usize::from(self.runs_since_latent > boosted_runs)];
        if !self.latent_witnesses.is_empty() && rng.u8(..100) < latent_percent {
            let witness = self
                .latent_witnesses
                .values()
                .nth(rng.u32(..self.latent_witnesses.len() as u32) as usize);
            if let Some(witness) = witness {
                return extend(rng, mix, repertoire, witness.clone());
            }
        }
        let parent = if rng.u8(..100) < FRESH_PERCENT { None } else { self.choose(rng) };
        let Some(mut schedule) = parent.cloned() else {
            return generate(rng, mix, repertoire, plan);
        };
        schedule.setup.options |= focus_options(repertoire.manifest, plan);
        schedule.setup = repertoire.fitted(schedule.setup);
        if rng.u8(..4) == 0 {
            mutate(rng, mix, repertoire, &mut schedule);
        }
        let [_, added] = repertoire.family.action_counts();
        let actions = rng.u32(added);
        let mut generator =
            Generator { rng, mix, repertoire, setup: schedule.setup, ops: &mut schedule.ops };
        generator.add_random(actions);
        repertoire.family.close(&mut generator);
        schedule
    }
}

/// A schedule for `--plain-random`, which uses no corpus.
pub fn plain_schedule(rng: &mut Rng, repertoire: &Repertoire) -> Schedule {
    generate(rng, &plain_mix(repertoire), repertoire, &Plan::default())
}

fn generate(rng: &mut Rng, mix: &Mix, repertoire: &Repertoire, plan: &Plan) -> Schedule {
    let (setup, mut ops) = (draw_setup(rng, repertoire, mix, plan), Vec::with_capacity(128));
    let [actions, _] = repertoire.family.action_counts();
    let (actions, with_leader) = (rng.u32(actions), rng.u8(..5) > 0 || !plan.prefix.is_empty());
    let mut generator = Generator { rng, mix, repertoire, setup, ops: &mut ops };
    if with_leader {
        repertoire.family.open(&mut generator);
    }
    plan.prefix.iter().for_each(|&action| generator.add(action));
    generator.add_random(actions);
    repertoire.family.close(&mut generator);
    Schedule { setup, ops }
}

/// Replaces up to two operations, at a random position, with a random action.
fn mutate(rng: &mut Rng, mix: &Mix, repertoire: &Repertoire, schedule: &mut Schedule) {
    let rest = schedule.ops.split_off(rng.u32(..=schedule.ops.len() as u32) as usize);
    Generator { rng, mix, repertoire, setup: schedule.setup, ops: &mut schedule.ops }.add_random(1);
    schedule.ops.extend(rest.iter().skip(rng.u8(..3) as usize));
}

/// Adds a few actions in the middle of a schedule, and a few after it.
fn extend(rng: &mut Rng, mix: &Mix, repertoire: &Repertoire, mut schedule: Schedule) -> Schedule {
    let rest = schedule.ops.split_off(rng.u32(..=schedule.ops.len() as u32) as usize);
    let (within, after) = (rng.u32(1..6), rng.u32(..6));
    let mut generator =
        Generator { rng, mix, repertoire, setup: schedule.setup, ops: &mut schedule.ops };
    generator.add_random(within);
    generator.ops.extend(rest);
    generator.add_random(after);
    schedule
}

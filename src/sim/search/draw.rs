//! Draws the next schedule: a new one, or a child of one in the corpus.

use fastrand::Rng;

use super::corpus::{CorpusEntry, Lineage, ScheduleCorpus};
use super::guidance::{Guidance, SearchPart};
use super::swarm::{draw_mix, draw_setup, focus_options, plain_mix, with_slowness};
use crate::domain::Plan;
use crate::sim::schedule::Schedule;
use crate::sim::schedule::generator::Generator;
use crate::sim::schedule::mix::Mix;
use crate::sim::schedule::repertoire::Repertoire;

/// Of all schedules, those that extend a latent witness. Half of all extend a corpus entry.
const LATENT_PERCENT: u8 = 8;
/// Of those children, the ones with an option flipped, and the ones with actions put in before the
/// rare state. A bug often needs that state and one more circumstance, which has to come first.
const FLIP_PERCENT: u8 = 25;
const INSERT_PERCENT: u8 = 30;
/// How many operations before the rare state such actions may go.
const INSERT_REACH: usize = 16;

pub struct ScheduleSampler<'a> {
    pub repertoire: Repertoire<'a>,
    pub plan: &'a Plan,
    pub guidance: Guidance,
    pub corpus: &'a ScheduleCorpus,
}

impl ScheduleSampler<'_> {
    pub fn next(&self, rng: &mut Rng) -> (Schedule, Lineage) {
        let mix = self.mix(rng);
        let (roll, has_corpus) = (rng.u8(..100), self.guidance.has(SearchPart::Corpus));
        if has_corpus
            && roll >= 50
            && let Some(parent) = self.corpus.choose(rng)
        {
            return self.child(rng, mix, parent);
        }
        let schedule = if has_corpus
            && roll < LATENT_PERCENT
            && let Some(witness) = self.corpus.choose_latent_witness(rng)
        {
            self.around(rng, &mix, witness.clone())
        } else {
            self.generate(rng, &mix)
        };
        (schedule, Lineage { mix, parent_state: None })
    }

    /// Goes on from a prefix that an earlier command has stored.
    pub fn resumed(&self, rng: &mut Rng, prefix: Schedule) -> (Schedule, Lineage) {
        let mix = self.mix(rng);
        (self.extend(rng, &mix, prefix), Lineage { mix, parent_state: None })
    }

    pub fn mix(&self, rng: &mut Rng) -> Mix {
        let mix = match self.guidance.has(SearchPart::Swarm) {
            true => draw_mix(rng, &self.repertoire, self.plan),
            false => plain_mix(&self.repertoire),
        };
        match self.guidance.has(SearchPart::Slowness) {
            true => with_slowness(rng, &self.repertoire, mix),
            false => mix,
        }
    }

    fn generator<'g>(
        &'g self,
        rng: &'g mut Rng,
        mix: &'g Mix,
        Schedule { setup, ops }: &'g mut Schedule,
    ) -> Generator<'g> {
        Generator { rng, mix, repertoire: &self.repertoire, setup: *setup, ops }
    }

    fn generate(&self, rng: &mut Rng, mix: &Mix) -> Schedule {
        let (family, prefix) = (self.repertoire.family, &self.plan.prefix);
        let setup = draw_setup(rng, &self.repertoire, mix, self.plan);
        let mut schedule = Schedule { setup, ops: Vec::with_capacity(128) };
        let [actions, _] = family.action_counts();
        let (actions, with_leader) = (rng.u32(actions), rng.u8(..5) > 0 || !prefix.is_empty());
        let mut generator = self.generator(rng, mix, &mut schedule);
        if with_leader {
            family.open(&mut generator);
        }
        prefix.iter().for_each(|&action| generator.add(action));
        generator.add_random(actions);
        family.close(&mut generator);
        schedule
    }

    /// It keeps its parent's focus node and what is slow there, and half the time the whole mix.
    fn child(&self, rng: &mut Rng, drawn: Mix, parent: &CorpusEntry) -> (Schedule, Lineage) {
        let &Mix { focus_node, slow_stages, slow_link, .. } = parent.mix();
        let mix = match rng.bool() {
            true => parent.mix().clone(),
            false => Mix { focus_node, slow_stages, slow_link, ..drawn },
        };
        let (mut schedule, manifest) = (parent.prefix(), self.repertoire.manifest);
        if rng.u8(..100) < FLIP_PERCENT {
            schedule.setup.options ^= rng.choice(manifest.options.keys()).map_or(0, |it| 1 << it);
        }
        schedule.setup.options |= focus_options(manifest, self.plan);
        schedule.setup = self.repertoire.fitted(schedule.setup);
        if rng.u8(..100) < INSERT_PERCENT {
            let length = schedule.ops.len();
            let rest =
                schedule.ops.split_off(rng.usize(length.saturating_sub(INSERT_REACH)..=length));
            let (actions, replaced) = (rng.u32(1..=2), usize::from(rng.u8(..3) == 0));
            self.generator(rng, &mix, &mut schedule).add_random(actions);
            schedule.ops.extend(rest.iter().skip(replaced));
        }
        (self.extend(rng, &mix, schedule), Lineage { mix, parent_state: Some(parent.state) })
    }

    fn extend(&self, rng: &mut Rng, mix: &Mix, mut schedule: Schedule) -> Schedule {
        let [_, actions] = self.repertoire.family.action_counts();
        let actions = rng.u32(actions);
        let mut generator = self.generator(rng, mix, &mut schedule);
        generator.add_random(actions);
        self.repertoire.family.close(&mut generator);
        schedule
    }

    /// Adds a few actions in the middle of a witness, and a few after it.
    fn around(&self, rng: &mut Rng, mix: &Mix, mut schedule: Schedule) -> Schedule {
        let rest = schedule.ops.split_off(rng.usize(..=schedule.ops.len()));
        let (within, after) = (rng.u32(1..6), rng.u32(..6));
        let mix = &Mix { slow_stages: None, slow_link: None, ..mix.clone() };
        let mut generator = self.generator(rng, mix, &mut schedule);
        generator.add_random(within);
        generator.ops.extend(rest);
        generator.add_random(after);
        schedule
    }
}

//! The corpus: the schedules that are worth extending, and which of them to extend next.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::novelty::NoveltyMap;
use crate::sim::check::coverage::Reach;
use crate::sim::check::violation::{BugIdentity, Violation};
use crate::sim::schedule::mix::Mix;
use crate::sim::schedule::{Op, Schedule};

const CAPACITY: usize = 20_000;
const TOURNAMENT_SIZE: usize = 8;
/// A longer prefix costs more to run than its coverage is worth. Few new schedules are as long.
const MAX_ENTRY_OPS: u16 = 200;
/// What a child that does harm costs its parent, in visits.
const HARM_VISITS: u16 = 8;

/// How a schedule was drawn.
pub struct Lineage {
    pub mix: Mix,
    /// The state of the entry that it extends.
    pub parent_state: Option<u32>,
}

/// A schedule up to where it reached `state`.
pub struct CorpusEntry {
    /// Shared by the entries from one run.
    run: Arc<(Schedule, Mix)>,
    pub state: u32,
    reach: Reach,
}

impl CorpusEntry {
    pub fn mix(&self) -> &Mix {
        &self.run.1
    }

    /// It ends with the hop that reached the state, so that what is added meets that very state.
    pub fn prefix(&self) -> Schedule {
        let Schedule { setup, ops } = &self.run.0;
        let mut ops: Vec<Op> = ops.iter().take(self.reach.ops.into()).copied().collect();
        if let (Some(Op::Settle { hops }), reached @ 1..) = (ops.last_mut(), self.reach.hops) {
            *hops = reached.into();
        }
        Schedule { setup: *setup, ops }
    }
}

#[derive(Default)]
pub struct ScheduleCorpus {
    pub novelty: NoveltyMap,
    entries: Vec<CorpusEntry>,
    /// The best witness of each bug, and whether it has broken a rule but done no harm yet.
    witnesses: BTreeMap<BugIdentity, (Schedule, bool)>,
}

impl ScheduleCorpus {
    pub fn note_witness(&mut self, witness: Schedule, violation: &Violation) {
        self.witnesses.insert(violation.identity(), (witness, violation.is_latent()));
    }

    /// Counts a run's visits to its states. Where it reached one that is new, or in far fewer
    /// operations than before, its prefix joins the corpus, once for each operation.
    pub fn add_run(&mut self, schedule: &Schedule, lineage: Lineage, states: &[(u32, Reach)]) {
        // A child may miss its parent's state, and that parent would stay the rarest for ever.
        lineage.parent_state.into_iter().for_each(|state| self.novelty.penalise(state, 1));
        self.novelty.begin_run();
        let (mut run, mut last_kept) = (None, None);
        for &(state, reach) in states.iter().filter(|(_, reach)| reach.ops <= MAX_ENTRY_OPS) {
            if self.novelty.visit(state, reach.ops)
                && last_kept.replace(reach.ops) != Some(reach.ops)
            {
                let run = run.get_or_insert_with(|| {
                    let ops = schedule.ops.iter().take(MAX_ENTRY_OPS.into()).copied().collect();
                    Arc::new((Schedule { setup: schedule.setup, ops }, lineage.mix.clone()))
                });
                self.entries.push(CorpusEntry { run: Arc::clone(run), state, reach });
            }
        }
        if self.entries.len() > CAPACITY {
            let novelty = &self.novelty;
            self.entries.retain(|entry| entry.reach.ops <= novelty.get(entry.state).shortest);
            self.entries.sort_by_cached_key(|entry| novelty.get(entry.state).visits);
            self.entries.truncate(CAPACITY * 3 / 4);
        }
    }

    /// A run that does harm stays out: most of its children would hit the same bug, and hide rarer
    /// ones. Only its parent is chosen less. The other states that it passed may lead elsewhere.
    pub fn reject_run(&mut self, lineage: &Lineage) {
        lineage
            .parent_state
            .into_iter()
            .for_each(|state| self.novelty.penalise(state, HARM_VISITS));
    }

    /// Tournament selection: of a few random entries, the one with the least visited state wins.
    pub fn choose(&self, rng: &mut Rng) -> Option<&CorpusEntry> {
        let count = u32::try_from(self.entries.len()).ok().filter(|&count| count > 0)?;
        let contenders = (0..TOURNAMENT_SIZE).map(|_| &self.entries[rng.u32(..count) as usize]);
        contenders.min_by_key(|entry| self.novelty.get(entry.state).visits)
    }

    /// The search extends these in the hope of showing the harm, such as a lost write.
    pub fn choose_latent_witness(&self, rng: &mut Rng) -> Option<&Schedule> {
        let latent = self.witnesses.values().filter(|(_, is_latent)| *is_latent);
        rng.choice(latent.map(|(witness, _)| witness).collect::<Vec<&Schedule>>())
    }

    pub fn witnesses(&self) -> impl Iterator<Item = &Schedule> {
        self.witnesses.values().map(|(witness, _)| witness)
    }

    /// The prefixes of the least visited states, the rarest first, and of equals the newest.
    pub fn rarest(&self) -> impl Iterator<Item = Schedule> {
        let mut entries: Vec<&CorpusEntry> = self.entries.iter().rev().collect();
        entries.sort_by_cached_key(|entry| self.novelty.get(entry.state).visits);
        entries.dedup_by_key(|entry| Arc::as_ptr(&entry.run));
        entries.into_iter().map(CorpusEntry::prefix)
    }
}

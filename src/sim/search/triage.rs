//! Counts failures by their identity, and decides which are worth shrinking.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::budget::Budget;
use super::conditions::{ConditionSearch, Samples};
use super::shrink::{FailingSchedule, Shrinker};
use crate::domain::Conditions;
use crate::sim::check::violation::{BugIdentity, Violation};

/// Later hits of a failure are shrunk too, while its witness is longer than this.
const SHORT_WITNESS_OPS: usize = 20;
/// Of the hits that may give a better witness, this many are shrunk, then the 8th, the 16th, ...
const EAGER_SHRINKS: u64 = 4;

/// How many schedules had run, and how much time had passed.
pub type SearchTime = (u64, Duration);

/// The schedules that failed with one `BugIdentity`, in one search.
#[derive(Default)]
pub struct FailureHits {
    pub count: u64,
    /// `None` if no hit has reproduced during shrinking.
    pub first: Option<SearchTime>,
    pub witness: Option<FailingSchedule>,
    /// Measured for the witness, once the search has ended.
    pub conditions: Option<Conditions>,
    /// For each `Harm`, how many hits might have given a better witness.
    shrink_candidates: [u64; 4],
}

pub type Hits = BTreeMap<BugIdentity, FailureHits>;

/// What is known of a failure that has been reported.
struct Reported {
    best: FailingSchedule,
    samples: Samples,
    conditions: Option<Conditions>,
}

/// Remembers each failure from one search to the next.
#[derive(Default)]
pub struct Triage(BTreeMap<BugIdentity, Reported>);

impl Triage {
    /// The best witness's violation, if the same failure has been reported.
    pub fn reported(&self, violation: &Violation) -> Option<&Violation> {
        self.0.get(&violation.identity()).map(|known| &*known.best.violation)
    }

    /// Counts a variant of a reported failure as a hit of that one, and says whether it was one.
    pub fn count_variant(&self, hits: &mut Hits, violation: &Violation, when: SearchTime) -> bool {
        let original = self.0.iter().find(|(_, it)| violation.is_variant_of(&it.best.violation));
        let Some((identity, _)) = original.filter(|_| self.reported(violation).is_none()) else {
            return false;
        };
        let hit = hits.entry(identity.clone()).or_default();
        hit.count += 1;
        hit.first.get_or_insert(when);
        true
    }

    /// Counts a failure, and says whether to shrink it for a better witness. The more often a
    /// failure recurs, the less often it is shrunk, which leaves time to find others.
    pub fn count(&self, hits: &mut Hits, violation: &Violation, when: SearchTime) -> bool {
        let strength = Some(violation.strength());
        let reported = self.reported(violation).map(Violation::strength);
        let hit = hits.entry(violation.identity()).or_default();
        hit.count += 1;
        if reported.is_some() {
            hit.first.get_or_insert(when);
        }
        let is_long =
            hit.witness.as_ref().is_some_and(|best| best.schedule.ops.len() > SHORT_WITNESS_OPS);
        if strength < reported || strength == reported && !is_long {
            return false;
        }
        let candidates = &mut hit.shrink_candidates[violation.harm as usize];
        *candidates += 1;
        *candidates <= EAGER_SHRINKS || candidates.is_power_of_two()
    }

    /// Keeps a witness if it is stronger, or as strong in fewer steps, and says whether it did.
    /// Shrinking can reveal a different cause, so it is filed under its own identity.
    pub fn keep_if_better(
        &mut self,
        hits: &mut Hits,
        shrunk: &FailingSchedule,
        when: SearchTime,
    ) -> bool {
        let (identity, strength) = (shrunk.violation.identity(), Some(shrunk.violation.strength()));
        let reported = self.reported(&shrunk.violation).map(Violation::strength);
        let hit = hits.entry(identity.clone()).or_default();
        hit.count = hit.count.max(1);
        hit.first.get_or_insert(when);
        let length = |failing: &FailingSchedule| failing.schedule.ops.len();
        let is_shorter = hit.witness.as_ref().is_some_and(|best| length(shrunk) < length(best));
        let is_better = strength > reported || strength == reported && is_shorter;
        if is_better {
            let samples = self.0.remove(&identity).map(|known| known.samples).unwrap_or_default();
            self.0.insert(identity, Reported { best: shrunk.clone(), samples, conditions: None });
            hit.witness = Some(shrunk.clone());
        }
        is_better
    }

    /// Keeps a hit of a reported failure, if it could tell something new about its conditions.
    pub fn sample(&mut self, failing: &FailingSchedule, usual_options: u32) {
        if let Some(known) = self.0.get_mut(&failing.violation.identity()) {
            known.samples.offer(failing, usual_options);
        }
    }

    /// Measures the conditions of each failure that has a new witness or new samples, with about
    /// `schedules` in all. Where the result is news, the failure gets a witness in `hits`.
    pub fn measure_conditions(
        &mut self,
        shrinker: &mut Shrinker,
        hits: &mut Hits,
        schedules: u64,
        when: SearchTime,
    ) -> Result<()> {
        let due = self
            .0
            .iter_mut()
            .filter(|(_, it)| it.conditions.is_none() || it.samples.has_unmeasured);
        let due: Vec<(&BugIdentity, &mut Reported)> = due.collect();
        let budget = Budget::of(&shrinker.judge.manifest);
        let tries = budget.runs_per_condition(schedules / due.len().max(1) as u64);
        for (identity, known) in due {
            let mut search = ConditionSearch { shrinker, samples: &known.samples, tries };
            let (best, conditions) = search.run(known.best.clone())?;
            if (shrinker.stopped)() {
                break;
            }
            if known.conditions.as_ref() != Some(&conditions) {
                let hit = hits.entry(identity.clone()).or_default();
                // An earlier search, which ended before it could measure, may have had the only hit.
                hit.count = hit.count.max(1);
                hit.first.get_or_insert(when);
                (hit.witness, hit.conditions) = (Some(best.clone()), Some(conditions.clone()));
            }
            (known.best, known.conditions, known.samples.has_unmeasured) =
                (best, Some(conditions), false);
        }
        Ok(())
    }
}

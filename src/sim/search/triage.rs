//! Counts failures by their identity, and decides which are worth shrinking.

use std::collections::BTreeMap;
use std::time::Duration;

use super::shrink::FailingSchedule;
use crate::sim::check::violation::{BugIdentity, Harm, Violation};

/// Later hits of a failure are shrunk too, while its witness is longer than this.
const SHORT_WITNESS_OPS: usize = 20;
/// Of the hits that may give a better witness, this many are shrunk, then the 8th, the 16th, ...
const EAGER_SHRINKS: u64 = 4;

/// How many schedules had run, and how much time had passed.
pub type Moment = (u64, Duration);

/// The schedules that failed with one `BugIdentity`, in one search.
#[derive(Default)]
pub struct FailureHits {
    pub count: u64,
    /// `None` if no hit has reproduced during shrinking.
    pub first: Option<Moment>,
    pub witness: Option<FailingSchedule>,
    /// For each `Harm`, how many hits might have given a better witness.
    shrink_candidates: [u64; 4],
}

pub type Hits = BTreeMap<BugIdentity, FailureHits>;

/// Remembers, from one search to the next, how each failure's best witness failed.
#[derive(Default)]
pub struct Triage(BTreeMap<BugIdentity, Violation>);

impl Triage {
    pub fn reported(&self, violation: &Violation) -> Option<Harm> {
        self.0.get(&violation.identity()).map(|best| best.harm)
    }

    /// Counts a variant of a reported failure as a hit of that one, and says whether it was one.
    pub fn count_variant(&self, hits: &mut Hits, violation: &Violation, when: Moment) -> bool {
        let original = self.0.iter().find(|(_, best)| violation.is_variant_of(best));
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
    pub fn count(&self, hits: &mut Hits, violation: &Violation, when: Moment) -> bool {
        let (harm, reported) = (Some(violation.harm), self.reported(violation));
        let hit = hits.entry(violation.identity()).or_default();
        hit.count += 1;
        if reported.is_some() {
            hit.first.get_or_insert(when);
        }
        let is_long =
            hit.witness.as_ref().is_some_and(|best| best.schedule.ops.len() > SHORT_WITNESS_OPS);
        if harm < reported || harm == reported && !is_long {
            return false;
        }
        let candidates = &mut hit.shrink_candidates[violation.harm as usize];
        *candidates += 1;
        *candidates <= EAGER_SHRINKS || candidates.is_power_of_two()
    }

    /// Keeps a witness if it shows more harm, or the same in fewer steps, and says whether it did.
    /// Shrinking can reveal a different cause, so it is filed under its own identity.
    pub fn keep_if_better(
        &mut self,
        hits: &mut Hits,
        shrunk: &FailingSchedule,
        when: Moment,
    ) -> bool {
        let (identity, harm) = (shrunk.violation.identity(), shrunk.violation.harm);
        let reported = self.reported(&shrunk.violation);
        let hit = hits.entry(identity.clone()).or_default();
        hit.count = hit.count.max(1);
        hit.first.get_or_insert(when);
        let length = |failing: &FailingSchedule| failing.schedule.ops.len();
        let is_shorter = hit.witness.as_ref().is_some_and(|best| length(shrunk) < length(best));
        let is_better = Some(harm) > reported || Some(harm) == reported && is_shorter;
        if is_better {
            self.0.insert(identity, Violation::clone(&shrunk.violation));
            hit.witness = Some(shrunk.clone());
        }
        is_better
    }
}

//! Searches near a witness: on other code, where its timing no longer lines up, or without one of
//! its circumstances.

use anyhow::Result;
use fastrand::Rng;

use super::budget::Budget;
use super::shrink::{FailingSchedule, Shrinker};
use super::swarm::draw_mix;
use crate::domain::Plan;
use crate::sim::check::violation::Violation;
use crate::sim::schedule::Schedule;
use crate::sim::schedule::variation::{fitted, varied};

impl Shrinker<'_> {
    /// The first failure that is `wanted`, among `origins` and up to `tries` variations of them. All
    /// keep to the judge's profile. The result does not depend on the cores.
    pub fn search_near(
        &mut self,
        origins: &[Schedule],
        tries: u64,
        wanted: &dyn Fn(&Violation) -> bool,
    ) -> Result<Option<FailingSchedule>> {
        let (judge, plan) = (self.judge, Plan::default());
        let repertoire = judge.repertoire();
        let candidate = |number: usize| {
            let rng = &mut Rng::with_seed(Rng::with_seed(number as u64).u64(..));
            let origin = fitted(rng, &repertoire, &origins[number % origins.len()]);
            if number < origins.len() {
                return origin;
            }
            let mix = draw_mix(rng, &repertoire, &plan);
            varied(rng, &repertoire, &mix, origin)
        };
        let batch = Budget::of(&judge.manifest).batch() as usize * self.connections.len();
        let total = origins.len() + tries as usize;
        for first in (0..total).step_by(batch) {
            let mut batch: Vec<Schedule> =
                (first..total.min(first + batch)).map(candidate).collect();
            batch.retain(|schedule| judge.admits(schedule));
            if (self.stopped)() {
                break;
            }
            for failing in self.run(&batch)?.into_iter().flatten() {
                if wanted(&failing.violation)
                    && self.with_long_recovery(&failing)?.is_some_and(|it| wanted(&it.violation))
                {
                    return Ok(Some(failing));
                }
            }
        }
        Ok(None)
    }
}

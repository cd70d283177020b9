//! Shrinking: simplifies a schedule for as long as it fails in the same way.

use anyhow::Result;

use super::budget::Budget;
use super::workers::on_each;
use crate::sim::adapter::connection::AdapterConnection;
use crate::sim::check::violation::{Invariant, Violation};
use crate::sim::judge::{Gather, Judge};
use crate::sim::schedule::simplify::{
    fewer_circumstances, simpler_clusters, simpler_ops, without_chunks, without_pairs,
};
use crate::sim::schedule::{Op, Schedule};

/// A stall counts only if it outlasts this many ticks: 150 election timeouts.
const STALL_TICKS: u32 = 600;

/// A schedule, and how it fails.
#[derive(Clone)]
pub struct FailingSchedule {
    pub schedule: Schedule,
    pub violation: Box<Violation>,
}

pub enum Shrunk {
    Witness(FailingSchedule),
    /// The failure disappears with more time to recover: the cluster was slow, not stalled.
    OnlySlow,
    /// The same schedule did not fail again, so the adapter or its library is not deterministic.
    Unrepeated,
}

pub struct Shrinker<'a> {
    pub connections: &'a mut [AdapterConnection],
    pub judge: &'a Judge,
    /// Once it says so, the best schedule so far is final.
    pub stopped: &'a (dyn Fn() -> bool + Sync),
}

impl Shrinker<'_> {
    pub fn shrink(&mut self, failing: &FailingSchedule) -> Result<Shrunk> {
        let again = self.run(std::slice::from_ref(&failing.schedule))?.pop().flatten();
        let Some(again) = again.filter(|it| is_same_failure(&it.violation, &failing.violation))
        else {
            return Ok(Shrunk::Unrepeated);
        };
        let Some(lasting) = self.with_long_recovery(&again)? else { return Ok(Shrunk::OnlySlow) };
        // A long recovery is costly, so shrinking first tries its luck with the short one.
        let shrunk = self.minimise(again)?;
        Ok(Shrunk::Witness(match self.with_long_recovery(&shrunk)? {
            Some(witness) => witness,
            None => self.minimise(lasting)?,
        }))
    }

    /// Drops the options and lies that a failure does not need. Where those are part of a bug's
    /// identity, this tells in a few runs whether the bug is new.
    pub fn isolate(&mut self, mut failing: FailingSchedule) -> Result<FailingSchedule> {
        if self.judge.manifest.is_byzantine() && failing.violation.circumstance.is_some() {
            let runs_left = &mut (Budget::of(&self.judge.manifest).shrink_runs() as usize);
            self.run_pass(&mut failing, runs_left, fewer_circumstances)?;
        }
        Ok(failing)
    }

    /// `None` if it is a stall that ends in time.
    pub(super) fn with_long_recovery(
        &mut self,
        failing: &FailingSchedule,
    ) -> Result<Option<FailingSchedule>> {
        if failing.violation.invariant != Invariant::ProgressAfterHealing {
            return Ok(Some(failing.clone()));
        }
        let mut schedule = failing.schedule.clone();
        let recovery = schedule.ops.iter_mut().skip_while(|op| !matches!(op, Op::Recover { .. }));
        for op in recovery {
            if let Op::Recover { ticks, .. } | Op::Elapse { ticks, .. } = op {
                *ticks = STALL_TICKS;
            }
        }
        Ok(self.run(&[schedule])?.pop().flatten())
    }

    fn minimise(&mut self, mut best: FailingSchedule) -> Result<FailingSchedule> {
        let runs_left = &mut (Budget::of(&self.judge.manifest).shrink_runs() as usize);
        loop {
            let before = best.schedule.clone();
            for size in [16, 8, 4, 2, 1] {
                self.run_pass(&mut best, runs_left, |schedule| without_chunks(schedule, size))?;
            }
            self.run_pass(&mut best, runs_left, simpler_clusters)?;
            best = self.isolate(best)?;
            self.run_pass(&mut best, runs_left, simpler_ops)?;
            if best.schedule == before {
                self.run_pass(&mut best, runs_left, without_pairs)?;
            }
            if best.schedule == before {
                return Ok(best);
            }
        }
    }

    /// Goes once through the candidates from `propose`, and accepts each that still fails. Only the
    /// runs up to an accepted one are counted, so the result does not depend on the cores.
    fn run_pass(
        &mut self,
        best: &mut FailingSchedule,
        runs_left: &mut usize,
        propose: impl Fn(&Schedule) -> Vec<Schedule>,
    ) -> Result<()> {
        let batch = (Budget::of(&self.judge.manifest).batch() as usize).div_ceil(4);
        let judge = self.judge;
        let propose = |schedule: &Schedule| -> Vec<Schedule> {
            propose(schedule).into_iter().filter(|it| judge.admits(it)).collect()
        };
        let (mut candidates, mut next) = (propose(&best.schedule), 0);
        while next < candidates.len() && *runs_left > 0 && !(self.stopped)() {
            let count =
                (batch * self.connections.len()).min(candidates.len() - next).min(*runs_left);
            let results = self.run(&candidates[next..next + count])?.into_iter().enumerate();
            let mut failing = results.filter_map(|(at, result)| Some((at, result?)));
            match failing.find(|(_, it)| is_same_failure(&it.violation, &best.violation)) {
                Some((at, simpler)) => {
                    (*best, next, *runs_left) = (simpler, next + at, *runs_left - at - 1);
                    candidates = propose(&best.schedule);
                }
                None => (next, *runs_left) = (next + count, *runs_left - count),
            }
        }
        Ok(())
    }

    pub(super) fn run(&mut self, schedules: &[Schedule]) -> Result<Vec<Option<FailingSchedule>>> {
        let shares: Vec<_> =
            schedules.chunks(schedules.len().div_ceil(self.connections.len()).max(1)).collect();
        let judge = self.judge;
        let results = on_each(&mut self.connections[..shares.len()], |nth, connection| {
            connection.run(shares[nth], |schedule, trace| {
                let checked = judge.check(schedule, trace, Gather::Nothing)?;
                Ok(checked
                    .violation
                    .map(|violation| FailingSchedule { schedule: checked.schedule, violation }))
            })
        });
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

/// A candidate may change its earlier cause or its circumstance if the symptom remains, since that
/// shows that they did not matter. It may not show less harm, or come under a caveat.
fn is_same_failure(new: &Violation, old: &Violation) -> bool {
    let gains_a_cause = new.earlier_cause.is_some() && old.earlier_cause.is_none();
    let has_same_symptom = new.symptom == old.symptom && !gains_a_cause;
    (has_same_symptom || new.identity() == old.identity()) && new.strength() >= old.strength()
}

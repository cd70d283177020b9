//! Decides whose turn it is. It does no I/O, and is told the time.

use std::time::Duration;

/// A finite run gives up on a target after this many failures in a row.
const MAX_FAILURES: u32 = 3;
const MAX_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    Worked,
    /// The agents produced no test.
    Fruitless,
    /// The provider, the lab or the disk failed.
    Failed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Closed,
    Opening,
    Open,
    Lost,
}

#[derive(Debug, Clone, Default)]
struct Lane {
    phase: Phase,
    started: u64,
    running: u32,
    /// Iterations in a row that did not work.
    setbacks: u32,
    failures: u32,
    ever_answered: bool,
    not_before: Duration,
}

#[derive(Debug)]
pub struct Rota {
    lanes: Vec<Lane>,
    iterations: Option<u64>,
}

impl Rota {
    pub fn new(targets: usize, iterations: Option<u64>) -> Self {
        Self { lanes: vec![Lane::default(); targets], iterations }
    }

    fn wants_more(&self, lane: &Lane) -> bool {
        lane.phase != Phase::Lost && self.iterations.is_none_or(|limit| lane.started < limit)
    }

    pub fn has_work(&self) -> bool {
        self.lanes.iter().any(|lane| self.wants_more(lane))
    }

    /// The next lane to open or to run: the one with the fewest iterations running, then started.
    pub fn take(&mut self, now: Duration) -> Option<usize> {
        // Two iterations of one target cannot learn from each other, so they share a slot's time
        // only when no other target is on its way.
        let opening = self.lanes.iter().any(|lane| lane.phase == Phase::Opening);
        let ready = self.lanes.iter().enumerate().filter(|(_, lane)| {
            let may_double = !opening && lane.setbacks == 0;
            self.wants_more(lane)
                && lane.phase != Phase::Opening
                && lane.not_before <= now
                && (lane.running == 0 || may_double)
        });
        let (index, _) = ready.min_by_key(|(_, lane)| (lane.running, lane.started))?;
        let lane = &mut self.lanes[index];
        if lane.phase == Phase::Closed {
            lane.phase = Phase::Opening;
        } else {
            lane.started += 1;
            lane.running += 1;
        }
        Some(index)
    }

    pub fn opened(&mut self, index: usize, succeeded: bool) {
        self.lanes[index].phase = if succeeded { Phase::Open } else { Phase::Lost };
    }

    /// Returns whether the lane is given up on. Without an end, it backs off instead.
    pub fn finished(&mut self, index: usize, result: Turn, now: Duration) -> bool {
        let lane = &mut self.lanes[index];
        lane.running -= 1;
        lane.ever_answered |= result != Turn::Failed;
        lane.failures = if result == Turn::Failed { lane.failures + 1 } else { 0 };
        lane.setbacks = if result == Turn::Worked { 0 } else { lane.setbacks + 1 };
        match self.iterations {
            None if lane.setbacks > 0 => {
                lane.not_before =
                    now + MAX_BACKOFF.min(Duration::from_secs(1 << (lane.setbacks - 1).min(16)));
            }
            Some(limit) => {
                let never_worked =
                    !lane.ever_answered && lane.started == limit && lane.running == 0;
                if lane.failures >= MAX_FAILURES || never_worked {
                    lane.phase = Phase::Lost;
                }
            }
            None => {}
        }
        lane.phase == Phase::Lost
    }

    /// Whether the environment left no target that could be hunted.
    pub fn all_failed(&self) -> bool {
        let failed =
            |lane: &Lane| lane.phase == Phase::Lost || (lane.failures > 0 && !lane.ever_answered);
        self.lanes.iter().all(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(targets: usize, iterations: Option<u64>) -> Rota {
        let mut rota = Rota::new(targets, iterations);
        (0..targets).for_each(|lane| rota.opened(lane, true));
        rota
    }

    #[test]
    fn with_more_targets_than_slots_each_gets_its_turn() {
        let mut random = fastrand::Rng::with_seed(7);
        for slots in 1..6 {
            let (mut rota, mut running, mut turns) = (open(11, None), Vec::new(), [0; 11]);
            for _ in 0..1100 {
                while running.len() < slots {
                    running.push(rota.take(Duration::ZERO).unwrap());
                }
                let lane = running.swap_remove(random.usize(..running.len()));
                rota.finished(lane, Turn::Worked, Duration::ZERO);
                turns[lane] += 1;
            }
            assert!(turns.iter().all(|count| (95..=105).contains(count)), "{turns:?}");
        }
    }

    #[test]
    fn an_endless_run_backs_off_and_recovers() {
        let (mut rota, mut now, mut waits) = (open(1, None), Duration::ZERO, Vec::new());
        for result in
            [[Turn::Failed; 10].as_slice(), &[Turn::Worked, Turn::Fruitless, Turn::Worked]].concat()
        {
            let asked = now;
            while rota.take(now).is_none() {
                now += Duration::from_secs(1);
            }
            waits.push((now - asked).as_secs());
            assert!(!rota.finished(0, result, now));
        }
        assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 0, 1]);
    }

    #[test]
    fn a_finite_run_gives_up_after_three_failures_in_a_row() {
        let mut rota = open(1, Some(20));
        let lost = [(); 3].map(|()| {
            rota.take(Duration::ZERO).is_some() && rota.finished(0, Turn::Failed, Duration::ZERO)
        });
        assert_eq!(lost, [false, false, true]);
        assert!(!rota.has_work() && rota.all_failed());
    }
}

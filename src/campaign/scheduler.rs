//! Decides which target gets the next free slot. It does no I/O; the caller passes the time.

use std::time::Duration;

/// A finite run gives up on a target after this many failures in a row.
const MAX_FAILURES: u32 = 3;
const MAX_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskOutcome {
    Productive,
    /// The agents produced no test.
    Unproductive,
    /// The provider, the lab or the disk failed.
    Failed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum TargetPhase {
    #[default]
    Unopened,
    Opening,
    Open,
    Skipped,
}

#[derive(Debug, Clone, Default)]
struct TargetState {
    phase: TargetPhase,
    started: u64,
    running: u32,
    /// Iterations in a row that failed or produced no test.
    unproductive_in_a_row: u32,
    failures_in_a_row: u32,
    has_run_without_error: bool,
    not_before: Duration,
}

#[derive(Debug)]
pub struct Scheduler {
    targets: Vec<TargetState>,
    iterations: Option<u64>,
}

impl Scheduler {
    pub fn new(targets: usize, iterations: Option<u64>) -> Self {
        Self { targets: vec![TargetState::default(); targets], iterations }
    }

    fn wants_more(&self, target: &TargetState) -> bool {
        target.phase != TargetPhase::Skipped
            && self.iterations.is_none_or(|limit| target.started < limit)
    }

    pub fn has_work(&self) -> bool {
        self.targets.iter().any(|target| self.wants_more(target))
    }

    /// The next target to open or to run: the one with the fewest iterations running, then started.
    pub fn next_target(&mut self, now: Duration) -> Option<usize> {
        // Two iterations of one target cannot learn from each other, so they overlap only
        // when no other target is being opened.
        let opening = self.targets.iter().any(|target| target.phase == TargetPhase::Opening);
        let ready = self.targets.iter().enumerate().filter(|(_, target)| {
            let may_overlap = !opening && target.unproductive_in_a_row == 0;
            self.wants_more(target)
                && target.phase != TargetPhase::Opening
                && target.not_before <= now
                && (target.running == 0 || may_overlap)
        });
        let (index, _) = ready.min_by_key(|(_, target)| (target.running, target.started))?;
        let target = &mut self.targets[index];
        if target.phase == TargetPhase::Unopened {
            target.phase = TargetPhase::Opening;
        } else {
            target.started += 1;
            target.running += 1;
        }
        Some(index)
    }

    pub fn opened(&mut self, index: usize, succeeded: bool) {
        self.targets[index].phase =
            if succeeded { TargetPhase::Open } else { TargetPhase::Skipped };
    }

    /// Returns whether the target is skipped from now on. An endless run backs off instead.
    pub fn finished(&mut self, index: usize, outcome: TaskOutcome, now: Duration) -> bool {
        let target = &mut self.targets[index];
        target.running -= 1;
        target.has_run_without_error |= outcome != TaskOutcome::Failed;
        target.failures_in_a_row =
            if outcome == TaskOutcome::Failed { target.failures_in_a_row + 1 } else { 0 };
        target.unproductive_in_a_row =
            if outcome == TaskOutcome::Productive { 0 } else { target.unproductive_in_a_row + 1 };
        match self.iterations {
            None if target.unproductive_in_a_row > 0 => {
                target.not_before = now
                    + MAX_BACKOFF
                        .min(Duration::from_secs(1 << (target.unproductive_in_a_row - 1).min(16)));
            }
            Some(limit) => {
                let always_failed =
                    !target.has_run_without_error && target.started == limit && target.running == 0;
                if target.failures_in_a_row >= MAX_FAILURES || always_failed {
                    target.phase = TargetPhase::Skipped;
                }
            }
            None => {}
        }
        target.phase == TargetPhase::Skipped
    }

    /// Whether the environment left no target that could be hunted.
    pub fn all_failed(&self) -> bool {
        let failed = |target: &TargetState| {
            target.phase == TargetPhase::Skipped
                || (target.failures_in_a_row > 0 && !target.has_run_without_error)
        };
        self.targets.iter().all(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(targets: usize, iterations: Option<u64>) -> Scheduler {
        let mut scheduler = Scheduler::new(targets, iterations);
        (0..targets).for_each(|target| scheduler.opened(target, true));
        scheduler
    }

    #[test]
    fn with_more_targets_than_slots_each_gets_an_equal_share() {
        let mut random = fastrand::Rng::with_seed(7);
        for slots in 1..6 {
            let (mut scheduler, mut running, mut counts) = (open(11, None), Vec::new(), [0; 11]);
            for _ in 0..1100 {
                while running.len() < slots {
                    running.push(scheduler.next_target(Duration::ZERO).unwrap());
                }
                let target = running.swap_remove(random.usize(..running.len()));
                scheduler.finished(target, TaskOutcome::Productive, Duration::ZERO);
                counts[target] += 1;
            }
            assert!(counts.iter().all(|count| (95..=105).contains(count)), "{counts:?}");
        }
    }

    #[test]
    fn an_endless_run_backs_off_and_recovers() {
        let (mut scheduler, mut now, mut waits) = (open(1, None), Duration::ZERO, Vec::new());
        for outcome in [
            [TaskOutcome::Failed; 10].as_slice(),
            &[TaskOutcome::Productive, TaskOutcome::Unproductive, TaskOutcome::Productive],
        ]
        .concat()
        {
            let asked = now;
            while scheduler.next_target(now).is_none() {
                now += Duration::from_secs(1);
            }
            waits.push((now - asked).as_secs());
            assert!(!scheduler.finished(0, outcome, now));
        }
        assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 0, 1]);
    }

    #[test]
    fn a_finite_run_gives_up_after_three_failures_in_a_row() {
        let mut scheduler = open(1, Some(20));
        let skipped = [(); 3].map(|()| {
            scheduler.next_target(Duration::ZERO).is_some()
                && scheduler.finished(0, TaskOutcome::Failed, Duration::ZERO)
        });
        assert_eq!(skipped, [false, false, true]);
        assert!(!scheduler.has_work() && scheduler.all_failed());
    }
}

//! Decides each next step. An adapter is delivered only as it was when it passed its check and its
//! review, and nothing that it found was blamed on it.

use serde::{Deserialize, Serialize};

/// In a row, against the check.
const MAX_REPAIRS: u32 = 8;
/// A widening that does not pass soon is not worth its price.
const MAX_REPAIRS_OF_WIDENING: u32 = 3;
/// By a sceptic, of the adapter or of a finding.
const MAX_OBJECTIONS: u32 = 4;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", content = "why", rename_all = "snake_case")]
pub enum Step {
    Write,
    Check,
    Repair(String),
    Widen,
    /// Goes back to the adapter as it was before the widening.
    Revert,
    Review,
    Search,
    Deliver,
    Fail(String),
}

#[derive(Debug, Clone)]
pub enum Event {
    Revised,
    GaveUp(String),
    CheckPassed,
    CheckFailed(String),
    Sound,
    /// By the sceptic of the adapter, or of a finding.
    Objected(String),
    Searched,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Supervisor {
    repairs: u32,
    objections: u32,
    pub has_widened: bool,
    /// Between a widening and the next check that passes.
    can_revert: bool,
}

impl Supervisor {
    pub fn next(&mut self, event: Event) -> Step {
        let max_repairs = if self.can_revert { MAX_REPAIRS_OF_WIDENING } else { MAX_REPAIRS };
        match event {
            Event::Revised => Step::Check,
            Event::CheckFailed(why) if self.repairs < max_repairs => {
                self.repairs += 1;
                Step::Repair(why)
            }
            Event::CheckFailed(_) | Event::GaveUp(_) if self.can_revert => {
                (self.can_revert, self.repairs) = (false, 0);
                Step::Revert
            }
            Event::CheckFailed(why) => Step::Fail(format!("after {MAX_REPAIRS} repairs, {why}")),
            Event::GaveUp(why) => Step::Fail(why),
            Event::CheckPassed => {
                (self.can_revert, self.repairs) = (!self.has_widened, 0);
                self.has_widened = true;
                if self.can_revert { Step::Widen } else { Step::Review }
            }
            Event::Sound => Step::Search,
            Event::Objected(why) if self.objections < MAX_OBJECTIONS => {
                self.objections += 1;
                Step::Repair(why)
            }
            Event::Objected(why) => Step::Fail(format!("after {MAX_OBJECTIONS} revisions, {why}")),
            Event::Searched => Step::Deliver,
        }
    }

    /// For another run after a failure, with the allowances as new.
    pub fn renewed(&self) -> Self {
        Self { has_widened: self.has_widened, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_run_ends_and_only_what_was_checked_reviewed_and_searched_is_delivered() {
        let mut delivered = 0;
        for seed in 0..2_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut supervisor, mut steps) = (Supervisor::default(), vec![Step::Write]);
            let odds = rng.u8(1..10);
            loop {
                let is_good = rng.u8(0..10) < odds;
                let event = match steps.last().unwrap() {
                    Step::Write | Step::Repair(_) | Step::Widen if rng.u8(0..20) == 0 => {
                        Event::GaveUp("no".into())
                    }
                    Step::Write | Step::Repair(_) | Step::Widen | Step::Revert => Event::Revised,
                    Step::Check if is_good => Event::CheckPassed,
                    Step::Check => Event::CheckFailed("broken".into()),
                    Step::Review if is_good => Event::Sound,
                    Step::Search if is_good => Event::Searched,
                    Step::Review | Step::Search => Event::Objected("flawed".into()),
                    Step::Deliver | Step::Fail(_) => break,
                };
                steps.push(supervisor.next(event));
                assert!(steps.len() < 200, "{steps:?}");
            }
            assert!(steps.iter().filter(|it| **it == Step::Widen).count() <= 1);
            if steps.last() == Some(&Step::Deliver) {
                delivered += 1;
                assert!(steps.ends_with(&[Step::Check, Step::Review, Step::Search, Step::Deliver]));
            }
        }
        assert!(delivered > 100, "{delivered}");
    }
}

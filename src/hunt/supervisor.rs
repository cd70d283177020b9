//! Decides what follows each event of an iteration, once it has a scenario. It does no I/O.

use crate::domain::{Ending, Outcome};

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Ran(Outcome),
    /// The test passed without running this code, which is under suspicion.
    Missed(String),
    /// The gate graded the test; a check that failed is one that the agent may be able to meet.
    Judged {
        check_failed: bool,
    },
    GaveUp(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Send the broken test back with its error.
    Repair,
    Gate,
    /// Send the test back with the gate's reason.
    Reconsider,
    /// Send the test back with the code that it missed.
    Reach(String),
    End(Ending),
}

#[derive(Debug)]
pub struct Supervisor {
    repairs_left: u32,
    second_chance: bool,
    judged: u32,
    /// What the last test that missed its code never ran.
    missed: Option<String>,
}

impl Supervisor {
    pub fn new(max_repairs: u32) -> Self {
        Self { repairs_left: max_repairs, second_chance: true, judged: 0, missed: None }
    }

    /// Never sends a test back.
    pub fn single_shot() -> Self {
        Self { second_chance: false, ..Self::new(0) }
    }

    pub fn next(&mut self, event: Event) -> Step {
        match event {
            Event::Ran(outcome) if outcome.is_candidate() => Step::Gate,
            // A passing test is a result. Repairing it would teach the agent to make tests fail.
            Event::Ran(Outcome::Passed) => self.end(Ending::Passed),
            Event::Missed(code) => match self.missed.replace(code.clone()) {
                None if self.second_chance && self.judged == 0 => Step::Reach(code),
                _ => self.end(Ending::Unreached { code }),
            },
            Event::Ran(_) if self.repairs_left == 0 => self.end(Ending::Broken),
            Event::Ran(_) => {
                self.repairs_left -= 1;
                Step::Repair
            }
            Event::Judged { check_failed } => {
                self.judged += 1;
                if check_failed && self.second_chance && self.judged == 1 {
                    Step::Reconsider
                } else {
                    Step::End(Ending::Gated)
                }
            }
            Event::GaveUp(reason) => self.end(Ending::GaveUp { reason }),
        }
    }

    fn end(&self, ending: Ending) -> Step {
        Step::End(match (ending, &self.missed) {
            _ if self.judged > 0 => Ending::Gated,
            (Ending::Broken | Ending::GaveUp { .. }, Some(code)) => {
                Ending::Unreached { code: code.clone() }
            }
            (ending, _) => ending,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_iteration_ends_within_its_repairs_and_second_chances() {
        let mut random = fastrand::Rng::with_seed(1);
        let violation = Outcome::Violation { message: String::new() };
        for _ in 0..2000 {
            let repairs = random.u32(0..4);
            let mut supervisor = Supervisor::new(repairs);
            let (mut step, mut tests, mut gates) = (Step::Repair, 0, 0);
            while !matches!(step, Step::End(_)) {
                let outcomes =
                    [Outcome::BuildError, Outcome::Timeout, violation.clone(), Outcome::Passed];
                let event = if step == Step::Gate {
                    gates += 1;
                    Event::Judged { check_failed: random.bool() }
                } else {
                    tests += 1;
                    let ran = Event::Ran(random.choice(outcomes).unwrap());
                    if random.u8(..4) == 0 { Event::Missed(String::new()) } else { ran }
                };
                step = supervisor.next(event.clone());
                assert!(event != Event::Ran(Outcome::Passed) || matches!(step, Step::End(_)));
                assert!(step != Step::End(Ending::Passed) || event == Event::Ran(Outcome::Passed));
                assert!(tests <= repairs + 3 && gates <= 2);
            }
            assert_eq!(step == Step::End(Ending::Gated), gates > 0);
        }
    }
}

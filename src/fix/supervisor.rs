//! Decides, after each round, whether there is another. Only the lab's ruling gives a success.

use super::result::{Ruling, Status};

/// How the agents' part of a round ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// With a decision to go on, or with none.
    Finished,
    GaveUp,
    OutOfToolCalls,
    /// The time or the budget ran out, or the model failed.
    Broke,
}

#[derive(Debug, Clone, Copy)]
pub struct Supervisor {
    pub max_rounds: u32,
    /// One round is then the design, not a limit that was hit.
    pub single_turn: bool,
}

impl Supervisor {
    /// The run's status, or `None` for another round. `round` counts from 1.
    pub fn after(self, round: u32, ending: Ending, ruling: Ruling) -> Option<Status> {
        let is_last = self.single_turn || round >= self.max_rounds;
        Some(match (ruling, ending) {
            (Ruling::Verified, _) => Status::Success,
            (_, Ending::OutOfToolCalls) => Status::FailMaxInteractions,
            (_, Ending::Broke) => Status::FailError,
            (_, Ending::Finished) if !is_last => return None,
            (Ruling::Regression, _) => Status::FailRegression,
            (Ruling::NoPatch | Ruling::StillFails, Ending::GaveUp) => Status::FailNoFix,
            (Ruling::NoPatch | Ruling::Refused | Ruling::BuildError, _) => Status::FailPatch,
            (Ruling::StillFails, _) if self.single_turn => Status::FailNoFix,
            (Ruling::StillFails, _) => Status::FailMaxRounds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lab_gives_success_and_every_run_ends_by_its_last_round() {
        use {Ending::*, Ruling::*};
        let supervisor = Supervisor { max_rounds: 3, single_turn: false };
        for ruling in [Verified, NoPatch, Refused, BuildError, StillFails, Regression] {
            for ending in [Finished, GaveUp, OutOfToolCalls, Broke] {
                for round in 1..=4 {
                    let status = supervisor.after(round, ending, ruling);
                    assert_eq!(status == Some(Status::Success), ruling == Verified);
                    let goes_on = round < 3 && ending == Finished && ruling != Verified;
                    assert_eq!(status.is_none(), goes_on);
                }
            }
        }
    }
}

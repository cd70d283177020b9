//! Decides, after each round, whether there is another. Only a verified patch is a success.

use super::result::{FixStatus, PatchRuling};

/// How the agents' part of a round ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RoundEnd {
    /// With a decision to go on, or with none.
    Finished,
    GaveUp,
    OutOfToolCalls,
    /// The time or the budget ran out, or the model failed.
    Aborted,
}

#[derive(Debug, Clone, Copy)]
pub struct Supervisor {
    pub max_rounds: u32,
    /// The mode allows one round, so a failure in it is not reported as `fail_max_rounds`.
    pub single_turn: bool,
}

impl Supervisor {
    /// The run's status, or `None` for another round. `round` counts from 1.
    pub fn after(self, round: u32, end: RoundEnd, ruling: PatchRuling) -> Option<FixStatus> {
        let is_last = self.single_turn || round >= self.max_rounds;
        Some(match (ruling, end) {
            (PatchRuling::Verified, _) => FixStatus::Success,
            (_, RoundEnd::OutOfToolCalls) => FixStatus::FailMaxInteractions,
            (_, RoundEnd::Aborted) => FixStatus::FailError,
            (_, RoundEnd::Finished) if !is_last => return None,
            (PatchRuling::Regression, _) => FixStatus::FailRegression,
            (PatchRuling::NoPatch | PatchRuling::StillFails, RoundEnd::GaveUp) => {
                FixStatus::FailNoFix
            }
            (PatchRuling::NoPatch | PatchRuling::Refused | PatchRuling::BuildError, _) => {
                FixStatus::FailPatch
            }
            (PatchRuling::StillFails, _) if self.single_turn => FixStatus::FailNoFix,
            (PatchRuling::StillFails, _) => FixStatus::FailMaxRounds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_verified_patch_succeeds_and_every_run_ends_by_its_last_round() {
        use {PatchRuling::*, RoundEnd::*};
        let supervisor = Supervisor { max_rounds: 3, single_turn: false };
        for ruling in [Verified, NoPatch, Refused, BuildError, StillFails, Regression] {
            for end in [Finished, GaveUp, OutOfToolCalls, Aborted] {
                for round in 1..=4 {
                    let status = supervisor.after(round, end, ruling);
                    assert_eq!(status == Some(FixStatus::Success), ruling == Verified);
                    let goes_on = round < 3 && end == Finished && ruling != Verified;
                    assert_eq!(status.is_none(), goes_on);
                }
            }
        }
    }
}

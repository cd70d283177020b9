//! Searches patched code afresh, since a patch can dodge one schedule or input and leave the bug.

mod inputs;
mod schedules;

use anyhow::Result;

use super::result::{PatchRuling, Verification};
use crate::domain::{Finding, Outcome, Witness};
use crate::gate::{self, Replayed};
use crate::lab::TargetSpec;
use crate::services::Services;

pub struct FreshSearch<'a> {
    pub services: &'a Services,
    pub finding: &'a Finding,
    pub unpatched: &'a TargetSpec,
    pub patched: &'a TargetSpec,
    pub seed: u64,
}

impl FreshSearch<'_> {
    /// Fails if the patched code still has the finding's bug, or one that the unpatched code lacks.
    pub async fn check(&self) -> Result<Verification> {
        match &self.finding.evidence.witness {
            Witness::Input(fuzz) => self.of_inputs(fuzz).await,
            _ => self.of_schedules().await,
        }
    }

    async fn witness_failure(&self) -> Result<Option<Verification>> {
        Ok(match gate::replay(&self.services.lab, &self.finding.evidence, self.patched).await? {
            Replayed::Passed => None,
            Replayed::Reproduced { detail, output } | Replayed::Unknown { detail, output } => Some(
                PatchRuling::StillFails
                    .because(format!("the witness still fails: {detail}"), &output),
            ),
        })
    }
}

fn build_failure(error: &anyhow::Error) -> Verification {
    PatchRuling::BuildError.because("the patched code does not build", &format!("{error:#}"))
}

fn same_bug(outcome: &Outcome, output: &str) -> Verification {
    PatchRuling::StillFails.because(format!("a fresh search finds the same bug: {outcome}"), output)
}

fn new_bug(outcome: &Outcome, output: &str) -> Verification {
    let detail = format!("a fresh search finds a bug that the unpatched code lacks: {outcome}");
    PatchRuling::Regression.because(detail, output)
}

/// `extent` says how far the search went.
fn no_bug_found(extent: &str) -> Verification {
    let detail = format!("a fresh search of {extent} finds neither this bug nor a new one");
    PatchRuling::Verified.because(detail, "")
}

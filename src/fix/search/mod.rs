//! Searches patched code afresh, since a patch can dodge one schedule or input and leave the bug.

mod inputs;
mod schedules;

use anyhow::Result;

use super::result::{Ruling, Verification};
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
    /// Objects if the patched code still has the finding's bug, or one that the unpatched code lacks.
    pub async fn rule(&self) -> Result<Verification> {
        match &self.finding.evidence.witness {
            Witness::Input(fuzz) => self.of_inputs(fuzz).await,
            _ => self.of_schedules().await,
        }
    }

    async fn witness_failure(&self) -> Result<Option<Verification>> {
        Ok(match gate::replay(&self.services.lab, &self.finding.evidence, self.patched).await? {
            Replayed::Passed => None,
            Replayed::Reproduced { detail, output } | Replayed::Unknown { detail, output } => Some(
                Ruling::StillFails.because(format!("the witness still fails: {detail}"), &output),
            ),
        })
    }
}

fn unbuilt(error: &anyhow::Error) -> Verification {
    Ruling::BuildError.because("the patched code does not build", &format!("{error:#}"))
}

fn same_bug(outcome: &Outcome, output: &str) -> Verification {
    Ruling::StillFails.because(format!("a fresh search finds the same bug: {outcome}"), output)
}

fn new_bug(outcome: &Outcome, output: &str) -> Verification {
    let detail = format!("a fresh search finds a bug that the unpatched code lacks: {outcome}");
    Ruling::Regression.because(detail, output)
}

/// `extent` says how far the search went.
fn clean(extent: &str) -> Verification {
    let detail = format!("a fresh search of {extent} finds neither this bug nor a new one");
    Ruling::Verified.because(detail, "")
}

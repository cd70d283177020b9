//! From a finding or a vulnerability to a patch that the lab has verified.

mod agents;
mod baseline;
mod case;
mod case_run;
mod case_store;
mod condensed_output;
mod driver;
mod explain;
mod fresh_search;
mod image_runner;
mod line_hints;
mod patch_guard;
mod prepared_case;
mod regression_check;
mod result;
mod sample_file;
mod supervisor;
mod task_description;
mod test_results;
mod test_runner;
mod test_selector;
#[cfg(test)]
mod tests;
mod verifier;
mod witness_check;

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use strum::{Display, EnumIter, EnumString};

use crate::model::Model;
use crate::services::Services;
pub use case::Case;
use case_run::CaseRun;
use case_store::CaseStore;
pub use explain::Explanation;
pub use line_hints::LineHints;
pub use result::{FixResult, FixStatus};
pub use sample_file::{BadRecord, RunsIn, read_samples};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, EnumIter)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum FixMode {
    Full,
    WithoutKnowledge,
    SingleTurn,
    WithoutContext,
}

#[derive(Debug, Clone)]
pub struct FixOptions {
    pub max_rounds: u32,
    /// For the rounds of one case. Preparing it does not count.
    pub timeout: Duration,
    pub max_tool_calls: Option<u64>,
    pub mode: FixMode,
    pub hints: LineHints,
    /// Keeps this run's work apart from that of other names.
    pub experiment: Option<String>,
    pub fresh: bool,
    pub apply: bool,
    pub parallel: usize,
}

pub struct FixWorkflow {
    pub services: Services,
    pub options: FixOptions,
}

/// A case's result, and what its batch needs to know besides.
pub struct CaseReport {
    pub result: FixResult,
    /// The provider, a toolchain or the container engine is why it failed.
    pub environment_failed: bool,
}

impl FixWorkflow {
    /// One report for each case, in their order.
    pub async fn run(&self, model: &Model, cases: &[Case]) -> Result<Vec<CaseReport>> {
        let stores =
            cases.iter().map(|case| CaseStore::of(&self.services.memory, case.id(), &self.options));
        let mut resuming = false;
        for store in stores {
            if self.options.fresh {
                store.clear()?;
            }
            resuming |= store.state()?.is_none_or(|state| state.result.is_none());
        }
        let halt = OnceLock::new();
        let runs = cases.iter().enumerate().map(async |(at, case)| {
            (at, Box::pin(CaseRun::new(self, case).run(model, resuming, &halt)).await)
        });
        // With `buffered`, one slow case would keep those after it from starting.
        let mut reports: Vec<_> =
            stream::iter(runs).buffer_unordered(self.options.parallel).collect().await;
        reports.sort_by_key(|(at, _)| *at);
        let mut reports: Vec<CaseReport> = reports.into_iter().map(|(_, report)| report).collect();
        if self.options.apply {
            cases
                .iter()
                .zip(&mut reports)
                .for_each(|(case, report)| self.apply(case, &mut report.result));
        }
        Ok(reports)
    }

    /// Comes after the whole batch, whose cases must all start from the same code.
    fn apply(&self, case: &Case, result: &mut FixResult) {
        let Some(checkout) = case.checkout().filter(|_| result.status == FixStatus::Success) else {
            return;
        };
        let stored = CaseStore::of(&self.services.memory, case.id(), &self.options).state();
        let applied = stored.and_then(|state| {
            state.ok_or_else(|| anyhow::anyhow!("its stored patch is gone"))?.patch.apply(&checkout)
        });
        match applied {
            Ok(()) => result.applied = true,
            Err(error) => {
                result.reason =
                    format!("verified, but not applied to {}: {error:#}", checkout.display());
            }
        }
    }
}

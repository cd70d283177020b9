//! The hunt on one target: a strategy agent proposes a scenario, a testgen agent writes its test,
//! the lab runs it, the gate grades it, and memory keeps the lessons for later iterations.

mod adapter_trust;
mod batch;
mod changes;
mod context;
mod corpus_file;
mod driver;
mod family;
mod features;
mod follow_up;
mod harness;
mod knowledge;
mod notebook;
mod prompt_budget;
mod random_scenario;
mod reach;
mod replays;
mod result;
mod runner;
mod scenario_checks;
mod simulation;
mod standalone_search;
mod steering;
mod strategy;
mod strategy_prompt;
mod supervisor;
mod testgen;
mod verify;

use anyhow::Result;
use async_trait::async_trait;

use crate::domain::{Source, Summary};

pub use batch::IterationBatch;
pub use context::{Hunt, HuntOptions};
pub use family::of as family_of;
pub use features::{Features, Planner};
pub use follow_up::FollowUp;
#[cfg(feature = "fleet")]
pub use follow_up::FollowUpKind;
pub use knowledge::refresh as refresh_knowledge;
#[cfg(feature = "fleet")]
pub use notebook::{TakenSuspicions, aim};
pub use replays::Replays;
pub use result::{IterationResult, IterationTotals};
pub use runner::IterationRunner;
pub use standalone_search::StandaloneSearch;
pub use verify::verify;

#[async_trait]
impl IterationRunner for Hunt {
    async fn run_iteration(
        &self,
        follow_up: Option<&FollowUp<'_>>,
    ) -> (IterationResult, Result<()>) {
        let simulator_only = self.simulation.as_ref().filter(|_| self.services.model.is_none());
        let source = if simulator_only.is_some() { Source::Sim } else { Source::Agent };
        let parent = follow_up.map(|follow_up| follow_up.parent.id.clone());
        let mut result = IterationResult::new(self.target.name(), source, parent);
        let status = match simulator_only {
            Some(simulation) => simulation.iterate(&self.services, &mut result).await,
            None => driver::run(self, follow_up, &mut result).await,
        };
        (result, status)
    }

    fn runs_follow_ups(&self) -> bool {
        self.services.model.is_some() && self.options.features.exploitation
    }

    async fn finish_summary(&self, summary: &mut Summary, replays: Replays) -> Result<()> {
        if let Some(changes) = &self.changes {
            summary.changed_lines =
                match self.simulation.as_ref().filter(|_| self.services.model.is_none()) {
                    Some(_) if summary.schedules == 0 => None,
                    Some(it) => changes.lines_run_by(&it.simulator).await,
                    None => Some(changes.lines()),
                };
        }
        replays.run(self, summary).await
    }
}

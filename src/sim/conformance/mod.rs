//! `agora adapt --check`: experiments that show whether an adapter really drives its library.
//!
//! They cannot show that it keeps every rule of the library. That is left to a review.

mod core_coverage;
mod effects;
mod experiments;
mod run;
mod schedules;

use anyhow::Result;
use serde::Serialize;
use strum::{Display, EnumIter, IntoEnumIterator};
use tokio_util::sync::CancellationToken;

use super::Simulator;
use super::adapter::connection::AdapterConnection;
use super::judge::Judge;
use super::schedule::Schedule;
use crate::domain::{CheckStatus, Failure, text};
use crate::lab::{Lab, Target};
use run::Runner;

/// In the order in which they are checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Display, EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Requirement {
    Builds,
    Deterministic,
    Completes,
    NeedsQuorum,
    Durable,
    LostDisk,
    Effects,
    Coverage,
}

#[derive(Debug, Serialize)]
pub struct RequirementCheck {
    pub name: Requirement,
    pub status: CheckStatus,
    /// What was seen and, after a failure, what to mend.
    pub detail: String,
    /// A build's output, or the steps of the run that failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
}

/// It ends at the first failure, which later experiments would only repeat.
#[derive(Debug, Default, Serialize)]
pub struct Conformance {
    pub checks: Vec<RequirementCheck>,
}

/// What an experiment found.
enum Observation {
    Met(String),
    /// It has no meaning for this manifest.
    Inapplicable(&'static str),
    Unmet(String, Option<Schedule>),
}

impl Conformance {
    pub fn failure(&self) -> Option<&RequirementCheck> {
        self.checks.iter().find(|check| check.status == CheckStatus::Failed)
    }

    /// Adds the result of the next requirement.
    fn add(&mut self, status: CheckStatus, detail: String, output: String) {
        let name = Requirement::iter().nth(self.checks.len()).unwrap_or(Requirement::Coverage);
        self.checks.push(RequirementCheck { name, status, detail, output });
    }

    /// The first line of `error` is its cause, and the rest is output.
    fn add_error(&mut self, error: &anyhow::Error) {
        let said = format!("{error:#}");
        let (detail, output) = said.split_once('\n').unwrap_or((&said, ""));
        self.add(CheckStatus::Failed, detail.to_owned(), text::clip(output, 8_000));
    }
}

/// The result, and the simulator if the adapter was built. `None` if it was stopped.
pub async fn check_adapter(
    lab: &Lab,
    target: &Target,
    stop: &CancellationToken,
) -> Result<Option<(Conformance, Option<Simulator>)>> {
    let mut conformance = Conformance::default();
    let checked = async {
        let started = async {
            let simulator = Simulator::build_counting_lines(lab, target).await?;
            simulator.with_adapters((1, false), stop, (), |_, _, ()| Ok(())).await?.1?;
            anyhow::Ok(simulator)
        };
        let simulator = match started.await {
            Err(error) if Failure::is_usage(&error) => return Err(error),
            Err(error) => {
                conformance.add_error(&error);
                return Ok(None);
            }
            Ok(simulator) => simulator,
        };
        conformance.add(
            CheckStatus::Passed,
            "it was built against the library, and its manifest is valid".to_owned(),
            String::new(),
        );
        simulator.experiment(&mut conformance, stop).await?;
        Ok(Some(simulator))
    };
    let simulator = stop.run_until_cancelled(Box::pin(checked)).await.transpose()?;
    Ok(simulator.filter(|_| !stop.is_cancelled()).map(|simulator| (conformance, simulator)))
}

impl Simulator {
    async fn experiment(
        &self,
        conformance: &mut Conformance,
        stop: &CancellationToken,
    ) -> Result<()> {
        let work = |connections: &mut [AdapterConnection],
                    judge: Judge,
                    observations: &mut Vec<Observation>| {
            let mut runner = Runner::new(&mut connections[0], &judge);
            for experiment in [
                experiments::deterministic,
                experiments::completes,
                experiments::needs_quorum,
                experiments::durable,
                experiments::lost_disk,
                effects::all_have_one,
            ] {
                observations.push(experiment(&mut runner)?);
                if matches!(observations.last(), Some(Observation::Unmet(..))) {
                    break;
                }
            }
            Ok(())
        };
        let (mut observations, ended) =
            self.with_adapters((1, false), stop, Vec::new(), work).await?;
        if ended.is_ok() && !matches!(observations.last(), Some(Observation::Unmet(..))) {
            observations.push(core_coverage::ran(self).await);
        }
        for observation in observations {
            let (status, detail, schedule) = match observation {
                Observation::Met(detail) => (CheckStatus::Passed, detail, None),
                Observation::Inapplicable(why) => (CheckStatus::NotRun, why.to_owned(), None),
                Observation::Unmet(detail, schedule) => (CheckStatus::Failed, detail, schedule),
            };
            let output = match schedule {
                Some(schedule) => self.story(schedule).await.unwrap_or_default(),
                None => String::new(),
            };
            conformance.add(status, text::printable(&detail), output);
        }
        if let Err(error) = ended {
            conformance.add_error(&error);
        }
        Ok(())
    }

    async fn story(&self, schedule: Schedule) -> Result<String> {
        let rerun = self.rerun(schedule, false, false).await?;
        let setup = rerun.judge.describer().setup(rerun.schedule.setup);
        let sentences = rerun.sentences();
        let steps = sentences.chunk_by(|a, b| a == b).map(|same| match same.len() {
            1 => same[0].clone(),
            times => format!("{} ({times} times)", same[0]),
        });
        let lines = [vec![setup], steps.collect(), rerun.narrative.end_state().to_vec()].concat();
        Ok(text::clip(&lines.join("\n"), 6_000))
    }
}

//! The deterministic fault simulator: it searches schedules over a real library, checks the
//! invariants, and shrinks what fails. `docs/simulator.md` describes it.

mod adapter;
mod cluster;
mod corpus;
mod coverage;
mod crew;
mod diagram;
mod evidence;
mod explorer;
mod judge;
mod library;
mod link;
mod mix;
mod node;
mod rules;
mod script;
mod shrink;
mod story;
#[cfg(test)]
mod tests;
mod trace;
mod turns;
mod violation;
mod words;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;
use strum::IntoEnumIterator;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::domain::{Evidence, Failure, Outcome, Plan, Schedule, Signature};
use crate::lab::{Job, Lab, Target, Workspace};
use adapter::{Adapter, Trust};
use coverage::Situation;
use crew::Crew;
use evidence::Rerun;
use explorer::{Explorer, Quest, Tally};
use library::Library;
use script::Script;
use story::Story;
use violation::Identity;

pub use adapter::{no_adapter, prepare, supports};
pub use explorer::Limit;

pub struct Search {
    pub seed: u64,
    pub limit: Limit,
    pub plan: Option<Plan>,
    /// How many adapters run at once; 0 for one on each core.
    pub threads: usize,
    pub stop: CancellationToken,
}

pub struct SearchReport {
    pub schedules: u64,
    /// Operations performed and messages delivered.
    pub steps: u64,
    /// How many schedules reached each rare situation.
    pub situations: BTreeMap<&'static str, u64>,
    /// Shrunk, run again in a fresh process and graded, in the order of discovery.
    pub findings: Vec<(Signature, Evidence)>,
    /// Every distinct failure, those that an earlier search reported too.
    pub sightings: Vec<Sighting>,
    /// Why the search ended early, if its adapter failed after something was found.
    pub failure: Option<anyhow::Error>,
}

#[derive(Serialize)]
pub struct Sighting {
    pub id: String,
    pub property: &'static str,
    pub cause: String,
    /// How many schedules failed in this way.
    pub schedules: u64,
    pub first_schedule: u64,
    pub first_seconds: f64,
}

/// How a replayed schedule failed.
pub struct Reproduction {
    /// Whether it is the same bug as when it was stored.
    pub as_recorded: bool,
    pub outcome: Outcome,
    /// What happened this time, a numbered line for each step.
    pub steps: String,
}

/// Ways to run the search that exist to be compared with the usual one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Comparison {
    /// One fixed mix of actions, and no feedback.
    pub plain: bool,
    /// How many more times each batch runs in the adapter's bare loop.
    pub rehearsals: u32,
}

/// Successive searches share a corpus, and report a bug again only with a graver witness.
pub struct Simulator {
    target: Target,
    workspace: Workspace,
    start: Job,
    trust: Trust,
    library: Arc<Library>,
    explorer: Arc<Mutex<Explorer>>,
    pub comparison: Comparison,
}

impl Simulator {
    pub async fn build(lab: &Lab, target: &Target) -> Result<Self> {
        let Adapter { program, start, trust } = Adapter::of(target)?;
        let built = lab.build_program(target, program).await?;
        Ok(Self {
            target: target.clone(),
            workspace: lab.read_only_workspace(&built)?,
            start,
            trust,
            library: Arc::new(Library::new(adapter::library_dir(target))),
            explorer: Arc::new(Mutex::new(Explorer::new())),
            comparison: Comparison::default(),
        })
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub async fn search(&self, search: Search) -> Result<SearchReport> {
        let stop = search.stop.clone();
        let (mut tally, ending) = self.explore(search).await?;
        if ending.is_err() && !tally.unshrunk.is_empty() {
            tally = self.salvage(tally, &stop).await?;
        }
        let mut hits: Vec<_> =
            tally.hits.into_iter().filter_map(|(key, hit)| Some((hit.first?, key, hit))).collect();
        hits.sort_by_key(|&((first_schedule, _), ..)| first_schedule);
        let (mut findings, mut sightings) = (Vec::new(), Vec::new());
        for ((first_schedule, first_after), identity, hit) in hits {
            let signature = identity.signature(self.target.name());
            if let Some(witness) = hit.witness {
                let rerun = self.rerun(witness.script.clone()).await?;
                let revision = self.target.revision();
                let evidence = evidence::assemble(
                    &witness.script,
                    &witness.violation,
                    &rerun,
                    self.trust,
                    revision,
                )?;
                findings.push((signature.clone(), evidence));
            }
            let (Identity { property, cause }, first_seconds) =
                (identity, first_after.as_secs_f64());
            sightings.push(Sighting {
                id: signature.id(),
                property,
                cause,
                schedules: hit.count,
                first_schedule,
                first_seconds,
            });
        }
        let failure = match ending {
            Err(error) if findings.is_empty() => return Err(error),
            ending => ending.err(),
        };
        let situations = Situation::iter().map(Into::into).zip(tally.situations).collect();
        Ok(SearchReport {
            schedules: tally.schedules,
            steps: tally.steps,
            situations,
            findings,
            sightings,
            failure,
        })
    }

    /// Runs a stored schedule. On another revision, a step that makes no sense does nothing.
    pub async fn replay(&self, schedule: &Schedule) -> Result<Option<Reproduction>> {
        let script = Script::from_json(&schedule.wire).map_err(|error| {
            Failure::usage(format!(
                "cannot read the stored schedule: {error}. Use the Agora that stored it"
            ))
        })?;
        let setup = script.setup;
        let Rerun { story, violation, .. } = self.rerun(script).await?;
        let steps =
            (1..).zip(story.sentences(setup)).map(|(number, step)| format!("{number}. {step}\n"));
        Ok(violation.map(|violation| Reproduction {
            as_recorded: schedule.wire["fails"] == serde_json::json!(violation.identity()),
            outcome: violation.outcome(),
            steps: steps.collect(),
        }))
    }

    async fn explore(&self, search: Search) -> Result<(Tally, Result<()>)> {
        let Search { seed, limit, plan, threads, stop } = search;
        let threads =
            if threads == 0 { std::thread::available_parallelism()?.get() } else { threads };
        let mut explorer = Arc::clone(&self.explorer).lock_owned().await;
        let token = stop.clone();
        let (plan, Comparison { plain, rehearsals }) =
            (plan.unwrap_or_default().clamped(), self.comparison);
        let crew = Crew::start(&self.workspace, &self.start, &self.library, threads).await?;
        crew.work(&stop, move |links| {
            links.iter_mut().for_each(|link| link.rehearsals = rehearsals);
            let quest = Quest { seed, limit, plan, plain, stopped: &|| token.is_cancelled() };
            let mut tally = Tally::default();
            let ending = explorer.explore(links, &quest, &mut tally);
            (tally, ending)
        })
        .await
    }

    /// A broken library can take its adapter down. What other schedules showed before that still holds.
    async fn salvage(&self, mut tally: Tally, stop: &CancellationToken) -> Result<Tally> {
        let (mut explorer, token) = (Arc::clone(&self.explorer).lock_owned().await, stop.clone());
        let crew = Crew::start(&self.workspace, &self.start, &self.library, 1).await?;
        let shrink = move |links: &mut [link::Link]| {
            let ending =
                explorer.shrink_failures(&mut links[0], &mut tally, &|| token.is_cancelled());
            (tally, ending)
        };
        Ok(crew.work(stop, shrink).await?.0)
    }

    async fn rerun(&self, script: Script) -> Result<Rerun> {
        let started = Instant::now();
        let crew = Crew::start(&self.workspace, &self.start, &self.library, 1).await?;
        let run = move |links: &mut [link::Link]| match links[0].run(&[script], Story::default) {
            Ok(mut judged) => (judged.pop(), Ok(())),
            Err(error) => (None, Err(error)),
        };
        let (judged, ending) = crew.work(&CancellationToken::new(), run).await?;
        ending?;
        let (judgement, story) = judged.context("the adapter gave no trace")?;
        Ok(Rerun {
            story,
            violation: judgement.violation,
            seconds: started.elapsed().as_secs_f64(),
        })
    }
}

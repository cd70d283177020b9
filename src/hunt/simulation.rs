//! Runs the simulator within a hunt: as a whole iteration, or on an agent's scenario.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::adapter_trust::AdapterTrust;
use super::changes::ChangeTracker;
use super::context::HuntOptions;
use super::corpus_file::CorpusFile;
use super::result::IterationResult;
use super::steering;
use crate::domain::mutex::locked;
use crate::domain::{Ending, Origin, Plan, text};
use crate::lab::Target;
use crate::memory::SimulatorGaps;
use crate::services::Services;
use crate::sim::{Limit, SearchReport, SearchRequest, Simulator, USUAL_EFFORT};

/// For each scenario that a model submits.
const SCHEDULES_PER_SCENARIO: u64 = 10_000;

pub struct Simulation {
    pub(super) simulator: Simulator,
    /// For an iteration with no model.
    plan: Plan,
    /// Starts after the number of iterations in the history, so that a second hunt tries other schedules.
    next_seed: AtomicU64,
    /// `None` if the user gave a seed, which alone is to decide what is found.
    corpus: Option<CorpusFile>,
    /// By the searches of models' scenarios.
    situations_reached: Mutex<BTreeSet<&'static str>>,
    pub(super) trust: AdapterTrust,
}

impl Simulation {
    pub async fn open(
        services: &Services,
        target: &Target,
        options: &HuntOptions,
        changes: Option<&ChangeTracker>,
    ) -> Result<Self> {
        let unused = services.memory.history().peek(target.name())?.iterations + 1;
        let (simulator, plan) = steering::build(services, target, options, changes).await?;
        let corpus = match options.sim_seed {
            None => Some(CorpusFile::resume(&services.memory, &simulator).await?),
            Some(_) => None,
        };
        Ok(Self {
            simulator,
            plan,
            next_seed: AtomicU64::new(options.sim_seed.unwrap_or(unused)),
            corpus,
            situations_reached: Mutex::default(),
            trust: AdapterTrust::default(),
        })
    }

    /// A whole iteration, with no model.
    pub async fn iterate(&self, services: &Services, result: &mut IterationResult) -> Result<()> {
        let search = self.search(services, USUAL_EFFORT, Some(self.plan.clone()));
        run_search(services, &self.simulator, self.corpus.as_ref(), search, result)
            .await?
            .completed()
            .map(drop)
    }

    /// Explores a model's scenario, and notes what the searches of `code` have yet to reach. An adapter
    /// failure is only logged, so the test is still written.
    pub async fn search_scenario(
        &self,
        services: &Services,
        plan: Plan,
        code: &Origin,
        result: &mut IterationResult,
    ) {
        let search = self.search(services, SCHEDULES_PER_SCENARIO, Some(plan));
        let searched =
            run_search(services, &self.simulator, self.corpus.as_ref(), search, result).await;
        let gaps = async {
            let SearchReport { situations, .. } = searched?.completed()?;
            let lines = self.simulator.unreached_lines().await?;
            let mut reached = locked(&self.situations_reached);
            reached
                .extend(situations.iter().filter(|(_, count)| **count > 0).map(|(name, _)| *name));
            let missed = situations.into_keys().filter(|name| !reached.contains(name));
            let situations = missed.map(|name| name.replace('_', " ")).collect();
            anyhow::Ok(SimulatorGaps { code: code.content_id(), lines, situations })
        };
        match gaps.await {
            Ok(gaps) => result.learned.simulator_gaps = Some(gaps),
            Err(error) => tracing::warn!("{}: {error:#}", result.record.repo),
        }
    }

    fn search(&self, services: &Services, effort: u64, plan: Option<Plan>) -> SearchRequest {
        let seed = self.next_seed.fetch_add(1, Ordering::Relaxed);
        SearchRequest {
            seed,
            limit: Limit::chosen_or(services.settings.sim_schedules, effort),
            plan,
            threads: 0,
            stop: services.stop.clone(),
            progress: services.progress.clone(),
        }
    }
}

/// Moves a search's findings into `result`, and returns the rest of its report.
pub async fn run_search(
    services: &Services,
    simulator: &Simulator,
    corpus: Option<&CorpusFile>,
    search: SearchRequest,
    result: &mut IterationResult,
) -> Result<SearchReport> {
    services.progress.stage(&result.record.repo, &format!("simulating, seed {}", search.seed));
    let mut searched = simulator.search(search).await;
    if let Ok(report) = &mut searched {
        result.record.schedules += report.schedules;
        for (&situation, count) in &report.situations {
            *result.record.situations.entry(situation.to_owned()).or_default() += count;
        }
        result.judged.append(&mut report.findings);
        if let Some((file, stored)) = corpus.zip(report.corpus.as_ref()) {
            file.save(stored);
        }
        if report.unrepeated > 0 {
            tracing::warn!(
                "{}: {} of the schedules ended differently when run again, so failures may be \
                 missed. The adapter or its library is not deterministic: see docs/adapters.md",
                result.record.repo,
                report.unrepeated
            );
        }
    }
    result.record.ending = match &searched {
        _ if !result.judged.is_empty() => Ending::Gated,
        Err(error) => Ending::Error { message: text::one_line(&format!("{error:#}"), 500) },
        Ok(_) if services.stop.is_cancelled() => Ending::Stopped,
        Ok(report) if report.failure_stats.is_empty() => Ending::Passed,
        Ok(_) => Ending::Gated,
    };
    searched
}

//! Runs a campaign whose iterations go to the workers.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;
use temporalio_client::Client;
use temporalio_sdk::WorkerOptions;

use super::desk::{Counter, Desk};
use super::dispatch::Dispatch;
use super::roll::{self, Member, Skill};
use super::workflows::{AgoraCall, AgoraIteration};
use super::{Temporal, locked, server};
use crate::campaign::{Campaign, Crew};
use crate::domain::{Failure, Language, Summary, Usage};
use crate::hunt::{HuntOptions, Hunter};
use crate::lab::TargetSpec;
use crate::model::Ledger;
use crate::services::Services;

/// Workers that were started with the coordinator have this long to appear.
const MUSTER: Duration = Duration::from_secs(10);

/// Leaves work waiting for the workers that come later.
const LEAST_PARALLEL: usize = 4;

#[derive(Clone)]
pub struct Coordinator {
    pub client: Client,
    pub desk: Arc<Desk>,
    /// The desk's task queue, which is this campaign's alone.
    pub queue: String,
    /// A file that holds one of these stays on this machine.
    pub secrets: Arc<[String]>,
    started: Instant,
    announced: Arc<Mutex<BTreeSet<String>>>,
}

/// With `fill_slots`, at least as many iterations run at a time as the workers have slots.
pub async fn coordinate(
    temporal: &Temporal,
    services: &Services,
    mut campaign: Campaign,
    fill_slots: bool,
    secrets: Vec<String>,
) -> Result<Summary> {
    let ledger = Ledger::new(services.settings.max_budget_usd, services.settings.max_total_tokens);
    let coordinator = Coordinator {
        client: temporal.client.clone(),
        desk: Arc::new(Desk::new(ledger, services.memory.clone())),
        queue: format!("agora-campaign-{:016x}", fastrand::u64(..)),
        secrets: secrets.into(),
        started: Instant::now(),
        announced: Arc::default(),
    };
    let slots: usize = coordinator.workers().await?.iter().map(|worker| worker.slots).sum();
    if fill_slots {
        campaign.parallel = slots.max(LEAST_PARALLEL);
    }
    let options = WorkerOptions::new(coordinator.queue.clone())
        .deployment_options(server::deployment())
        .register_activities(Counter(coordinator.desk.clone()))
        .register_workflow::<AgoraIteration>()?
        .register_workflow::<AgoraCall>()?;
    let mut poller = temporal.poller(options.build())?;
    tokio::select! {
        summary = campaign.run_with(services, Arc::new(coordinator)) => summary,
        ended = poller.run() => {
            let why = ended.map_or_else(|error| error.to_string(), |()| "it shut down".to_owned());
            Err(Failure::environment(format!("the Temporal server was lost: {why}")))
        }
    }
}

impl Coordinator {
    /// The workers of this version. Each worker is announced, or refused, once.
    pub async fn workers(&self) -> Result<Vec<Member>> {
        let mut members = roll::call(&self.client).await?;
        for member in members.iter().filter(|it| locked(&self.announced).insert(it.name.clone())) {
            match member.refusal() {
                Some(refusal) => tracing::warn!("{refusal}. Install one version everywhere"),
                None => {
                    tracing::info!("worker {} serves {}", member.name, member.queues.join(", "))
                }
            }
        }
        members.retain(|member| member.refusal().is_none());
        Ok(members)
    }

    /// As on one machine, the simulator works alone only where there is no model.
    async fn skill_for(&self, language: Language) -> Result<Skill> {
        loop {
            let workers = self.workers().await?;
            let is_served = |skill: &Skill| roll::serves(&workers, &roll::queue(language, *skill));
            if let Some(skill) = [Skill::Agents, Skill::Simulator].into_iter().find(is_served) {
                return Ok(skill);
            } else if self.started.elapsed() > MUSTER {
                return Err(no_worker(language));
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

pub fn no_worker(language: Language) -> anyhow::Error {
    Failure::environment(format!(
        "no worker of agora {} can hunt {language}. Start `agora worker --temporal URL` on a \
         machine with that toolchain",
        roll::VERSION
    ))
}

#[async_trait]
impl Crew for Coordinator {
    async fn open(
        &self,
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
    ) -> Result<Arc<dyn Hunter>> {
        services.progress.stage(&spec.protocol.name, "looking for workers");
        services.memory.check(&spec.protocol.name)?;
        let skill = self.skill_for(spec.protocol.language).await?;
        Ok(Arc::new(Dispatch::open(self.clone(), services, spec, options, skill).await?))
    }

    fn spent(&self) -> Option<Usage> {
        Some(self.desk.spent())
    }
}

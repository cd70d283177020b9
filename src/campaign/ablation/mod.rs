//! Runs one campaign for each arm, model and trial, on equal terms.

mod arm;
mod known_bugs;
mod rediscovery;
mod results;
mod run_config;

use anyhow::Result;

use crate::campaign::Campaign;
use crate::config::{Catalog, ModelSettings};
use crate::domain::{Pattern, Provenance, Stopped};
use crate::memory::Memory;
use crate::model::{Ledger, Model};
use crate::services::Services;
use rediscovery::Scorer;
use results::AblationRun;
use run_config::RunConfig;

pub use arm::Arm;
pub use known_bugs::KnownBug;
pub use results::{AblationResults, Metric, ResultRow};

pub struct Ablation {
    pub campaign: Campaign,
    pub arms: Vec<Arm>,
    /// Each model's name and settings.
    pub models: Vec<(String, ModelSettings)>,
    pub trials: u32,
    /// The seed of the first trial's random scenarios. Each later trial adds one.
    pub seed: u64,
    pub known_bugs: Option<Vec<KnownBug>>,
}

impl Ablation {
    /// Saves the results after each campaign, and stops at the first that is cut short by an error.
    pub async fn run(&self, services: &Services, catalog: &Catalog) -> Result<AblationResults> {
        let documents = services.memory.documents("ablations");
        let started = jiff::Timestamp::now().strftime("%Y%m%d_%H%M%S");
        let folder = format!("{started}_{:04x}", fastrand::u16(..));
        let (configs, patterns) = (self.run_configs(), self.starting_patterns(&services.memory)?);
        let share_usd = services.settings.max_budget_usd / configs.len() as f64;
        let share_tokens = services.settings.max_total_tokens / configs.len() as u64;
        let mut results = AblationResults::new(documents.path(&folder), share_usd);
        let targets = &self.campaign.targets;
        let mut scorer =
            self.known_bugs.as_deref().map(|bugs| Scorer::new(services, catalog, targets, bugs));

        for (done, config) in configs.iter().enumerate() {
            let RunConfig { arm, model, trial, .. } = config;
            tracing::info!("run {} of {}: {arm}, {model}, trial {trial}", done + 1, configs.len());
            let home = documents.path(&format!("{folder}/{:03}_{arm}_{trial}", done + 1));
            let memory = services.memory.moved_to(&home);
            memory.patterns().adopt(&patterns)?;
            // A provider may charge above a reservation. The cap on the whole still holds.
            let left_usd = (services.settings.max_budget_usd - results.cost_usd).max(0.0);
            let ledger = Ledger::new(share_usd.min(left_usd), share_tokens);
            let hunted = self.hunt(config, services, memory.clone(), ledger);
            let mut run = match hunted.await {
                Err(error) if done == 0 => return Err(error),
                Err(error) => AblationRun::failed(config, &memory, &error)?,
                Ok(summary) => AblationRun::new(config, &memory, summary)?,
            };
            if let Some(scorer) = scorer.as_mut().filter(|_| run.is_complete()) {
                match services.stop.run_until_cancelled(scorer.score(&memory)).await {
                    Some(score) => run.rediscovery = Some(score?),
                    None => run.stopped = Stopped::Interrupted,
                }
            }
            results.add(run);
            documents.save(&format!("{folder}/results.json"), &results)?;
            documents.save_bytes(&format!("{folder}/results.csv"), results.csv().as_bytes())?;
            if results.stopped != Stopped::Done {
                break;
            }
        }
        Ok(results)
    }

    /// Trial by trial, so that an interrupted experiment still compares like with like.
    fn run_configs(&self) -> Vec<RunConfig<'_>> {
        let mut configs = Vec::new();
        for trial in 1..=self.trials {
            for (model, settings) in &self.models {
                configs.extend(self.arms.iter().map(|&arm| RunConfig {
                    arm,
                    model,
                    settings,
                    trial,
                }));
            }
        }
        configs
    }

    /// A pattern that was found in a target would reveal its bug to the agents.
    fn starting_patterns(&self, memory: &Memory) -> Result<Vec<Pattern>> {
        let is_target = |repo: &str| {
            self.campaign.targets.iter().any(|spec| spec.protocol.name.eq_ignore_ascii_case(repo))
        };
        let mut patterns = memory.patterns().all(None)?;
        patterns.retain(|pattern| {
            pattern.provenance != Provenance::Starter
                && !pattern.repo.as_deref().is_some_and(is_target)
        });
        Ok(patterns)
    }

    async fn hunt(
        &self,
        config: &RunConfig<'_>,
        services: &Services,
        memory: Memory,
        ledger: Ledger,
    ) -> Result<crate::domain::Summary> {
        let model = Some(Model::connect(config.settings, ledger).await?);
        let services = Services { memory, model, ..services.clone() };
        for spec in &self.campaign.targets {
            services.progress.update(&spec.protocol.name, |row| *row = Default::default());
        }
        let mut campaign = self.campaign.clone();
        let seed = self.seed.wrapping_add(u64::from(config.trial - 1));
        campaign.hunt.features = config.arm.features(seed);
        campaign.run(&services).await
    }
}

//! Prepares a target for a hunt, and holds what its iterations share.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

use super::changes::ChangeTracker;
use super::features::Features;
use super::notebook::{self, NotebookCode, TakenSuspicions};
use super::simulation::Simulation;
use super::{family, knowledge};
use crate::config::HOW_TO_SET_A_MODEL;
use crate::domain::mutex::locked;
use crate::domain::{Failure, Language, Profile, Scenario};
use crate::lab::{GitHistory, Target, TargetSpec};
use crate::memory::RepoKnowledge;
use crate::services::Services;
use crate::sim;
use crate::tools::CodeView;

const WORDS_OF_A_FIX: [&str; 6] = ["fix", "bug", "panic", "crash", "race", "deadlock"];
const MAX_FIXES: usize = 15;

#[derive(Debug, Clone, Default)]
pub struct HuntOptions {
    pub focus: Option<String>,
    /// Aims the hunt at what changed since this git reference.
    pub since: Option<String>,
    pub features: Features,
    /// The seed of the first search. By default it follows from the length of the history.
    pub sim_seed: Option<u64>,
    /// It goes before the catalog's.
    pub profile: Profile,
    /// Counts which lines of the library the simulator runs.
    pub line_coverage: bool,
}

/// Any number of a hunt's iterations may run at once.
pub struct Hunt {
    pub(super) services: Services,
    pub(super) options: HuntOptions,
    pub(super) spec: TargetSpec,
    pub(super) target: Target,
    pub(super) view: CodeView,
    /// The name of its file in `config/prompts/families/`.
    pub(super) family: Option<&'static str>,
    pub(super) git_history: Option<GitHistory>,
    /// A line for each of the newest commits that look like one.
    pub(super) past_fixes: String,
    pub(super) changes: Option<ChangeTracker>,
    /// Never `None` in a hunt without a model.
    pub(super) simulation: Option<Simulation>,
    /// The scenarios of the iterations under way, which the history does not have yet.
    in_flight: Mutex<Vec<Arc<Scenario>>>,
    taken_suspicions: Mutex<TakenSuspicions>,
}

impl Hunt {
    /// Does all that can fail before any money is spent.
    pub async fn open(
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
    ) -> Result<Self> {
        let name = &spec.protocol.name;
        services.progress.stage(name, "preparing");
        if let language @ (Language::Python | Language::JavaScript) = spec.protocol.language
            && spec.protocol.adapter.is_none()
        {
            return Err(Failure::usage(format!(
                "{name} is in {language}, which only `agora fix` supports. A hunt needs Go, Rust, \
                 Java or C++"
            )));
        }
        services.memory.check(name)?;
        let changes = ChangeTracker::since(&services.lab, spec, options.since.as_deref()).await?;
        let (target, simulation) = match services.model {
            Some(_) if !options.features.simulator => (services.lab.prepare(spec).await?, None),
            Some(_) => prepare_for_model(services, spec, options).await?,
            None => prepare_for_simulator(services, spec, options, changes.as_ref()).await?,
        };
        let view = CodeView::new(target.readable_roots());
        knowledge::refresh(&services.memory, &target, &view)?;
        let has_agents = services.model.is_some();
        if has_agents {
            let code = NotebookCode { target: &target, view: &view };
            services.memory.knowledge().update(name, |known| code.expire(&mut known.notebook))?;
        }
        let family = (has_agents && options.features.type_distinction)
            .then(|| family::of(target.protocol(), &view))
            .flatten();
        let git_history = if has_agents { services.lab.git_history(&target).await } else { None };
        let past_fixes = match &git_history {
            Some(history) => {
                history.log(&WORDS_OF_A_FIX, None, MAX_FIXES).await.unwrap_or_default()
            }
            None => String::new(),
        };
        let (services, options, spec) = (services.clone(), options.clone(), spec.clone());
        Ok(Self {
            services,
            options,
            spec,
            target,
            view,
            family,
            git_history,
            past_fixes,
            changes,
            simulation,
            in_flight: Mutex::default(),
            taken_suspicions: Mutex::default(),
        })
    }

    /// As much of it as the features allow.
    pub(super) fn knowledge(&self) -> Result<RepoKnowledge> {
        let features = self.options.features;
        let known = self.services.memory.knowledge().load(self.target.name())?;
        let mut known = known.filter(|_| features.state).unwrap_or_default();
        known
            .notebook
            .retain(|name, digest| features.notebook && self.notebook_code().holds(name, digest));
        Ok(known)
    }

    pub(super) fn notebook_code(&self) -> NotebookCode<'_> {
        NotebookCode { target: &self.target, view: &self.view }
    }

    pub(super) fn aim(&self) -> Option<String> {
        notebook::aim(self.options.focus.as_deref(), self.changes.as_ref().map(ChangeTracker::diff))
    }

    pub fn taken_suspicions(&self) -> MutexGuard<'_, TakenSuspicions> {
        locked(&self.taken_suspicions)
    }

    /// A scenario stays listed until its iteration drops its own `Arc` of it.
    pub fn scenarios_in_flight(&self) -> MutexGuard<'_, Vec<Arc<Scenario>>> {
        let mut scenarios = locked(&self.in_flight);
        scenarios.retain(|scenario| Arc::strong_count(scenario) > 1);
        scenarios
    }
}

async fn prepare_for_model(
    services: &Services,
    spec: &TargetSpec,
    options: &HuntOptions,
) -> Result<(Target, Option<Simulation>)> {
    let target = services.lab.prepare(spec).await?;
    let is_off = services.settings.sim_schedules == Some(0);
    if is_off || !sim::supports(target.protocol(), target.package_name()) {
        if !options.profile.is_empty() {
            return Err(Failure::usage(format!(
                "--voters, --with and --without confine the simulator, which this hunt of {} does \
                 not use. Describe the deployment in --focus instead",
                target.name()
            )));
        }
        if !is_off {
            let offer = sim::how_to_get_an_adapter(target.language());
            tracing::info!("{} has no simulator adapter. {offer}", target.name());
        }
        return Ok((target, None));
    }
    let is_confined = !options.profile.is_empty() || !target.protocol().profile.is_empty();
    // The adapter is built against the library alone, as a replay builds it.
    let open = async {
        let library = sim::prepare(&services.lab, spec).await?;
        // The strategy agent is shown the lines that never ran.
        let options = HuntOptions { line_coverage: true, ..options.clone() };
        Simulation::open(services, library.as_ref().unwrap_or(&target), &options, None).await
    };
    match open.await {
        Ok(simulation) => Ok((target, Some(simulation))),
        Err(error) if is_confined => Err(error),
        Err(error) => {
            tracing::warn!("{}: hunting without the simulator: {error:#}", target.name());
            Ok((target, None))
        }
    }
}

async fn prepare_for_simulator(
    services: &Services,
    spec: &TargetSpec,
    options: &HuntOptions,
    changes: Option<&ChangeTracker>,
) -> Result<(Target, Option<Simulation>)> {
    let name = &spec.protocol.name;
    let Some(target) = sim::prepare(&services.lab, spec).await? else {
        return Err(Failure::usage(format!(
            "{name} has no simulator adapter, so hunting it needs a model. {HOW_TO_SET_A_MODEL}. {}",
            sim::how_to_get_an_adapter(spec.protocol.language)
        )));
    };
    if services.settings.sim_schedules == Some(0) {
        return Err(Failure::usage(
            "SIM_SCHEDULES_PER_ITERATION=0 turns the simulator off, and no model is configured. \
             Unset it, or configure a model",
        ));
    }
    tracing::info!("{name}: no model is configured, so this hunt uses the fault simulator");
    let simulation = Simulation::open(services, &target, options, changes).await?;
    Ok((target, Some(simulation)))
}

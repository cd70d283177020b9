//! The hunt on one target: a strategy agent invents a scenario, a testgen agent writes its test,
//! the lab runs it, the gate grades it, and memory carries the lessons on.

mod briefing;
mod changes;
mod exploit;
mod features;
mod iteration;
mod knowledge;
mod random;
mod round;
mod simulate;
mod strategy;
mod supervisor;
mod testgen;
mod verify;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;
use async_trait::async_trait;

use crate::config::HOW_TO_SET_A_MODEL;
use crate::domain::{Failure, FindingLine, Language, Scenario, Source, Summary};
use crate::gate;
use crate::lab::{Target, TargetSpec};
use crate::services::Services;
use crate::sim;
use crate::tools::CodeView;
use changes::ChangeTracker;
use simulate::Simulation;

#[cfg(feature = "fleet")]
pub use exploit::Angle;
pub use exploit::FollowUp;
pub use features::{Features, Planner};
pub use iteration::Harvest;
pub use knowledge::refresh as refresh_knowledge;
pub use round::{Hunter, Round};
pub use simulate::{build_simulator, simulate};
pub use verify::verify;

#[derive(Debug, Clone, Default)]
pub struct HuntOptions {
    pub focus: Option<String>,
    /// Aims the hunt at what changed since this git reference.
    pub since: Option<String>,
    pub features: Features,
    /// Of the first search. By default, seeds count on from the history.
    pub sim_seed: Option<u64>,
}

/// Any number of a hunt's iterations may run at once.
pub struct Hunt {
    services: Services,
    options: HuntOptions,
    spec: TargetSpec,
    target: Target,
    view: CodeView,
    changes: Option<ChangeTracker>,
    /// Always there when no model is.
    simulation: Option<Simulation>,
    /// The scenarios of the iterations under way, which the history does not have yet.
    in_flight: Mutex<Vec<Arc<Scenario>>>,
    /// A confirmed test that shows how to drive the target, once there is one.
    example: OnceLock<String>,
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
        let changes = match &options.since {
            Some(reference) => {
                Some(ChangeTracker::new(services.lab.changes_since(spec, reference).await?))
            }
            None => None,
        };
        let (target, simulation) = match services.model {
            Some(_) if !options.features.simulator => (services.lab.prepare(spec).await?, None),
            Some(_) => prepare_for_model(services, spec).await?,
            None => prepare_for_simulator(services, spec).await?,
        };
        if let Some((simulation, seed)) = simulation.as_ref().zip(options.sim_seed) {
            simulation.start_at(seed);
        }
        let view = CodeView::new(target.readable_roots());
        knowledge::refresh(&services.memory, &target, &view)?;
        let (services, options, spec) = (services.clone(), options.clone(), spec.clone());
        Ok(Self {
            services,
            options,
            spec,
            target,
            view,
            changes,
            simulation,
            in_flight: Mutex::default(),
            example: OnceLock::new(),
        })
    }

    /// Each stays for as long as someone else holds it too.
    pub fn scenarios_in_flight(&self) -> std::sync::MutexGuard<'_, Vec<Arc<Scenario>>> {
        let mut scenarios = self.in_flight.lock().unwrap_or_else(PoisonError::into_inner);
        scenarios.retain(|scenario| Arc::strong_count(scenario) > 1);
        scenarios
    }
}

#[async_trait]
impl Hunter for Hunt {
    async fn harvest(&self, follow_up: Option<&FollowUp<'_>>) -> (Harvest, Result<()>) {
        let alone = self.simulation.as_ref().filter(|_| self.services.model.is_none());
        let source = if alone.is_some() { Source::Sim } else { Source::Agent };
        let parent = follow_up.map(|follow_up| follow_up.parent.id.clone());
        let mut harvest = Harvest::new(self.target.name(), source, parent);
        let focus = self.options.focus.as_deref();
        let result = match alone {
            Some(simulation) => simulation.iterate(&self.services, focus, &mut harvest).await,
            None => iteration::run(self, follow_up, &mut harvest).await,
        };
        (harvest, result)
    }

    fn exploits(&self) -> bool {
        self.services.model.is_some() && self.options.features.exploitation
    }

    async fn conclude(&self, summary: &mut Summary, against_base: bool) -> Result<()> {
        let Some(changes) = &self.changes else { return Ok(()) };
        // Only a test's run says which lines it reached.
        summary.changed_lines = self.services.model.is_some().then(|| changes.lines());
        let base = self.spec.at_commit(changes.base())?;
        let confirmed = |line: &&mut FindingLine| {
            line.grade == crate::domain::Grade::Confirmed && line.report.is_some()
        };
        for line in summary.findings.iter_mut().filter(|line| against_base && confirmed(line)) {
            self.services.progress.stage(self.target.name(), "replaying on the base");
            let finding = self.services.memory.findings().load(&line.id)?;
            let origin = &self.target.revision().origin;
            let ours = finding.witnesses().find(|evidence| evidence.revision.origin == *origin);
            let evidence = ours.unwrap_or(&finding.evidence);
            let replayed = gate::replay(&self.services.lab, evidence, &base).await?;
            line.new = Some(!matches!(replayed, gate::Replayed::Reproduced { .. }));
        }
        Ok(())
    }
}

async fn prepare_for_model(
    services: &Services,
    spec: &TargetSpec,
) -> Result<(Target, Option<Simulation>)> {
    let target = services.lab.prepare(spec).await?;
    let is_off = services.settings.sim_schedules == Some(0);
    if is_off || !sim::supports(target.protocol(), target.package_name()) {
        return Ok((target, None));
    }
    let simulation = Simulation::open(services, &target).await.inspect_err(|error| {
        tracing::warn!("{}: hunting without the simulator: {error:#}", target.name());
    });
    Ok((target, simulation.ok()))
}

async fn prepare_for_simulator(
    services: &Services,
    spec: &TargetSpec,
) -> Result<(Target, Option<Simulation>)> {
    let name = &spec.protocol.name;
    let Some(target) = sim::prepare(&services.lab, spec).await? else {
        return Err(Failure::usage(format!(
            "{name} has no simulator adapter, so hunting it needs a model. {HOW_TO_SET_A_MODEL}"
        )));
    };
    if services.settings.sim_schedules == Some(0) {
        return Err(Failure::usage(
            "SIM_SCHEDULES_PER_ITERATION=0 turns the simulator off, and no model is configured. \
             Unset it, or configure a model",
        ));
    }
    tracing::info!("{name}: no model is configured, so this hunt uses the fault simulator");
    let simulation = Simulation::open(services, &target).await?;
    Ok((target, Some(simulation)))
}

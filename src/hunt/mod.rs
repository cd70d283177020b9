//! The hunt on one target: a strategy agent invents a scenario, a testgen agent writes its test,
//! the lab runs it, the gate grades it, and memory carries the lessons on.

mod briefing;
mod changes;
mod exploit;
mod iteration;
mod knowledge;
mod strategy;
mod supervisor;
mod testgen;
mod verify;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::domain::{Ending, Failure, FindingLine, Scenario, Source, Summary};
use crate::gate;
use crate::lab::{Target, TargetSpec};
use crate::services::Services;
use crate::tools::CodeView;
use changes::ChangeTracker;
use exploit::FollowUp;
use iteration::Harvest;

pub use verify::verify;

#[derive(Debug, Clone, Default)]
pub struct HuntOptions {
    pub focus: Option<String>,
    /// Aims the hunt at what changed since this git reference.
    pub since: Option<String>,
}

/// Any number of a hunt's iterations may run at once.
pub struct Hunt {
    services: Services,
    options: HuntOptions,
    spec: TargetSpec,
    target: Target,
    view: CodeView,
    changes: Option<ChangeTracker>,
    /// The scenarios of the iterations under way, which the history does not have yet.
    in_flight: Mutex<Vec<Arc<Scenario>>>,
}

/// One iteration, with the follow-ups of what it confirmed.
#[derive(Debug, Default)]
pub struct Round {
    pub tests_run: u64,
    pub schedules: u64,
    pub findings: Vec<FindingLine>,
    /// How the iteration itself ended.
    pub ending: Option<Ending>,
    /// What cut the iteration or a follow-up short.
    pub error: Option<anyhow::Error>,
}

impl Hunt {
    /// Does all that can fail before any money is spent.
    pub async fn open(
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
    ) -> Result<Self> {
        let name = &spec.protocol.name;
        if services.model.is_none() {
            return Err(Failure::usage(format!(
                "{name} has no simulator adapter, so hunting it needs a model. Set \
                 OPENROUTER_API_KEY, or OPENROUTER_BASE_URL for a server of your own"
            )));
        }
        services.progress.stage(name, "preparing");
        services.memory.check(name)?;
        let changes = match &options.since {
            Some(reference) => {
                Some(ChangeTracker::new(services.lab.changes_since(spec, reference).await?))
            }
            None => None,
        };
        let target = services.lab.prepare(spec).await?;
        let view = CodeView::new(target.readable_roots());
        knowledge::refresh(&services.memory, &target, &view)?;
        let (services, options, spec) = (services.clone(), options.clone(), spec.clone());
        Ok(Self { services, options, spec, target, view, changes, in_flight: Mutex::default() })
    }

    /// Returns early when `stop` is cancelled, having saved what there was.
    pub async fn round(&self) -> Round {
        let mut round = Round::default();
        if let Err(error) = self.fill(&mut round).await {
            round.error = Some(error);
        }
        round
    }

    async fn fill(&self, round: &mut Round) -> Result<()> {
        let confirmed = self.iterate(None, round).await?;
        let attempts = self.services.settings.max_bug_exploitation_attempts;
        // What a follow-up confirms starts no follow-ups of its own.
        for follow_up in confirmed.iter().flat_map(|parent| FollowUp::of(parent, attempts)) {
            if self.services.stop.is_cancelled() {
                break;
            }
            tracing::info!(
                "{}: following up {}: {}",
                self.target.name(),
                follow_up.parent.id,
                follow_up.angle
            );
            self.iterate(Some(&follow_up), round).await?;
        }
        Ok(())
    }

    /// Runs and records one iteration, and returns the findings that it was the first to confirm.
    async fn iterate(
        &self,
        follow_up: Option<&FollowUp<'_>>,
        round: &mut Round,
    ) -> Result<Vec<crate::domain::Finding>> {
        let parent = follow_up.map(|follow_up| follow_up.parent.id.clone());
        let mut harvest = Harvest::new(self.target.name(), Source::Agent, parent);
        let result = iteration::run(self, follow_up, &mut harvest).await;
        round.ending.get_or_insert_with(|| harvest.record.ending.clone());
        let confirmed = harvest.store(&self.services.memory, round)?;
        result.map(|()| confirmed)
    }

    fn scenarios_in_flight(&self) -> std::sync::MutexGuard<'_, Vec<Arc<Scenario>>> {
        let mut scenarios = self.in_flight.lock().unwrap_or_else(PoisonError::into_inner);
        scenarios.retain(|scenario| Arc::strong_count(scenario) > 1);
        scenarios
    }

    /// Adds which changed lines ran and, with `against_base`, which confirmed findings are new.
    pub async fn conclude(&self, summary: &mut Summary, against_base: bool) -> Result<()> {
        let Some(changes) = &self.changes else { return Ok(()) };
        summary.changed_lines = Some(changes.lines());
        let base = self.spec.at_commit(changes.base())?;
        let confirmed = |line: &&mut FindingLine| line.grade == crate::domain::Grade::Confirmed;
        for line in summary.findings.iter_mut().filter(|line| against_base && confirmed(line)) {
            self.services.progress.stage(self.target.name(), "replaying on the base");
            let finding = self.services.memory.findings().load(&line.id)?;
            let replayed = gate::replay(&self.services.lab, &finding.evidence, &base).await?;
            line.new = Some(!matches!(replayed, gate::Replayed::Reproduced { .. }));
        }
        Ok(())
    }
}

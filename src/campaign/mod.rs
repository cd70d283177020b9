//! Shares the slots and the one budget among targets, and decides when to stop.

pub mod ablation;
mod backend;
mod scheduler;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::JoinSet;

use crate::domain::{Ending, Failure, Grade, Stopped, Summary, Untested, text};
use crate::hunt::{HuntOptions, IterationBatch, IterationRunner, IterationTotals, Replays};
use crate::lab::TargetSpec;
use crate::model::{Model, ModelError};
use crate::services::Services;
use backend::LocalBackend;
use scheduler::{Scheduler, TaskOutcome};

pub use backend::Backend;

#[derive(Debug, Clone)]
pub struct Campaign {
    pub targets: Vec<TargetSpec>,
    /// For each target; `None` runs until the budget ends or someone stops it.
    pub iterations: Option<u64>,
    pub parallel: usize,
    pub max_time: Option<Duration>,
    pub hunt: HuntOptions,
    pub replays: Replays,
}

enum FinishedTask {
    Opened(Result<Arc<dyn IterationRunner>>),
    Batch(IterationBatch),
}

struct Driver<'a> {
    campaign: &'a Campaign,
    services: Services,
    backend: Arc<dyn Backend>,
    scheduler: Scheduler,
    runners: Vec<Option<Arc<dyn IterationRunner>>>,
    summary: Summary,
    /// A test gave a result, or a schedule ran.
    has_tested: bool,
    /// An iteration came to its own end, with or without a test.
    has_concluded: bool,
    is_time_up: bool,
}

impl Campaign {
    /// A lone target that cannot be opened is an error. Among several it is reported and skipped.
    pub async fn run(&self, services: &Services) -> Result<Summary> {
        let model = services.model.as_ref().map(Model::metered);
        let backend = Arc::new(LocalBackend(model.clone()));
        self.run_with(&Services { model, ..services.clone() }, backend).await
    }

    pub async fn run_with(
        &self,
        services: &Services,
        backend: Arc<dyn Backend>,
    ) -> Result<Summary> {
        // The time limit and a refused key cancel only this child token; the user's Ctrl+C cancels both.
        let inner = Services { stop: services.stop.child_token(), ..services.clone() };
        let mut driver = Driver {
            campaign: self,
            services: inner,
            backend,
            scheduler: Scheduler::new(self.targets.len(), self.iterations),
            runners: vec![None; self.targets.len()],
            summary: Summary::default(),
            has_tested: false,
            has_concluded: false,
            is_time_up: false,
        };
        driver.drive().await?;

        let usage = driver.backend.spent().unwrap_or_default();
        (driver.summary.cost_usd, driver.summary.tokens) = (usage.cost_usd, usage.tokens());
        let untested = driver.untested();
        let Driver { mut summary, runners, scheduler, .. } = driver;
        for runner in runners.into_iter().flatten() {
            let finish = runner.finish_summary(&mut summary, self.replays);
            services.stop.run_until_cancelled(finish).await.transpose()?;
        }
        if services.stop.is_cancelled() {
            return Ok(Summary { stopped: Stopped::Interrupted, ..summary });
        }
        summary.untested = untested;
        let did_nothing = matches!(untested, Some(Untested::TimeUp | Untested::AllFailed));
        if summary.stopped == Stopped::Done && (did_nothing || scheduler.all_failed()) {
            summary.stopped = Stopped::Error;
        }
        Ok(summary)
    }
}

impl Driver<'_> {
    async fn drive(&mut self) -> Result<()> {
        let started = Instant::now();
        let stop = self.services.stop.clone();
        let mut tasks: JoinSet<(usize, Option<FinishedTask>)> = JoinSet::new();
        loop {
            if self.campaign.max_time.is_some_and(|limit| started.elapsed() >= limit)
                && !stop.is_cancelled()
            {
                tracing::info!("the time is up");
                self.is_time_up = true;
                stop.cancel();
            }
            let is_running = self.summary.stopped == Stopped::Done && !stop.is_cancelled();
            while is_running
                && tasks.len() < self.campaign.parallel
                && let Some(target) = self.scheduler.next_target(started.elapsed())
            {
                self.start(target, &mut tasks);
            }
            if tasks.is_empty() && !(is_running && self.scheduler.has_work()) {
                return Ok(());
            }
            tokio::select! {
                Some(joined) = tasks.join_next() => match joined? {
                    (target, Some(FinishedTask::Opened(runner))) => self.opened(target, runner)?,
                    (target, Some(FinishedTask::Batch(batch))) => self.finished(target, batch, started.elapsed()),
                    (_, None) => {}
                },
                () = tokio::time::sleep(Duration::from_millis(100)) => {}
            }
        }
    }

    fn untested(&self) -> Option<Untested> {
        let Summary { stopped, tokens, tests_run, failed_iterations, .. } = self.summary;
        (!self.has_tested).then_some(match stopped {
            _ if self.has_concluded || tests_run > 0 => Untested::NoWorkingTest,
            Stopped::Budget if failed_iterations > 0 => Untested::AllFailed,
            Stopped::Budget if tokens == 0 => Untested::NoRequest,
            Stopped::Budget => Untested::NoWorkingTest,
            _ if self.is_time_up && failed_iterations == 0 => Untested::TimeUp,
            _ => Untested::AllFailed,
        })
    }

    fn name(&self, target: usize) -> String {
        self.campaign.targets[target].protocol.name.clone()
    }

    fn start(&mut self, target: usize, tasks: &mut JoinSet<(usize, Option<FinishedTask>)>) {
        let name = self.name(target);
        self.summary.iterations.entry(name.clone()).or_default();
        self.services.progress.update(&name, |row| row.iterations = self.campaign.iterations);
        let services = self.services.clone();
        if let Some(runner) = self.runners[target].clone() {
            self.services.progress.update(&name, |row| row.iteration += 1);
            tasks.spawn(async move {
                (target, Some(FinishedTask::Batch(IterationBatch::run(&*runner, &services).await)))
            });
            return;
        }
        let (backend, spec) = (self.backend.clone(), self.campaign.targets[target].clone());
        let options = self.campaign.hunt.clone();
        tasks.spawn(async move {
            let open = backend.open(&services, &spec, &options);
            (target, services.stop.run_until_cancelled(open).await.map(FinishedTask::Opened))
        });
    }

    fn opened(&mut self, target: usize, runner: Result<Arc<dyn IterationRunner>>) -> Result<()> {
        self.scheduler.opened(target, runner.is_ok());
        match runner {
            Ok(runner) => self.runners[target] = Some(runner),
            Err(error) if self.runners.len() == 1 => return Err(error),
            Err(error) => self.skip(target, &error),
        }
        Ok(())
    }

    fn skip(&mut self, target: usize, error: &anyhow::Error) {
        let name = self.name(target);
        tracing::warn!("{name}: skipped: {}", text::one_line(&format!("{error:#}"), 300));
        self.services.progress.stage(&name, "skipped");
        if !Failure::is_usage(error) {
            self.summary.lost_targets.push(name.clone());
        }
        self.summary.errors.insert(name, format!("{error:#}"));
    }

    fn finished(&mut self, target: usize, batch: IterationBatch, now: Duration) {
        let name = self.name(target);
        let IterationBatch { totals, ending, error } = batch;
        let IterationTotals { tests_run, has_result, schedules, findings, store_failed } = totals;
        self.has_tested |= has_result || schedules > 0;
        self.has_concluded |=
            !matches!(ending, None | Some(Ending::Stopped | Ending::Error { .. }));
        self.summary.tests_run += tests_run;
        self.summary.schedules += schedules;
        findings.into_iter().for_each(|line| self.summary.note(line));
        let lines = self.summary.findings.iter();
        let found = lines.filter(|line| line.repo == name && line.grade > Grade::Rejected);
        let found = found.map(|line| line.id.clone()).collect();
        self.services
            .progress
            .update(&name, |row| (row.findings, row.stage) = (found, "waiting".to_owned()));

        if let Some(ending) = ending.as_ref().filter(|ending| **ending != Ending::Stopped) {
            let count = self.summary.iterations.entry(name.clone()).or_default();
            *count += 1;
            let total = self.campaign.iterations.map_or(String::new(), |total| format!("/{total}"));
            let spent = self.backend.spent().map_or(String::new(), |u| {
                format!(" ({} tokens and ${:.2} so far)", u.tokens(), u.cost_usd)
            });
            tracing::info!("{name}: iteration {count}{total}: {ending}{spent}");
        }

        let cause = error.as_ref().and_then(|error| error.downcast_ref::<ModelError>());
        let outcome = match (&error, cause, &ending) {
            // The provider may still answer for another scenario.
            (_, Some(ModelError::Declined(_)), _) => TaskOutcome::Unproductive,
            (Some(_), ..) => TaskOutcome::Failed,
            (.., Some(Ending::GaveUp { .. })) => TaskOutcome::Unproductive,
            _ => TaskOutcome::Productive,
        };
        let is_skipped = self.scheduler.finished(target, outcome, now);
        let Some(error) = &error else { return };
        if cause != Some(&ModelError::Budget) {
            self.summary.note_failure(&name, error);
        }
        match cause {
            Some(ModelError::Budget) if self.summary.stopped == Stopped::Done => {
                tracing::info!("stopping: {error}");
                self.summary.stopped = Stopped::Budget;
            }
            Some(ModelError::Budget) => {}
            _ if store_failed || cause.is_some_and(ModelError::is_fatal) => {
                self.summary.stopped = Stopped::Error;
                self.summary.errors.entry(name).or_insert_with(|| format!("{error:#}"));
                self.services.stop.cancel();
            }
            _ if is_skipped => self.skip(target, error),
            _ if matches!(ending, Some(Ending::Error { .. })) => {}
            _ => tracing::warn!("{name}: {error:#}"),
        }
    }
}

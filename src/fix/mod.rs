//! From a finding or a vulnerability to a patch that the lab has verified.

mod brief;
mod case;
mod guard;
mod hints;
mod image;
mod judge;
mod output;
mod probe;
mod regression;
mod result;
mod rounds;
mod sample;
mod search;
mod site;
mod store;
mod supervisor;
mod tally;
mod team;
#[cfg(test)]
mod tests;
mod witness;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use strum::{Display, EnumString, VariantNames};

use crate::domain::{Failure, text};
use crate::model::{Model, ModelError};
use crate::services::Services;
pub use case::Case;
use case::Code;
pub use hints::Hints;
use judge::Unusable;
use result::Diff;
pub use result::{RunResult, Status};
use rounds::{Concluded, Rounds};
pub use sample::{BadRecord, Venue, read_samples};
use store::{State, Store};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Mode {
    Full,
    WithoutKnowledge,
    SingleTurn,
    WithoutContext,
}

#[derive(Debug, Clone)]
pub struct Options {
    pub max_rounds: u32,
    /// For the rounds of one case. Preparing it does not count.
    pub timeout: Duration,
    pub max_tool_calls: Option<u64>,
    pub mode: Mode,
    pub hints: Hints,
    /// Keeps this run's work apart from that of other names.
    pub experiment: Option<String>,
    pub fresh: bool,
    pub apply: bool,
    pub parallel: usize,
}

pub struct Fix {
    pub services: Services,
    pub options: Options,
}

/// A case's result, and what its batch needs to know besides.
pub struct Report {
    pub result: RunResult,
    /// The provider, a toolchain or the container engine is why it failed.
    pub environment_failed: bool,
}

/// One case on its way through a batch.
struct Run<'a> {
    fix: &'a Fix,
    case: &'a Case,
    store: Store,
    state: State,
    code: Option<Code>,
    started: Instant,
}

impl Fix {
    /// One report for each case, in their order.
    pub async fn run(&self, model: &Model, cases: &[Case]) -> Result<Vec<Report>> {
        let stores =
            cases.iter().map(|case| Store::of(&self.services.memory, case.id(), &self.options));
        let mut resuming = false;
        for store in stores {
            if self.options.fresh {
                store.clear()?;
            }
            resuming |= store.state()?.is_none_or(|state| state.result.is_none());
        }
        let halt = OnceLock::new();
        let runs = cases.iter().enumerate().map(async |(at, case)| {
            let store = Store::of(&self.services.memory, case.id(), &self.options);
            let run = Run {
                fix: self,
                case,
                store,
                state: State::default(),
                code: None,
                started: Instant::now(),
            };
            (at, Box::pin(run.report(model, resuming, &halt)).await)
        });
        let mut reports: Vec<_> =
            stream::iter(runs).buffer_unordered(self.options.parallel).collect().await;
        reports.sort_by_key(|(at, _)| *at);
        let mut reports: Vec<Report> = reports.into_iter().map(|(_, report)| report).collect();
        if self.options.apply {
            cases
                .iter()
                .zip(&mut reports)
                .for_each(|(case, report)| self.apply(case, &mut report.result));
        }
        Ok(reports)
    }

    /// Comes after the whole batch, whose cases must all start from the same code.
    fn apply(&self, case: &Case, result: &mut RunResult) {
        let Some(checkout) = case.checkout().filter(|_| result.status == Status::Success) else {
            return;
        };
        let stored = Store::of(&self.services.memory, case.id(), &self.options).state();
        let applied = stored.and_then(|state| {
            state.ok_or_else(|| anyhow::anyhow!("its stored patch is gone"))?.patch.apply(&checkout)
        });
        match applied {
            Ok(()) => result.applied = true,
            Err(error) => {
                result.reason =
                    format!("verified, but not applied to {}: {error:#}", checkout.display());
            }
        }
    }
}

impl Run<'_> {
    /// `halt` holds the reason once no case can call the model any more.
    async fn report(mut self, model: &Model, resuming: bool, halt: &OnceLock<String>) -> Report {
        let id = self.case.id();
        let concluded = match halt.get() {
            Some(why) => Ok(Some(unfinished(&format!("not started: {why}")))),
            None => self.attempt(&model.metered(), resuming).await,
        };
        let Concluded { status, reason, error } = match concluded {
            Ok(concluded) => {
                concluded.unwrap_or_else(|| unfinished("interrupted; run it again to resume"))
            }
            Err(error) if error.is::<Unusable>() => {
                Concluded { status: Status::FailTest, reason: format!("{error:#}"), error: None }
            }
            Err(error) => {
                Concluded { reason: format!("{error:#}"), error: Some(error), ..unfinished("") }
            }
        };
        let cause = error.as_ref().and_then(|error| error.downcast_ref::<ModelError>());
        if let Some(cause) = cause.filter(|it| **it == ModelError::Budget || it.is_fatal()) {
            halt.get_or_init(|| cause.to_string());
        }
        let resumable =
            cause.is_some() || halt.get().is_some() || self.fix.services.stop.is_cancelled();
        let environment_failed = cause != Some(&ModelError::Budget)
            && error.as_ref().is_some_and(|error| !Failure::is_usage(error));
        let mut result = self.result(status, &reason);
        if let Err(error) = self.keep(&mut result, status == Status::FailError && resumable).await {
            tracing::error!("{id}: cannot save the result: {error:#}");
        }
        self.fix.services.progress.stage(id, &status.to_string());
        Report { result, environment_failed }
    }

    /// `None` if the user interrupted.
    async fn attempt(&mut self, model: &Model, resuming: bool) -> Result<Option<Concluded>> {
        let (fix @ Fix { services, options }, case) = (self.fix, self.case);
        services.progress.stage(case.id(), "preparing");
        let Some(code) = services.stop.run_until_cancelled(case.code(services)).await else {
            return Ok(None);
        };
        self.code = code?;
        let fingerprint = case.fingerprint(self.code.as_ref())?;
        match self.store.state()? {
            Some(stored) if stored.fingerprint == fingerprint => self.state = stored,
            _ => {
                self.store.clear()?;
                self.state.fingerprint = fingerprint;
            }
        }
        let mut earlier = Value::Null;
        if let Some(RunResult { status, reason, rounds, .. }) = self.state.result.clone() {
            let is_verdict = !matches!(status, Status::FailError | Status::FailTest);
            if status == Status::Success || (resuming && is_verdict) {
                return Ok(Some(Concluded { status, reason, error: None }));
            }
            earlier = json!((!rounds.is_empty()).then(|| text::one_line(&reason, 500)));
            let State { fingerprint, sheet, .. } = std::mem::take(&mut self.state);
            self.state = State { fingerprint, sheet, ..State::default() };
        }

        services.progress.stage(case.id(), "running the tests before any patch");
        let bench =
            services.stop.run_until_cancelled(case.bench(services, self.code.as_ref(), options));
        let Some(bench) = bench.await.transpose()? else { return Ok(None) };
        let rounds =
            Rounds { fix, id: case.id(), model, bench: &bench, store: &self.store, earlier };
        rounds.run(&mut self.state).await
    }

    fn result(&self, status: Status, reason: &str) -> RunResult {
        let state = &self.state;
        if let Some(stored) = &state.result {
            return RunResult { reused: true, ..stored.clone() };
        }
        RunResult {
            sample_id: self.case.id().to_owned(),
            status,
            reason: text::printable(reason),
            warnings: (state.rounds.last().map(|round| round.verification.warnings.clone()))
                .unwrap_or_default(),
            rounds: state.rounds.clone(),
            constraint_sheet: state.sheet.clone(),
            final_patch: (status == Status::Success).then(|| Diff { diff: state.patch.diff() }),
            total_duration_seconds: state.seconds + self.started.elapsed().as_secs_f64(),
            total_llm_calls: state.usage.requests,
            total_tool_calls: state.tool_calls,
            usage: state.usage,
            patch_file: None,
            checkout: None,
            applied: false,
            reused: false,
        }
    }

    async fn keep(&mut self, result: &mut RunResult, resumable: bool) -> Result<()> {
        if self.state.fingerprint.is_empty() {
            // It never got as far as its stored state, which may be worth more than this result.
            if resumable || self.store.state()?.is_some() {
                return Ok(());
            }
        }
        if let Some(Diff { diff }) = &result.final_patch {
            result.patch_file = Some(self.store.save_patch(diff)?);
            if let Some(Code { site, is_package: true, .. }) = &self.code {
                let patched = site.lab.checkout_of(&site.target, &self.state.patch.files()).await?;
                result.checkout = Some(patched.checkout_dir()?.display().to_string());
            }
        }
        if resumable {
            // The round that was broken off is played again.
            self.state.rounds.pop_if(|round| round.decision.is_none());
        }
        self.state.seconds = result.total_duration_seconds;
        self.state.result = (!resumable).then(|| result.clone());
        self.store.save(&self.state)
    }
}

fn unfinished(reason: &str) -> Concluded {
    Concluded { status: Status::FailError, reason: reason.to_owned(), error: None }
}

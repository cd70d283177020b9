//! Takes one case of a batch from its stored state to a stored result.

use std::sync::OnceLock;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::baseline::UnusableTests;
use super::case::{Case, CaseCode};
use super::case_store::{CaseState, CaseStore};
use super::driver::{Conclusion, Driver};
use super::prepared_case::PreparedCase;
use super::result::{Diff, FixResult, FixStatus};
use super::{CaseReport, FixWorkflow};
use crate::domain::{Failure, text};
use crate::model::{Model, ModelError};

pub struct CaseRun<'a> {
    fix: &'a FixWorkflow,
    case: &'a Case,
    store: CaseStore,
    state: CaseState,
    code: Option<CaseCode>,
    started: Instant,
}

impl<'a> CaseRun<'a> {
    pub fn new(fix: &'a FixWorkflow, case: &'a Case) -> Self {
        let store = CaseStore::of(&fix.services.memory, case.id(), &fix.options);
        Self { fix, case, store, state: CaseState::default(), code: None, started: Instant::now() }
    }

    /// `halt` holds the reason once no case can call the model any more.
    pub async fn run(
        mut self,
        model: &Model,
        resuming: bool,
        halt: &OnceLock<String>,
    ) -> CaseReport {
        let id = self.case.id();
        let conclusion = match halt.get() {
            Some(why) => Ok(Some(unfinished(&format!("not started: {why}")))),
            None => self.run_rounds(&model.metered(), resuming).await,
        };
        let Conclusion { status, reason, error } = match conclusion {
            Ok(conclusion) => {
                conclusion.unwrap_or_else(|| unfinished("interrupted; run it again to resume"))
            }
            Err(error) if error.is::<UnusableTests>() => Conclusion {
                status: FixStatus::FailTest,
                reason: format!("{error:#}"),
                error: None,
            },
            Err(error) => {
                Conclusion { reason: format!("{error:#}"), error: Some(error), ..unfinished("") }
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
        if let Err(error) =
            self.save(&mut result, status == FixStatus::FailError && resumable).await
        {
            tracing::error!("{id}: cannot save the result: {error:#}");
        }
        self.fix.services.progress.stage(id, &status.to_string());
        CaseReport { result, environment_failed }
    }

    /// `None` if the user interrupted.
    async fn run_rounds(&mut self, model: &Model, resuming: bool) -> Result<Option<Conclusion>> {
        let (fix @ FixWorkflow { services, options }, case) = (self.fix, self.case);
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
        if let Some(FixResult { status, reason, rounds, .. }) = self.state.result.clone() {
            let is_final = !matches!(status, FixStatus::FailError | FixStatus::FailTest);
            if status == FixStatus::Success || (resuming && is_final) {
                return Ok(Some(Conclusion { status, reason, error: None }));
            }
            earlier = json!((!rounds.is_empty()).then(|| text::one_line(&reason, 500)));
            let CaseState { fingerprint, sheet, .. } = std::mem::take(&mut self.state);
            self.state = CaseState { fingerprint, sheet, ..CaseState::default() };
        }

        services.progress.stage(case.id(), "running the tests before any patch");
        let prepared = services.stop.run_until_cancelled(PreparedCase::prepare(
            case,
            services,
            self.code.as_ref(),
            options,
        ));
        let Some(prepared) = prepared.await.transpose()? else { return Ok(None) };
        let driver =
            Driver { fix, id: case.id(), model, prepared: &prepared, store: &self.store, earlier };
        driver.run(&mut self.state).await
    }

    fn result(&self, status: FixStatus, reason: &str) -> FixResult {
        let state = &self.state;
        if let Some(stored) = &state.result {
            return FixResult { reused: true, ..stored.clone() };
        }
        FixResult {
            sample_id: self.case.id().to_owned(),
            status,
            reason: text::printable(reason),
            warnings: (state.rounds.last().map(|round| round.verification.warnings.clone()))
                .unwrap_or_default(),
            rounds: state.rounds.clone(),
            constraint_sheet: state.sheet.clone(),
            final_patch: (status == FixStatus::Success).then(|| Diff { diff: state.patch.diff() }),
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

    async fn save(&mut self, result: &mut FixResult, resumable: bool) -> Result<()> {
        if self.state.fingerprint.is_empty() {
            // The stored state was never loaded, and may hold work that this result must not replace.
            if resumable || self.store.state()?.is_some() {
                return Ok(());
            }
        }
        if let Some(Diff { diff }) = &result.final_patch {
            result.patch_file = Some(self.store.save_patch(diff)?);
            if let Some(CaseCode { runner, is_package: true, .. }) = &self.code {
                let patched =
                    runner.lab.checkout_of(&runner.target, &self.state.patch.files()).await?;
                result.checkout = Some(patched.checkout_dir()?.display().to_string());
            }
        }
        if resumable {
            // A resumed run repeats the round that was cut short.
            self.state.rounds.pop_if(|round| round.decision.is_none());
        }
        self.state.seconds = result.total_duration_seconds;
        self.state.result = (!resumable).then(|| result.clone());
        self.store.save(&self.state)
    }
}

fn unfinished(reason: &str) -> Conclusion {
    Conclusion { status: FixStatus::FailError, reason: reason.to_owned(), error: None }
}

//! Drives the rounds of one case: the agents work, the patch is verified, the supervisor decides.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::agents::{AgentConversation, LatestResults, SharedState, Specialists};
use super::case_store::{CaseState, CaseStore};
use super::prepared_case::PreparedCase;
use super::result::{Diff, FixRound, FixStatus, NextStep, PatchRuling, RoundDecision};
use super::supervisor::{RoundEnd, Supervisor};
use super::{FixMode, FixWorkflow};
use crate::agent::prompt;
use crate::domain::text;
use crate::model::Model;

/// How the rounds ended.
pub struct Conclusion {
    pub status: FixStatus,
    pub reason: String,
    /// The error that stopped them. This case's own time and tool limits are not errors.
    pub error: Option<anyhow::Error>,
}

/// What the agents' part of a round came to.
struct AgentsResult {
    end: RoundEnd,
    decision: Option<RoundDecision>,
    why: Option<String>,
    error: Option<anyhow::Error>,
}

pub struct Driver<'a> {
    pub fix: &'a FixWorkflow,
    pub id: &'a str,
    pub model: &'a Model,
    pub prepared: &'a PreparedCase,
    pub store: &'a CaseStore,
    /// How an earlier run failed, for the agents to learn from.
    pub earlier: Value,
}

impl Driver<'_> {
    /// Goes on from `state`, and keeps it up to date. `None` if the user interrupted.
    pub async fn run(&self, state: &mut CaseState) -> Result<Option<Conclusion>> {
        let FixWorkflow { services, options } = self.fix;
        self.prepared.editor.restore(&state.patch)?;
        let last = state.rounds.last();
        let latest = LatestResults {
            sheet: state.sheet.clone(),
            feedback: last.and_then(|round| round.feedback.clone()),
            unrecorded_feedback: None,
            verification: last.map(|round| round.verification.clone()),
        };
        let shared = SharedState {
            prepared: self.prepared,
            options,
            model: self.model,
            max_turns: services.settings.max_turns,
            latest: latest.into(),
            tool_calls: state.tool_calls.into(),
            out_of_calls: Default::default(),
        };
        let load_transcript = |role: &str| self.store.conversation(role);
        let specialists = Specialists::start(&shared, &load_transcript)?;
        let mut coordinator = specialists.coordinator(&load_transcript)?;
        let (deadline, spent_before) = (Instant::now() + options.timeout, state.usage);
        loop {
            let round = self.round(&shared, &mut coordinator, state, deadline);
            let conclusion = services.stop.run_until_cancelled(round).await;
            state.sheet = shared.latest.lock().await.sheet.clone();
            (state.patch, state.tool_calls) =
                (self.prepared.editor.patch(), shared.tool_calls.load(Relaxed));
            state.usage = spent_before;
            state.usage += self.model.usage();
            for (role, transcript) in
                specialists.transcripts().await.into_iter().chain([coordinator.transcript()])
            {
                self.store.save_conversation(role, &transcript)?;
            }
            self.store.save(state)?;
            match conclusion.transpose()? {
                Some(None) => {}
                ended => return Ok(ended.flatten()),
            }
        }
    }

    /// `None` if there is another round.
    async fn round(
        &self,
        shared: &SharedState<'_>,
        coordinator: &mut AgentConversation<'_, RoundDecision>,
        state: &mut CaseState,
        deadline: Instant,
    ) -> Result<Option<Conclusion>> {
        let FixWorkflow { services, options } = self.fix;
        let single_turn = options.mode == FixMode::SingleTurn;
        let supervisor = Supervisor { max_rounds: options.max_rounds, single_turn };
        let number = state.rounds.len() as u32 + 1;
        services.progress.stage(self.id, &format!("round {number}"));
        let variables = json!({
            "round": number,
            "rounds": if single_turn { 1 } else { options.max_rounds },
            "earlier": if number == 1 { &self.earlier } else { &Value::Null },
            "has_sheet": state.sheet.is_some(),
        });
        let updates =
            [("ruling", shared.ruling(state.rounds.last().map(|round| &round.verification)))];
        let request = prompt("fix/round", variables)?;
        let AgentsResult { end, decision, why, error } =
            self.run_agents(shared, coordinator.ask(&updates, &request), deadline).await;

        services.progress.stage(self.id, &format!("round {number}: verifying"));
        let mut verification = shared.verify().await?;
        if let Some(refusal) = self
            .prepared
            .editor
            .last_refusal()
            .filter(|_| verification.ruling == PatchRuling::NoPatch)
        {
            let detail = format!("no edit was accepted: {}", text::one_line(&refusal, 400));
            verification = PatchRuling::Refused.because(detail, "");
        }
        tracing::info!("{}: round {number}: {}", self.id, verification.detail);
        let status = supervisor.after(number, end, verification.ruling);
        let reason = why.filter(|_| status != Some(FixStatus::Success));
        let reason = reason
            .map_or(verification.detail.clone(), |why| format!("{why}; {}", verification.detail));
        let patch = self.prepared.editor.patch();
        state.rounds.push(FixRound {
            round: number,
            decision,
            patch: (!patch.is_empty()).then(|| Diff { diff: patch.diff() }),
            verification,
            feedback: shared.latest.lock().await.unrecorded_feedback.take(),
        });
        Ok(status.map(|status| Conclusion { status, reason, error }))
    }

    /// Lets the agents work until they decide, or a limit stops them.
    async fn run_agents(
        &self,
        shared: &SharedState<'_>,
        decision_future: impl Future<Output = Result<Option<RoundDecision>>>,
        deadline: Instant,
    ) -> AgentsResult {
        let stopped =
            |end, why: String| AgentsResult { end, decision: None, why: Some(why), error: None };
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(deadline) => {
                let limit = humantime::format_duration(self.fix.options.timeout);
                stopped(RoundEnd::Aborted, format!("timed out after {limit} (--timeout)"))
            }
            () = shared.out_of_calls.notified() => {
                stopped(RoundEnd::OutOfToolCalls, "the tool calls ran out (--max-tool-calls)".to_owned())
            }
            answer = decision_future => match answer {
                Ok(Some(RoundDecision { decision: NextStep::GiveUp, reason })) => {
                    let why = format!("the coordinator gave up: {}", text::one_line(&reason, 300));
                    let decision = Some(RoundDecision { decision: NextStep::GiveUp, reason });
                    AgentsResult { decision, ..stopped(RoundEnd::GaveUp, why) }
                }
                Ok(decision) => AgentsResult { end: RoundEnd::Finished, decision, why: None, error: None },
                Err(error) => {
                    let why = format!("{error:#}");
                    AgentsResult { error: Some(error), ..stopped(RoundEnd::Aborted, why) }
                }
            },
        }
    }
}

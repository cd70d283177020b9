//! Drives the rounds of one case: the agents work, the lab rules, the supervisor decides.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::case::Bench;
use super::result::{Decision, Diff, Intent, Round, Ruling, Status};
use super::store::{State, Store};
use super::supervisor::{Ending, Supervisor};
use super::team::{Desk, Member, Notes, Specialists};
use super::{Fix, Mode};
use crate::agent::prompt;
use crate::domain::text;
use crate::model::Model;

/// How the rounds ended.
pub struct Concluded {
    pub status: Status,
    pub reason: String,
    /// What broke them off, if it was not a limit of this case's own.
    pub error: Option<anyhow::Error>,
}

struct Worked {
    ending: Ending,
    decision: Option<Decision>,
    why: Option<String>,
    error: Option<anyhow::Error>,
}

pub struct Rounds<'a> {
    pub fix: &'a Fix,
    pub id: &'a str,
    pub model: &'a Model,
    pub bench: &'a Bench,
    pub store: &'a Store,
    /// How an earlier run failed, for the agents to learn from.
    pub earlier: Value,
}

impl Rounds<'_> {
    /// Goes on from `state`, and keeps it up to date. `None` if the user interrupted.
    pub async fn run(&self, state: &mut State) -> Result<Option<Concluded>> {
        let Fix { services, options } = self.fix;
        self.bench.editor.restore(&state.patch)?;
        let last = state.rounds.last();
        let notes = Notes {
            sheet: state.sheet.clone(),
            feedback: last.and_then(|round| round.feedback.clone()),
            unrecorded_feedback: None,
            verification: last.map(|round| round.verification.clone()),
        };
        let desk = Desk {
            bench: self.bench,
            options,
            model: self.model,
            max_turns: services.settings.max_turns,
            notes: notes.into(),
            tool_calls: state.tool_calls.into(),
            out_of_calls: Default::default(),
        };
        let recall = |role: &str| self.store.conversation(role);
        let specialists = Specialists::start(&desk, &recall)?;
        let mut coordinator = specialists.coordinator(&recall)?;
        let (deadline, spent_before) = (Instant::now() + options.timeout, state.usage);
        loop {
            let round = self.round(&desk, &mut coordinator, state, deadline);
            let concluded = services.stop.run_until_cancelled(round).await;
            state.sheet = desk.notes.lock().await.sheet.clone();
            (state.patch, state.tool_calls) =
                (self.bench.editor.patch(), desk.tool_calls.load(Relaxed));
            state.usage = spent_before;
            state.usage += self.model.usage();
            for (role, transcript) in
                specialists.transcripts().await.into_iter().chain([coordinator.transcript()])
            {
                self.store.save_conversation(role, &transcript)?;
            }
            self.store.save(state)?;
            match concluded.transpose()? {
                Some(None) => {}
                ended => return Ok(ended.flatten()),
            }
        }
    }

    /// `None` if there is another round.
    async fn round(
        &self,
        desk: &Desk<'_>,
        coordinator: &mut Member<'_, Decision>,
        state: &mut State,
        deadline: Instant,
    ) -> Result<Option<Concluded>> {
        let Fix { services, options } = self.fix;
        let single_turn = options.mode == Mode::SingleTurn;
        let supervisor = Supervisor { max_rounds: options.max_rounds, single_turn };
        let number = state.rounds.len() as u32 + 1;
        services.progress.stage(self.id, &format!("round {number}"));
        let task = json!({
            "round": number,
            "rounds": if single_turn { 1 } else { options.max_rounds },
            "earlier": if number == 1 { &self.earlier } else { &Value::Null },
            "has_sheet": state.sheet.is_some(),
        });
        let news = [("ruling", desk.ruling(state.rounds.last().map(|round| &round.verification)))];
        let request = prompt("fix/round", task)?;
        let Worked { ending, decision, why, error } =
            self.work(desk, coordinator.ask(&news, &request), deadline).await;

        services.progress.stage(self.id, &format!("round {number}: verifying"));
        let mut verification = desk.verify().await?;
        if let Some(refusal) =
            self.bench.editor.last_refusal().filter(|_| verification.ruling == Ruling::NoPatch)
        {
            let detail = format!("no edit was accepted: {}", text::one_line(&refusal, 400));
            verification = Ruling::Refused.because(detail, "");
        }
        tracing::info!("{}: round {number}: {}", self.id, verification.detail);
        let status = supervisor.after(number, ending, verification.ruling);
        let reason = why.filter(|_| status != Some(Status::Success));
        let reason = reason
            .map_or(verification.detail.clone(), |why| format!("{why}; {}", verification.detail));
        let patch = self.bench.editor.patch();
        state.rounds.push(Round {
            round: number,
            decision,
            patch: (!patch.is_empty()).then(|| Diff { diff: patch.diff() }),
            verification,
            feedback: desk.notes.lock().await.unrecorded_feedback.take(),
        });
        Ok(status.map(|status| Concluded { status, reason, error }))
    }

    /// Lets the agents work until they decide, or a limit stops them.
    async fn work(
        &self,
        desk: &Desk<'_>,
        asking: impl Future<Output = Result<Option<Decision>>>,
        deadline: Instant,
    ) -> Worked {
        let stopped =
            |ending, why: String| Worked { ending, decision: None, why: Some(why), error: None };
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(deadline) => {
                let limit = humantime::format_duration(self.fix.options.timeout);
                stopped(Ending::Broke, format!("timed out after {limit} (--timeout)"))
            }
            () = desk.out_of_calls.notified() => {
                stopped(Ending::OutOfToolCalls, "the tool calls ran out (--max-tool-calls)".to_owned())
            }
            answer = asking => match answer {
                Ok(Some(Decision { decision: Intent::GiveUp, reason })) => {
                    let why = format!("the coordinator gave up: {}", text::one_line(&reason, 300));
                    let decision = Some(Decision { decision: Intent::GiveUp, reason });
                    Worked { decision, ..stopped(Ending::GaveUp, why) }
                }
                Ok(decision) => Worked { ending: Ending::Finished, decision, why: None, error: None },
                Err(error) => {
                    let why = format!("{error:#}");
                    Worked { error: Some(error), ..stopped(Ending::Broke, why) }
                }
            },
        }
    }
}

//! The sceptic: a model with a fresh context that looks for what no run can show.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Claim;
use crate::agent::{Answer, Conversation, Role, prompt};
use crate::domain::{Check, CheckKind, Evidence, Reviewer, text};
use crate::model::Model;
use crate::services::Services;
use crate::tools::describe_target;

const SCEPTIC: Role = Role::new("sceptic", "submit_review", "Give your verdict.");

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Review {
    verdict: Decision,
    /// In a few sentences: the faulty line if upheld, the flaw in the test if refuted.
    reason: String,
    /// With `conditional`: in one sentence, what must hold and has not been shown.
    #[serde(default)]
    conditions: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Upheld,
    Conditional,
    Refuted,
}

impl Review {
    /// Conditions beside an `upheld` would be lost, and the finding confirmed without them.
    pub fn validate(&self) -> Result<(), String> {
        let has_conditions = self.conditions.as_ref().is_some_and(|it| !it.trim().is_empty());
        if has_conditions && matches!(self.verdict, Decision::Upheld) {
            return Err(
                "`upheld` takes no `conditions`: leave them out, or answer `conditional`".into()
            );
        }
        Ok(())
    }

    /// Only an explicit `upheld` passes.
    pub fn check(answer: &Result<Answer<Self>>) -> Check {
        match answer {
            Ok(Answer::Submitted(Self { verdict, reason, conditions })) => {
                let conditions = conditions.as_ref().filter(|it| !it.trim().is_empty());
                let conditions = text::one_line(conditions.unwrap_or(reason), 400);
                let reason = text::one_line(reason, 1500);
                match verdict {
                    Decision::Upheld => Check::passed(CheckKind::Review, reason),
                    Decision::Conditional => Check::conditional(reason, conditions),
                    Decision::Refuted => Check::failed(CheckKind::Review, reason),
                }
            }
            Ok(Answer::GaveUp(reason)) => Check::missing(CheckKind::Review, reason),
            Ok(Answer::NoAnswer) => {
                Check::missing(CheckKind::Review, "the reviewer gave no verdict")
            }
            Err(error) => Check::unfinished_review(format!("{error:#}")),
        }
    }
}

/// The review of a test that has passed the other checks. It is a step of its own so that the
/// caller can keep the evidence first, and a run that is stopped in review loses nothing.
pub struct PendingReview {
    /// Coverage was measured, and the trigger added nothing to it.
    pub(super) no_new_code: bool,
}

impl PendingReview {
    /// Puts the sceptic's verdict, or why there is none, into `evidence`. Returns the transcript
    /// and what cut it short.
    pub async fn ask(
        self,
        services: &Services,
        model: &Model,
        claim: &Claim<'_>,
        evidence: &mut Evidence,
    ) -> (Value, Result<()>) {
        services.progress.stage(claim.target.name(), "review");
        let mut transcript = Value::Null;
        let answer = async {
            let about = json!({ "target": describe_target(claim.target) });
            let turns = services.settings.max_turns;
            let mut sceptic =
                Conversation::start(model.clone(), SCEPTIC, about, claim.view.tools(), turns)?;
            let checks = evidence.verdict.checks().iter();
            let checks: Vec<&Check> = checks.filter(|it| it.kind != CheckKind::Review).collect();
            let case = json!({
                "scenario": claim.scenario,
                "test": claim.test,
                "checks": checks,
                "no_new_code": self.no_new_code,
                "output": evidence.runs.first().map(|run| text::clip(&run.output, 4000)),
            });
            let answer = sceptic.ask(prompt("sceptic_case", case)?, Review::validate).await;
            transcript = sceptic.transcript();
            answer
        }
        .await;
        let check = Review::check(&answer).by(Reviewer::Model { name: model.name(SCEPTIC.name) });
        evidence.verdict = evidence.verdict.with(check);
        (transcript, answer.map(drop))
    }
}

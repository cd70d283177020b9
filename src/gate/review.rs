//! The sceptic: a model with a fresh context that looks for what no run can show.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Claim;
use crate::agent::{Answer, Conversation, Role, prompt};
use crate::domain::{Check, CheckKind, RunLog, text};
use crate::model::Model;
use crate::services::Services;
use crate::tools::describe_target;

const SCEPTIC: Role = Role {
    name: "sceptic",
    submit: "submit_review",
    submit_description: "Give your verdict.",
    may_give_up: false,
};

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Review {
    verdict: Ruling,
    /// In a few sentences: the faulty line if upheld, the flaw in the test if refuted.
    reason: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Ruling {
    Upheld,
    Refuted,
}

impl Review {
    /// Only an explicit `upheld` passes.
    pub fn check(answer: &Result<Answer<Self>>) -> Check {
        match answer {
            Ok(Answer::Submitted(Self { verdict, reason })) => {
                let reason = text::one_line(reason, 1500);
                match verdict {
                    Ruling::Upheld => Check::passed(CheckKind::Review, reason),
                    Ruling::Refuted => Check::failed(CheckKind::Review, reason),
                }
            }
            Ok(_) => Check::missing(CheckKind::Review, "the reviewer gave no verdict"),
            Err(error) => Check::missing(CheckKind::Review, format!("{error:#}")),
        }
    }
}

pub struct Reviewed {
    pub check: Check,
    pub transcript: Value,
    pub error: Option<anyhow::Error>,
}

/// What the machine has found out about a test.
pub struct Runs<'a> {
    pub checks: &'a [Check],
    pub logs: &'a [RunLog],
    /// Coverage was measured, and the trigger added nothing to it.
    pub no_new_code: bool,
}

pub async fn of_test(
    services: &Services,
    model: &Model,
    claim: &Claim<'_>,
    runs: &Runs<'_>,
) -> Reviewed {
    let mut transcript = Value::Null;
    let answer = async {
        let about = json!({ "target": describe_target(claim.target) });
        let turns = services.settings.max_turns;
        let mut sceptic =
            Conversation::start(model.clone(), SCEPTIC, about, claim.view.tools(), turns)?;
        let case = json!({
            "scenario": claim.scenario,
            "test": claim.test,
            "checks": runs.checks,
            "no_new_code": runs.no_new_code,
            "output": runs.logs.first().map(|run| text::clip(&run.output, 4000)),
        });
        let answer = sceptic.ask(prompt("sceptic_case", case)?, |_: &Review| Ok(())).await;
        transcript = sceptic.transcript();
        answer
    }
    .await;
    Reviewed { check: Review::check(&answer), transcript, error: answer.err() }
}

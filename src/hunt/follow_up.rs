//! Follow-ups: the extra iterations that explore a newly confirmed bug ("exploitation" in settings).

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::prompt_budget::PromptBudget;
use crate::domain::{Finding, Witness, text};
use crate::syntax;

#[derive(Debug, Clone, Copy, Serialize, Deserialize, strum::Display, strum::EnumIter)]
pub enum FollowUpKind {
    #[strum(to_string = "root cause")]
    RootCause,
    #[strum(to_string = "variant")]
    Variant,
    #[strum(to_string = "propagation")]
    Propagation,
    #[strum(to_string = "escalation")]
    Escalation,
}

pub struct FollowUp<'a> {
    pub parent: &'a Finding,
    pub kind: FollowUpKind,
}

impl<'a> FollowUp<'a> {
    pub fn of(parent: &'a Finding, attempts: u32) -> impl Iterator<Item = Self> {
        FollowUpKind::iter().cycle().take(attempts as usize).map(move |kind| Self { parent, kind })
    }

    /// The `follow_up` variable of the task prompts.
    pub fn describe(&self, budget: PromptBudget) -> Value {
        let evidence = &self.parent.evidence;
        let witness = match &evidence.witness {
            Witness::Test(test) => syntax::without_harness(&test.code),
            Witness::Schedule(schedule) => {
                format!("{}\n{}", schedule.setup, schedule.steps.join("\n"))
            }
            Witness::Input(input) => input.code.clone(),
        };
        json!({
            "angle": self.kind.to_string(),
            "scenario": evidence.scenario,
            "outcome": evidence.outcome.to_string(),
            "witness": text::clip(&witness, budget.bytes(10_000)),
        })
    }
}

//! The strategy agent: reads the target and the memory, and submits a scenario nobody has tried.

use anyhow::Result;
use serde_json::json;

use super::context::Hunt;
use super::features::Planner;
use super::follow_up::FollowUp;
use super::prompt_budget::PromptBudget;
use super::result::IterationResult;
use super::scenario_checks::rejection_reason;
use super::{random_scenario, strategy_prompt};
use crate::agent::{Answer, Conversation, Role, prompt};
use crate::domain::Scenario;
use crate::model::Model;
use crate::tools::repository_map;

const STRATEGY: Role = Role {
    name: "strategy",
    submit: "submit_scenario",
    submit_description: "Submit the one scenario to test.",
    may_give_up: true,
};

pub async fn propose(
    hunt: &Hunt,
    model: &Model,
    follow_up: Option<&FollowUp<'_>>,
    result: &mut IterationResult,
) -> Result<Answer<Scenario>> {
    if let Planner::Random { seed } = hunt.options.features.planner {
        return random_scenario::draw(hunt, seed, follow_up);
    }
    let budget = PromptBudget::of(model, STRATEGY.name);
    let about = json!({
        "target": hunt.options.features.describe(&hunt.target),
        "map": repository_map(&hunt.view, budget.bytes(7_000)),
    });
    let turns = hunt.services.settings.max_turns;
    let mut agent = Conversation::start(model.clone(), STRATEGY, about, hunt.view.tools(), turns)?;
    if hunt.simulation.is_none() {
        agent.withhold("plan");
    }
    let task =
        prompt("strategy_task", strategy_prompt::variables(hunt, model, follow_up, budget).await?)?;
    let answer =
        agent.ask(task, |scenario| rejection_reason(hunt, scenario).map_or(Ok(()), Err)).await;
    result.transcripts.insert(STRATEGY.name.to_owned(), agent.transcript());
    answer
}

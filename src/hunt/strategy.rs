//! The strategy agent: reads the target and the memory, and submits a scenario nobody has tried.

use anyhow::Result;
use serde_json::json;

use super::briefing::{self, Allowance};
use super::exploit::FollowUp;
use super::iteration::Harvest;
use super::{Hunt, Planner, random};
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

pub async fn invent(
    hunt: &Hunt,
    model: &Model,
    follow_up: Option<&FollowUp<'_>>,
    harvest: &mut Harvest,
) -> Result<Answer<Scenario>> {
    if let Planner::Random { seed } = hunt.options.features.planner {
        return random::draw(hunt, seed, follow_up);
    }
    let allowance = Allowance::of(model, STRATEGY.name);
    let about = json!({
        "target": hunt.options.features.describe(&hunt.target),
        "map": repository_map(&hunt.view, allowance.bytes(7_000)),
    });
    let turns = hunt.services.settings.max_turns;
    let mut agent = Conversation::start(model.clone(), STRATEGY, about, hunt.view.tools(), turns)?;
    if hunt.simulation.is_none() {
        agent.withhold("plan");
    }
    let task = prompt("strategy_task", briefing::gather(hunt, model, follow_up, allowance).await?)?;
    let answer = agent.ask(task, |scenario| refusal(hunt, scenario).map_or(Ok(()), Err)).await;
    harvest.transcripts.insert(STRATEGY.name.to_owned(), agent.transcript());
    answer
}

/// Why no test should be paid for.
pub fn refusal(hunt: &Hunt, scenario: &Scenario) -> Option<String> {
    let features = hunt.options.features;
    scenario.flaw().or(outside_fault_model(hunt, scenario)).or_else(|| {
        let history = features.state.then(|| hunt.services.memory.history())?;
        let earlier = history.near_duplicate(hunt.target.name(), scenario)?;
        Some(format!("this repeats {earlier}, which was already tried. Suspect something else"))
    })
}

pub fn outside_fault_model(hunt: &Hunt, scenario: &Scenario) -> Option<String> {
    let illegal = scenario.outside_fault_model(hunt.target.protocol());
    illegal.filter(|_| hunt.options.features.type_distinction)
}

//! The strategy agent: reads the target and the memory, and submits a scenario nobody has tried.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Hunt;
use super::features::Planner;
use super::follow_up::FollowUp;
use super::notebook::{self, NotebookUpdate};
use super::random_scenario;
use super::result::IterationResult;
use super::scenario_checks::rejection_reason;
use super::strategy_prompt::StrategyPrompt;
use crate::agent::{Answer, Conversation, Role, Tool, prompt};
use crate::domain::{Scenario, Suspicion};
use crate::memory::EntryKind;
use crate::model::Model;
use crate::tools::{SearchMemory, Shell};

pub const STRATEGY: Role = Role {
    name: "strategy",
    submit: "submit_scenario",
    submit_description: "Submit the one scenario to test.",
    may_give_up: true,
};

#[derive(Deserialize, JsonSchema)]
struct Submission {
    #[serde(flatten)]
    scenario: Scenario,
    #[serde(flatten)]
    notebook: NotebookUpdate,
}

/// The scenario, and the notebook's suspicion that it tests.
pub async fn propose(
    hunt: &Hunt,
    model: &Model,
    follow_up: Option<&FollowUp<'_>>,
    result: &mut IterationResult,
) -> Result<Answer<(Scenario, Option<Suspicion>)>> {
    let (Hunt { services, .. }, features) = (hunt, hunt.options.features);
    if let Planner::Random { seed } = features.planner {
        return Ok(random_scenario::draw(hunt, seed, follow_up)?.map(|scenario| (scenario, None)));
    }
    let (knowledge, aim) = (hunt.knowledge()?, hunt.aim());
    let offered = match follow_up {
        Some(_) => None,
        None => hunt.taken_suspicions().take_best(&knowledge.notebook, aim.as_deref()),
    };
    let parts =
        StrategyPrompt { hunt, model, knowledge: &knowledge, follow_up, offered: offered.as_ref() };
    let (about, turns) = (parts.system(), services.settings.max_turns);
    let mut agent =
        Conversation::<Submission>::start(model.clone(), STRATEGY, about, tools(hunt), turns)?;
    if hunt.simulation.is_none() {
        agent.withhold(&["plan"]);
    }
    if !features.notebook {
        agent.withhold(&NotebookUpdate::FIELDS);
    }
    let task = prompt("strategy_task", parts.task().await?)?;
    let answer =
        agent.ask(task, |it| rejection_reason(hunt, &it.scenario).map_or(Ok(()), Err)).await;
    result.transcripts.insert(STRATEGY.name.to_owned(), agent.transcript());

    let answer = answer?;
    if let (Answer::GaveUp(reason), Some(offered)) = (&answer, &offered) {
        result.learned.notebook.suspicions.push(notebook::dropped(offered.clone(), reason));
    }
    Ok(answer.map(|Submission { scenario, notebook }| {
        let mut tested = None;
        if features.notebook {
            let (known, code) = ((&knowledge.notebook, offered), hunt.notebook_code());
            (result.learned.notebook, tested) =
                notebook.apply(known, &scenario.component, aim.as_deref(), &code);
        }
        (scenario, tested)
    }))
}

fn tools(hunt: &Hunt) -> Vec<Box<dyn Tool>> {
    let (Hunt { services, target, view, .. }, features) = (hunt, hunt.options.features);
    let mut tools = view.tools();
    tools.push(Box::new(Shell::new(&services.lab, target)));
    if let Some(history) = &hunt.git_history {
        tools.push(Box::new(history.clone()));
    }
    let is_on = |kind: &EntryKind| match kind {
        EntryKind::Pattern => features.patterns,
        EntryKind::Finding | EntryKind::Lesson | EntryKind::Scenario => features.state,
        EntryKind::Note | EntryKind::Suspicion => features.notebook,
    };
    let kinds: Vec<EntryKind> =
        <EntryKind as strum::IntoEnumIterator>::iter().filter(is_on).collect();
    if !kinds.is_empty() {
        tools.push(Box::new(SearchMemory { memory: services.memory.clone(), kinds }));
    }
    tools
}

//! The testgen agent: writes the scenario's test in the repository's style, and repairs it.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::Hunt;
use super::features::Planner;
use super::follow_up::FollowUp;
use super::harness::HarnessUpdate;
use super::prompt_budget::PromptBudget;
use super::scenario_checks::{outside_fault_model, rejection_reason};
use crate::agent::{Answer, Conversation, Role, prompt};
use crate::domain::{Fault, Outcome, Scenario, TestFile, TestRun, text};
use crate::lab;
use crate::memory::{ClusterHarness, Helper};
use crate::model::Model;
use crate::syntax;
use crate::tools::{Shell, excerpts, repository_map};

const TESTGEN: Role = Role {
    name: "testgen",
    submit: "submit_test",
    submit_description: "Submit the test. It is built and run in a fresh workspace; if it is \
                         broken, you get the error back.",
    may_give_up: true,
};

/// Every later test pays to read the harness.
const MAX_HARNESS_BYTES: u64 = 32_000;

const REACT: Role = Role { name: "react", ..TESTGEN };

#[derive(Deserialize, JsonSchema)]
pub struct SubmittedTest {
    #[serde(flatten)]
    pub test: TestFile,
    #[serde(flatten)]
    harness: HarnessUpdate,
    /// Only if the test injects other faults than the scenario declares: all that it does inject.
    #[serde(default)]
    pub faults: Option<Vec<Fault>>,
    /// Only if the test's cluster has another size than the scenario declares.
    #[serde(default)]
    pub nodes: Option<u32>,
    /// Only if the test has another number of faulty nodes than the scenario declares.
    #[serde(default)]
    pub faulty_nodes: Option<u32>,
    /// Only if the test departs from the scenario's steps: those that it does take.
    #[serde(default)]
    pub steps: Option<Vec<String>>,
    /// With a repair: one sentence that would have spared you the error, for later tests.
    #[serde(default)]
    pub lesson: Option<String>,
    /// The scenario, from an agent that was given none.
    #[serde(skip)]
    pub declared: Option<Scenario>,
}

impl SubmittedTest {
    /// `planned`, with what this test says that it does differently.
    pub fn scenario(&self, planned: &Scenario) -> Scenario {
        Scenario {
            faults: self.faults.as_ref().unwrap_or(&planned.faults).clone(),
            steps: self.steps.as_ref().unwrap_or(&planned.steps).clone(),
            nodes: self.nodes.or(planned.nodes),
            faulty_nodes: self.faulty_nodes.or(planned.faulty_nodes),
            ..planned.clone()
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct ReactSubmission {
    #[serde(flatten)]
    test: TestFile,
    scenario: Scenario,
}

enum TestgenConversation<'a> {
    Testgen(Conversation<'a, SubmittedTest>),
    React(Conversation<'a, ReactSubmission>),
}

pub struct Testgen<'a> {
    hunt: &'a Hunt,
    budget: PromptBudget,
    lessons: Vec<String>,
    /// The kept one at first, and then as the agent has changed it.
    harness: Option<ClusterHarness>,
    /// Whether the last test builds on it.
    uses_harness: bool,
    /// The harness of a test that the gate turned down.
    refused_harness: Option<String>,
    conversation: TestgenConversation<'a>,
}

impl<'a> Testgen<'a> {
    pub fn start(hunt: &'a Hunt, model: &Model) -> Result<Self> {
        let Hunt { services, target, view, .. } = hunt;
        let features = hunt.options.features;
        let is_react = features.planner == Planner::React;
        let budget = PromptBudget::of(model, if is_react { REACT.name } else { TESTGEN.name });
        let knowledge = hunt.knowledge()?;
        let harness = knowledge.harness(target.is_package()).cloned();
        let harness = harness.filter(|it| it.code.len() <= budget.bytes(MAX_HARNESS_BYTES));
        let listed = |helpers: &[Helper], bytes: u64| {
            budget.lines(bytes, helpers.iter().map(|h| format!("{}: {}", h.file, h.signature)))
        };
        let about = json!({
            "target": features.describe(target),
            "map": repository_map(view, budget.bytes(4_000)),
            "keeps_harness": features.state,
            "structure": text::clip(&knowledge.test_structure, 1_000),
            "style": text::clip(&knowledge.style, 1_000),
            "helpers": listed(&knowledge.helpers, 2_500),
            "hooks": listed(&knowledge.fault_hooks, 1_200),
            "example": knowledge.example_test.filter(|e| e.excerpt.len() <= budget.bytes(4_000)),
        });
        let mut tools = view.tools();
        tools.push(Box::new(Shell::new(&services.lab, target)));
        let (model, turns) = (model.clone(), services.settings.max_turns);
        let conversation = if is_react {
            // It does the work of two agents, so it has the turns of both.
            TestgenConversation::React(Conversation::start(model, REACT, about, tools, 2 * turns)?)
        } else {
            let mut agent = Conversation::start(model, TESTGEN, about, tools, turns)?;
            if !features.state {
                agent.withhold(&HarnessUpdate::FIELDS);
            }
            TestgenConversation::Testgen(agent)
        };
        // Lessons change often, so they stay out of the system prompt that the provider caches.
        let lessons = budget.lines(2_000, knowledge.lessons.into_iter().rev());
        Ok(Self {
            hunt,
            budget,
            lessons,
            harness,
            uses_harness: false,
            refused_harness: None,
            conversation,
        })
    }

    pub fn first_request(
        &self,
        scenario: Option<&Scenario>,
        follow_up: Option<&FollowUp<'_>>,
    ) -> Result<String> {
        let follow_up = follow_up.map(|follow_up| follow_up.describe(self.budget));
        let context = json!({
            "scenario": scenario,
            "code": scenario.map(|it| self.suspect_code(it)),
            "harness": self.harness,
            "lessons": self.lessons,
            "follow_up": follow_up,
        });
        prompt(if scenario.is_some() { "testgen_task" } else { "react_task" }, context)
    }

    fn suspect_code(&self, scenario: &Scenario) -> String {
        self.hunt.view.listing_of(&scenario.component, self.budget.bytes(8_000))
    }

    /// The harness, if the last test builds on it. For when that test has worked.
    pub fn harness_to_keep(&self) -> Option<ClusterHarness> {
        let is_wanted = self.uses_harness && self.hunt.options.features.state;
        let is_sound = |ClusterHarness { code, .. }: &ClusterHarness| {
            let breach = syntax::convention_breach(self.hunt.target.language(), code, None);
            breach.is_none() && self.refused_harness.as_ref() != Some(code)
        };
        self.harness
            .clone()
            .filter(|it| is_wanted && it.code.len() as u64 <= MAX_HARNESS_BYTES && is_sound(it))
    }

    pub fn reach_request(&self, missed: &str) -> Result<String> {
        prompt("testgen_reach", json!({ "missed": missed }))
    }

    pub fn repair_request(&self, test: &TestFile, run: &TestRun) -> Result<String> {
        let source = excerpts(&self.hunt.view, &[(&test.path, &test.code)], &run.output);
        let context = json!({
            "kind": run.outcome.kind(),
            "outcome": run.outcome.to_string(),
            "output": text::clip(&run.output, self.budget.bytes(5_000).max(1_000)),
            "source": text::clip(&source, self.budget.bytes(6_000).max(1_000)),
        });
        prompt("testgen_repair", context)
    }

    pub fn reconsider_request(&mut self, reason: &str) -> Result<String> {
        self.refused_harness = self.harness.as_ref().map(|harness| harness.code.clone());
        prompt("testgen_reconsider", json!({ "reason": reason }))
    }

    /// The test, or why there is none.
    pub async fn ask(
        &mut self,
        request: String,
        scenario: Option<&Scenario>,
    ) -> Result<Result<SubmittedTest, String>> {
        let hunt = self.hunt;
        let accept = |test: &TestFile| lab::cannot_add(&hunt.target, test).map_or(Ok(()), Err);
        Ok(match &mut self.conversation {
            TestgenConversation::Testgen(agent) => {
                let present = self.harness.as_ref().map(|harness| harness.code.as_str());
                let answer = agent.ask(request, |it| {
                    it.harness.apply(present)?;
                    let declared = scenario.map(|planned| it.scenario(planned));
                    let illegal = declared.and_then(|it| outside_fault_model(hunt, &it));
                    illegal.map_or_else(|| accept(&it.test), Err)
                });
                submitted(answer.await?).and_then(|submission| self.with_harness(submission))
            }
            TestgenConversation::React(agent) => {
                let answer = agent.ask(request, |it| {
                    rejection_reason(hunt, &it.scenario).map_or_else(|| accept(&it.test), Err)
                });
                let submission = |ReactSubmission { test, scenario }| SubmittedTest {
                    test,
                    harness: HarnessUpdate::default(),
                    faults: None,
                    nodes: None,
                    faulty_nodes: None,
                    steps: None,
                    lesson: None,
                    declared: Some(scenario),
                };
                submitted(answer.await?).map(submission)
            }
        })
    }

    /// Takes in the submission's changes to the harness, and joins the two.
    fn with_harness(&mut self, mut submission: SubmittedTest) -> Result<SubmittedTest, String> {
        let (SubmittedTest { test, harness: update, .. }, target) =
            (&mut submission, &self.hunt.target);
        let Some(code) = update.apply(self.harness.as_ref().map(|it| it.code.as_str()))? else {
            return Ok(submission);
        };
        let joined = update.join(target.language(), &test.code, &code);
        self.uses_harness = joined.is_some();
        test.code = joined.unwrap_or(std::mem::take(&mut test.code));
        let (test_path, for_package) = (test.path.clone(), target.is_package());
        self.harness = Some(ClusterHarness { code, test_path, for_package });
        Ok(submission)
    }

    pub fn transcript(&self) -> Value {
        match &self.conversation {
            TestgenConversation::Testgen(agent) => agent.transcript(),
            TestgenConversation::React(agent) => agent.transcript(),
        }
    }
}

fn submitted<T>(answer: Answer<T>) -> Result<T, String> {
    match answer {
        Answer::Submitted(submission) => Ok(submission),
        Answer::GaveUp(reason) => Err(text::one_line(&reason, 500)),
        Answer::NoAnswer => Err("no test was submitted".to_owned()),
    }
}

/// The lesson to store for a broken run, if the agent that repaired it gives none.
pub fn lesson_of(run: &TestRun) -> String {
    let first_error = run.output.lines().find(|line| text::is_error_line(line));
    let error = match (&run.outcome, first_error) {
        (Outcome::BuildError, Some(line)) => {
            line.split_once(": ").map_or(line, |(_, detail)| detail).to_owned()
        }
        (outcome, _) => outcome.to_string(),
    };
    format!("An earlier test needed a repair for: {}", text::one_line(&error, 200))
}

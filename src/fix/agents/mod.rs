//! The four agents of a fix: a coordinator, and three specialists that it calls with `ask_agent`.
//!
//! One specialist's result is passed to the next directly, so that the coordinator pays no tokens
//! to repeat it.

mod conversation;
mod shared_state;
mod tools;

use anyhow::{Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::FixMode;
use super::result::{ConstraintSheet, PatchFeedback, RoundDecision};
use crate::agent::{Role, Tool, ToolSpec};
use crate::domain::text;
pub use conversation::AgentConversation;
use conversation::{LoadTranscript, render_update};
pub use shared_state::{LatestResults, SharedState};

const COORDINATOR: Role = Role::new("coordinator", "submit_decision", "Ends the round.");
const CONTEXT: Role = Role::new("context", "submit_constraints", "Hands in the constraint sheet.");
const PATCH: Role = Role::new("patch", "submit_patch", "Ends your work.");
const VERIFICATION: Role = Role::new("verification", "submit_feedback", "Hands in your diagnosis.");

#[derive(Deserialize, Serialize, JsonSchema)]
struct PatchSummary {
    /// What you changed, in a sentence.
    summary: String,
}

#[derive(Deserialize, JsonSchema)]
struct AgentRequest {
    agent: Specialist,
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Specialist {
    Context,
    Patch,
    Verification,
}

pub struct Specialists<'a> {
    shared: &'a SharedState<'a>,
    context: Mutex<AgentConversation<'a, ConstraintSheet>>,
    patch: Mutex<AgentConversation<'a, PatchSummary>>,
    verification: Mutex<AgentConversation<'a, PatchFeedback>>,
}

impl<'a> Specialists<'a> {
    pub fn start(shared: &'a SharedState<'a>, load_transcript: LoadTranscript) -> Result<Self> {
        let context = tools::named(shared, &["read_file", "find_symbol", "grep"]);
        let patch = tools::named(shared, &["edit_code", "read_file"]);
        let verification = tools::named(shared, &["run_test", "read_file"]);
        Ok(Self {
            shared,
            context: AgentConversation::start(shared, CONTEXT, context, load_transcript)?.into(),
            patch: AgentConversation::start(shared, PATCH, patch, load_transcript)?.into(),
            verification: AgentConversation::start(
                shared,
                VERIFICATION,
                verification,
                load_transcript,
            )?
            .into(),
        })
    }

    pub fn coordinator(
        &self,
        load_transcript: LoadTranscript,
    ) -> Result<AgentConversation<'_, RoundDecision>> {
        let mut tools = tools::named(self.shared, &["read_file", "edit_code", "run_test"]);
        tools.insert(0, Box::new(AskAgentTool(self)));
        AgentConversation::start(self.shared, COORDINATOR, tools, load_transcript)
    }

    pub async fn transcripts(&self) -> [(&'static str, Value); 3] {
        [
            self.context.lock().await.transcript(),
            self.patch.lock().await.transcript(),
            self.verification.lock().await.transcript(),
        ]
    }

    async fn ask(
        &self,
        AgentRequest { agent, prompt: request }: AgentRequest,
    ) -> Result<Option<String>> {
        let shared = self.shared;
        match agent {
            Specialist::Context if shared.options.mode == FixMode::WithoutContext => {
                bail!("there is no context agent in this run")
            }
            Specialist::Context => {
                let Some(sheet) = self.context.lock().await.ask(&[], &request).await? else {
                    return Ok(None);
                };
                shared.latest.lock().await.sheet = Some(sheet.clone());
                render_update("sheet", &json!(sheet)).map(Some)
            }
            Specialist::Patch => {
                let LatestResults { sheet, feedback, verification, .. } =
                    shared.latest.lock().await.clone();
                let updates = [
                    ("sheet", json!(sheet)),
                    ("diff", shared.diff()),
                    ("ruling", shared.ruling(verification.as_ref())),
                    ("feedback", json!(feedback)),
                ];
                let mut patcher = self.patch.lock().await;
                let done = patcher.ask(&updates, &request).await?;
                let summary = done.map_or(String::new(), |done| text::one_line(&done.summary, 400));
                // The patch agent knows its own edits, so it needs the diff only if others change it.
                let diff = render_update("diff", &shared.diff())?;
                patcher.mark_as_sent("diff", diff.clone());
                Ok(Some(format!("{summary}\n{diff}")))
            }
            Specialist::Verification => {
                let updates = [
                    ("diff", shared.diff()),
                    ("ruling", shared.ruling(Some(&shared.verify().await?))),
                ];
                let Some(feedback) = self.verification.lock().await.ask(&updates, &request).await?
                else {
                    return Ok(None);
                };
                let mut latest = shared.latest.lock().await;
                (latest.feedback, latest.unrecorded_feedback) =
                    (Some(feedback.clone()), Some(feedback.clone()));
                render_update("feedback", &json!(feedback)).map(Some)
            }
        }
    }
}

struct AskAgentTool<'s, 'a>(&'s Specialists<'a>);

#[async_trait]
impl Tool for AskAgentTool<'_, '_> {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<AgentRequest>("ask_agent", "Has an agent work, and returns its answer.")
    }

    async fn call(&self, arguments: Value) -> Result<String> {
        let answer = self.0.ask(serde_json::from_value(arguments)?).await?;
        Ok(answer.unwrap_or_else(|| "The agent handed nothing in.".to_owned()))
    }
}

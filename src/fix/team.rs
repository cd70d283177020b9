//! The four roles, and the tools that join them. What one agent finds reaches the next by itself,
//! so that the coordinator pays no tokens to repeat it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};

use super::case::Bench;
use super::result::{ConstraintSheet, Decision, Feedback, Verification};
use super::{Mode, Options};
use crate::agent::{Answer, Conversation, Role, Tool, ToolSpec, prompt};
use crate::domain::text;
use crate::model::Model;

const fn role(name: &'static str, submit: &'static str, submit_description: &'static str) -> Role {
    Role { name, submit, submit_description, may_give_up: false }
}

const COORDINATOR: Role = role("coordinator", "submit_decision", "Ends the round.");
const CONTEXT: Role = role("context", "submit_constraints", "Hands in the constraint sheet.");
const PATCH: Role = role("patch", "submit_patch", "Ends your work.");
const VERIFICATION: Role = role("verification", "submit_feedback", "Hands in your diagnosis.");

#[derive(Deserialize, Serialize, JsonSchema)]
struct Summary {
    /// What you changed, in a sentence.
    summary: String,
}

#[derive(Deserialize, JsonSchema)]
struct Request {
    agent: Agent,
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Agent {
    Context,
    Patch,
    Verification,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

/// What the agents have handed in.
#[derive(Default, Clone)]
pub struct Notes {
    pub sheet: Option<ConstraintSheet>,
    pub feedback: Option<Feedback>,
    /// The same, until a round's record takes it.
    pub unrecorded_feedback: Option<Feedback>,
    /// The lab's latest ruling.
    pub verification: Option<Verification>,
}

/// What all roles share.
pub struct Desk<'a> {
    pub bench: &'a Bench,
    pub options: &'a Options,
    pub model: &'a Model,
    pub max_turns: u32,
    pub notes: Mutex<Notes>,
    pub tool_calls: AtomicU64,
    /// Signalled by the call that would cross the limit, which never returns.
    pub out_of_calls: Notify,
}

/// A conversation that is told news only when it changes.
pub struct Member<'a, T> {
    conversation: Conversation<'a, T>,
    role: Role,
    /// The latest news of each kind.
    told: BTreeMap<&'static str, String>,
}

pub struct Specialists<'a> {
    desk: &'a Desk<'a>,
    context: Mutex<Member<'a, ConstraintSheet>>,
    patch: Mutex<Member<'a, Summary>>,
    verification: Mutex<Member<'a, Feedback>>,
}

/// A role's stored conversation, by the role's name.
pub type Recall<'a> = &'a dyn Fn(&str) -> Option<Value>;

impl<'a> Desk<'a> {
    fn member<T: DeserializeOwned + JsonSchema>(
        &'a self,
        role: Role,
        tools: Vec<Option<Box<dyn Tool + 'a>>>,
        recall: Recall,
    ) -> Result<Member<'a, T>> {
        let counted = |tool| Box::new(Counted { desk: self, tool }) as Box<dyn Tool + 'a>;
        let tools = tools.into_iter().flatten().map(counted).collect();
        let about = json!({ "brief": self.bench.brief, "has_context": self.options.mode != Mode::WithoutContext });
        let mut conversation =
            Conversation::start(self.model.clone(), role, about, tools, self.max_turns)?;
        if let Some(Err(error)) = recall(role.name).map(|stored| conversation.resume(stored)) {
            tracing::warn!("the {} agent starts afresh: {error:#}", role.name);
        }
        Ok(Member { conversation, role, told: BTreeMap::new() })
    }

    fn tool(&'a self, name: &str) -> Option<Box<dyn Tool + 'a>> {
        match name {
            "edit_code" => Some(Box::new(self.bench.editor.clone())),
            "run_test" => Some(Box::new(RunTest(self))),
            _ => self.bench.editor.view().tool(name),
        }
    }

    fn tools(&'a self, names: &[&str]) -> Vec<Option<Box<dyn Tool + 'a>>> {
        names.iter().map(|name| self.tool(name)).collect()
    }

    /// The lab's ruling on the edits as they stand.
    pub async fn verify(&self) -> Result<Verification> {
        let verification = self.bench.judge.verify(&self.bench.editor.patch()).await?;
        self.notes.lock().await.verification = Some(verification.clone());
        Ok(verification)
    }

    /// The edits as a diff, without the lines that only git needs.
    fn diff(&self) -> Value {
        let diff = self.bench.editor.patch().diff();
        let is_header = |line: &&str| line.starts_with("diff --git ") || line.starts_with("--- a/");
        let lines: Vec<&str> = diff.lines().filter(|line| !is_header(line)).collect();
        json!(text::clip(&lines.join("\n"), 5000))
    }

    /// For the template `fix/ruling.md`. Every role has seen how the unpatched code fails.
    pub fn ruling(&self, verification: Option<&Verification>) -> Value {
        json!(verification.map(|Verification { ruling, detail, output, .. }| {
            let is_as_before = !output.is_empty() && self.bench.brief.failure.ends_with(output);
            json!({ "ruling": ruling, "detail": detail, "output": output, "is_as_before": is_as_before })
        }))
    }
}

fn told(template: &str, it: &Value) -> Result<String> {
    prompt(&format!("fix/{template}"), json!({ "it": it }))
}

impl<T: DeserializeOwned + JsonSchema> Member<'_, T> {
    /// `news` are templates under `fix/`, each with its value; a null says nothing.
    pub async fn ask(
        &mut self,
        news: &[(&'static str, Value)],
        request: &str,
    ) -> Result<Option<T>> {
        let mut parts = Vec::new();
        for (template, value) in news.iter().filter(|(_, value)| !value.is_null()) {
            let part = told(template, value)?;
            let known = self.told.insert(template, part.clone());
            parts.extend((known.as_ref() != Some(&part)).then_some(part));
        }
        parts.push(text::clip(request, 4000));
        let answer = self.conversation.ask(parts.join("\n\n"), |_: &T| Ok(())).await;
        Ok(match Answer::unless_declined(answer)? {
            Answer::Submitted(answer) => Some(answer),
            _ => None,
        })
    }

    pub fn transcript(&self) -> (&'static str, Value) {
        (self.role.name, self.conversation.transcript())
    }
}

impl<'a> Specialists<'a> {
    pub fn start(desk: &'a Desk<'a>, recall: Recall) -> Result<Self> {
        let reading = desk.tools(&["read_file", "find_symbol", "grep"]);
        Ok(Self {
            desk,
            context: desk.member(CONTEXT, reading, recall)?.into(),
            patch: desk.member(PATCH, desk.tools(&["edit_code", "read_file"]), recall)?.into(),
            verification: desk
                .member(VERIFICATION, desk.tools(&["run_test", "read_file"]), recall)?
                .into(),
        })
    }

    pub fn coordinator(&self, recall: Recall) -> Result<Member<'_, Decision>> {
        let mut tools = self.desk.tools(&["read_file", "edit_code", "run_test"]);
        tools.insert(0, Some(Box::new(AskAgent(self))));
        self.desk.member(COORDINATOR, tools, recall)
    }

    pub async fn transcripts(&self) -> [(&'static str, Value); 3] {
        [
            self.context.lock().await.transcript(),
            self.patch.lock().await.transcript(),
            self.verification.lock().await.transcript(),
        ]
    }

    async fn ask(&self, Request { agent, prompt: request }: Request) -> Result<Option<String>> {
        let desk = self.desk;
        match agent {
            Agent::Context if desk.options.mode == Mode::WithoutContext => {
                bail!("there is no context agent in this run")
            }
            Agent::Context => {
                let Some(sheet) = self.context.lock().await.ask(&[], &request).await? else {
                    return Ok(None);
                };
                desk.notes.lock().await.sheet = Some(sheet.clone());
                told("sheet", &json!(sheet)).map(Some)
            }
            Agent::Patch => {
                let Notes { sheet, feedback, verification, .. } = desk.notes.lock().await.clone();
                let news = [
                    ("sheet", json!(sheet)),
                    ("diff", desk.diff()),
                    ("ruling", desk.ruling(verification.as_ref())),
                    ("feedback", json!(feedback)),
                ];
                let mut patcher = self.patch.lock().await;
                let done = patcher.ask(&news, &request).await?;
                let summary = done.map_or(String::new(), |done| text::one_line(&done.summary, 400));
                // It has seen each of its own edits, and hears of the diff again only if that changes.
                let diff = told("diff", &desk.diff())?;
                patcher.told.insert("diff", diff.clone());
                Ok(Some(format!("{summary}\n{diff}")))
            }
            Agent::Verification => {
                let news =
                    [("diff", desk.diff()), ("ruling", desk.ruling(Some(&desk.verify().await?)))];
                let Some(feedback) = self.verification.lock().await.ask(&news, &request).await?
                else {
                    return Ok(None);
                };
                let mut notes = desk.notes.lock().await;
                (notes.feedback, notes.unrecorded_feedback) =
                    (Some(feedback.clone()), Some(feedback.clone()));
                told("feedback", &json!(feedback)).map(Some)
            }
        }
    }
}

struct AskAgent<'s, 'a>(&'s Specialists<'a>);

#[async_trait]
impl Tool for AskAgent<'_, '_> {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Request>("ask_agent", "Has an agent work, and returns its answer.")
    }

    async fn call(&self, arguments: Value) -> Result<String> {
        let answer = self.0.ask(serde_json::from_value(arguments)?).await?;
        Ok(answer.unwrap_or_else(|| "The agent handed nothing in.".to_owned()))
    }
}

struct RunTest<'a>(&'a Desk<'a>);

#[async_trait]
impl Tool for RunTest<'_> {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Nothing>("run_test", "Has the lab judge the edits now.")
    }

    async fn call(&self, _: Value) -> Result<String> {
        told("ruling", &self.0.ruling(Some(&self.0.verify().await?)))
    }
}

struct Counted<'a> {
    desk: &'a Desk<'a>,
    tool: Box<dyn Tool + 'a>,
}

#[async_trait]
impl Tool for Counted<'_> {
    fn spec(&self) -> ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, arguments: Value) -> Result<String> {
        let Desk { tool_calls, options, out_of_calls, .. } = self.desk;
        if options.max_tool_calls.is_some_and(|limit| tool_calls.load(Relaxed) >= limit) {
            out_of_calls.notify_one();
            return std::future::pending().await;
        }
        tool_calls.fetch_add(1, Relaxed);
        self.tool.call(arguments).await
    }
}

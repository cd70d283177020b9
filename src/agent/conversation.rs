//! The loop: ask the model, run the tools that it calls, and stop at a typed result.

use std::marker::PhantomData;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::arguments::mend;
use super::transcript::Transcript;
use super::{Tool, ToolSpec, prompt};
use crate::domain::Failure;
use crate::domain::text::{clip, one_line};
use crate::model::{Completion, Model, ModelError, Request, ToolCall, random_id};

const GIVE_UP: &str = "give_up";
const MAX_CALLS_PER_REPLY: usize = 8;
const MAX_OUTPUT_BYTES: usize = 24_000;
/// A model that calls no tool in this many replies running is not going to.
const MAX_IDLE_REPLIES: u32 = 3;
/// Typical of code. Where it is too generous, the server's refusal corrects it.
const BYTES_PER_TOKEN: usize = 3;
const MAX_OVERFLOWS: u32 = 3;
/// With less, the task itself would be clipped beyond recognition.
const LEAST_ROOM_BYTES: usize = 1_500;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Role {
    /// The key of its settings, and the name of its system prompt in `config/prompts/`.
    pub name: &'static str,
    /// The tool that takes its result.
    pub submit: &'static str,
    pub submit_description: &'static str,
    pub may_give_up: bool,
}

impl Role {
    /// One that may not give up.
    pub const fn new(
        name: &'static str,
        submit: &'static str,
        submit_description: &'static str,
    ) -> Self {
        Self { name, submit, submit_description, may_give_up: false }
    }
}

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::enum_variant_names, reason = "`None` would read as an `Option`")]
pub enum Answer<T> {
    Submitted(T),
    GaveUp(String),
    /// The turns ran out. Prose is never an answer.
    NoAnswer,
}

impl<T> Answer<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Answer<U> {
        match self {
            Self::Submitted(submission) => Answer::Submitted(change(submission)),
            Self::GaveUp(reason) => Answer::GaveUp(reason),
            Self::NoAnswer => Answer::NoAnswer,
        }
    }

    /// For work that can go on without this answer: a provider's refusal counts as giving up.
    pub fn unless_declined(answer: Result<Self>) -> Result<Self> {
        match answer.as_ref().err().and_then(|error| error.downcast_ref()) {
            Some(declined @ ModelError::Declined(_)) => {
                tracing::warn!("{declined}");
                Ok(Self::GaveUp(declined.to_string()))
            }
            _ => answer,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct GiveUp {
    /// What stands in the way.
    reason: String,
}

pub struct Conversation<'a, T> {
    model: Model,
    role: Role,
    session: String,
    system: String,
    tools: Vec<Box<dyn Tool + 'a>>,
    /// One for each of `tools` in their order, then those that end the conversation.
    specs: Vec<ToolSpec>,
    max_turns: u32,
    /// How long the transcript may grow.
    room_bytes: usize,
    transcript: Transcript,
    result: PhantomData<fn() -> T>,
}

impl<'a, T: DeserializeOwned + JsonSchema> Conversation<'a, T> {
    /// Stops offering optional fields of the result.
    pub fn withhold(&mut self, names: &[&str]) {
        let submit = self.specs.iter_mut().find(|spec| spec.name == self.role.submit);
        if let Some(fields) = submit.and_then(|spec| spec.parameters["properties"].as_object_mut())
        {
            fields.retain(|name, _| !names.contains(&name.as_str()));
        }
    }

    /// Renders the role's system prompt with `system_context`. Nothing is sent yet.
    pub fn start(
        model: Model,
        role: Role,
        system_context: impl Serialize,
        tools: Vec<Box<dyn Tool + 'a>>,
        max_turns: u32,
    ) -> Result<Self> {
        let system = prompt(role.name, system_context)?;
        let mut specs: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec()).collect();
        specs.push(ToolSpec::of::<T>(role.submit, role.submit_description));
        if role.may_give_up {
            specs.push(ToolSpec::of::<GiveUp>(GIVE_UP, "Stop, because the task cannot be done."));
        }
        let fixed_bytes = system.len() + json!(specs).to_string().len();
        let prompt_bytes =
            (model.prompt_tokens(role.name) as usize).saturating_mul(BYTES_PER_TOKEN);
        let room_bytes = prompt_bytes.saturating_sub(fixed_bytes);
        if room_bytes < LEAST_ROOM_BYTES {
            return Err(Failure::usage(format!(
                "a context of {} tokens is too small for the {} agent's instructions. Serve the \
                 model with a larger one, and set LLM_CONTEXT_TOKENS if the server does not report it",
                model.context_tokens(role.name),
                role.name
            )));
        }
        Ok(Self {
            transcript: Transcript::new(model.name(role.name)),
            model,
            role,
            session: random_id(24),
            system,
            tools,
            specs,
            max_turns,
            room_bytes,
            result: PhantomData,
        })
    }

    /// Works on `prompt` until `accept` takes a submission; its reason for refusing one goes back
    /// to the model. Asking again continues the conversation, with a fresh allowance of turns.
    pub async fn ask(
        &mut self,
        prompt: String,
        accept: impl Fn(&T) -> Result<(), String>,
    ) -> Result<Answer<T>> {
        self.transcript.tell(prompt);
        let mut idle_replies = 0;
        for turn in 1..=self.max_turns {
            let is_last = turn == self.max_turns;
            if is_last {
                self.transcript.add_note(&self.notice("last_turn")?);
            }
            let Completion { reply, cut_off, .. } = self.complete().await?;
            let calls = self.transcript.record(reply);
            if calls.is_empty() {
                idle_replies += 1;
                if is_last || idle_replies == MAX_IDLE_REPLIES {
                    break;
                }
                self.transcript.tell(self.notice(if cut_off { "cut_off" } else { "no_call" })?);
                continue;
            }
            idle_replies = 0;
            if let Some(answer) = self.respond(calls, is_last, &accept).await? {
                return Ok(answer);
            }
        }
        Ok(Answer::NoAnswer)
    }

    /// The conversation so far, for `resume`.
    pub fn transcript(&self) -> Value {
        json!(self.transcript)
    }

    /// Replaces the conversation so far with a stored one, which the next `ask` continues.
    pub fn resume(&mut self, transcript: Value) -> Result<()> {
        self.transcript = Transcript::read(transcript, self.model.name(self.role.name))?;
        Ok(())
    }

    fn notice(&self, name: &str) -> Result<String> {
        prompt(&format!("loop/{name}"), self.role)
    }

    async fn complete(&mut self) -> Result<Completion, ModelError> {
        let tools: Vec<Value> = self.specs.iter().map(|spec| json!(spec)).collect();
        let mut overflows = 0;
        loop {
            if self.transcript.bytes() > self.room_bytes {
                // Each rewrite loses the provider's cache, so it makes room for several turns.
                self.transcript.shrink(self.room_bytes / 4 * 3, self.role.submit);
            }
            let request = Request {
                role: self.role.name,
                session: &self.session,
                system: &self.system,
                messages: self.transcript.messages(),
                tools: &tools,
                brief: None,
            };
            match self.model.chat(request).await {
                Err(ModelError::Overflow(_)) if overflows < MAX_OVERFLOWS => {
                    overflows += 1;
                    self.room_bytes = self.transcript.bytes() / 4 * 3;
                }
                completion => return completion,
            }
        }
    }

    /// Answers the calls in order, up to one that ends the conversation.
    async fn respond(
        &mut self,
        calls: Vec<ToolCall>,
        is_last: bool,
        accept: &impl Fn(&T) -> Result<(), String>,
    ) -> Result<Option<Answer<T>>> {
        let shares = calls.len().clamp(2, MAX_CALLS_PER_REPLY) * 2;
        let output_bytes = (self.room_bytes / shares).clamp(1_000, MAX_OUTPUT_BYTES);
        for (position, call) in calls.into_iter().enumerate() {
            let shown = one_line(&call.arguments.to_string(), 160);
            tracing::debug!("{} calls {} {shown}", self.role.name, call.name);
            let result = match self.read(&call) {
                Err(mistake) => mistake,
                Ok((at, arguments)) if at >= self.tools.len() => {
                    match self.conclude(&call.name, arguments, accept) {
                        Ok(answer) => {
                            self.transcript.pending = Some(call.id);
                            return Ok(Some(answer));
                        }
                        Err(reason) => format!("Not accepted: {reason}"),
                    }
                }
                Ok(_) if is_last => "Not run: that was the last turn.".to_owned(),
                Ok(_) if position >= MAX_CALLS_PER_REPLY => {
                    format!("Not run: one reply may make {MAX_CALLS_PER_REPLY} calls.")
                }
                Ok((at, arguments)) => run(self.tools[at].as_ref(), arguments).await?,
            };
            self.transcript.answer(call.id, clip(&result, output_bytes));
        }
        Ok(None)
    }

    /// The place of the call's tool in `specs` and its arguments, or what to tell the model.
    fn read(&self, call: &ToolCall) -> Result<(usize, Value), String> {
        let Some(at) = self.specs.iter().position(|spec| spec.name == call.name) else {
            let names: Vec<&str> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
            let names = names.join(", ");
            return Err(format!("Error: you have no tool {}. Yours are {names}.", call.name));
        };
        if let Some(why) = &call.malformed {
            return Err(format!("Error: the arguments were not a JSON object: {why}"));
        }
        let mut arguments = call.arguments.clone();
        mend(&mut arguments, &self.specs[at].parameters);
        Ok((at, arguments))
    }

    fn conclude(
        &self,
        tool: &str,
        arguments: Value,
        accept: &impl Fn(&T) -> Result<(), String>,
    ) -> Result<Answer<T>, String> {
        let misfit = |error| format!("the arguments do not fit the schema of {tool}: {error}");
        if tool != self.role.submit {
            let GiveUp { reason } = serde_json::from_value(arguments).map_err(misfit)?;
            return Ok(Answer::GaveUp(reason));
        }
        let submission = serde_json::from_value(arguments).map_err(misfit)?;
        accept(&submission)?;
        Ok(Answer::Submitted(submission))
    }
}

async fn run(tool: &dyn Tool, arguments: Value) -> Result<String> {
    tool.call(arguments).await.or_else(|error| {
        let is_fatal = error.is::<ModelError>()
            || matches!(error.downcast_ref(), Some(Failure::Environment(_)));
        if is_fatal { Err(error) } else { Ok(format!("Error: {error:#}")) }
    })
}

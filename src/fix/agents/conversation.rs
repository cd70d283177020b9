//! One agent's conversation, which is sent the diff, the ruling or feedback only when it changes.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::shared_state::SharedState;
use super::tools::counted;
use crate::agent::{Answer, Conversation, Role, Tool, prompt};
use crate::domain::text;
use crate::fix::FixMode;

/// Loads a role's stored conversation, by the role's name.
pub type LoadTranscript<'a> = &'a dyn Fn(&str) -> Option<Value>;

/// `T` is what the agent submits.
pub struct AgentConversation<'a, T> {
    conversation: Conversation<'a, T>,
    role: Role,
    /// The last update that was sent, by its template.
    sent: BTreeMap<&'static str, String>,
}

pub fn render_update(template: &str, it: &Value) -> Result<String> {
    prompt(&format!("fix/{template}"), json!({ "it": it }))
}

impl<'a, T: DeserializeOwned + JsonSchema> AgentConversation<'a, T> {
    /// Resumes the role's stored conversation, if there is one.
    pub fn start(
        shared: &'a SharedState<'a>,
        role: Role,
        tools: Vec<Box<dyn Tool + 'a>>,
        load_transcript: LoadTranscript,
    ) -> Result<Self> {
        let tools = tools.into_iter().map(|tool| counted(shared, tool)).collect();
        let has_context = shared.options.mode != FixMode::WithoutContext;
        let about = json!({ "task": shared.prepared.task, "has_context": has_context });
        let mut conversation =
            Conversation::start(shared.model.clone(), role, about, tools, shared.max_turns)?;
        if let Some(Err(error)) =
            load_transcript(role.name).map(|stored| conversation.resume(stored))
        {
            tracing::warn!("the {} agent starts afresh: {error:#}", role.name);
        }
        Ok(Self { conversation, role, sent: BTreeMap::new() })
    }

    /// `updates` are templates under `fix/`, each with its value; a null is left out.
    pub async fn ask(
        &mut self,
        updates: &[(&'static str, Value)],
        request: &str,
    ) -> Result<Option<T>> {
        let mut parts = Vec::new();
        for (template, value) in updates.iter().filter(|(_, value)| !value.is_null()) {
            let part = render_update(template, value)?;
            let previous = self.sent.insert(template, part.clone());
            parts.extend((previous.as_ref() != Some(&part)).then_some(part));
        }
        parts.push(text::clip(request, 4000));
        let answer = self.conversation.ask(parts.join("\n\n"), |_: &T| Ok(())).await;
        Ok(match Answer::unless_declined(answer)? {
            Answer::Submitted(answer) => Some(answer),
            _ => None,
        })
    }

    pub fn mark_as_sent(&mut self, template: &'static str, update: String) {
        self.sent.insert(template, update);
    }

    pub fn transcript(&self) -> (&'static str, Value) {
        (self.role.name, self.conversation.transcript())
    }
}

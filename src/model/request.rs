//! Writes a chat request in the dialect that its server speaks.

use serde_json::{Value, json};

use super::listing::Listing;
use super::{Message, Reply, Request};
use crate::config::{ModelSettings, RoleSettings};

/// Taken where neither the user nor the server says.
const DEFAULT_CONTEXT_TOKENS: u64 = 32_768;
const ANSWER_TOKENS: u64 = 8_192;
/// Providers refuse a smaller thinking budget.
const LEAST_THINKING_TOKENS: u64 = 1_024;

/// How many tokens a reply may use.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Allowance {
    pub total: u64,
    thinking: u64,
}

impl Allowance {
    pub fn brief(total: u64) -> Self {
        Self { total, thinking: 0 }
    }

    /// The same room for the answer, with half the thinking.
    pub fn thriftier(self) -> Option<Self> {
        let thinking = (self.thinking / 2).max(LEAST_THINKING_TOKENS);
        (thinking < self.thinking)
            .then(|| Self { total: self.total - self.thinking + thinking, thinking })
    }
}

/// A role's settings, joined with what the server says of its model.
pub(super) struct Profile<'a> {
    pub settings: &'a ModelSettings,
    pub role: RoleSettings,
    pub listing: Listing,
    pub host: &'a str,
}

impl Profile<'_> {
    pub fn context_tokens(&self) -> u64 {
        let reported = self.listing.context_tokens;
        self.settings.context_tokens.or(reported).unwrap_or(DEFAULT_CONTEXT_TOKENS)
    }

    /// Whether the server takes OpenRouter's extensions, which others may refuse.
    fn is_router(&self) -> bool {
        self.host == "openrouter.ai"
            || self.listing.parameters.is_some()
            || self.listing.context_tokens.is_none() && self.role.model.starts_with("anthropic/")
    }

    pub fn allowance(&self) -> Allowance {
        let thinks = self.is_router() && self.listing.supports("reasoning");
        let thinking = match u64::from(self.settings.thinking_tokens) {
            wanted if wanted > 0 && thinks => wanted.max(LEAST_THINKING_TOKENS),
            _ => 0,
        };
        let usual = (ANSWER_TOKENS + thinking).min(self.context_tokens() / 4);
        let total = self.capped(self.role.max_tokens.map_or(usual, u64::from));
        let thinking = thinking.min(total - ANSWER_TOKENS.min(total / 2));
        Allowance { total, thinking: if thinking < LEAST_THINKING_TOKENS { 0 } else { thinking } }
    }

    /// Twice the room, unless the user or the model sets the limit.
    pub fn roomier(&self, allowance: Allowance) -> Option<Allowance> {
        let total = self.capped(allowance.total * 2);
        (self.role.max_tokens.is_none() && total > allowance.total)
            .then_some(Allowance { total, ..allowance })
    }

    fn capped(&self, tokens: u64) -> u64 {
        let most = self.listing.max_completion_tokens.unwrap_or(u64::MAX);
        tokens.min(most).min(self.context_tokens() / 2).max(1)
    }

    pub fn body(&self, request: &Request, allowance: Allowance) -> Value {
        let model = self.role.model.as_str();
        let caches = self.settings.prompt_caching && self.is_router() && request.brief.is_none();
        let is_claude = model.contains("claude");
        let breakpoints = caches && (is_claude || model.contains("qwen"));
        let mut body = json!({
            "model": model,
            "messages": messages(request, breakpoints),
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        let openai = self.host == "api.openai.com";
        body[if openai { "max_completion_tokens" } else { "max_tokens" }] = allowance.total.into();
        if !request.tools.is_empty() {
            let tool = |function| json!({"type": "function", "function": function});
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if let Some(temperature) = self.role.temperature
            && allowance.thinking == 0
            && self.listing.supports("temperature")
        {
            body["temperature"] = temperature.into();
        }
        if let Some(reasoning) = self.reasoning(allowance.thinking) {
            body["reasoning"] = reasoning;
        }
        if self.is_router() {
            body["session_id"] = request.session.into();
        }
        if caches && is_claude {
            // This breakpoint follows the conversation's end without any message changing.
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        body
    }

    fn reasoning(&self, thinking: u64) -> Option<Value> {
        let effort = match thinking {
            0 => return self.listing.thinks_unasked.then(|| json!({"enabled": false})),
            1..=4_096 => "low",
            4_097..=16_384 => "medium",
            _ => "high",
        };
        let by_effort = self.listing.efforts.iter().any(|listed| listed == effort);
        Some(if by_effort { json!({"effort": effort}) } else { json!({"max_tokens": thinking}) })
    }
}

/// Breakpoints sit on the system prompt and the first message, and never move.
fn messages(request: &Request, breakpoints: bool) -> Vec<Value> {
    let content = |text: &str, marked: bool| match marked {
        true => json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]),
        false => json!(text),
    };
    let system = json!({"role": "system", "content": content(request.system, breakpoints)});
    let rest = request.messages.iter().enumerate().map(|(index, message)| match message {
        Message::User { text } => {
            json!({"role": "user", "content": content(text, breakpoints && index == 0)})
        }
        Message::Assistant(reply) => assistant(reply),
        Message::Tool { call_id, text } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": text})
        }
    });
    [system].into_iter().chain(rest).collect()
}

fn assistant(reply: &Reply) -> Value {
    let mut message = Value::Object(reply.reasoning.clone());
    message["role"] = "assistant".into();
    if !reply.text.trim().is_empty() {
        message["content"] = reply.text.as_str().into();
    } else if reply.calls.is_empty() {
        // Providers refuse an empty message.
        message["content"] = "(no reply)".into();
    }
    if !reply.calls.is_empty() {
        let calls = reply.calls.iter().map(|call| {
            let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
            json!({"id": call.id, "type": "function", "function": function})
        });
        message["tool_calls"] = calls.collect();
    }
    message
}

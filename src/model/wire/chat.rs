//! Writes requests for chat completions, as OpenRouter and OpenAI-compatible servers take them.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{WireFormat, bearer, chat_reply, gemini};
use crate::config::{Provider, Secret};
use crate::model::error::FailedTry;
use crate::model::profile::{ReplyLimit, RoleProfile};
use crate::model::reply_builder::ReplyBuilder;
use crate::model::workaround::Workaround;
use crate::model::{Message, Reply, Request};

pub struct Chat;

impl WireFormat for Chat {
    fn chat_page(&self, _: &str) -> String {
        "chat/completions".to_owned()
    }

    fn add_headers(&self, request: RequestBuilder, key: Option<&Secret>) -> RequestBuilder {
        bearer(request, key).header("X-Title", "Agora")
    }

    fn steers_thinking(&self, profile: &RoleProfile<'_>) -> bool {
        is_router(profile)
    }

    fn body(&self, profile: &RoleProfile<'_>, request: &Request<'_>, limit: ReplyLimit) -> Value {
        let RoleProfile { model, workarounds, .. } = profile;
        let caches = profile.settings.prompt_caching
            && is_router(profile)
            && request.brief.is_none()
            && !workarounds.omits("cache_control");
        let is_claude = model.contains("claude");
        let breakpoints = caches && (is_claude || model.contains("qwen"));
        let mut body = json!({"model": model, "messages": messages(profile, request, breakpoints)});
        if !workarounds.omits("stream") {
            body["stream"] = true.into();
            body["stream_options"] = json!({"include_usage": true});
        }
        let renamed = workarounds.has(&Workaround::MaxCompletionTokens);
        body[if renamed { "max_completion_tokens" } else { "max_tokens" }] = limit.total.into();
        if !request.tools.is_empty() {
            let tool = |function| json!({"type": "function", "function": function});
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if let Some(temperature) = profile.temperature(limit) {
            body["temperature"] = temperature.into();
        }
        if workarounds.has(&Workaround::NoReasoningEffort) {
            body["reasoning_effort"] = "none".into();
        } else if let Some(reasoning) = reasoning(profile, limit) {
            body["reasoning"] = reasoning;
        }
        if is_router(profile) {
            body["session_id"] = request.session.into();
        }
        if caches && is_claude {
            // This breakpoint follows the conversation's end without any message changing.
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        body
    }

    fn read_event(&self, event: &Value, reply: &mut ReplyBuilder) -> Result<(), FailedTry> {
        chat_reply::read(event, reply)
    }
}

/// Whether the server takes OpenRouter's extensions, which others may refuse.
fn is_router(profile: &RoleProfile<'_>) -> bool {
    let RoleProfile { settings, listing, model, .. } = profile;
    let may_be_a_proxy = settings.provider == Provider::OpenRouter
        && listing.context_tokens.is_none()
        && model.starts_with("anthropic/");
    settings.base_url.host_str() == Some("openrouter.ai")
        || listing.parameters.is_some()
        || may_be_a_proxy
}

fn reasoning(profile: &RoleProfile<'_>, limit: ReplyLimit) -> Option<Value> {
    let Some(effort) = limit.effort() else {
        return profile.listing.thinks_by_default.then(|| json!({"enabled": false}));
    };
    let by_effort = profile.listing.efforts.iter().any(|listed| listed == effort);
    Some(match by_effort != profile.workarounds.has(&Workaround::OtherThinking) {
        true => json!({"effort": effort}),
        false => json!({"max_tokens": limit.thinking}),
    })
}

/// Breakpoints sit on the system prompt and the first message, and never move.
fn messages(profile: &RoleProfile<'_>, request: &Request<'_>, breakpoints: bool) -> Vec<Value> {
    let content = |text: &str, marked: bool| match marked {
        true => json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]),
        false => json!(text),
    };
    let system = json!({"role": "system", "content": content(request.system, breakpoints)});
    let rest = request.messages.iter().enumerate().map(|(index, message)| match message {
        Message::User { text } => {
            json!({"role": "user", "content": content(text, breakpoints && index == 0)})
        }
        Message::Assistant(reply) => assistant(profile, reply),
        Message::Tool { call_id, text } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": text})
        }
    });
    [system].into_iter().chain(rest).collect()
}

fn assistant(profile: &RoleProfile<'_>, reply: &Reply) -> Value {
    let mut attached = reply.attached.clone();
    if is_router(profile) {
        // There it is only a copy for reading, and Claude refuses it without its signature.
        attached.remove("reasoning");
    }
    let mut message = Value::Object(attached);
    message["role"] = "assistant".into();
    if let Some(content) = reply.content() {
        message["content"] = content.into();
    }
    let has_reasoning = message["reasoning_content"].as_str().is_some_and(|it| !it.is_empty());
    if profile.workarounds.has(&Workaround::FillReasoning) && !has_reasoning {
        message["reasoning_content"] = " ".into();
    }
    let calls = reply.calls.iter().enumerate().map(|(index, call)| {
        let mut sent = Value::Object(call.attached.clone());
        sent["id"] = call.id.as_str().into();
        sent["type"] = "function".into();
        sent["function"] = json!({"name": call.name, "arguments": call.arguments.to_string()});
        let is_unsigned = index == 0 && !call.attached.contains_key("extra_content");
        if is_unsigned && profile.workarounds.has(&Workaround::FillSignature) {
            sent["extra_content"] = json!({"google": {"thought_signature": gemini::UNSIGNED}});
        }
        sent
    });
    if !reply.calls.is_empty() {
        message["tool_calls"] = calls.collect();
    }
    message
}

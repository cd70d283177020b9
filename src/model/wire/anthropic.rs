//! Anthropic's Messages API.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{WireFormat, alternating, items, other_fields, text_of};
use crate::config::Secret;
use crate::model::error::FailedTry;
use crate::model::message::Block;
use crate::model::pricing::Bill;
use crate::model::profile::{ReplyLimit, RoleProfile};
use crate::model::reply_builder::{CallParts, Finish, ReplyBuilder};
use crate::model::workaround::Workaround;
use crate::model::{Message, Reply, Request};

pub struct Anthropic;

impl WireFormat for Anthropic {
    fn chat_page(&self, _: &str) -> String {
        "messages".to_owned()
    }

    fn models_page(&self) -> &'static str {
        "models?limit=1000"
    }

    fn add_headers(&self, request: RequestBuilder, key: Option<&Secret>) -> RequestBuilder {
        let request = request.header("anthropic-version", "2023-06-01");
        key.into_iter().fold(request, |request, key| request.header("x-api-key", key.expose()))
    }

    fn body(&self, profile: &RoleProfile<'_>, request: &Request<'_>, limit: ReplyLimit) -> Value {
        let caches = profile.settings.prompt_caching
            && request.brief.is_none()
            && !profile.workarounds.omits("cache_control");
        let text = |text: &str, is_breakpoint: bool| match is_breakpoint && caches {
            true => json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}),
            false => json!({"type": "text", "text": text}),
        };
        let turns = request.messages.iter().enumerate().map(|(index, message)| match message {
            Message::User { text: said } => ("user", vec![text(said, index == 0)]),
            Message::Assistant(reply) => ("assistant", assistant(reply)),
            Message::Tool { call_id, text } => {
                let result =
                    json!({"type": "tool_result", "tool_use_id": call_id, "content": text});
                ("user", vec![result])
            }
        });
        let mut body = json!({
            "model": profile.model,
            "max_tokens": limit.total,
            "stream": true,
            "system": [text(request.system, true)],
            "messages": alternating(turns.collect(), "content"),
        });
        if !request.tools.is_empty() {
            let tool = |it: &Value| json!({"name": it["name"], "description": it["description"], "input_schema": it["parameters"]});
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if caches {
            // This breakpoint follows the conversation's end without any message changing.
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        if let Some(temperature) = profile.temperature(limit) {
            body["temperature"] = temperature.min(1.0).into();
        }
        if profile.listing.may_think() && !profile.workarounds.omits("thinking") {
            add_thinking(&mut body, profile, request, limit);
        }
        body
    }

    fn read_event(&self, event: &Value, reply: &mut ReplyBuilder) -> Result<(), FailedTry> {
        match text_of(&event["type"]) {
            "message_start" => add_usage(&event["message"]["usage"], reply),
            "content_block_start" => start_block(&event["content_block"], reply),
            "content_block_delta" => continue_block(&event["delta"], reply),
            "message_delta" => {
                add_usage(&event["usage"], reply);
                finish(&event["delta"], reply);
            }
            "message" => {
                items(&event["content"]).iter().for_each(|block| start_block(block, reply));
                add_usage(&event["usage"], reply);
                finish(event, reply);
            }
            "error" => return Err(reply.failed(&event["error"])),
            _ => {}
        }
        Ok(())
    }
}

fn assistant(reply: &Reply) -> Vec<Value> {
    let mut blocks = reply.to_blocks(
        |text| json!({"type": "text", "text": text}),
        |call| {
            let mut block = Value::Object(call.attached.clone());
            block["type"] = "tool_use".into();
            (block["id"], block["name"]) = (call.id.as_str().into(), call.name.as_str().into());
            block["input"] = call.arguments.clone();
            block
        },
    );
    // The API may write an empty text, and never takes one.
    blocks.retain(|block| block["type"] != "text" || !text_of(&block["text"]).trim().is_empty());
    blocks
}

/// Newer models decide for themselves how long to think, within an effort. Older ones take a budget.
fn add_thinking(
    body: &mut Value,
    profile: &RoleProfile<'_>,
    request: &Request<'_>,
    limit: ReplyLimit,
) {
    let types = profile.listing.thinking_types.as_ref();
    let takes = |kind: &str| types.is_none_or(|types| types.iter().any(|listed| listed == kind));
    let other_form = profile.workarounds.has(&Workaround::OtherThinking);
    match limit.effort() {
        None if takes("disabled") && !other_form => body["thinking"] = json!({"type": "disabled"}),
        None => body["output_config"] = json!({"effort": "low"}),
        Some(effort) if takes("adaptive") != other_form => {
            body["thinking"] = json!({"type": "adaptive"});
            body["output_config"] = json!({"effort": effort});
        }
        // With a budget, a turn that began without thinking must go on without it.
        Some(_) if request.replies().next().is_some_and(|first| !begins_with_thinking(first)) => {}
        Some(_) => body["thinking"] = json!({"type": "enabled", "budget_tokens": limit.thinking}),
    }
}

fn begins_with_thinking(reply: &Reply) -> bool {
    let Some(Block::Verbatim(block)) = reply.blocks.first() else { return false };
    text_of(&block["type"]).ends_with("thinking")
}

fn start_block(block: &Value, reply: &mut ReplyBuilder) {
    if block["type"] != "tool_use" {
        reply.add_text(text_of(&block["text"]));
        return reply.add_block(&Value::Object(other_fields(block, &[])));
    }
    // In a stream the input is an empty object here, and its text follows in deltas.
    let input = Some(&block["input"]).filter(|input| **input != json!({}));
    reply.add_call_block(CallParts {
        index: None,
        id: text_of(&block["id"]).to_owned(),
        name: text_of(&block["name"]).to_owned(),
        arguments: input.map(Value::to_string).unwrap_or_default(),
        attached: other_fields(block, &["type", "id", "name", "input"]),
    });
}

/// Blocks are streamed one after another, so a delta belongs to the last.
fn continue_block(delta: &Value, reply: &mut ReplyBuilder) {
    reply.add_text(text_of(&delta["text"]));
    for field in ["text", "thinking", "signature", "partial_json"] {
        let Some(more) = delta[field].as_str() else { continue };
        reply.kept_bytes += more.len();
        match (reply.blocks.last_mut(), reply.calls.last_mut()) {
            (Some(Block::Call), Some(call)) => call.arguments.push_str(more),
            (Some(Block::Verbatim(block)), _) => match &mut block[field] {
                Value::String(text) => text.push_str(more),
                absent => *absent = more.into(),
            },
            _ => {}
        }
    }
}

fn finish(end: &Value, reply: &mut ReplyBuilder) {
    reply.finish = match text_of(&end["stop_reason"]) {
        "" => reply.finish.take(),
        "max_tokens" | "model_context_window_exceeded" => Some(Finish::CutOff),
        "refusal" => {
            let details = &end["stop_details"];
            let reason = details["explanation"].as_str().or(details["category"].as_str());
            Some(Finish::Declined(reason.unwrap_or("the model stopped with a refusal").to_owned()))
        }
        _ => Some(Finish::Complete),
    };
}

/// Each count is a running total, and an event may leave any of them out. `input_tokens` is only
/// what the cache neither gave nor took.
fn add_usage(usage: &Value, reply: &mut ReplyBuilder) {
    let old = reply.bill.unwrap_or_default();
    let count = |field: &str, old: u64| Bill::count(&usage[field]).max(old);
    let cached_tokens = count("cache_read_input_tokens", old.cached_tokens);
    let written_tokens = count("cache_creation_input_tokens", old.written_tokens);
    let fresh = count("input_tokens", old.fresh_tokens());
    reply.bill = Bill {
        prompt_tokens: fresh + cached_tokens + written_tokens,
        cached_tokens,
        written_tokens,
        completion_tokens: count("output_tokens", old.completion_tokens),
        cost_usd: None,
    }
    .reported();
}

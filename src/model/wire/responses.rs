//! OpenAI's Responses API, with nothing stored on the server: each request carries the whole chat.

use serde_json::{Value, json};

use super::{WireFormat, items, other_fields, text_of};
use crate::domain::digest;
use crate::model::error::FailedTry;
use crate::model::pricing::Bill;
use crate::model::profile::{ReplyLimit, RoleProfile};
use crate::model::reply_builder::{CallParts, Finish, ReplyBuilder, arguments_text};
use crate::model::workaround::Workaround;
use crate::model::{Message, Request, ToolCall};

pub struct Responses;

impl WireFormat for Responses {
    fn chat_page(&self, _: &str) -> String {
        "responses".to_owned()
    }

    fn body(&self, profile: &RoleProfile<'_>, request: &Request<'_>, limit: ReplyLimit) -> Value {
        let input = request.messages.iter().flat_map(|message| match message {
            Message::User { text } => vec![json!({"role": "user", "content": text})],
            Message::Assistant(reply) => {
                reply.to_blocks(|text| json!({"role": "assistant", "content": text}), call)
            }
            Message::Tool { call_id, text } => {
                vec![json!({"type": "function_call_output", "call_id": call_id, "output": text})]
            }
        });
        // Some models cannot turn thinking off.
        let least =
            if profile.workarounds.has(&Workaround::OtherThinking) { "low" } else { "none" };
        let mut body = json!({
            "model": profile.model,
            "instructions": request.system,
            "input": input.collect::<Value>(),
            "max_output_tokens": limit.total,
            "reasoning": {"effort": limit.effort().unwrap_or(least)},
            "include": ["reasoning.encrypted_content"],
            "store": false,
            "stream": true,
        });
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if let Some(temperature) = profile.temperature(limit) {
            body["temperature"] = temperature.into();
        }
        if profile.settings.prompt_caching && request.brief.is_none() {
            // Conversations with one system prompt go to the machine that has it cached.
            body["prompt_cache_key"] = digest([request.system])[..32].into();
        }
        body
    }

    fn read_event(&self, event: &Value, reply: &mut ReplyBuilder) -> Result<(), FailedTry> {
        match text_of(&event["type"]) {
            "response.output_item.done" => add_item(&event["item"], reply),
            "response.completed" | "response.incomplete" | "response.failed" => {
                return finish(&event["response"], reply);
            }
            "error" => return Err(reply.failed(event.get("error").unwrap_or(event))),
            // Output has begun, so an error after this is billed.
            "response.output_item.added" => reply.kept_bytes += 1,
            _ if reply.is_whole => return finish(event, reply),
            _ => {}
        }
        Ok(())
    }
}

fn tool(spec: &Value) -> Value {
    let mut tool = spec.clone();
    tool["type"] = "function".into();
    // A strict schema may have no optional fields.
    tool["strict"] = false.into();
    tool
}

fn call(call: &ToolCall) -> Value {
    let mut item = Value::Object(call.attached.clone());
    item["type"] = "function_call".into();
    (item["call_id"], item["name"]) = (call.id.as_str().into(), call.name.as_str().into());
    item["arguments"] = call.arguments.to_string().into();
    item
}

fn add_item(item: &Value, reply: &mut ReplyBuilder) {
    if item["type"] == "function_call" {
        return reply.add_call_block(CallParts {
            index: None,
            id: text_of(&item["call_id"]).to_owned(),
            name: text_of(&item["name"]).to_owned(),
            arguments: arguments_text(&item["arguments"]),
            attached: other_fields(item, &["type", "call_id", "name", "arguments"]),
        });
    }
    for part in items(&item["content"]).iter().filter(|_| item["type"] == "message") {
        reply.add_text(text_of(&part["text"]));
        reply.refusal.push_str(text_of(&part["refusal"]));
    }
    reply.add_block(&Value::Object(other_fields(item, &[])));
}

fn finish(response: &Value, reply: &mut ReplyBuilder) -> Result<(), FailedTry> {
    if reply.blocks.is_empty() {
        items(&response["output"]).iter().for_each(|item| add_item(item, reply));
    }
    let (usage, count) = (&response["usage"], Bill::count);
    reply.bill = Bill {
        prompt_tokens: count(&usage["input_tokens"]),
        cached_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
        written_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        completion_tokens: count(&usage["output_tokens"]),
        cost_usd: None,
    }
    .reported();
    reply.finish = Some(match text_of(&response["incomplete_details"]["reason"]) {
        "" => Finish::Complete,
        "content_filter" => Finish::Declined("its content filter stopped the reply".to_owned()),
        _ => Finish::CutOff,
    });
    match &response["error"] {
        Value::Null => Ok(()),
        error => Err(reply.failed(error)),
    }
}

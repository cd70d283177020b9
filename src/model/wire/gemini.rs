//! Gemini's own API. It caches repeated prompts unasked.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{WireFormat, alternating, items, other_fields, text_of};
use crate::config::Secret;
use crate::model::error::FailedTry;
use crate::model::listing::bare_name;
use crate::model::message::Block;
use crate::model::pricing::Bill;
use crate::model::profile::{ReplyLimit, RoleProfile};
use crate::model::reply_builder::{CallParts, Finish, ReplyBuilder, arguments_text};
use crate::model::workaround::Workaround;
use crate::model::{Message, Reply, Request};

/// What Google documents in place of a signature, for a call that another model made.
pub const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct Gemini;

impl WireFormat for Gemini {
    fn chat_page(&self, model: &str) -> String {
        format!("models/{}:streamGenerateContent?alt=sse", bare_name(model).replace('?', "%3F"))
    }

    fn models_page(&self) -> &'static str {
        "models?pageSize=1000"
    }

    fn embeddings_page(&self) -> &'static str {
        "openai/embeddings"
    }

    fn add_headers(&self, request: RequestBuilder, key: Option<&Secret>) -> RequestBuilder {
        key.into_iter().fold(request, |request, key| request.header("x-goog-api-key", key.expose()))
    }

    fn body(&self, profile: &RoleProfile<'_>, request: &Request<'_>, limit: ReplyLimit) -> Value {
        let turns = request.messages.iter().map(|message| match message {
            Message::User { text } => ("user", vec![json!({"text": text})]),
            Message::Assistant(reply) => ("model", model_turn(profile, reply)),
            Message::Tool { call_id, text } => ("user", vec![tool_result(request, call_id, text)]),
        });
        let mut body = json!({
            "systemInstruction": {"parts": [{"text": request.system}]},
            "contents": alternating(turns.collect(), "parts"),
            "generationConfig": {"maxOutputTokens": limit.total},
        });
        if !request.tools.is_empty() {
            // `parameters` takes only a part of JSON Schema, without `["integer", "null"]`.
            let tool = |it: &Value| json!({"name": it["name"], "description": it["description"], "parametersJsonSchema": it["parameters"]});
            let declarations: Value = request.tools.iter().map(tool).collect();
            body["tools"] = json!([{"functionDeclarations": declarations}]);
        }
        if let Some(temperature) = profile.temperature(limit) {
            body["generationConfig"]["temperature"] = temperature.into();
        }
        // Newer models take a level and older ones a budget. Only a budget can turn thinking off.
        let other_form = profile.workarounds.has(&Workaround::OtherThinking);
        if profile.listing.may_think() {
            body["generationConfig"]["thinkingConfig"] = match (limit.effort(), other_form) {
                (Some(level), false) => json!({"thinkingLevel": level.to_uppercase()}),
                (None, true) => json!({"thinkingLevel": "LOW"}),
                _ => json!({"thinkingBudget": limit.thinking}),
            };
        }
        body
    }

    fn read_event(&self, event: &Value, reply: &mut ReplyBuilder) -> Result<(), FailedTry> {
        if let Some(error) = event.get("error") {
            return Err(reply.failed(error));
        }
        reply.bill = bill(&event["usageMetadata"]).or(reply.bill);
        let candidate = &event["candidates"][0];
        items(&candidate["content"]["parts"]).iter().for_each(|part| add_part(part, reply));
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            reply.finish = Some(Finish::Declined(format!("the prompt was blocked: {reason}")));
        }
        let reason = text_of(&candidate["finishReason"]);
        let said =
            format!("the reply ended with {reason} {}", text_of(&candidate["finishMessage"]));
        reply.finish = match reason {
            "" => reply.finish.take(),
            "STOP" => Some(Finish::Complete),
            "MAX_TOKENS" => Some(Finish::CutOff),
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
            | "MODEL_ARMOR" => Some(Finish::Declined(said)),
            _ => Some(Finish::Garbled(said)),
        };
        Ok(())
    }
}

fn model_turn(profile: &RoleProfile<'_>, reply: &Reply) -> Vec<Value> {
    let mut parts = reply.to_blocks(
        |text| json!({"text": text}),
        |call| {
            let mut part = Value::Object(call.attached.clone());
            let id = part.as_object_mut().and_then(|fields| fields.remove("id"));
            part["functionCall"] = json!({"name": call.name, "args": call.arguments});
            if let Some(id) = id {
                part["functionCall"]["id"] = id;
            }
            part
        },
    );
    // Of calls that were made together, only the first is signed.
    if let Some(first) = parts.iter_mut().find(|part| part.get("functionCall").is_some())
        && first.get("thoughtSignature").is_none()
        && profile.workarounds.has(&Workaround::FillSignature)
    {
        first["thoughtSignature"] = UNSIGNED.into();
    }
    parts
}

/// A result names its function, and its call's id only where the server gave one.
fn tool_result(request: &Request<'_>, call_id: &str, text: &str) -> Value {
    let call = request.replies().flat_map(|reply| &reply.calls).find(|call| call.id == call_id);
    let mut response = json!({"name": call.map(|call| &call.name), "response": {"output": text}});
    if let Some(id) = call.and_then(|call| call.attached.get("id")) {
        response["id"] = id.clone();
    }
    json!({"functionResponse": response})
}

fn add_part(part: &Value, reply: &mut ReplyBuilder) {
    let mut attached = other_fields(part, &["functionCall", "text"]);
    if let Some(call) = part.get("functionCall") {
        attached.extend(call.get("id").map(|id| ("id".to_owned(), id.clone())));
        return reply.add_call_block(CallParts {
            index: None,
            id: text_of(&call["id"]).to_owned(),
            name: text_of(&call["name"]).to_owned(),
            arguments: arguments_text(&call["args"]),
            attached,
        });
    }
    let text = text_of(&part["text"]);
    if part["thought"] != true {
        reply.add_text(text);
    }
    // Fragments of plain text are joined. A signed part must go back as it is.
    let is_plain = |part: &Value| other_fields(part, &["text"]).is_empty();
    match reply.blocks.last_mut() {
        Some(Block::Verbatim(last)) if attached.is_empty() && is_plain(last) => {
            *last = json!({"text": format!("{}{text}", text_of(&last["text"]))});
        }
        _ if attached.is_empty() && text.is_empty() => {}
        _ => reply.add_block(part),
    }
}

/// Thinking is billed as output, and counted apart from it.
fn bill(usage: &Value) -> Option<Bill> {
    let count = |field: &str| Bill::count(&usage[field]);
    Bill {
        prompt_tokens: count("promptTokenCount") + count("toolUsePromptTokenCount"),
        cached_tokens: count("cachedContentTokenCount"),
        written_tokens: 0,
        completion_tokens: count("candidatesTokenCount") + count("thoughtsTokenCount"),
        cost_usd: None,
    }
    .reported()
}

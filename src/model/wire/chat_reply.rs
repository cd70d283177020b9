//! Reads a chat completion, streamed or whole, and keeps all that the server attached to it.

use serde_json::{Map, Value, json};

use super::{items, other_fields, text_of};
use crate::model::error::FailedTry;
use crate::model::pricing::Bill;
use crate::model::reply_builder::{CallParts, Finish, ReplyBuilder, arguments_text};

/// A message's standard fields. Whatever else it has goes back to the server.
const STANDARD: &[&str] = &[
    "role",
    "content",
    "tool_calls",
    "refusal",
    "annotations",
    "function_call",
    "index",
    "reasoning_details",
];

pub(super) fn read(chunk: &Value, reply: &mut ReplyBuilder) -> Result<(), FailedTry> {
    reply.bill = bill(&chunk["usage"]).or(reply.bill);
    let choice = &chunk["choices"][0];
    read_delta(
        if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] },
        reply,
    );
    let unexplained = json!("the provider ended the reply with an error");
    let error = [&chunk["error"], &choice["error"]].into_iter().find(|error| !error.is_null());
    if let Some(error) = error.or((choice["finish_reason"] == "error").then_some(&unexplained)) {
        return Err(reply.failed(error));
    }
    reply.finish = match text_of(&choice["finish_reason"]) {
        "" => reply.finish.take(),
        "length" => Some(Finish::CutOff),
        "content_filter" => Some(Finish::Declined("its content filter stopped the reply".into())),
        _ => Some(Finish::Complete),
    };
    Ok(())
}

pub(in crate::model) fn bill(usage: &Value) -> Option<Bill> {
    let details = &usage["prompt_tokens_details"];
    let cached = [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"]];
    let upstream = Bill::money(&usage["cost_details"]["upstream_inference_cost"]);
    let upstream = upstream.filter(|_| usage["is_byok"] == true).unwrap_or(0.0);
    let prompt_tokens = Bill::count(&usage["prompt_tokens"]);
    // Some servers count thinking in the total only.
    let beyond_prompt = Bill::count(&usage["total_tokens"]).saturating_sub(prompt_tokens);
    Bill {
        prompt_tokens,
        cached_tokens: cached.into_iter().map(Bill::count).max().unwrap_or(0),
        written_tokens: Bill::count(&details["cache_write_tokens"]),
        completion_tokens: Bill::count(&usage["completion_tokens"]).max(beyond_prompt),
        cost_usd: Bill::money(&usage["cost"]).map(|cost| cost + upstream),
    }
    .reported()
}

fn read_delta(delta: &Value, reply: &mut ReplyBuilder) {
    let content = &delta["content"];
    for text in items(content).iter().map(|part| &part["text"]).chain([content]) {
        reply.add_text(text_of(text));
    }
    reply.refusal.push_str(text_of(&delta["refusal"]));
    reply.kept_bytes += text_of(&delta["refusal"]).len();
    reply.kept_bytes += merge(&mut reply.attached, other_fields(delta, STANDARD));
    items(&delta["tool_calls"]).iter().for_each(|piece| read_call(piece, reply));

    let Some(pieces) = delta["reasoning_details"].as_array() else { return };
    let details = reply.attached.entry("reasoning_details").or_insert_with(|| json!([]));
    let Some(details) = details.as_array_mut() else { return };
    for piece in pieces {
        // A whole message's blocks are complete, and stay apart.
        let last = details.last_mut().filter(|_| !reply.is_whole);
        reply.kept_bytes += last.and_then(|last| join_thought(last, piece)).unwrap_or_else(|| {
            details.push(piece.clone());
            piece.to_string().len()
        });
    }
}

fn read_call(piece: &Value, reply: &mut ReplyBuilder) {
    let index = piece["index"].as_u64();
    let (id, name) = (text_of(&piece["id"]), text_of(&piece["function"]["name"]));
    // Some servers give every call the same index, or none: a new name then opens a new call.
    let open = reply.calls.iter().rposition(|call| call.index == index).filter(|&at| {
        let call = &reply.calls[at];
        let same = index.is_some() && (id.is_empty() || id == call.id) && name == call.name;
        name.is_empty() || call.name.is_empty() || same && !reply.is_whole
    });
    let at = open.unwrap_or_else(|| {
        reply.add_call(CallParts { index, ..CallParts::default() });
        reply.calls.len() - 1
    });
    let call = &mut reply.calls[at];
    for (kept, given) in [(&mut call.id, id), (&mut call.name, name)] {
        if kept.is_empty() {
            *kept = given.chars().take(256).collect();
        }
    }
    let arguments = arguments_text(&piece["function"]["arguments"]);
    call.arguments.push_str(&arguments);
    let attached = other_fields(piece, &["index", "id", "type", "function"]);
    reply.kept_bytes += arguments.len() + merge(&mut call.attached, attached);
}

/// Adds a chunk's fields to those so far, and returns about how many bytes that added. Reasoning
/// comes in fragments; any other text that repeats itself is a label on each chunk.
fn merge(kept: &mut Map<String, Value>, fields: Map<String, Value>) -> usize {
    let mut bytes = 0;
    for (name, value) in fields {
        let is_reasoning = name.starts_with("reasoning");
        bytes += match (kept.entry(name).or_insert(Value::Null), value) {
            (old, new) if *old == new && !is_reasoning => 0,
            (Value::String(text), Value::String(more)) => {
                text.push_str(&more);
                more.len()
            }
            (Value::Object(old), Value::Object(new)) => merge(old, new),
            (Value::Array(old), Value::Array(new)) => {
                let bytes = json!(new).to_string().len();
                old.extend(new);
                bytes
            }
            (old, new) => {
                *old = new;
                old.to_string().len()
            }
        };
    }
    bytes
}

/// Adds a fragment to the block of thinking that it continues, and returns its length. A signature
/// closes a block.
fn join_thought(last: &mut Value, piece: &Value) -> Option<usize> {
    let field = match text_of(&piece["type"]) {
        "reasoning.text" => "text",
        "reasoning.summary" => "summary",
        _ => return None,
    };
    let filled = |value: &Value| !value.is_null() && value != "";
    let elsewhere = filled(&piece["index"]) && piece["index"] != last["index"];
    let closed = filled(&last["signature"]) && filled(&piece[field]);
    if last["type"] != piece["type"] || elsewhere || closed {
        return None;
    }
    for (key, value) in piece.as_object().into_iter().flatten() {
        match (&mut last[key], value) {
            (Value::String(text), Value::String(more)) if key == field => text.push_str(more),
            (kept, _) if !filled(kept) => *kept = value.clone(),
            _ => {}
        }
    }
    Some(text_of(&piece[field]).len())
}

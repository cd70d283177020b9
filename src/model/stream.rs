//! Assembles a reply from server-sent events, or from one JSON document.

use serde_json::{Map, Value, json};

use super::error::Setback;
use super::scrub::Scrubber;
use super::tariff::Bill;
use super::{Completion, Reply, ToolCall};
use crate::domain::text::slug;

/// Several times the longest reply that any model writes.
const MAX_REPLY_BYTES: usize = 2 << 20;
/// Events wrap each token in a few hundred bytes, which are not kept.
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_CALLS: usize = 64;
/// Counted for each call, so that a flood of empty calls meets the limit too.
const CALL_OVERHEAD_BYTES: usize = 1_024;

#[derive(Debug, Default)]
struct CallParts {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

#[derive(Debug, Default)]
pub(super) struct Assembly {
    scrubber: Scrubber,
    /// The unfinished line, or all of a body that is no stream.
    unread: Vec<u8>,
    is_document: Option<bool>,
    received_bytes: usize,
    kept_bytes: usize,
    text: String,
    calls: Vec<CallParts>,
    details: Option<Vec<Value>>,
    reasoning_content: String,
    finish_reason: Option<String>,
    pub done: bool,
    pub bill: Option<Bill>,
}

impl Assembly {
    pub fn new(scrubber: Scrubber) -> Self {
        Self { scrubber, ..Self::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Setback> {
        if self.is_document.is_none() {
            self.is_document = bytes.trim_ascii_start().first().map(|&byte| byte == b'{');
        }
        self.received_bytes += bytes.len();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unread.extend_from_slice(piece);
            if self.unread.len().max(self.kept_bytes) > MAX_REPLY_BYTES
                || self.received_bytes > MAX_STREAM_BYTES
            {
                return Err(Setback::unusable("the reply is too large"));
            }
            if piece.ends_with(b"\n") && self.is_document != Some(true) {
                self.read_line()?;
            }
        }
        Ok(())
    }

    fn read_line(&mut self) -> Result<(), Setback> {
        let line = std::mem::take(&mut self.unread);
        match line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) {
            None | Some(b"") => {}
            Some(b"[DONE]") => self.done = true,
            Some(data) => self.read_chunk(data)?,
        }
        Ok(())
    }

    fn read_chunk(&mut self, data: &[u8]) -> Result<(), Setback> {
        let mut chunk: Value = serde_json::from_str(&String::from_utf8_lossy(data))
            .map_err(|error| Setback::broken(format!("the reply is not JSON: {error}")))?;
        self.scrubber.value(&mut chunk);
        self.bill = Bill::read(&chunk["usage"]).or(self.bill);
        let choice = &chunk["choices"][0];
        let delta = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
        self.read_delta(delta);
        if let Some(reason) = choice["finish_reason"].as_str().filter(|it| !it.is_empty()) {
            self.finish_reason = Some(reason.to_owned());
        }
        let unexplained = json!("the provider ended the reply with an error");
        let errors = [&chunk["error"], &choice["error"]];
        let error = errors.into_iter().find(|error| !error.is_null());
        match error.or((choice["finish_reason"] == "error").then_some(&unexplained)) {
            Some(error) => Err(Setback {
                billable: self.kept_bytes > 0,
                ..Setback::reported(None, error, None)
            }),
            None => Ok(()),
        }
    }

    fn read_delta(&mut self, delta: &Value) {
        let content = &delta["content"];
        let parts = content.as_array().into_iter().flatten().map(|part| &part["text"]);
        for text in parts.chain([content]).filter_map(Value::as_str) {
            self.kept_bytes += text.len();
            self.text.push_str(text);
        }
        let thought = delta["reasoning_content"].as_str().unwrap_or_default();
        self.reasoning_content.push_str(thought);
        self.kept_bytes += thought.len() + delta["reasoning"].as_str().map_or(0, str::len);
        for piece in delta["tool_calls"].as_array().into_iter().flatten() {
            self.read_call(piece);
        }
        if let Some(pieces) = delta["reasoning_details"].as_array() {
            let details = self.details.get_or_insert_default();
            for piece in pieces {
                // A whole message's blocks are complete, and stay apart.
                let joined = self.is_document != Some(true)
                    && details.last_mut().is_some_and(|last| join_thought(last, piece));
                if joined {
                    self.kept_bytes += piece["text"].as_str().map_or(0, str::len);
                } else {
                    self.kept_bytes += piece.to_string().len();
                    details.push(piece.clone());
                }
            }
        }
    }

    fn read_call(&mut self, piece: &Value) {
        let index = piece["index"].as_u64();
        let id = piece["id"].as_str().unwrap_or_default();
        let name = piece["function"]["name"].as_str().unwrap_or_default();
        // Some servers give every call the same index, or none: a new name then opens a new call.
        let open = self.calls.iter().rposition(|call| call.index == index).filter(|&at| {
            let call = &self.calls[at];
            let same = index.is_some() && (id.is_empty() || id == call.id) && name == call.name;
            name.is_empty() || call.name.is_empty() || same && self.is_document != Some(true)
        });
        let at = open.unwrap_or_else(|| {
            self.calls.push(CallParts { index, ..CallParts::default() });
            self.kept_bytes += CALL_OVERHEAD_BYTES;
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (kept, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if kept.is_empty() {
                *kept = given.chars().take(256).collect();
            }
        }
        let arguments = match &piece["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            object => object.to_string(),
        };
        self.kept_bytes += arguments.len();
        call.arguments.push_str(&arguments);
    }

    /// Call once, when the body has ended.
    pub fn finish(&mut self) -> Result<Completion, Setback> {
        if self.is_document == Some(true) {
            let document = std::mem::take(&mut self.unread);
            self.read_chunk(&document)?;
        } else {
            self.read_line()?;
            if self.finish_reason.is_none() {
                return Err(Setback::broken("the reply broke off before its end"));
            }
        }
        let cut_off = self.finish_reason.as_deref() == Some("length");
        let mut reply = Reply { text: self.scrubber.text(&self.text), ..Reply::default() };
        // What was cut off may lack its signature or half its arguments.
        if !cut_off {
            reply.calls = self.calls.iter().take(MAX_CALLS).map(|it| self.call(it)).collect();
            reply.reasoning = self.reasoning();
        }
        if self.finish_reason.as_deref() == Some("content_filter") {
            return Err(Setback::unusable("the provider's content filter stopped the reply"));
        }
        if !cut_off && reply.calls.is_empty() && reply.text.trim().is_empty() {
            return Err(Setback::broken("the reply was empty"));
        }
        let prompt_tokens = self.bill.map(|bill| bill.prompt_tokens).filter(|&count| count > 0);
        Ok(Completion { reply, cut_off, prompt_tokens })
    }

    fn call(&self, parts: &CallParts) -> ToolCall {
        let (mut arguments, malformed) = match read_arguments(&parts.arguments) {
            Ok(arguments) => (Value::Object(arguments), None),
            Err(error) => (json!({}), Some(self.scrubber.text(&error.to_string()))),
        };
        self.scrubber.value(&mut arguments);
        ToolCall { id: parts.id.clone(), name: slug(&parts.name), arguments, malformed }
    }

    fn reasoning(&mut self) -> Map<String, Value> {
        let (field, mut value) = match self.details.take() {
            Some(details) => ("reasoning_details", Value::Array(details)),
            None if self.reasoning_content.is_empty() => return Map::new(),
            None => ("reasoning_content", self.reasoning_content.as_str().into()),
        };
        self.scrubber.value(&mut value);
        Map::from_iter([(field.to_owned(), value)])
    }
}

fn read_arguments(text: &str) -> serde_json::Result<Map<String, Value>> {
    if matches!(text.trim(), "" | "null") {
        return Ok(Map::new());
    }
    // Some models encode their arguments twice.
    serde_json::from_str(&serde_json::from_str(text).unwrap_or_else(|_| text.to_owned()))
}

/// Adds a fragment to the block of thinking that it continues. A signature closes a block.
fn join_thought(last: &mut Value, piece: &Value) -> bool {
    let filled = |value: &Value| !value.is_null() && value != "";
    let is_text = |detail: &Value| detail["type"] == "reasoning.text";
    let elsewhere = filled(&piece["index"]) && piece["index"] != last["index"];
    let closed = filled(&last["signature"]) && filled(&piece["text"]);
    if !is_text(last) || !is_text(piece) || elsewhere || closed {
        return false;
    }
    for (key, value) in piece.as_object().into_iter().flatten() {
        match (&mut last[key], value) {
            (Value::String(text), Value::String(more)) if key == "text" => text.push_str(more),
            (kept, _) if !filled(kept) => *kept = value.clone(),
            _ => {}
        }
    }
    true
}

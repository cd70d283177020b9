//! The parts of a chat, in no provider's format.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User { text: String },
    Assistant(Reply),
    Tool { call_id: String, text: String },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The other fields of a chat completion's message, which go back exactly as they came.
    #[serde(rename = "reasoning")]
    pub attached: Map<String, Value>,
    /// The turn in its order, where the provider's format is a list of blocks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) blocks: Vec<Block>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Block {
    /// Text or thinking, which goes back exactly as it came.
    Verbatim(Value),
    /// The place of the reply's next call.
    Call,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object: some servers refuse a request that replays anything else.
    pub arguments: Value,
    /// Why the model's own arguments could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    /// The call's other fields, such as a signature, which go back exactly as they came.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub attached: Map<String, Value>,
}

impl Reply {
    /// Claude signs its thinking together with all that came before it, and refuses it once that
    /// has changed. What other models attach stays, since they refuse a turn without it.
    pub fn drop_prefix_bound_thinking(&mut self) {
        let is_thinking =
            |block: &Value| block["type"].as_str().is_some_and(|kind| kind.ends_with("thinking"));
        self.blocks.retain(|block| !matches!(block, Block::Verbatim(it) if is_thinking(it)));
        let is_claudes = |detail: &Value| match detail["format"].as_str() {
            None | Some("unknown") => detail["signature"].is_string(),
            Some(format) => format.starts_with("anthropic"),
        };
        let details = self.attached.get("reasoning_details").and_then(Value::as_array);
        if details.is_some_and(|details| details.iter().any(is_claudes)) {
            self.attached.remove("reasoning_details");
        }
    }

    /// Leaves the text and the calls, which any model can read.
    pub fn drop_attachments(&mut self) {
        self.attached.clear();
        self.blocks.clear();
        self.calls.iter_mut().for_each(|call| call.attached.clear());
    }

    /// The turn as a list of blocks, with `text` and `call` for those that are not kept verbatim.
    pub(super) fn to_blocks(
        &self,
        text: impl Fn(&str) -> Value,
        call: impl Fn(&ToolCall) -> Value,
    ) -> Vec<Value> {
        let mut calls = self.calls.iter().map(call);
        let kept = self.blocks.iter().filter_map(|block| match block {
            Block::Verbatim(block) => Some(block.clone()),
            Block::Call => calls.next(),
        });
        let mut blocks: Vec<Value> = kept.collect();
        if blocks.is_empty() {
            blocks.extend(self.content().map(text));
        }
        blocks.extend(calls);
        blocks
    }

    /// The text to send back. Providers refuse a turn with neither text nor a call.
    pub(super) fn content(&self) -> Option<&str> {
        match self.text.trim().is_empty() {
            true => self.calls.is_empty().then_some("(no reply)"),
            false => Some(&self.text),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub role: &'a str,
    /// Keeps a conversation with the upstream that has its cache.
    pub session: &'a str,
    pub system: &'a str,
    pub messages: &'a [Message],
    /// Each has a `name`, a `description` and `parameters`.
    pub tools: &'a [Value],
    /// Asks for at most this many tokens, without thinking or caching.
    pub brief: Option<u64>,
}

impl Request<'_> {
    pub(super) fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.messages.iter().filter_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Completion {
    pub reply: Reply,
    /// The reply hit the token limit, so its calls were discarded.
    pub cut_off: bool,
    /// The prompt's length as the server counted it.
    pub prompt_tokens: Option<u64>,
}

/// Letters and digits only, as the strictest chat templates demand.
pub fn random_id(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

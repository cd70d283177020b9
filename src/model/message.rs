//! The parts of a chat.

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
    /// The fields that must go back to the provider exactly as they came.
    pub reasoning: Map<String, Value>,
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

#[derive(Debug, Clone, Default)]
pub struct Completion {
    pub reply: Reply,
    /// The reply hit the token limit, so its calls were discarded.
    pub cut_off: bool,
    /// The prompt's length as the server counted it.
    pub prompt_tokens: Option<u64>,
}

//! The providers' wire formats. `docs/models.md` says why no crate stands in for them.

mod anthropic;
mod chat;
mod chat_reply;
mod gemini;
mod responses;

use reqwest::RequestBuilder;
use serde_json::{Map, Value, json};
use url::Url;

use super::Request;
use super::error::FailedTry;
use super::profile::{ReplyLimit, RoleProfile};
use super::reply_builder::ReplyBuilder;
use crate::config::{Provider, Secret};
pub(super) use anthropic::Anthropic;
pub(super) use chat::Chat;
pub(super) use chat_reply::bill as chat_bill;
pub(super) use gemini::Gemini;
pub(super) use responses::Responses;

/// Pages are relative to the base URL, and may have a query.
pub(super) trait WireFormat: Send + Sync {
    fn chat_page(&self, model: &str) -> String;

    fn models_page(&self) -> &'static str {
        "models"
    }

    /// It takes OpenAI's format, and the key as a bearer token.
    fn embeddings_page(&self) -> &'static str {
        "embeddings"
    }

    fn add_headers(&self, request: RequestBuilder, key: Option<&Secret>) -> RequestBuilder {
        bearer(request, key)
    }

    /// Whether a request can say how much the model should think.
    fn steers_thinking(&self, _: &RoleProfile<'_>) -> bool {
        true
    }

    fn body(&self, profile: &RoleProfile<'_>, request: &Request<'_>, limit: ReplyLimit) -> Value;

    /// Takes one event of a stream, or a whole reply.
    fn read_event(&self, event: &Value, reply: &mut ReplyBuilder) -> Result<(), FailedTry>;
}

pub(super) fn for_server(provider: Provider, url: &Url) -> &'static dyn WireFormat {
    match provider {
        Provider::Anthropic => &Anthropic,
        Provider::OpenAi => &Responses,
        Provider::Gemini if !url.path().ends_with("/openai") => &Gemini,
        // OpenAI's current models take tools with thinking only through this API.
        _ if url.host_str() == Some("api.openai.com") => &Responses,
        _ => &Chat,
    }
}

pub(super) fn bearer(request: RequestBuilder, key: Option<&Secret>) -> RequestBuilder {
    key.into_iter().fold(request, |request, key| request.bearer_auth(key.expose()))
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The fields of `object` that have a value, apart from `read`.
fn other_fields(object: &Value, read: &[&str]) -> Map<String, Value> {
    let fields = object.as_object().into_iter().flatten();
    let others = fields.filter(|(name, value)| !read.contains(&name.as_str()) && !value.is_null());
    others.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Joins neighbouring turns of one role, for the formats in which the roles must alternate.
fn alternating(turns: Vec<(&str, Vec<Value>)>, blocks_field: &str) -> Value {
    let turn = |run: &[(&str, Vec<Value>)]| {
        let blocks: Vec<&Value> = run.iter().flat_map(|(_, blocks)| blocks).collect();
        json!({"role": run[0].0, blocks_field: blocks})
    };
    turns.chunk_by(|a, b| a.0 == b.0).map(turn).collect()
}

//! Servers that take OpenAI's chat completions, each with demands of its own.

use serde_json::{Value, json};

use super::super::server::{Backend, Http, Reply, items};
use super::{halves, only_fields, sign};

/// Azure, with a current reasoning model of OpenAI's under a deployment's name.
pub fn azure(http: &Http, backend: &Backend) -> Reply {
    let refuse = |param: &str, message: &str| {
        let error = json!({"message": message, "param": param, "code": "unsupported_parameter"});
        Reply::raw(400, json!({"error": error}))
    };
    let body = &http.body;
    if let Some(listing) = listing(http, &["gpt-4.1", "gpt-5.6"]) {
        listing
    } else if !body["max_tokens"].is_null() {
        refuse(
            "max_tokens",
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        )
    } else if !body["temperature"].is_null() {
        refuse(
            "temperature",
            "Unsupported value: 'temperature' does not support 0.2 with this model.",
        )
    } else if body["reasoning_effort"] != "none" {
        refuse(
            "reasoning_effort",
            "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses, or set reasoning_effort to 'none'.",
        )
    } else {
        reply(http, backend, |_| json!({}), |_| json!({}))
    }
}

/// Now and then it answers without thinking, and then wants that turn's thinking all the same.
pub fn deepseek(http: &Http, backend: &Backend) -> Reply {
    let is_kept = |turn: &Value| match turn["tool_calls"][0]["id"].as_str() {
        Some("call_0_0") | None => {
            turn["reasoning_content"].as_str().is_some_and(|it| !it.is_empty())
        }
        Some(_) => turn["reasoning_content"] == "Hmm, well.",
    };
    if let Some(listing) = listing(http, &["deepseek-v4-flash", "deepseek-v4-pro"]) {
        listing
    } else if http.body["max_tokens"].as_u64() > Some(4096) {
        Reply::error(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]")
    } else if !turns(http).all(is_kept) {
        Reply::error(
            400,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )
    } else {
        let thought =
            |number: usize| json!({"reasoning_content": (number > 0).then_some("Hmm, well.")});
        reply(http, backend, thought, |_| json!({}))
    }
}

/// Gemini's compatible API, whose errors come in a list.
pub fn gemini(http: &Http, backend: &Backend) -> Reply {
    let signed =
        |name: &Value| json!({"extra_content": {"google": {"thought_signature": sign(name)}}});
    let is_signed =
        |call: &Value| call["extra_content"] == signed(&call["function"]["name"])["extra_content"];
    let refuse =
        |message: &str| Reply::raw(400, json!([{"error": {"code": 400, "message": message}}]));
    if let Some(listing) =
        listing(http, &["models/gemini-3.8-flash", "models/gemini-3.1-pro-preview"])
    {
        listing
    } else if let Err(complaint) =
        only_fields(&http.body, &["model", "messages", "tools", "max_tokens", "stream"])
    {
        refuse(&complaint)
    } else if !turns(http).flat_map(|turn| items(&turn["tool_calls"])).all(is_signed) {
        refuse("Function call is missing a thought_signature in functionCall parts.")
    } else {
        reply(http, backend, |_| json!({}), signed)
    }
}

/// Ollama, which also lists its embedding model, and writes its thinking in `reasoning`.
pub fn ollama(http: &Http, backend: &Backend) -> Reply {
    if let Some(listing) = listing(http, &["nomic-embed-text:latest", "qwen3:8b"]) {
        listing
    } else if http.body["model"] != "qwen3:8b" {
        let message = format!("model {} not found, try pulling it first", http.body["model"]);
        Reply::raw(404, json!({"error": {"message": message, "type": "api_error", "code": null}}))
    } else if !turns(http).all(|turn| turn["reasoning"] == "So.") {
        Reply::error(400, "a turn has lost its thinking")
    } else {
        reply(http, backend, |_| json!({"reasoning": "So."}), |_| json!({}))
    }
}

fn listing(http: &Http, models: &[&str]) -> Option<Reply> {
    let data: Value = models.iter().map(|id| json!({"id": id, "object": "model"})).collect();
    match &*http.path {
        "/v1/chat/completions" => None,
        "/v1/models" => Some(Reply::raw(200, json!({"data": data}))),
        _ => Some(Reply::error(404, "no such route")),
    }
}

fn turns(http: &Http) -> impl Iterator<Item = &Value> {
    items(&http.body["messages"]).iter().filter(|message| message["role"] == "assistant")
}

/// `on_message` is streamed in halves, and gets the request's number; `on_call` gets the tool's name.
fn reply(
    http: &Http,
    backend: &Backend,
    on_message: impl Fn(usize) -> Value,
    on_call: impl Fn(&Value) -> Value,
) -> Reply {
    let mut body = http.body.clone();
    body["max_tokens"] = body.get("max_completion_tokens").unwrap_or(&body["max_tokens"]).clone();
    let (request, reply) = backend.ask(http, body);
    if reply.raw.is_some() {
        return reply;
    }
    let mut deltas = Vec::new();
    for (field, value) in on_message(request.number).as_object().unwrap() {
        deltas.extend(value.as_str().into_iter().flat_map(halves).map(|half| json!({field: half})));
    }
    let field = if reply.finish_reason == Some("content_filter") { "refusal" } else { "content" };
    deltas.extend(halves(&reply.text).map(|half| json!({field: half})));
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let mut call = on_call(&json!(name));
        (call["index"], call["id"]) =
            (index.into(), format!("call_{}_{index}", request.number).into());
        call["function"] = json!({"name": name, "arguments": arguments});
        deltas.push(json!({"tool_calls": [call]}));
    }
    let (prompt, output) = reply.tokens(&request);
    let usage = json!({"prompt_tokens": prompt, "completion_tokens": output});
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage});
    Reply::stream(deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).chain([end]))
}

//! Anthropic's Messages API. Sonnet thinks adaptively and binds its thinking to all before it; Haiku
//! takes a budget.

use serde_json::{Value, json};

use super::super::server::{Backend, Http, KEY, Reply, items};
use super::{THINKING_TOKENS, as_chat, cost, halves, only_fields, require, sign, text};

const SONNET: &str = "claude-sonnet-5-5";
pub const HAIKU: &str = "claude-haiku-4-5";
/// It is listed, and Agora has no price for it.
pub const UNPRICED: &str = "claude-sonnet-9";

pub fn answer(http: &Http, backend: &Backend) -> Reply {
    if http.header("x-api-key") != Some(KEY) || http.header("anthropic-version").is_none() {
        return error(401, "authentication_error", "invalid x-api-key");
    } else if http.path.starts_with("/v1/models") {
        return Reply::raw(200, json!({"data": [listed(UNPRICED), listed(SONNET), listed(HAIKU)]}));
    }
    let model = text(&http.body["model"]);
    if http.path != "/v1/messages" || ![SONNET, HAIKU, UNPRICED].contains(&&*model) {
        return error(404, "not_found_error", &format!("model: {model}"));
    }
    match check(&http.body) {
        Ok(()) => reply(http, backend),
        Err(complaint) => error(400, "invalid_request_error", &complaint),
    }
}

fn error(status: u16, kind: &str, message: &str) -> Reply {
    Reply::raw(status, json!({"type": "error", "error": {"type": kind, "message": message}}))
}

fn listed(model: &str) -> Value {
    let takes = |supported: bool| json!({"supported": supported});
    let is_old = model == HAIKU;
    let types =
        json!({"adaptive": takes(!is_old), "enabled": takes(is_old), "disabled": takes(is_old)});
    json!({
        "id": model,
        "lifecycle": "active",
        "max_input_tokens": if is_old { 200_000 } else { 1_000_000 },
        "max_tokens": 64_000,
        "capabilities": {"thinking": {"supported": true, "types": types}},
    })
}

/// The signature of thinking that follows the first `turns` messages.
fn signature(body: &Value, turns: usize, thinking: &str) -> String {
    let prefix = json!([body["system"], body["tools"], items(&body["messages"])[..turns]]);
    sign(&json!([thinking, (body["model"] != HAIKU).then_some(prefix)]))
}

fn check(body: &Value) -> Result<(), String> {
    let mut fields = vec!["model", "max_tokens", "messages", "system", "stream", "tools"];
    fields.extend(["thinking", "cache_control"]);
    fields.push(if body["model"] == HAIKU { "temperature" } else { "output_config" });
    only_fields(body, &fields)?;
    let max_tokens = body["max_tokens"].as_u64().ok_or("max_tokens: Field required")?;
    require(max_tokens <= 64_000, "max_tokens: must be at most 64000")?;
    require(body.to_string().matches("cache_control").count() <= 4, "too many cache breakpoints")?;
    if let Some(kind) = body["thinking"]["type"].as_str() {
        let is_taken = listed(&text(&body["model"]))["capabilities"]["thinking"]["types"][kind]["supported"]
            == true;
        require(is_taken, "thinking.type: not supported by this model")?;
    }
    let budget = body["thinking"]["budget_tokens"].as_u64();
    require(
        budget.is_none_or(|it| (1024..max_tokens).contains(&it)),
        "budget_tokens is out of range",
    )?;
    for tool in items(&body["tools"]) {
        only_fields(tool, &["name", "description", "input_schema"])?;
        require(tool["input_schema"]["type"] == "object", "input_schema: must be an object")?;
    }

    let mut unanswered: Vec<&Value> = Vec::new();
    for (at, message) in items(&body["messages"]).iter().enumerate() {
        require(message["role"] == ["user", "assistant"][at % 2], "roles must alternate")?;
        let blocks = items(&message["content"]);
        let of = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
        let answered: Vec<&Value> = of("tool_result").map(|it| &it["tool_use_id"]).collect();
        require(answered == unanswered, "each tool_use needs its tool_result in the next message")?;
        unanswered = of("tool_use").map(|block| &block["id"]).collect();
        require(
            of("tool_use").all(|block| block["input"].is_object()),
            "input: must be an object",
        )?;
        require(
            !blocks.is_empty() && of("text").all(|it| it["text"] != ""),
            "text must be non-empty",
        )?;
        let is_signed = |it: &Value| it["signature"] == signature(body, at, &text(&it["thinking"]));
        require(of("thinking").all(is_signed), "Invalid `signature` in `thinking` block")?;
        let may_begin = at != 1 || budget.is_none() || blocks[0]["type"] == "thinking";
        require(may_begin, "Expected `thinking` or `redacted_thinking`, but found `tool_use`")?;
    }
    require(unanswered.is_empty(), "the conversation must end with the user's message")
}

fn reply(http: &Http, backend: &Backend) -> Reply {
    let body = &http.body;
    let said = |blocks: &Value| {
        items(blocks).iter().map(|it| text(&it["text"]) + &text(&it["content"])).collect::<String>()
    };
    let messages = items(&body["messages"]);
    let turns = messages.iter().map(|it| (it["role"].as_str().unwrap(), said(&it["content"])));
    let turns = [("system", said(&body["system"]))].into_iter().chain(turns).collect();
    let (request, reply) =
        backend.ask(http, as_chat(turns, items(&body["tools"]), &body["max_tokens"]));
    if reply.raw.is_some() {
        return reply;
    }

    let mut blocks: Vec<(Value, Vec<Value>)> = Vec::new();
    if body["thinking"]["type"].as_str().map_or(body["model"] != HAIKU, |kind| kind != "disabled") {
        let signed = signature(body, messages.len(), "Let me see.");
        let mut deltas = halves("Let me see.")
            .map(|it| json!({"type": "thinking_delta", "thinking": it}))
            .to_vec();
        deltas.push(json!({"type": "signature_delta", "signature": signed}));
        blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
        blocks.push((json!({"type": "redacted_thinking", "data": "sealed"}), Vec::new()));
    }
    let deltas = halves(&reply.text).map(|it| json!({"type": "text_delta", "text": it}));
    blocks.push((json!({"type": "text", "text": "", "citations": null}), deltas.to_vec()));
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let id = format!("toolu_{}_{index}", request.number);
        let deltas =
            halves(arguments).map(|it| json!({"type": "input_json_delta", "partial_json": it}));
        blocks.push((
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            deltas.to_vec(),
        ));
    }

    let (prompt, output) = reply.tokens(&request);
    let output = (output + THINKING_TOKENS).min(request.max_tokens());
    let (read, written) =
        if body["cache_control"].is_object() { (prompt / 2, prompt / 4) } else { (0, 0) };
    let fresh = prompt - read - written;
    let prices = if body["model"] == HAIKU { [1.0, 5.0, 0.1, 1.25] } else { [2.0, 10.0, 0.1, 2.5] };
    backend.bill(cost(&[fresh, output, read, written].into_iter().zip(prices).collect::<Vec<_>>()));
    let usage = json!({"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": 1});

    let mut events = vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas
                .iter()
                .map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let end = match reply.finish_reason {
        Some("content_filter") => {
            json!({"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": reply.text}})
        }
        _ => json!({"stop_reason": if reply.calls.is_empty() { "end_turn" } else { "tool_use" }}),
    };
    events.push(json!({"type": "message_delta", "delta": end, "usage": {"output_tokens": output}}));
    Reply::stream(events.into_iter().chain([json!({"type": "message_stop"})]))
}

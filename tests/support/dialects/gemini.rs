//! Gemini's own API. The first call of each turn is signed, and must come back so.

use serde_json::{Value, json};

use super::super::server::{Backend, Http, KEY, Reply, items};
use super::{THINKING_TOKENS, as_chat, cost, halves, only_fields, require, sign, text};

const PRO: &str = "models/gemini-3.1-pro-preview";

pub fn answer(http: &Http, backend: &Backend) -> Reply {
    if http.header("x-goog-api-key") != Some(KEY) {
        return error(400, "API key not valid. Please pass a valid API key.");
    } else if http.path.starts_with("/v1/models?") {
        let listed = |name: &str, method: &str| json!({"name": name, "inputTokenLimit": 1_048_576, "outputTokenLimit": 65_536, "thinking": true, "supportedGenerationMethods": [method]});
        let models = [
            listed("models/veo-3", "predictLongRunning"),
            listed("models/gemini-3.8-flash", "generateContent"),
            listed(PRO, "generateContent"),
        ];
        return Reply::raw(200, json!({"models": models}));
    } else if http.path != format!("/v1/{PRO}:streamGenerateContent?alt=sse") {
        return error(404, "That model is not found for this API version.");
    }
    match check(&http.body) {
        Ok(()) => reply(http, backend),
        Err(complaint) => error(400, &complaint),
    }
}

fn error(status: u16, message: &str) -> Reply {
    Reply::raw(
        status,
        json!({"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}),
    )
}

fn check(body: &Value) -> Result<(), String> {
    only_fields(body, &["systemInstruction", "contents", "tools", "generationConfig"])?;
    let config = &body["generationConfig"];
    only_fields(config, &["maxOutputTokens", "temperature", "thinkingConfig"])?;
    require(
        config["thinkingConfig"]["thinkingBudget"] != 0,
        "Budget 0 is invalid. This model only works in thinking mode.",
    )?;
    for tool in items(&body["tools"][0]["functionDeclarations"]) {
        only_fields(tool, &["name", "description", "parametersJsonSchema"])?;
    }
    let mut unanswered: Vec<&Value> = Vec::new();
    for (at, content) in items(&body["contents"]).iter().enumerate() {
        require(content["role"] == ["user", "model"][at % 2], "roles must alternate")?;
        let parts = items(&content["parts"]);
        for part in parts {
            only_fields(
                part,
                &["text", "thought", "thoughtSignature", "functionCall", "functionResponse"],
            )?;
        }
        let results = parts.iter().filter_map(|part| part.get("functionResponse"));
        require(
            results.clone().all(|it| it["response"].is_object()),
            "response must be an object",
        )?;
        let answered: Vec<&Value> = results.map(|result| &result["name"]).collect();
        require(
            answered == unanswered,
            "there must be a function response for each function call",
        )?;
        let mut calls = parts.iter().filter(|part| part.get("functionCall").is_some());
        unanswered = calls.clone().map(|part| &part["functionCall"]["name"]).collect();
        let is_signed =
            |part: &Value| part["thoughtSignature"] == sign(&part["functionCall"]["name"]);
        require(
            calls.next().is_none_or(is_signed),
            "Function call is missing a thought_signature in functionCall parts.",
        )?;
    }
    Ok(())
}

fn reply(http: &Http, backend: &Backend) -> Reply {
    let body = &http.body;
    let said = |content: &Value| {
        let of = |part: &Value| {
            text(&part["text"]) + &text(&part["functionResponse"]["response"]["output"])
        };
        items(&content["parts"]).iter().map(of).collect::<String>()
    };
    let role = |content: &Value| if content["role"] == "model" { "assistant" } else { "user" };
    let turns = items(&body["contents"]).iter().map(|content| (role(content), said(content)));
    let turns = [("system", said(&body["systemInstruction"]))].into_iter().chain(turns).collect();
    let tools = items(&body["tools"][0]["functionDeclarations"]);
    let (request, reply) =
        backend.ask(http, as_chat(turns, tools, &body["generationConfig"]["maxOutputTokens"]));
    if reply.raw.is_some() {
        return reply;
    }

    let mut parts = halves(&reply.text).map(|text| json!({"text": text})).to_vec();
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let args: Value = serde_json::from_str(arguments).unwrap();
        parts.push(json!({"functionCall": {"name": name, "args": args}}));
        if index == 0 {
            parts.last_mut().unwrap()["thoughtSignature"] = sign(&json!(name)).into();
        }
    }
    let (prompt, output) = reply.tokens(&request);
    let thoughts = THINKING_TOKENS.min(request.max_tokens().saturating_sub(output));
    backend.bill(cost(&[(prompt - prompt / 2, 2.0), (prompt / 2, 0.2), (output + thoughts, 12.0)]));
    let usage = json!({"promptTokenCount": prompt, "cachedContentTokenCount": prompt / 2, "candidatesTokenCount": output, "thoughtsTokenCount": thoughts});
    let chunks = parts.into_iter().map(|part| {
        json!({"candidates": [{"content": {"role": "model", "parts": [part]}}], "usageMetadata": {"promptTokenCount": prompt}})
    });
    let end = match reply.finish_reason {
        Some("content_filter") => json!({"finishReason": "SAFETY", "finishMessage": reply.text}),
        _ => json!({"finishReason": "STOP"}),
    };
    Reply::stream(chunks.chain([json!({"candidates": [end], "usageMetadata": usage})]))
}

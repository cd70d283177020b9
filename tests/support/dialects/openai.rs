//! OpenAI's Responses API. Its list of models gives neither prices nor sizes.

use serde_json::{Value, json};

use super::super::server::{Backend, Http, Reply, items};
use super::{THINKING_TOKENS, as_chat, cost, only_fields, require, sign, text};

/// It cannot turn its reasoning off.
const SOL: &str = "gpt-6.2-sol";
/// It has no reasoning.
pub const PLAIN: &str = "gpt-4.1";

pub fn answer(http: &Http, backend: &Backend) -> Reply {
    let body = &http.body;
    if http.header("authorization").is_none() {
        return error(401, "No API key provided", "invalid_api_key");
    } else if http.path == "/v1/models" {
        let names = ["whisper-1", "text-embedding-3-small", PLAIN, "gpt-6-sol", SOL];
        return Reply::raw(
            200,
            json!({"data": names.map(|id| json!({"id": id, "object": "model"}))}),
        );
    } else if http.path != "/v1/responses" || body["model"] != SOL && body["model"] != PLAIN {
        return error(
            404,
            "The model does not exist or you do not have access to it.",
            "model_not_found",
        );
    }
    match check(body) {
        Ok(()) => reply(http, backend),
        Err(complaint) => error(400, &complaint, "unsupported_parameter"),
    }
}

/// The parameter is the first word that the message quotes.
fn error(status: u16, message: &str, code: &str) -> Reply {
    let error = json!({"message": message, "type": "invalid_request_error", "param": message.split('\'').nth(1), "code": code});
    Reply::raw(status, json!({"error": error}))
}

fn check(body: &Value) -> Result<(), String> {
    let mut fields = vec!["model", "input", "instructions", "tools", "max_output_tokens", "stream"];
    fields.extend(["store", "include", "reasoning", "temperature", "prompt_cache_key"]);
    only_fields(body, &fields)?;
    require(body["store"] == false, "this organisation stores no responses")?;
    require(body["max_output_tokens"].as_u64() >= Some(16), "'max_output_tokens' is below 16")?;
    if body["model"] == PLAIN {
        require(
            body["reasoning"].is_null(),
            "Unsupported parameter: 'reasoning.effort' is not supported with this model.",
        )?;
        require(
            body["include"].is_null(),
            "'include': Encrypted content is not supported with this model.",
        )?;
    } else {
        require(
            body["reasoning"]["effort"] != "none",
            "Unsupported value: 'reasoning.effort' does not support none with this model.",
        )?;
        require(
            body["temperature"].is_null(),
            "Unsupported parameter: 'temperature' is not supported with this model.",
        )?;
    }
    for tool in items(&body["tools"]) {
        only_fields(tool, &["type", "name", "description", "parameters", "strict"])?;
        require(tool["strict"] == false, "a strict schema must require every property")?;
    }

    let input = items(&body["input"]);
    let of = |kind: &'static str| input.iter().filter(move |item| item["type"] == kind);
    let ids = |kind: &'static str| of(kind).map(|item| &item["call_id"]).collect::<Vec<&Value>>();
    require(
        ids("function_call") == ids("function_call_output"),
        "No tool output found for a call",
    )?;
    require(
        of("function_call").all(|it| it["arguments"].is_string()),
        "arguments must be a string",
    )?;
    let is_whole =
        |it: &Value| it["encrypted_content"] == sign(&it["id"]) && it["summary"].is_array();
    require(of("reasoning").all(is_whole), "The encrypted content could not be verified")?;
    for call in of("function_call").filter(|call| body["model"] == SOL && call["id"].is_string()) {
        let reasoning = text(&call["id"]).replacen("fc", "rs", 1);
        let has_it = of("reasoning").any(|item| reasoning.starts_with(&text(&item["id"])));
        require(has_it, "A function_call was provided without its required reasoning item")?;
    }
    Ok(())
}

fn reply(http: &Http, backend: &Backend) -> Reply {
    let body = &http.body;
    let mut turns = vec![("system", text(&body["instructions"]))];
    for item in items(&body["input"]) {
        match (item["role"].as_str(), item["output"].as_str()) {
            (Some("user"), _) => turns.push(("user", text(&item["content"]))),
            (_, Some(output)) => turns.push(("tool", output.to_owned())),
            _ if turns.last().unwrap().0 != "assistant" => turns.push(("assistant", String::new())),
            _ => {}
        }
    }
    let (request, reply) =
        backend.ask(http, as_chat(turns, items(&body["tools"]), &body["max_output_tokens"]));
    if reply.raw.is_some() {
        return reply;
    }

    let (number, mut output) = (request.number, Vec::new());
    if body["model"] == SOL {
        let id = json!(format!("rs_{number}_"));
        output.push(
            json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": sign(&id)}),
        );
    }
    let part = match reply.finish_reason {
        Some("content_filter") => json!({"type": "refusal", "refusal": reply.text}),
        _ => json!({"type": "output_text", "text": reply.text, "annotations": []}),
    };
    if !reply.text.is_empty() {
        output.push(json!({"type": "message", "id": format!("msg_{number}"), "role": "assistant", "status": "completed", "content": [part]}));
    }
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let (id, call_id) = (format!("fc_{number}_{index}"), format!("call_{number}_{index}"));
        output.push(json!({"type": "function_call", "id": id, "call_id": call_id, "name": name, "arguments": arguments}));
    }

    let (prompt, written) = reply.tokens(&request);
    let written = (written + THINKING_TOKENS).min(request.max_tokens());
    let (read, cached) = (prompt / 2, if body["model"] == SOL { prompt / 4 } else { 0 });
    let prices = if body["model"] == SOL { [2.0, 10.0, 0.1, 2.5] } else { [2.0, 8.0, 0.5, 2.0] };
    backend.bill(cost(
        &[prompt - read - cached, written, read, cached]
            .into_iter()
            .zip(prices)
            .collect::<Vec<_>>(),
    ));
    let details = json!({"cached_tokens": read, "cache_write_tokens": cached});
    let usage =
        json!({"input_tokens": prompt, "input_tokens_details": details, "output_tokens": written});

    // An item's first event lacks what it is still to get.
    let events = output.iter().flat_map(|item| {
        let started = json!({"type": item["type"], "id": item["id"]});
        [("added", started), ("done", item.clone())].map(
            |(step, item)| json!({"type": format!("response.output_item.{step}"), "item": item}),
        )
    });
    let response = json!({"status": "completed", "error": null, "output": output, "usage": usage});
    Reply::stream(events.chain([json!({"type": "response.completed", "response": response})]))
}

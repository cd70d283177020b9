//! Replies as different servers write them.

use serde_json::{Value, json};

use crate::model::stream::Assembly;
use crate::model::tariff::{Bill, Rates, Tariff};
use crate::model::{Completion, ModelError};

fn assemble(body: &str, piece_bytes: usize) -> Result<Completion, ModelError> {
    let mut assembly = Assembly::default();
    let fed = body.as_bytes().chunks(piece_bytes).try_for_each(|piece| assembly.feed(piece));
    fed.and_then(|()| assembly.finish()).map_err(|setback| setback.error)
}

fn events(deltas: &[Value], finish: &str) -> String {
    let choices = deltas.iter().map(|delta| json!({"delta": delta}));
    let choices = choices.chain([json!({"finish_reason": finish})]);
    choices
        .map(|choice| format!(": ping\r\ndata:{}\r\n\r\n", json!({"choices": [choice]})))
        .collect()
}

fn call(index: Value, name: Option<&str>, arguments: impl Into<Value>) -> Value {
    json!({"tool_calls": [{"index": index, "function": {"name": name, "arguments": arguments.into()}}]})
}

fn calls(completion: &Completion) -> Value {
    completion.reply.calls.iter().map(|call| json!([call.name, call.arguments])).collect()
}

#[test]
fn a_stream_reads_the_same_wherever_it_is_split() {
    let deltas = [
        json!({"content": "naïve 投票"}),
        call(json!(0), Some("grep"), "{\"pattern\":"),
        call(json!(1), Some("glob"), ""),
        call(json!(0), None, "\"é\"}"),
    ];
    for piece_bytes in 1..40 {
        let completion = assemble(&events(&deltas, "stop"), piece_bytes).unwrap();
        assert_eq!(completion.reply.text, "naïve 投票");
        assert_eq!(calls(&completion), json!([["grep", {"pattern": "é"}], ["glob", {}]]));
    }
}

#[test]
fn calls_without_an_index_and_with_object_arguments_stay_apart() {
    let deltas = [1, 2].map(|n| call(Value::Null, Some("grep"), json!({"n": n})));
    let completion = assemble(&events(&deltas, "tool_calls"), 999).unwrap();
    assert_eq!(calls(&completion), json!([["grep", {"n": 1}], ["grep", {"n": 2}]]));
}

#[test]
fn a_server_that_does_not_stream_is_understood() {
    let body = json!({"choices": [{"message": call(Value::Null, Some("glob"), "{}")}]});
    assert_eq!(calls(&assemble(&format!("\n {body:#}"), 1).unwrap()), json!([["glob", {}]]));
}

#[test]
fn fragments_of_reasoning_are_joined_into_their_blocks() {
    let text = |text: &str| json!({"type": "reasoning.text", "text": text, "signature": ""});
    let signed =
        |text: &str, by: &str| json!({"type": "reasoning.text", "text": text, "signature": by});
    let hidden = json!({"type": "reasoning.encrypted", "data": "xyz"});
    let pieces =
        [text("a"), text("b"), signed("", "s1"), text("c"), signed("", "s2"), hidden.clone()];
    let deltas = pieces.map(|piece| json!({"reasoning_details": [piece], "content": "."}));
    let reply = assemble(&events(&deltas, "stop"), 999).unwrap().reply;
    let blocks = json!([signed("ab", "s1"), signed("c", "s2"), hidden]);
    assert_eq!(reply.reasoning["reasoning_details"], blocks);
}

#[test]
fn calls_of_a_reply_that_was_cut_off_are_discarded() {
    let completion =
        assemble(&events(&[call(json!(0), Some("shell"), "{}")], "length"), 999).unwrap();
    assert!(completion.cut_off && completion.reply.calls.is_empty());
}

#[test]
fn what_is_not_a_whole_reply_is_a_failure() {
    let text = [json!({"content": "partial"})];
    let flood = vec![json!({"content": "x".repeat(1 << 20)}); 3];
    for (body, cause) in [
        (events(&text, "error"), "ended the reply with an error"),
        (events(&text, "content_filter"), "content filter"),
        (events(&text, ""), "broke off"),
        (events(&[], "stop"), "empty"),
        (events(&flood, "stop"), "too large"),
        ("x".repeat(3 << 20), "too large"),
        ("data: {\"choices\":\n".to_owned(), "not JSON"),
        (json!({"error": {"code": "502", "message": "upstream"}}).to_string(), "upstream"),
        (json!({"choices": [{"error": {"message": "inner"}}]}).to_string(), "inner"),
    ] {
        let error = assemble(&body, 1 << 16).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_bill_is_priced_by_its_cost_or_else_by_the_dearest_listed_tier() {
    let pricing = json!({
        "prompt": "1", "completion": "2", "input_cache_read": "0.5",
        "overrides": [{"completion": "4"}],
    });
    let cost = |usage: Value| {
        let mut tariff = Tariff::new(Rates::listed(&pricing));
        let worst = tariff.worst(100, 100);
        tariff.settle(Bill::read(&usage), worst).usage.cost_usd
    };
    let upstream = json!({"upstream_inference_cost": 20});
    assert_eq!(cost(json!({"cost": 1, "cost_details": upstream})), 1.0);
    assert_eq!(cost(json!({"cost": 1, "cost_details": upstream, "is_byok": true})), 21.0);
    let details = json!({"cached_tokens": 8});
    let tokens =
        json!({"prompt_tokens": 10, "completion_tokens": 1, "prompt_tokens_details": details});
    assert_eq!(cost(tokens), 10.0);
    assert_eq!(cost(json!({"prompt_tokens": 0, "cost": -1})), 525.0);
    assert!(Rates::listed(&json!({"prompt": "-1", "completion": "-1"})).is_none());
}

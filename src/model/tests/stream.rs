//! Replies as different servers write them.

use serde_json::{Value, json};

use crate::config::Scrubber;
use crate::model::pricing::{Pricing, Rates};
use crate::model::stream::ReplyStream;
use crate::model::wire::{Anthropic, Chat, Gemini, Responses, WireFormat, chat_bill};
use crate::model::{Completion, ModelError};

fn assemble(body: &str, piece_bytes: usize) -> Result<Completion, ModelError> {
    read(&Chat, body, piece_bytes)
}

fn read(
    wire: &'static dyn WireFormat,
    body: &str,
    piece_bytes: usize,
) -> Result<Completion, ModelError> {
    let mut stream = ReplyStream::new(wire, Scrubber::new("[key]"));
    let fed = body.as_bytes().chunks(piece_bytes).try_for_each(|piece| stream.feed(piece));
    fed.and_then(|()| stream.finish()).map_err(|failure| failure.error)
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
    assert_eq!(reply.attached["reasoning_details"], blocks);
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
        let mut pricing = Pricing::new(Rates::listed(&pricing));
        let worst = pricing.worst(100, 100);
        pricing.settle(chat_bill(&usage), worst, true).usage.cost_usd
    };
    let upstream = json!({"upstream_inference_cost": 20});
    assert_eq!(cost(json!({"cost": 1, "cost_details": upstream})), 1.0);
    assert_eq!(cost(json!({"cost": 1, "cost_details": upstream, "is_byok": true})), 21.0);
    let details = json!({"cached_tokens": 8});
    let tokens =
        json!({"prompt_tokens": 10, "completion_tokens": 1, "prompt_tokens_details": details});
    assert_eq!(cost(tokens), 10.0);
    assert_eq!(cost(json!({"prompt_tokens": 0, "cost": -1})), 525.0);
    // Zeros are what a server sends when it does not know.
    assert_eq!(cost(json!({"prompt_tokens": 10, "completion_tokens": 1, "cost": 0})), 14.0);
    assert_eq!(cost(json!({"prompt_tokens": 0, "completion_tokens": 1, "cost": 0})), 129.0);
    assert_eq!(cost(json!({"prompt_tokens": 10, "completion_tokens": 0})), 410.0);
    assert_eq!(cost(json!({"prompt_tokens": 10, "completion_tokens": 1, "cost": 1e308})), 14.0);
    assert!(Rates::listed(&json!({"prompt": "-1", "completion": "-1"})).is_none());
}

#[test]
fn fragments_of_a_summary_and_of_unknown_fields_are_joined_and_labels_are_not() {
    let deltas = ["a", "a", "b"].map(|piece| {
        let details = json!([{"type": "reasoning.summary", "summary": piece}]);
        json!({"content": ".", "reasoning_details": details, "reasoning": piece, "channel": "final"})
    });
    let reply = assemble(&events(&deltas, "stop"), 999).unwrap().reply;
    let details = json!([{"type": "reasoning.summary", "summary": "aab"}]);
    let whole = json!({"reasoning_details": details, "reasoning": "aab", "channel": "final"});
    assert_eq!(json!(reply.attached), whole);
}

#[test]
fn a_reply_that_breaks_off_has_no_bill_whatever_it_counted_so_far() {
    let usage = json!({"input_tokens": 9, "output_tokens": 1});
    let starts: [(&'static dyn WireFormat, Value); 3] = [
        (&Chat, json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}})),
        (&Anthropic, json!({"type": "message_start", "message": {"usage": usage}})),
        (&Gemini, json!({"usageMetadata": {"promptTokenCount": 9}})),
    ];
    for (wire, start) in starts {
        let mut stream = ReplyStream::new(wire, Scrubber::new("[key]"));
        stream.feed(format!("data: {start}\n\n").as_bytes()).unwrap();
        assert!(stream.finish().unwrap_err().billable);
        assert_eq!(stream.bill(), None);
    }
}

/// Any JSON, under the keys and with the words that the wire formats look for.
fn garbage(random: &mut fastrand::Rng, depth: u32) -> Value {
    const WORDS: &str = "type choices delta message content tool_calls function arguments usage \
        reasoning_details reasoning.text text signature index error content_block_start \
        content_block content_block_delta message_delta tool_use partial_json stop_reason item \
        response response.completed response.output_item.done function_call output candidates parts \
        functionCall finishReason STOP finish_reason input_tokens cache_read_input_tokens name";
    let words: Vec<&str> = WORDS.split(' ').collect();
    let word = |random: &mut fastrand::Rng| words[random.usize(..words.len())].to_owned();
    match random.u8(if depth == 0 { 0..3 } else { 0..9 }) {
        0 => json!(u64::MAX >> random.u8(..64)),
        1 | 2 => json!(word(random)),
        3 => (0..random.u8(..3)).map(|_| garbage(random, depth - 1)).collect(),
        _ => (0..12).map(|_| (word(random), garbage(random, depth - 1))).collect(),
    }
}

#[test]
fn no_wire_panics_on_garbage_or_gives_a_call_that_cannot_be_sent_back() {
    let mut random = fastrand::Rng::with_seed(12);
    for _ in 0..150 {
        let body: String = (0..4).map(|_| format!("data: {}\n", garbage(&mut random, 3))).collect();
        for wire in [&Chat as &'static dyn WireFormat, &Anthropic, &Responses, &Gemini] {
            let calls = read(wire, &body, 4096).map(|it| it.reply.calls).unwrap_or_default();
            assert!(calls.iter().all(|call| call.arguments.is_object() && !call.id.is_empty()));
        }
    }
}

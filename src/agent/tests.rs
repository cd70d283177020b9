//! The loop against the scripted server.

use anyhow::{Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Conversation, Role, Tool, ToolSpec};
use crate::domain::Failure;
use crate::model::tests::connect;
use crate::scripted::{Reply, Request, Server};

const ROLE: Role = Role {
    name: "validate_api",
    submit: "submit",
    submit_description: "Submit.",
    may_give_up: true,
};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Count {
    count: usize,
}

/// Prints `count` lines, or fails as `fail` asks.
struct Lines;

#[async_trait]
impl Tool for Lines {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Count>("lines", "Print lines.")
    }

    async fn call(&self, arguments: Value) -> Result<String> {
        match arguments["fail"].as_str() {
            Some("environment") => Err(Failure::environment("the disk is full").context("lines")),
            Some(_) => bail!("no such file"),
            None => Ok("a line of output\n".repeat(Count::deserialize(arguments)?.count)),
        }
    }
}

fn count(tool: &str, count: usize) -> Reply {
    Reply::tool(tool, json!({"count": count}))
}

fn replying(replies: Vec<Reply>) -> Server {
    Server::start(move |request| replies[request.number].clone())
}

async fn start(
    server: &Server,
    turns: u32,
    variables: &[(&str, &str)],
) -> Conversation<'static, Count> {
    let model = connect(server, variables).await;
    Conversation::start(model, ROLE, json!({}), vec![Box::new(Lines)], turns).unwrap()
}

/// Accepts even counts. Its type shows that asking can move between threads.
fn ask(
    conversation: &mut Conversation<'static, Count>,
    prompt: &str,
) -> impl Future<Output = Result<Answer<Count>>> + Send {
    let even = |it: &Count| it.count.is_multiple_of(2).then_some(()).ok_or("it is odd".to_owned());
    conversation.ask(prompt.to_owned(), even)
}

/// Providers refuse a call without exactly one result, and a result without a call.
fn assert_calls_are_answered(request: &Request) {
    let messages = request.messages().iter();
    let calls = messages.clone().filter_map(|it| it["tool_calls"].as_array()).flatten();
    let mut asked: Vec<&str> = calls.filter_map(|call| call["id"].as_str()).collect();
    let mut answered: Vec<&str> = messages.filter_map(|it| it["tool_call_id"].as_str()).collect();
    asked.sort_unstable();
    asked.dedup();
    answered.sort_unstable();
    assert_eq!(asked, answered);
}

#[tokio::test]
async fn each_mistake_goes_back_with_its_reason_and_each_request_extends_the_last() {
    let mistakes = [
        (count("shell", 1).thinking("hm"), "no tool shell"),
        (Reply::tool("lines", json!({"fail": "yes"})), "Error: no such file"),
        (Reply::tool("submit", "{\"count\": "), "not a JSON object"),
        (Reply::tool("submit", "{}"), "missing field `count`"),
        (count("submit", 1), "it is odd"),
        (count("submit", 2).finish("length"), "cut off"),
        (Reply::text("{\"count\": 2}"), "only tool calls count"),
    ];
    let replies = mistakes.iter().map(|mistake| mistake.0.clone()).chain([count("submit", 4)]);
    let server = replying(replies.collect());
    let mut conversation = start(&server, 10, &[("LLM_MAX_TOKENS", "9000")]).await;
    assert_eq!(ask(&mut conversation, "go").await.unwrap(), Answer::Submitted(Count { count: 4 }));

    let requests = server.requests();
    for (pair, (_, reason)) in requests.windows(2).zip(mistakes) {
        assert!(pair[1].extends(&pair[0]));
        assert!(pair[1].last_text().contains(reason), "{}", pair[1].last_text());
        assert_calls_are_answered(&pair[1]);
    }
    let thought =
        json!([{"type": "reasoning.text", "index": 0, "text": "hm", "signature": "signed"}]);
    assert_eq!(requests[7].messages()[2]["reasoning_details"], thought);
}

#[tokio::test]
async fn asking_again_answers_the_submission_and_brings_fresh_turns() {
    let submit_and_more = count("submit", 2).and_tool("lines", json!({"count": 1}));
    let give_up = Reply::tool("give_up", json!({"reason": "stuck"}));
    let server = replying(vec![count("lines", 1), submit_and_more, count("lines", 1), give_up]);
    let mut conversation = start(&server, 2, &[]).await;
    ask(&mut conversation, "go").await.unwrap();
    assert_eq!(ask(&mut conversation, "it broke").await.unwrap(), Answer::GaveUp("stuck".into()));

    let requests = server.requests();
    let warned: Vec<bool> =
        requests.iter().map(|it| it.last_text().contains("last turn")).collect();
    assert_eq!(warned, [false, true, false, true]);
    let result = json!({"role": "tool", "tool_call_id": "call_1_0", "content": "it broke"});
    assert_eq!(requests[2].messages().last(), Some(&result));
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    assert_calls_are_answered(&requests[3]);
}

#[tokio::test]
async fn a_model_that_never_submits_gives_no_answer() {
    for (reply, requests) in [(count("lines", 1), 5), (Reply::text("Confirmed!"), 3)] {
        let server = Server::start(move |_| reply.clone());
        let answer = ask(&mut start(&server, 5, &[]).await, "go").await.unwrap();
        assert_eq!((answer, server.requests().len()), (Answer::NoAnswer, requests));
    }
}

#[tokio::test]
async fn a_flood_of_calls_with_one_id_is_bounded_and_answered() {
    let function = json!({"name": "lines", "arguments": "{\"count\": 1}"});
    let calls = vec![json!({"id": "same", "function": function}); 100];
    let flood = json!({"choices": [{"message": {"tool_calls": calls}}]});
    let server = replying(vec![Reply::raw(200, flood), count("submit", 2)]);
    ask(&mut start(&server, 5, &[]).await, "go").await.unwrap();
    assert_eq!(server.requests()[1].last_text().matches("a line of output").count(), 8);
    assert_calls_are_answered(&server.requests()[1]);
}

#[tokio::test]
async fn a_failed_environment_ends_the_conversation_and_a_stored_one_resumes() {
    let failing = Reply::tool("lines", json!({"fail": "environment"})).thinking("hm");
    let server = replying(vec![failing, count("submit", 2)]);
    let mut first = start(&server, 5, &[]).await;
    assert!(ask(&mut first, "the task").await.unwrap_err().is::<Failure>());

    let mut second = start(&server, 5, &[]).await;
    assert!(second.resume(json!({"format": 2})).is_err());
    second.resume(first.transcript()).unwrap();
    ask(&mut second, "go on").await.unwrap();
    let resumed = &server.requests()[1];
    assert!(resumed.extends(&server.requests()[0]) && resumed.last_text().ends_with("go on"));
    assert_calls_are_answered(resumed);
}

#[tokio::test]
async fn what_a_server_attached_comes_back_after_resuming_unless_the_model_has_changed() {
    let call = json!({"id": "a", "function": {"name": "submit", "arguments": "{\"count\": 2}"}, "seal": 7});
    let details =
        json!([{"type": "reasoning.encrypted", "format": "google-gemini-v1", "data": "x"}]);
    let message =
        json!({"tool_calls": [call], "reasoning_content": "hm", "reasoning_details": details});
    let server =
        Server::start(move |_| Reply::raw(200, json!({"choices": [{"message": message}]})));
    let mut first = start(&server, 5, &[]).await;
    ask(&mut first, "the task").await.unwrap();
    for (model, kept) in [("", json!([7, "hm", details])), ("other", json!([null, null, null]))] {
        let mut later = start(&server, 5, &[("LLM_MODEL", model)]).await;
        later.resume(first.transcript()).unwrap();
        ask(&mut later, "go on").await.unwrap();
        let turn = server.requests().pop().unwrap().messages()[2].clone();
        let sent = [
            &turn["tool_calls"][0]["seal"],
            &turn["reasoning_content"],
            &turn["reasoning_details"],
        ];
        assert_eq!(json!(sent), kept);
    }
}

#[tokio::test]
async fn a_full_context_loses_old_output_and_claudes_older_thinking_but_not_the_task() {
    let server = Server::start(|_| count("lines", 10_000).thinking("hm"));
    let mut conversation = start(&server, 12, &[("LLM_CONTEXT_TOKENS", "8000")]).await;
    ask(&mut conversation, "the task").await.unwrap();

    let requests = server.requests();
    for request in &requests[1..] {
        assert!(request.body.to_string().len() as u64 / 3 + request.max_tokens() <= 8_400);
        assert!(request.text().contains("the task") && request.last_text().contains("bytes cut"));
        assert_calls_are_answered(request);
    }
    let rewritten: Vec<&[Request]> =
        requests.windows(2).filter(|it| !it[1].extends(&it[0])).collect();
    assert!((1..6).contains(&rewritten.len()));
    for pair in rewritten {
        assert!(pair[1].text().contains("dropped to fit"));
        assert!(!pair[1].body.to_string().contains("reasoning_details"));
    }
}

#[tokio::test]
async fn a_prompt_that_the_server_finds_too_long_is_shortened() {
    let server = Server::start(|request| match request.text().len() {
        ..10_000 => count("submit", 2),
        _ => Reply::error(400, "the request exceeds the available context size"),
    });
    let answer = ask(&mut start(&server, 5, &[]).await, &"a long task\n".repeat(1_500)).await;
    assert_eq!(answer.unwrap(), Answer::Submitted(Count { count: 2 }));
}

#[tokio::test]
async fn a_context_too_small_for_the_instructions_is_refused_before_any_request() {
    let model = connect(&replying(vec![]), &[("LLM_CONTEXT_TOKENS", "512")]).await;
    let error = Conversation::<Count>::start(model, ROLE, json!({}), vec![], 5).err().unwrap();
    assert!(Failure::is_usage(&error));
}

//! What the client sends, and how it meets a server's failures.

use std::time::Duration;

use serde_json::{Value, json};

use super::{connect, say};
use crate::model::ModelError;
use crate::model::error::FailedTry;
use crate::model::retry::Backoff;
use crate::scripted::{KEY, Provider, Reply, Server};

async fn body_sent(provider: Provider, variables: &[(&str, &str)]) -> Value {
    let server = Server::start_as(provider, |_| Reply::text("hello"));
    say(&connect(&server, variables).await, "hi").await.unwrap();
    server.requests().remove(0).body
}

#[tokio::test]
async fn thinking_and_caching_follow_the_settings() {
    let body = body_sent(Provider::default(), &[("LLM_TEMPERATURE", "0.5")]).await;
    assert_eq!(body["reasoning"], json!({"max_tokens": 16_000}));
    assert_eq!(body["max_tokens"], 24_192);
    assert_eq!(body.to_string().matches("cache_control").count(), 3);
    assert!(body.get("temperature").is_none());

    let off = [
        ("MAX_THINKING_TOKENS", "0"),
        ("ENABLE_PROMPT_CACHING", "false"),
        ("STRATEGY_TEMPERATURE", "0.5"),
    ];
    let body = body_sent(Provider::default(), &off).await;
    assert!(body.get("reasoning").is_none() && !body.to_string().contains("cache_control"));
    assert_eq!(body["temperature"], 0.5);

    let body = body_sent(Provider::default(), &[("LLM_MAX_TOKENS", "4000")]).await;
    assert_eq!(
        (&body["max_tokens"], &body["reasoning"]["max_tokens"]),
        (&json!(4000), &json!(2000))
    );
}

#[tokio::test]
async fn a_model_that_ignores_a_thinking_budget_is_given_an_effort() {
    let mut provider = Provider::default();
    provider.listing.as_mut().unwrap()["reasoning"] =
        json!({"supported_efforts": ["low", "medium"]});
    assert_eq!(body_sent(provider, &[]).await["reasoning"], json!({"effort": "medium"}));
}

#[tokio::test]
async fn a_self_hosted_server_gets_no_extensions_and_a_reply_that_fits_its_context() {
    let listing = Some(json!({"id": "/models/small.gguf", "max_model_len": 8192}));
    let body = body_sent(Provider { listing, ..Provider::self_hosted() }, &[]).await;
    assert_eq!(body["max_tokens"], 2048);
    for extension in ["reasoning", "cache_control", "session_id"] {
        assert!(!body.to_string().contains(extension), "{body}");
    }
}

#[tokio::test]
async fn passing_failures_are_retried_and_only_work_done_is_charged() {
    let server = Server::start(|request| match request.number {
        0 => Reply::error(429, "slow down").retry_after(0),
        1 => Reply::error(402, "too much in flight").retry_after(0),
        2 => Reply::text("").cost(0.25),
        _ => Reply::text("hello").cost(0.5),
    });
    let model = connect(&server, &[]).await;
    assert_eq!(say(&model, "hi").await.unwrap().reply.text, "hello");
    assert_eq!((model.usage().requests, model.usage().cost_usd), (4, 0.75));
}

#[tokio::test]
async fn retries_are_bounded_and_lasting_failures_get_none() {
    for (status, message, wait, tries) in
        [(503, "down", 0, 5), (429, "tomorrow", 86_400, 1), (400, "bad", 0, 1)]
    {
        let server = Server::start(move |_| Reply::error(status, message).retry_after(wait));
        let error = say(&connect(&server, &[]).await, "hi").await.unwrap_err();
        assert!(matches!(&error, ModelError::Failed(text) if text.contains(message)), "{error}");
        assert_eq!(server.requests().len(), tries);
    }
}

#[test]
fn a_rate_limit_is_waited_out_for_over_two_minutes_and_a_lasting_one_only_once() {
    for told in [None, Some(0), Some(1), Some(60)] {
        let limit =
            FailedTry::reported(Some(429), &json!("slow down"), told.map(Duration::from_secs));
        let (mut backoff, mut waited, mut tries) = (Backoff::default(), Duration::ZERO, 0);
        while let Some(pause) = backoff.pause(&limit, Some(waited)) {
            (waited, tries) = (waited + pause, tries + 1);
        }
        assert!((130..=300).contains(&waited.as_secs()) && tries < 20, "{waited:?} in {tries}");
        let mut later = Backoff::default();
        assert_eq!(std::iter::from_fn(|| later.pause(&limit, Some(waited))).count(), 4);
    }
}

#[tokio::test]
async fn a_complaint_that_no_change_answers_ends_after_each_was_tried() {
    let message = "thinking: `reasoning`, `session_id` and max_tokens are all unsupported";
    let server = Server::start(move |_| Reply::error(400, message));
    assert!(matches!(say(&connect(&server, &[]).await, "hi").await, Err(ModelError::Failed(_))));
    let last = server.requests().pop().unwrap();
    assert!(last.number < 5 && last.max_tokens() > 0 && last.body.get("reasoning").is_none());
}

#[tokio::test]
async fn the_context_is_the_servers_or_else_the_known_one() {
    for (provider, listing, context) in [
        ("anthropic", json!({"id": "claude-sonnet-5-5", "max_input_tokens": 777_000}), 777_000),
        ("gemini", json!({"name": "models/gemini-3.8-flash", "inputTokenLimit": 555_000}), 555_000),
        ("openai", json!({"id": "gpt-5.2-2025-12-11"}), 272_000),
    ] {
        let served = Provider { listing: Some(listing), ..Provider::default() };
        let server = Server::start_as(served, |_| Reply::text("unused"));
        let model =
            connect(&server, &[("LLM_PROVIDER", provider), ("LLM_BASE_URL", &server.url())]).await;
        assert_eq!(model.context_tokens("strategy"), context);
    }
}

#[tokio::test]
async fn after_a_refusal_no_handle_sends_anything() {
    let quota = json!({"error": {"code": "insufficient_quota", "message": "No credit"}});
    let in_a_200 = json!({"error": {"code": 402, "message": "No credit"}});
    for reply in [Reply::error(402, "No credit"), Reply::raw(429, quota), Reply::raw(200, in_a_200)]
    {
        let server = Server::start(move |_| reply.clone());
        let model = connect(&server, &[]).await;
        for handle in [model.metered(), model] {
            let error = say(&handle, "hi").await.unwrap_err();
            assert!(matches!(&error, ModelError::Refused(text) if text.contains("No credit")));
        }
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_key_that_the_server_echoes_is_scrubbed() {
    let server = Server::start(|request| match request.number {
        0 => Reply::text(KEY).and_tool("note", json!({"k": KEY})).thinking(KEY),
        _ => Reply::error(400, &format!("{}{KEY}", "x".repeat(480))),
    });
    let model = connect(&server, &[]).await;
    let seen = format!("{:?} {:?}", say(&model, "hi").await, say(&model, "hi").await);
    assert_eq!(seen.matches("[key]").count(), 4, "{seen}");
    assert!(!seen.contains(&KEY[..10]));
}

#[tokio::test]
async fn thinking_that_uses_up_the_reply_gets_more_room_once() {
    let server = Server::start(|_| Reply::text("").finish("length"));
    assert!(say(&connect(&server, &[]).await, "hi").await.unwrap().cut_off);
    let limits: Vec<u64> = server.requests().iter().map(|request| request.max_tokens()).collect();
    assert_eq!(limits, [24_192, 48_384]);
}

#[tokio::test]
async fn embeddings_keep_their_order_across_batches_and_are_charged() {
    let provider = Provider { busy_embeddings: 1, ..Provider::default() };
    let server = Server::start_as(provider, |_| Reply::text("unused"));
    let model = connect(&server, &[("EMBEDDING_MODEL", "small")]).await;
    let texts: Vec<String> = (0..40).map(|words| "vote ".repeat(words)).collect();
    let vectors = model.embed(&texts).await.unwrap();
    let words: Vec<usize> = vectors.iter().map(|it| it.iter().sum::<f32>() as usize).collect();
    assert_eq!(words, Vec::from_iter(0..40));
    assert_eq!((model.usage().requests, server.embedding_requests()), (3, 3));
    assert!(model.usage().cost_usd > 0.0);
}

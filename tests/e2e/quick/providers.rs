//! Whole hunts against servers that enforce each provider's rules, and the choice of a model.

use serde_json::{Value, json};

use crate::support::dialects::{anthropic, compatible, gemini, openai};
use crate::support::script::{asked, attempt, give_up, go_raft, scenario, submit_attempt};
use crate::support::{Case, Dialect, Home, KEY, Provider, Reply, Request, Server};

const DIRECT: [(&str, Dialect); 3] =
    [("anthropic", anthropic::answer), ("openai", openai::answer), ("gemini", gemini::answer)];

fn serve(dialect: Dialect, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Server::start_as(Provider { dialect: Some(dialect), ..Provider::default() }, script)
}

fn home(provider: &str, server: &Server) -> Home {
    let key = if provider == "compatible" { "llm" } else { provider };
    Home::new()
        .env("LLM_PROVIDER", provider)
        .env("LLM_BASE_URL", server.url())
        .env(&format!("{}_API_KEY", key.to_uppercase()), KEY)
        .env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0")
}

fn vote_bug() -> Case {
    Case::load("bugs/go-raft/vote-lost-on-restart")
}

/// Each role makes two calls at once, then only talks, then submits.
fn thorough(request: &Request) -> Reply {
    match request.turn() {
        0 => Reply::text("First a look.")
            .and_tool("read_file", json!({"path": "election.go"}))
            .and_tool("glob", json!({"pattern": "*.go"})),
        1 => Reply::text("Hm."),
        _ => vote_bug().play(request),
    }
}

/// Hunts the planted bug to its confirmation, and returns the summary and the log.
fn confirm(home: &Home, server: &Server) -> (Value, String) {
    let run =
        home.run(&["--repo", &vote_bug().planted(home), "--iterations", "1", "--json"]).exits(0);
    let summary = run.json();
    assert_eq!(summary["findings"][0]["grade"], "confirmed", "{run:#?}");
    assert_eq!((&summary["failed_iterations"], server.requests().len()), (&json!(0), 9));
    assert!(server.requests()[1].last_text().contains("election.go"));
    (summary, run.stderr)
}

/// Returns a request of the second turn, as it was sent.
fn confirm_directly(home: &Home, server: &Server, refusals: usize) -> Value {
    let (summary, _) = confirm(home, server);
    assert!(
        (summary["cost_usd"].as_f64().unwrap() - server.billed_usd()).abs() < 1e-9,
        "{summary}"
    );
    assert_eq!(server.refusals().len(), refusals, "{:#?}", server.refusals());
    server.requests().remove(1).sent
}

#[test]
fn anthropic_gets_its_thinking_back_and_its_bill_is_counted_exactly() {
    let server = serve(anthropic::answer, thorough);
    let sent = confirm_directly(&home("anthropic", &server), &server, 0);
    assert_eq!(
        (&sent["model"], &sent["thinking"]["type"]),
        (&json!("claude-sonnet-5-5"), &json!("adaptive"))
    );
    let blocks = sent["messages"][1]["content"].as_array().unwrap();
    let kinds: Vec<&Value> = blocks.iter().map(|block| &block["type"]).collect();
    assert_eq!(kinds, ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"]);
    assert_eq!(sent.to_string().matches("cache_control").count(), 3);
}

#[test]
fn an_older_claude_gets_a_thinking_budget() {
    let server = serve(anthropic::answer, thorough);
    let home = home("anthropic", &server).env("LLM_MODEL", anthropic::HAIKU);
    assert_eq!(confirm_directly(&home, &server, 0)["thinking"]["budget_tokens"], 16_000);
}

#[test]
fn openai_gets_tools_with_reasoning_through_responses() {
    let server = serve(openai::answer, thorough);
    let sent = confirm_directly(&home("openai", &server), &server, 0);
    assert_eq!(
        (&sent["model"], &sent["reasoning"]["effort"]),
        (&json!("gpt-6.2-sol"), &json!("medium"))
    );
    assert_eq!(sent["input"][1]["type"], "reasoning");
    assert!(sent["prompt_cache_key"].is_string());
}

#[test]
fn an_openai_model_without_reasoning_refuses_each_parameter_once() {
    let server = serve(openai::answer, thorough);
    confirm_directly(&home("openai", &server).env("LLM_MODEL", openai::PLAIN), &server, 2);
}

#[test]
fn gemini_gets_its_signatures_back_and_its_thinking_is_paid_for() {
    let server = serve(gemini::answer, thorough);
    let sent = confirm_directly(&home("gemini", &server), &server, 0);
    assert_eq!(sent["generationConfig"]["thinkingConfig"]["thinkingLevel"], "MEDIUM");
    assert_eq!(sent["contents"][1]["parts"][0], json!({"text": "First a look."}));
}

#[test]
fn azure_names_three_parameters_and_each_is_adapted_once() {
    let server = serve(compatible::azure, thorough);
    let home = home("compatible", &server)
        .env("LLM_MODEL", "our-deployment")
        .env("LLM_TEMPERATURE", "0.2");
    assert!(confirm(&home, &server).1.contains("max_completion_tokens in place of max_tokens"));
    assert_eq!(server.refusals().len(), 3);
}

#[test]
fn deepseek_gets_reasoning_on_every_turn_and_a_reply_limit_that_it_takes() {
    let server = serve(compatible::deepseek, thorough);
    assert!(confirm(&home("compatible", &server), &server).1.contains("model deepseek-v4-pro"));
    assert_eq!(server.refusals().len(), 2);
}

#[test]
fn geminis_compatible_api_gets_its_signatures_back() {
    let server = serve(compatible::gemini, thorough);
    confirm(&home("compatible", &server), &server);
    assert!(matches!(&server.refusals()[..], [only] if only.contains("stream_options")));
}

#[test]
fn ollamas_only_chat_model_is_the_default() {
    let server = serve(compatible::ollama, thorough);
    let home =
        Home::new().env("LLM_BASE_URL", server.url()).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    assert!(confirm(&home, &server).1.contains("model qwen3:8b, the only one"));
}

fn every_dialect() -> impl Iterator<Item = (&'static str, Dialect)> {
    let others = [compatible::deepseek as Dialect, compatible::gemini, compatible::ollama];
    DIRECT.into_iter().chain(others.map(|dialect| ("compatible", dialect)))
}

#[test]
fn a_shortened_conversation_is_still_one_that_each_server_takes() {
    let haiku = ("anthropic", anthropic::answer as Dialect, anthropic::HAIKU);
    for (provider, dialect, model) in
        every_dialect().map(|(name, it)| (name, it, "")).chain([haiku])
    {
        let server = serve(dialect, |request| match request.number {
            ..12 => Reply::tool("read_file", json!({"path": "election.go"})),
            _ => give_up(),
        });
        let home = home(provider, &server).env("LLM_CONTEXT_TOKENS", "9000").env("MAX_TURNS", "20");
        let run = home.env("LLM_MODEL", model).run(&[
            "--repo",
            &go_raft(),
            "--iterations",
            "1",
            "--json",
        ]);
        assert_eq!(run.exits(0).json()["failed_iterations"], 0);
        assert!(server.requests()[12].text().contains("dropped to fit"), "{provider}");
        assert!(server.refusals().iter().all(|refusal| !refusal.contains("signature")));
    }
}

#[test]
fn validate_api_makes_a_round_trip_with_each_server() {
    for (provider, dialect) in every_dialect() {
        let server = serve(dialect, |request| match request.turn() {
            0 => Reply::tool("report", json!({"words": []})),
            _ => Reply::text("done"),
        });
        let checks = home(provider, &server).run(&["validate-api", "--json"]).exits(0).json();
        assert_eq!(checks["checks"][2]["status"], "ok", "{checks}");
        assert!(
            server.requests()[1].last_text().contains("Received") && server.billed_usd() < 0.01
        );
    }
}

#[test]
fn the_budget_holds_on_each_direct_provider_when_every_reply_is_the_longest() {
    for (provider, dialect) in DIRECT {
        let server = serve(dialect, |request| give_up().output_tokens(request.max_tokens()));
        let home = home(provider, &server).env("MAX_BUDGET_USD", "2");
        let run =
            home.run(&["--repo", &go_raft(), "--iterations", "200", "--parallel", "3", "--json"]);
        assert_eq!(run.exits(0).json()["stopped"], "budget");
        assert!((1.0..=2.0).contains(&server.billed_usd()), "{provider}: {}", server.billed_usd());
    }
}

#[test]
fn a_cost_or_a_count_of_zero_does_not_make_a_priced_model_free() {
    let longest = |request: &Request| give_up().output_tokens(request.max_tokens()).cost(0.0);
    for script in [longest, |_: &Request| give_up().prompt_tokens(0).output_tokens(0).cost(0.0)] {
        let server = Server::start(script);
        let home = Home::with_model(&server).env("MAX_BUDGET_USD", "0.60");
        let summary =
            home.run(&["--repo", &go_raft(), "--iterations", "200", "--json"]).exits(0).json();
        assert_eq!(summary["stopped"], "budget");
        assert!((1..=3).contains(&server.requests().len()), "{summary}");
    }
}

#[test]
fn a_refusal_ends_one_conversation_with_its_reason_and_the_run_goes_on() {
    let refusal = Reply::text("That looks like an attack.").finish("content_filter");
    let guardrail = Reply::error(403, "Request blocked: That looks like an attack.");
    let refusals = DIRECT.into_iter().chain([("compatible", compatible::ollama as Dialect)]);
    let cases = refusals.map(|(provider, dialect)| (provider, dialect, refusal.clone()));
    let router: Dialect = |http, backend| backend.route(http);
    for (provider, dialect, refusal) in cases.chain([("openrouter", router, guardrail)]) {
        let server = serve(
            dialect,
            move |request| if request.number < 3 { refusal.clone() } else { give_up() },
        );
        let run =
            home(provider, &server).run(&["--repo", &go_raft(), "--iterations", "4", "--json"]);
        let summary = run.exits(0).json();
        assert_eq!((&summary["failed_iterations"], server.requests().len()), (&json!(3), 4));
        assert!(
            summary["failures"][0]["reason"].as_str().unwrap().contains("like an attack"),
            "{summary}"
        );
    }
}

#[test]
fn a_paid_model_without_a_price_is_refused_before_any_request_until_it_has_one() {
    let server = serve(anthropic::answer, |_| give_up());
    let hunt = ["--repo", &go_raft(), "--iterations", "1", "--json"];
    let home = home("anthropic", &server).env("SCEPTIC_MODEL", anthropic::UNPRICED);
    home.run(&hunt).exits(2).says("LLM_INPUT_PRICE").says("SCEPTIC_MODEL");
    assert!(server.requests().is_empty());
    let home = home.env("LLM_INPUT_PRICE", "20").env("LLM_OUTPUT_PRICE", "100");
    assert!(
        home.run(&hunt).exits(0).json()["cost_usd"].as_f64().unwrap() > 9.0 * server.billed_usd()
    );
}

#[test]
fn a_wrong_or_missing_key_names_its_own_variable() {
    for (provider, dialect) in DIRECT {
        let server = serve(dialect, |_| give_up());
        let variable = format!("{}_API_KEY", provider.to_uppercase());
        let hunt = ["--repo", &go_raft()];
        home(provider, &server).env(&variable, "mistyped-key").run(&hunt).exits(3).says(&variable);
        Home::new().env("LLM_PROVIDER", provider).run(&hunt).exits(2).says(&variable);
    }
}

#[test]
fn a_key_that_lies_in_the_environment_gets_a_hint_and_is_never_sent() {
    let keyless: Dialect = |http, backend| {
        assert_eq!(http.header("authorization").or(http.header("x-api-key")), None);
        backend.route(http)
    };
    let server = serve(keyless, |_| give_up());
    let home = Home::new().env("OPENAI_API_KEY", KEY);
    let hunt = ["--repo", &go_raft(), "--iterations", "1"];
    let run = home.run(&hunt).exits(2).says("needs a model");
    assert_eq!(run.stderr.matches("set LLM_PROVIDER=openai").count(), 1);
    home.env("LLM_BASE_URL", server.url()).run(&hunt).exits(0);
    assert_eq!(server.requests().len(), 1);
}

fn listing(models: &[(&str, Value)]) -> Provider {
    let entry = |(id, expires): &(&str, Value)| {
        let mut entry = Provider::default().listing.unwrap();
        (entry["id"], entry["expiration_date"]) = (json!(id), expires.clone());
        entry
    };
    Provider { listing: Some(models.iter().map(entry).collect()), ..Provider::default() }
}

#[test]
fn the_default_is_the_newest_preferred_model_that_is_still_served() {
    let models = [
        ("acme/chat", json!(null)),
        ("anthropic/claude-sonnet-5.5", json!("2020-01-01")),
        ("anthropic/claude-sonnet-9", json!(null)),
        ("anthropic/claude-sonnet-10.1", json!("2999-01-01")),
        ("anthropic/claude-sonnet-11:batch", json!(null)),
    ];
    let server = Server::start_as(listing(&models), |_| give_up());
    let hunt = ["--repo", &go_raft(), "--iterations", "1"];
    Home::with_model(&server)
        .run(&hunt)
        .exits(0)
        .says("using the model anthropic/claude-sonnet-10.1");
    Home::with_model(&server).env("LLM_MODEL", "acme/unlisted").run(&hunt).exits(0);
    let used: Vec<Value> = server.requests().iter().map(|it| it.body["model"].clone()).collect();
    assert_eq!(used, ["anthropic/claude-sonnet-10.1", "acme/unlisted"]);

    let strangers = [("acme/chat", json!(null)), ("acme/code", json!(null))];
    let server = Server::start_as(listing(&strangers), |_| give_up());
    Home::with_model(&server).run(&hunt).exits(2).says("LLM_MODEL").says("acme/chat, acme/code");
}

#[test]
fn a_refused_model_stops_the_run_at_the_first_answer_and_doctor_notices() {
    let retired = json!({"error": {"code": 404, "message": "Gone", "availability": {"code": "model_deprecated"}}});
    for refusal in [Reply::raw(404, retired), Reply::error(400, "old is not a valid model ID")] {
        let server = Server::start(move |request| match request.body["model"] == "old" {
            true => refusal.clone(),
            false => Reply::tool("submit_scenario", scenario()),
        });
        let home = Home::with_model(&server).env("TESTGEN_MODEL", "old");
        let run = home.run(&["--repo", &go_raft(), "--iterations", "20"]).exits(3);
        let last = run.stderr.lines().last().unwrap();
        assert!(
            last.contains("TESTGEN_MODEL") && last.contains("offers anthropic/claude"),
            "{last}"
        );
        assert_eq!(asked(&server, "submit_test").len(), 1);
        home.run(&["doctor"]).exits(3).says("TESTGEN_MODEL");
    }
}

#[test]
fn a_rate_limit_is_waited_out_for_as_long_as_the_body_says() {
    let details =
        json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.1s"}]);
    let limit =
        Reply::raw(429, json!([{"error": {"code": 429, "message": "Quota", "details": details}}]));
    let server = serve(compatible::gemini, move |request| match request.number {
        ..4 => limit.clone(),
        4 => Reply::tool("submit_scenario", scenario()),
        _ => submit_attempt(&attempt("passing")),
    });
    let run = home("compatible", &server).run(&["--repo", &go_raft(), "--iterations", "1"]);
    assert_eq!(run.exits(0).says("No findings").stderr.matches("again in 0.1 s").count(), 4);
}

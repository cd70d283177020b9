//! `agora validate-api` against sound and faulty servers.

use serde_json::{Value, json};

use crate::support::{Home, Provider, Reply, Request, Run, Server};

fn report(request: &Request) -> Reply {
    let text = request.last_text();
    let is_code = |word: &&str| word.contains(|c: char| c.is_ascii_digit());
    Reply::tool(
        "report",
        json!({"words": text.split_whitespace().filter(is_code).collect::<Value>()}),
    )
}

fn validate(home: &Home) -> Run {
    home.run(&["validate-api", "--json"])
}

fn statuses(run: &Run) -> Vec<Value> {
    run.json()["checks"].as_array().unwrap().iter().map(|check| check["status"].clone()).collect()
}

#[test]
fn a_sound_server_passes_every_check_for_under_a_cent() {
    let server = Server::start(report);
    let run = validate(&Home::with_model(&server)).exits(0);
    assert_eq!(statuses(&run), ["ok"; 4]);
    assert!(server.billed_usd() < 0.01);
    assert!((run.json()["cost_usd"].as_f64().unwrap() - server.billed_usd()).abs() < 1e-9);
}

#[test]
fn a_server_that_bills_every_allowed_token_still_costs_under_a_cent() {
    let server = Server::start(|request| report(request).output_tokens(request.max_tokens()));
    Home::with_model(&server).run(&["validate-api"]).exits(0).says("tool_calling");
    assert!(server.billed_usd() < 0.01);
}

#[test]
fn with_no_model_it_names_the_setting() {
    Home::new().run(&["validate-api"]).exits(2).says("OPENROUTER_API_KEY");
}

#[test]
fn a_refused_key_shows_the_providers_message_without_the_key() {
    let server = Server::start(report);
    let home = Home::with_model(&server).env("OPENROUTER_API_KEY", "sk-or-v1-mistyped");
    let run = home.run(&["validate-api", "--verbose"]).exits(3).says("No such key");
    assert!(!format!("{run:?}").contains("mistyped"));
}

#[test]
fn an_unknown_model_gets_the_nearest_name() {
    let server = Server::start(|_| Reply::error(400, "not a valid model ID"));
    let home = Home::with_model(&server).env("LLM_MODEL", "anthropic/claude-sonet-4");
    validate(&home).exits(3).says("did you mean anthropic/claude-sonnet-4?");
}

#[test]
fn a_model_that_only_talks_fails_the_tool_check() {
    let server = Server::start(|_| Reply::text("I called the tool."));
    assert_eq!(
        statuses(&validate(&Home::with_model(&server)).exits(3)),
        ["ok", "ok", "failed", "ok"]
    );
}

#[test]
fn a_server_that_silently_cuts_prompts_is_noticed() {
    let server = Server::start_as(Provider::self_hosted(), |request| {
        report(request).prompt_tokens((request.text().len() as u64 / 4).min(4_096))
    });
    let home = Home::with_model(&server);
    let run = validate(&home).exits(3).says("silently cuts prompts");
    assert_eq!(run.stderr.matches("MAX_TOTAL_TOKENS bounds this run").count(), 1);
    validate(&home.env("LLM_CONTEXT_TOKENS", "4096")).exits(0);
}

#[test]
fn a_server_that_refuses_the_tools_result_fails_the_tool_check() {
    let server = Server::start(|request| match request.turn() {
        0 => report(request),
        _ => Reply::error(400, "this template has no place for a result"),
    });
    let run = validate(&Home::with_model(&server)).exits(3).says("no place for a result");
    assert_eq!(statuses(&run), ["ok", "ok", "failed", "ok"]);
}

#[test]
fn a_model_too_dear_for_the_tool_check_is_still_called_or_else_nothing_passes() {
    let server = Server::start(|_| Reply::text("Hello"));
    let priced = |output| {
        Home::with_model(&server).env("LLM_INPUT_PRICE", "10").env("LLM_OUTPUT_PRICE", output)
    };
    assert_eq!(statuses(&validate(&priced("50")).exits(0)), ["ok", "ok", "unknown"]);
    validate(&priced("1000")).exits(3).says("was not called");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn another_tools_provider_stops_only_a_command_that_uses_a_model() {
    let home = Home::new().env("LLM_PROVIDER", "ollama");
    home.run(&["findings"]).exits(0);
    home.run(&["validate-api"]).exits(2).says("or compatible");
}

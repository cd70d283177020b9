//! `agora validate-api`: whether the key, the model and tool calling work, for under a cent.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use strum::Display;

use super::invocation::Invocation;
use crate::agent::{ToolSpec, prompt};
use crate::config::{HOW_TO_SET_A_MODEL, ModelSettings};
use crate::domain::Failure;
use crate::domain::text::one_line;
use crate::model::{Availability, Completion, Ledger, Message, Model, ModelError, Request};

/// No role has this name, so the `LLM_` settings apply.
pub const ROLE: &str = "validate_api";
const TOOL: &str = "report";
const MAX_USD: f64 = 0.0099;
/// The reply's limits to try, until one is affordable. A model that must think needs the first.
const REPLY_TOKENS: [u64; 3] = [1_024, 256, 64];
/// Each is one token, so a prompt has at least as many tokens as words.
const FILLER: [&str; 8] = ["the", "old", "road", "runs", "by", "a", "long", "river"];
const MOST_FILLER_WORDS: u64 = 24_000;
/// Under a cent at $3 a million tokens, for a server that may bill without saying so.
const UNPRICED_FILLER_WORDS: u64 = 1_500;
const FEWEST_FILLER_WORDS: u64 = 300;

#[derive(Serialize, JsonSchema)]
struct CodeWords {
    words: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum ApiStatus {
    Ok,
    Failed,
    Unknown,
}

#[derive(Serialize)]
struct ApiCheck {
    name: &'static str,
    status: ApiStatus,
    detail: String,
}

fn check(name: &'static str, status: ApiStatus, detail: impl ToString) -> ApiCheck {
    ApiCheck { name, status, detail: one_line(&detail.to_string(), 800) }
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let (settings, json) = (&invocation.settings, invocation.globals.json);
    let model_settings = invocation
        .model_settings()?
        .ok_or_else(|| Failure::usage(format!("no model is configured. {HOW_TO_SET_A_MODEL}")))?;
    let ledger = Ledger::new(MAX_USD.min(settings.max_budget_usd), settings.max_total_tokens);
    let (model, checks) = match Model::connect(model_settings, ledger.clone()).await {
        Ok(model) => (Some(model.name(ROLE)), examine(&model, model_settings).await?),
        Err(error) if Failure::is_usage(&error) => return Err(error),
        Err(error) => (
            model_settings.model.clone(),
            vec![check("server", ApiStatus::Failed, format!("{error:#}"))],
        ),
    };
    let failed = checks.iter().find(|check| check.status == ApiStatus::Failed);
    let (ok, cost_usd) = (failed.is_none(), ledger.spent().cost_usd);
    let result = json!({"ok": ok, "model": model, "checks": checks, "cost_usd": cost_usd});
    super::output::show(json, &result, || {
        let rows = checks.iter().map(|c| format!("{:<8}{:<14}{}\n", c.status, c.name, c.detail));
        let spent = format!("Spent ${cost_usd:.4} on {} tokens.", ledger.spent().tokens());
        rows.collect::<String>() + &spent
    })?;
    failed.map_or(Ok(()), |check| Err(Failure::environment(&check.detail)))
}

/// The checks, up to one that makes the rest pointless.
async fn examine(model: &Model, settings: &ModelSettings) -> Result<Vec<ApiCheck>> {
    let key = match model.key_status().await {
        Ok(key) => key,
        Err(error) => return Ok(vec![check("key", ApiStatus::Failed, error)]),
    };
    let mut probe = CodeWordPrompt::new(0)?;
    let completion = match probe.send(model, &REPLY_TOKENS).await {
        Ok(completion) => completion,
        Err(ModelError::Budget) => {
            let why = "a request with a tool could cost more than $0.01";
            return Ok(match greet(model, ROLE).await {
                Ok(_) => vec![
                    check("key", ApiStatus::Ok, "accepted"),
                    check("model", ApiStatus::Ok, format!("{} answers", model.name(ROLE))),
                    check("tool_calling", ApiStatus::Unknown, format!("not tried: {why}")),
                ],
                Err(error) => vec![unanswered(model, error)],
            });
        }
        Err(error) => return Ok(vec![unanswered(model, error)]),
    };
    let key = match (&settings.api_key, key["limit_remaining"].as_f64()) {
        (None, _) => "none needed".to_owned(),
        (Some(_), None) => "accepted".to_owned(),
        (Some(_), Some(usd)) => format!("accepted, with ${usd:.2} left"),
    };
    let (name, context) = (model.name(ROLE), model.context_tokens(ROLE));
    // A server with one model answers to any name.
    let name = match model.availability(ROLE) {
        Availability::NotOffered => format!("{name} (not listed. {})", model.describe_offer(ROLE)),
        _ => name,
    };
    Ok(vec![
        check("key", ApiStatus::Ok, key),
        check(
            "model",
            ApiStatus::Ok,
            format!("{name} answers; Agora will use {context} tokens of context"),
        ),
        tool_calling(model, &mut probe, completion).await?,
        long_prompt(model).await?,
    ])
}

fn unanswered(model: &Model, error: ModelError) -> ApiCheck {
    let name = model.name(ROLE);
    match error {
        ModelError::Refused(_) => check("key", ApiStatus::Failed, error),
        ModelError::Budget => {
            let why = "a request could cost more than $0.01, MAX_BUDGET_USD or MAX_TOTAL_TOKENS";
            check("model", ApiStatus::Failed, format!("{name} was not called: {why}"))
        }
        ModelError::Failed(_) if model.availability(ROLE) == Availability::NotOffered => {
            let offer = model.describe_offer(ROLE);
            check("model", ApiStatus::Failed, format!("{error}. Check LLM_MODEL. {offer}"))
        }
        _ => check("model", ApiStatus::Failed, error),
    }
}

/// The shortest request that shows whether the model of `role` is served.
pub async fn greet(model: &Model, role: &str) -> Result<Completion, ModelError> {
    let (system, messages) = ("Answer in one word.", &[Message::User { text: "Hello".to_owned() }]);
    model.chat(Request { role, session: ROLE, system, messages, tools: &[], brief: Some(16) }).await
}

/// Many servers take a first request, and refuse the second for what is missing from their own turn.
async fn tool_calling(
    model: &Model,
    probe: &mut CodeWordPrompt,
    first: Completion,
) -> Result<ApiCheck> {
    let calls = &first.reply.calls;
    let (status, detail) = if calls.iter().any(|it| it.name == TOOL && it.malformed.is_none()) {
        let text = prompt("validate_api_result", json!({}))?;
        let results =
            calls.iter().map(|it| Message::Tool { call_id: it.id.clone(), text: text.clone() });
        probe.messages.extend([Message::Assistant(first.reply.clone())].into_iter().chain(results));
        match probe.send(model, &REPLY_TOKENS[2..]).await {
            Ok(_) => (ApiStatus::Ok, "the model called a tool, and took its result".to_owned()),
            Err(ModelError::Budget) => {
                let why = "sending its result could cost more than $0.01";
                (ApiStatus::Unknown, format!("the model called a tool, but {why}"))
            }
            Err(error) => {
                (ApiStatus::Failed, format!("the server refused the tool's result: {error}"))
            }
        }
    } else if first.cut_off && first.reply.text.trim().is_empty() {
        (ApiStatus::Unknown, "the model spent this check's few tokens on thinking".to_owned())
    } else {
        let fix = "the model made no usable tool call, and Agora's agents work only through tools. \
                   Choose a model that calls tools; llama.cpp needs --jinja, and vLLM needs \
                   --enable-auto-tool-choice";
        (ApiStatus::Failed, fix.to_owned())
    };
    Ok(check("tool_calling", status, detail))
}

/// Sends the longest prompt that the context and the cent allow.
async fn long_prompt(model: &Model) -> Result<ApiCheck> {
    let most = if model.cost_is_known(ROLE) { MOST_FILLER_WORDS } else { UNPRICED_FILLER_WORDS };
    let mut words = most.min(model.prompt_tokens(ROLE) / 10 * 9);
    while words >= FEWEST_FILLER_WORDS {
        let probe = CodeWordPrompt::new(words)?;
        let (status, detail) = match probe.send(model, &REPLY_TOKENS[2..]).await {
            Ok(completion) => probe.judge(&completion),
            Err(ModelError::Budget) => {
                words = words / 4 * 3;
                continue;
            }
            Err(error) => (ApiStatus::Failed, error.to_string()),
        };
        return Ok(check("long_prompt", status, detail));
    }
    Ok(check("long_prompt", ApiStatus::Unknown, "not tried: it could cost more than $0.01"))
}

/// A prompt with a code word at each end, which the model is asked to repeat.
struct CodeWordPrompt {
    first: String,
    last: String,
    filler_words: u64,
    system: String,
    messages: Vec<Message>,
}

impl CodeWordPrompt {
    fn new(filler_words: u64) -> Result<Self> {
        let [first, last] = ["amber", "cobalt"].map(|it| format!("{it}{}", fastrand::u8(10..100)));
        let filler: Vec<&str> = FILLER.into_iter().cycle().take(filler_words as usize).collect();
        let context = json!({"first": first, "last": last, "filler": filler.join(" ")});
        let (system, text) = (prompt(ROLE, json!({}))?, prompt("validate_api_probe", context)?);
        Ok(Self { first, last, filler_words, system, messages: vec![Message::User { text }] })
    }

    async fn send(&self, model: &Model, reply_tokens: &[u64]) -> Result<Completion, ModelError> {
        let tools = [json!(ToolSpec::of::<CodeWords>(TOOL, "Report the code words."))];
        let (role, session, system) = (ROLE, ROLE, self.system.as_str());
        for &tokens in reply_tokens {
            let brief = Some(tokens);
            let request =
                Request { role, session, system, messages: &self.messages, tools: &tools, brief };
            match model.chat(request).await {
                Err(ModelError::Budget) => {}
                answer => return answer,
            }
        }
        Err(ModelError::Budget)
    }

    /// The server's own count decides, since a weak model can miss a word that it was sent.
    fn judge(&self, completion: &Completion) -> (ApiStatus, String) {
        let reply = json!([completion.reply.text, completion.reply.calls]).to_string();
        let repeated = [&self.first, &self.last].map(|word| reply.contains(word));
        let sent = self.filler_words;
        let fix = "Raise the server's context (Ollama: num_ctx), or set LLM_CONTEXT_TOKENS to it";
        match (completion.prompt_tokens, repeated) {
            (Some(read), _) if read < sent => (
                ApiStatus::Failed,
                format!(
                    "the server silently cuts prompts: it read {read} of over {sent} tokens. {fix}"
                ),
            ),
            (None, [false, true]) => (
                ApiStatus::Failed,
                format!(
                    "the server seems to cut prompts: the start of {sent} tokens was lost. {fix}"
                ),
            ),
            (Some(_), _) | (_, [true, true]) => (
                ApiStatus::Ok,
                format!("{sent} tokens arrived whole; longer prompts were not tried"),
            ),
            _ => (
                ApiStatus::Unknown,
                "the server counts no tokens, and no code word came back".to_owned(),
            ),
        }
    }
}

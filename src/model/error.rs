//! Why a model call failed, and whether asking again could help.

use std::time::Duration;

use serde_json::Value;

use crate::domain::text::one_line;

/// Travels inside `anyhow::Error`.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ModelError {
    /// The request was not sent. The run stops.
    #[error("the next request could cross the budget (MAX_BUDGET_USD or MAX_TOTAL_TOKENS)")]
    Budget,
    /// The key or the credit was refused. The run stops at once.
    #[error("the provider refused: {0}")]
    Refused(String),
    /// The server does not serve the model. The run stops at once.
    #[error("{0}")]
    NoSuchModel(String),
    /// A guardrail, or the model itself, would not answer. Only this conversation ends.
    #[error("the provider declined to answer: {0}")]
    Declined(String),
    /// The prompt is longer than the model's context. Only this call failed.
    #[error("the prompt does not fit the model's context: {0}. Check LLM_CONTEXT_TOKENS")]
    Overflow(String),
    /// No connection could be made. Only this call failed.
    #[error("{0}")]
    Unreachable(String),
    /// Only this call failed.
    #[error("the model call failed: {0}")]
    Failed(String),
}

impl ModelError {
    /// Whether no later request could fare better.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::NoSuchModel(_))
    }
}

const BAD_KEY: &[&str] = &[
    "insufficient_quota",
    "credit balance is too low",
    "billing_error",
    "invalid_api_key",
    "api_key_invalid",
    "api key not valid",
];
const GUARDRAIL: &[&str] = &[
    "moderation",
    "flagged",
    "guardrail",
    "request blocked",
    "content_policy",
    "content_filter",
    "content filter",
    "content exists risk",
    "invalid_prompt",
    "bio_policy",
    "policy_violation",
];
const OVERFLOW: &[&str] = &[
    "context_length",
    "context length",
    "context size",
    "context limit",
    "context window",
    "is too long",
    "exceeds the maximum number of tokens",
];
const BAD_MODEL: &[&str] = &[
    "model_not_found",
    "model_deprecated",
    "model_decommissioned",
    "deploymentnotfound",
    "not a valid model",
    "invalid model",
    "unknown model",
    "model not found",
    "model not exist",
    "model does not exist",
    "supported api model names",
    "does not support tools",
];

/// One try at a request that went wrong.
#[derive(Debug)]
pub(super) struct FailedTry {
    pub error: ModelError,
    pub retry: bool,
    pub retry_after: Option<Duration>,
    /// Whether the provider may have done work that it bills for.
    pub billable: bool,
    /// What the server said, where it answered with an error.
    pub server_error: Option<Box<ServerError>>,
}

#[derive(Debug)]
pub(super) struct ServerError {
    pub status: u64,
    pub message: String,
    /// The request's parameter that is at fault, where the server has a field for it.
    pub parameter: Option<String>,
    pub is_about_the_model: bool,
}

/// The request never left.
impl From<ModelError> for FailedTry {
    fn from(error: ModelError) -> Self {
        Self { error, retry: false, retry_after: None, billable: false, server_error: None }
    }
}

impl FailedTry {
    /// The exchange broke off, so nobody knows how much was generated.
    pub fn broken(message: impl Into<String>) -> Self {
        Self { retry: true, billable: true, ..ModelError::Failed(message.into()).into() }
    }

    /// An answer that would be no better a second time.
    pub fn unusable(message: impl Into<String>) -> Self {
        Self { retry: false, ..Self::broken(message) }
    }

    pub fn declined(reason: &str) -> Self {
        Self { billable: true, ..ModelError::Declined(one_line(reason, 500)).into() }
    }

    pub fn is_rate_limit(&self) -> bool {
        self.server_error.as_ref().is_some_and(|server_error| server_error.status == 429)
    }

    /// Judges a provider's `error` value. Inside an HTTP 200, its code stands for the status.
    pub fn reported(status: Option<u16>, error: &Value, retry_after: Option<Duration>) -> Self {
        let status = status.map_or_else(|| status_of(error), u64::from);
        let retry_after = retry_after.or_else(|| retry_delay(error));
        let whole = error.to_string().to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| whole.contains(phrase));
        let transient = matches!(status, 402 | 408 | 429 | 500 | 502..=599);
        let retry = error["availability"]["retryable"].as_bool().unwrap_or(transient);
        let server_error = ServerError {
            status,
            message: message_of(error),
            parameter: error["param"].as_str().map(str::to_owned),
            is_about_the_model: !retry && (mentions(BAD_MODEL) || error["param"] == "model"),
        };

        let message = format!("{} (HTTP {status})", server_error.message);
        let (error, retry) = match status {
            401 => (ModelError::Refused(message), false),
            402 if retry_after.is_none() => (ModelError::Refused(message), false),
            402 => (ModelError::Failed(message), retry),
            _ if mentions(BAD_KEY) => (ModelError::Refused(message), false),
            _ if server_error.is_about_the_model => (ModelError::Failed(message), false),
            400 | 403 | 422 | 502 if mentions(GUARDRAIL) => (ModelError::Declined(message), false),
            403 => (ModelError::Refused(message), false),
            413 => (ModelError::Overflow(message), false),
            _ if status != 429 && mentions(OVERFLOW) => (ModelError::Overflow(message), false),
            _ => (ModelError::Failed(message), retry),
        };
        // A gateway that gave up waiting does not stop the model behind it.
        let billable = matches!(status, 504 | 524);
        Self { error, retry, retry_after, billable, server_error: Some(Box::new(server_error)) }
    }
}

fn status_of(error: &Value) -> u64 {
    let code = &error["code"];
    let named = match code.as_str().or(error["type"].as_str()).unwrap_or_default() {
        "rate_limit_error" | "rate_limit_exceeded" => 429,
        "invalid_request_error" => 400,
        "authentication_error" => 401,
        _ => 502,
    };
    code.as_u64().or_else(|| code.as_str()?.parse().ok()).unwrap_or(named)
}

/// Gemini says in the body how long to wait, as in `"37s"`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|it| it["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

fn message_of(error: &Value) -> String {
    let text = error.as_str().or(error["message"].as_str());
    let text = text.map_or_else(|| error.to_string(), str::to_owned);
    // OpenRouter's own message for an upstream's error is only "Provider returned error".
    let upstream = error["metadata"]["raw"].as_str().map(|raw| format!(": {raw}"));
    one_line(&(text + &upstream.unwrap_or_default()), 500)
}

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
    #[error("the provider refused: {0}. Check OPENROUTER_API_KEY and the account's credit")]
    Refused(String),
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

/// One try at a request that went wrong.
#[derive(Debug)]
pub(super) struct Setback {
    pub error: ModelError,
    pub retry: bool,
    pub retry_after: Option<Duration>,
    /// Whether the provider may have done work that it bills for.
    pub billable: bool,
}

/// The request never left.
impl From<ModelError> for Setback {
    fn from(error: ModelError) -> Self {
        Self { error, retry: false, retry_after: None, billable: false }
    }
}

impl Setback {
    /// The exchange broke off, so nobody knows how much was generated.
    pub fn broken(message: impl Into<String>) -> Self {
        let error = ModelError::Failed(message.into());
        Self { error, retry: true, retry_after: None, billable: true }
    }

    /// An answer that would be no better a second time.
    pub fn unusable(message: impl Into<String>) -> Self {
        Self { retry: false, ..Self::broken(message) }
    }

    /// Judges a provider's `error` value. Inside an HTTP 200, its `code` stands for the status.
    pub fn reported(status: Option<u16>, error: &Value, retry_after: Option<Duration>) -> Self {
        let code = &error["code"];
        let status = status
            .map(u64::from)
            .or_else(|| code.as_u64().or_else(|| code.as_str()?.parse().ok()))
            .unwrap_or(502);
        let whole = error.to_string().to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| whole.contains(phrase));
        let refused = match status {
            401 => true,
            402 => retry_after.is_none(),
            403 => !mentions(&["moderation", "flagged", "guardrail", "content_policy"]),
            _ => mentions(&["insufficient_quota", "credit balance is too low", "invalid_api_key"]),
        };
        let overflow = status == 413
            || status != 429
                && mentions(&["context_length", "context length", "context size", "is too long"]);
        let transient = matches!(status, 402 | 408 | 429 | 500 | 502..=599);
        let retry = error["availability"]["retryable"].as_bool().unwrap_or(transient);

        let message = format!("{} (HTTP {status})", message_of(error));
        let (error, retry) = match (refused, overflow) {
            (true, _) => (ModelError::Refused(message), false),
            (_, true) => (ModelError::Overflow(message), false),
            _ => (ModelError::Failed(message), retry),
        };
        // A gateway that gave up waiting does not stop the model behind it.
        Self { error, retry, retry_after, billable: matches!(status, 504 | 524) }
    }
}

fn message_of(error: &Value) -> String {
    let text = error.as_str().or(error["message"].as_str());
    let text = text.map_or_else(|| error.to_string(), str::to_owned);
    // OpenRouter's own message for an upstream's error is only "Provider returned error".
    let upstream = error["metadata"]["raw"].as_str().map(|raw| format!(": {raw}"));
    one_line(&(text + &upstream.unwrap_or_default()), 500)
}

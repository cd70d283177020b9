//! What model calls consumed.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// Far more than one iteration or one finding can have taken.
const MAX_PLAUSIBLE_USD: f64 = 1e6;
const MAX_PLAUSIBLE_COUNT: u64 = 1_000_000_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    #[serde(deserialize_with = "count")]
    pub requests: u64,
    #[serde(deserialize_with = "count")]
    pub prompt_tokens: u64,
    /// The part of `prompt_tokens` that the provider read from its cache.
    #[serde(deserialize_with = "count")]
    pub cached_tokens: u64,
    #[serde(deserialize_with = "count")]
    pub completion_tokens: u64,
    #[serde(deserialize_with = "amount")]
    pub cost_usd: f64,
}

/// A server may report anything, and a bad figure must not cost the record that holds it.
fn count<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    let written = Value::deserialize(input)?;
    Ok(written.as_u64().or(written.as_f64().map(|count| count as u64)).unwrap_or_default())
}

/// JSON has `null` for an infinite amount.
fn amount<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(Value::deserialize(input)?.as_f64().unwrap_or_default())
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.prompt_tokens.saturating_add(self.completion_tokens)
    }

    /// With zero for each figure that cannot be true, which would swamp any total.
    pub fn plausible(self) -> Self {
        let count = |count: u64| if count <= MAX_PLAUSIBLE_COUNT { count } else { 0 };
        let is_plausible = (0.0..=MAX_PLAUSIBLE_USD).contains(&self.cost_usd);
        Self {
            requests: count(self.requests),
            prompt_tokens: count(self.prompt_tokens),
            cached_tokens: count(self.cached_tokens),
            completion_tokens: count(self.completion_tokens),
            cost_usd: if is_plausible { self.cost_usd } else { 0.0 },
        }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.prompt_tokens = self.prompt_tokens.saturating_add(other.prompt_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.completion_tokens = self.completion_tokens.saturating_add(other.completion_tokens);
        self.cost_usd = (self.cost_usd + other.cost_usd).clamp(f64::MIN, f64::MAX);
    }
}

//! What a request could cost before it is sent, and what it did cost.

use serde_json::Value;

use super::ledger::Charge;
use crate::domain::Usage;

/// Writing a prompt to the cache costs this much more than sending it.
const CACHE_WRITE_FACTOR: f64 = 1.25;
const CACHE_READ_FACTOR: f64 = 0.1;
/// Where prices are inferred, output is taken to cost at most this many times the input.
const OUTPUT_FACTOR: f64 = 8.0;
/// For the instructions that a server adds to a prompt with tools.
const TEMPLATE_TOKENS: u64 = 512;

/// More tokens than a tokenizer makes of `text` in practice. Lower-case words take two bytes a
/// token or more; capitals, digits, signs and other scripts can take a token for each byte.
pub(super) fn most_tokens(text: &str) -> u64 {
    let in_word = |byte: &u8| byte.is_ascii_lowercase() || *byte == b' ';
    // A letter or a space between digits, as in a hash or a table, is a token of its own.
    let cheap = text.as_bytes().windows(3).filter(|run| run.iter().all(in_word)).count();
    (text.len() - cheap / 2) as u64 + TEMPLATE_TOKENS
}

/// US dollars for one token.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Rates {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
    /// For each request.
    request: f64,
}

impl Rates {
    pub fn flat(input: f64, output: f64) -> Self {
        let cache_write = input * CACHE_WRITE_FACTOR;
        Self { input, output, cache_read: input, cache_write, request: 0.0 }
    }

    /// Reads OpenRouter's `pricing`, at the dearest of its tiers.
    pub fn listed(pricing: &Value) -> Option<Self> {
        let tiers = pricing["overrides"].as_array().into_iter().flatten().chain([pricing]);
        let rate = |key: &str| tiers.clone().filter_map(|tier| money(&tier[key])).reduce(f64::max);
        let output = rate("completion")?.max(rate("internal_reasoning").unwrap_or(0.0));
        let flat = Self::flat(rate("prompt")?, output);
        Some(Self {
            cache_read: rate("input_cache_read").unwrap_or(flat.cache_read),
            cache_write: rate("input_cache_write").unwrap_or(flat.cache_write).max(flat.input),
            request: rate("request").unwrap_or(0.0),
            ..flat
        })
    }
}

/// A negative price means that it varies.
fn money(value: &Value) -> Option<f64> {
    let usd = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (usd.is_finite() && usd >= 0.0).then_some(usd)
}

/// A reply's `usage`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Bill {
    pub prompt_tokens: u64,
    cached_tokens: u64,
    written_tokens: u64,
    completion_tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Bill {
    /// `None` for the nulls and zeros that some servers send in place of a count.
    pub fn read(usage: &Value) -> Option<Self> {
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        let prompt_tokens = count(&usage["prompt_tokens"]);
        let details = &usage["prompt_tokens_details"];
        let upstream = money(&usage["cost_details"]["upstream_inference_cost"])
            .filter(|_| usage["is_byok"] == true);
        // Some servers count thinking in the total only.
        let beyond_prompt = count(&usage["total_tokens"]).saturating_sub(prompt_tokens);
        let bill = Self {
            prompt_tokens,
            cached_tokens: count(&details["cached_tokens"]).min(prompt_tokens),
            written_tokens: count(&details["cache_write_tokens"]).min(prompt_tokens),
            completion_tokens: count(&usage["completion_tokens"]).max(beyond_prompt),
            cost_usd: money(&usage["cost"]).map(|cost| cost + upstream.unwrap_or(0.0)),
        };
        (bill != Self::default()).then_some(bill)
    }

    fn at(&self, rates: Rates) -> f64 {
        let fresh = (self.prompt_tokens - self.cached_tokens).saturating_sub(self.written_tokens);
        fresh as f64 * rates.input
            + self.cached_tokens as f64 * rates.cache_read
            + self.written_tokens as f64 * rates.cache_write
            + self.completion_tokens as f64 * rates.output
            + rates.request
    }
}

/// One model's prices: those known beforehand, and what its bills have shown.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tariff {
    known: Option<Rates>,
    /// The highest rates that the bills so far allow.
    inferred: Option<Rates>,
    /// Listed prices are one upstream's, so no reservation is below a bill already seen.
    dearest_usd: f64,
    answered: bool,
}

impl Tariff {
    pub fn new(known: Option<Rates>) -> Self {
        Self { known, ..Self::default() }
    }

    /// Nothing says yet whether this model costs money.
    pub fn is_blind(&self) -> bool {
        self.known.is_none() && !self.answered
    }

    pub fn is_priced(&self) -> bool {
        self.known.or(self.inferred).is_some()
    }

    pub fn worst(&self, prompt_tokens: u64, completion_tokens: u64) -> Charge {
        let written_tokens = prompt_tokens;
        let bill = Bill { prompt_tokens, written_tokens, completion_tokens, ..Bill::default() };
        let cost_usd = bill.at(self.known.or(self.inferred).unwrap_or_default());
        self.charge(&bill, cost_usd.max(self.dearest_usd))
    }

    /// Prices a reply, and learns from it.
    pub fn settle(&mut self, bill: Option<Bill>, worst: Charge) -> Charge {
        self.answered = true;
        let Some(bill) = bill else { return worst };
        if let Some(cost_usd) = bill.cost_usd {
            self.learn(&bill, cost_usd);
        }
        let cost_usd = bill.cost_usd.or(self.known.map(|rates| bill.at(rates)));
        let mut charge = self.charge(&bill, cost_usd.unwrap_or(worst.usage.cost_usd));
        if charge.unpriced && charge.usage.tokens() == 0 {
            charge.usage = Usage { cost_usd: charge.usage.cost_usd, ..worst.usage };
        }
        charge
    }

    fn learn(&mut self, bill: &Bill, cost_usd: f64) {
        self.dearest_usd = self.dearest_usd.max(cost_usd);
        let input_units = bill.at(Rates { cache_read: CACHE_READ_FACTOR, ..Rates::flat(1.0, 1.0) });
        let input = if input_units > 0.0 { cost_usd / input_units } else { 0.0 };
        let output = (input * OUTPUT_FACTOR).min(cost_usd / bill.completion_tokens.max(1) as f64);
        let before = self.inferred.unwrap_or_default();
        self.inferred = Some(Rates::flat(input.max(before.input), output.max(before.output)));
    }

    fn charge(&self, bill: &Bill, cost_usd: f64) -> Charge {
        let Bill { prompt_tokens, cached_tokens, completion_tokens, .. } = *bill;
        Charge {
            usage: Usage { requests: 1, prompt_tokens, cached_tokens, completion_tokens, cost_usd },
            // Money cannot bound a free model either.
            unpriced: self.known.is_none_or(|rates| rates.input + rates.output == 0.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_takes_a_token_for_each_byte_is_not_underestimated() {
        for dense in ["1 2 3 ", "3f0a9c", "投票", "{}"].map(|piece| piece.repeat(1_000)) {
            assert!(most_tokens(&dense) >= dense.len() as u64);
        }
    }
}

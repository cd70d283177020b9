//! What a request could cost before it is sent, and what it did cost.

use serde::Deserialize;
use serde_json::Value;

use super::ledger::Charge;
use crate::domain::Usage;

/// Writing a prompt to the cache costs this much more than sending it.
const CACHE_WRITE_FACTOR: f64 = 1.25;
const CACHE_READ_FACTOR: f64 = 0.1;
/// Where prices are inferred, output is taken to cost at most this many times the input.
const OUTPUT_FACTOR: f64 = 8.0;
/// For the text that a server adds to any prompt, and what it adds to one with tools.
const TEMPLATE_TOKENS: u64 = 128;
pub(super) const TOOL_TEMPLATE_TOKENS: u64 = 384;
/// No request costs more or has more tokens, so a larger figure is ignored.
const MAX_PLAUSIBLE_USD: f64 = 100_000.0;
const MAX_PLAUSIBLE_TOKENS: u64 = 1_000_000_000;

/// More tokens than a tokenizer makes of `text` in practice. Lower-case words take two bytes a
/// token or more; capitals, digits, signs and other scripts can take a token for each byte.
pub(super) fn token_upper_bound(text: &str) -> u64 {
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
    long_prompt: Option<LongPrompt>,
}

/// The factors by which a request costs more once its prompt passes `tokens`.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct LongPrompt {
    tokens: u64,
    input: f64,
    output: f64,
}

impl Rates {
    pub fn flat(input: f64, output: f64) -> Self {
        let cache_write = input * CACHE_WRITE_FACTOR;
        Self { input, output, cache_read: input, cache_write, ..Self::default() }
    }

    pub fn per_million(prices: [f64; 4], long_prompt: Option<LongPrompt>) -> Self {
        let [input, output, cache_read, cache_write] = prices.map(|usd| usd / 1e6);
        Self { input, output, cache_read, cache_write, request: 0.0, long_prompt }
    }

    fn is_free(&self) -> bool {
        self.input + self.output == 0.0
    }

    /// Reads OpenRouter's `pricing`, at the most expensive of its tiers.
    pub fn listed(pricing: &Value) -> Option<Self> {
        let tiers = pricing["overrides"].as_array().into_iter().flatten().chain([pricing]);
        let rate =
            |key: &str| tiers.clone().filter_map(|tier| Bill::money(&tier[key])).reduce(f64::max);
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

/// What a server says that a request used. A count of zero is one that it did not report.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Bill {
    /// With the cached and the written ones.
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub written_tokens: u64,
    pub completion_tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Bill {
    pub fn count(value: &Value) -> u64 {
        value.as_u64().filter(|&tokens| tokens < MAX_PLAUSIBLE_TOKENS).unwrap_or(0)
    }

    /// A negative price means that it varies.
    pub fn money(value: &Value) -> Option<f64> {
        let usd = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
        (0.0..MAX_PLAUSIBLE_USD).contains(&usd).then_some(usd)
    }

    /// `None` for the nulls and zeros that some servers send in place of a count.
    pub fn reported(self) -> Option<Self> {
        let cached_tokens = self.cached_tokens.min(self.prompt_tokens);
        let written_tokens = self.written_tokens.min(self.prompt_tokens - cached_tokens);
        let bill = Self { cached_tokens, written_tokens, ..self };
        (bill != Self::default()).then_some(bill)
    }

    pub fn fresh_tokens(&self) -> u64 {
        self.prompt_tokens - self.cached_tokens - self.written_tokens
    }

    fn at(&self, rates: Rates) -> f64 {
        let input = self.fresh_tokens() as f64 * rates.input
            + self.cached_tokens as f64 * rates.cache_read
            + self.written_tokens as f64 * rates.cache_write;
        let output = self.completion_tokens as f64 * rates.output;
        match rates.long_prompt.filter(|long| self.prompt_tokens > long.tokens) {
            Some(long) => input * long.input + output * long.output + rates.request,
            None => input + output + rates.request,
        }
    }
}

/// One model's prices: those known beforehand, and what its bills have shown.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Pricing {
    known: Option<Rates>,
    /// The highest rates that the bills so far allow.
    inferred: Option<Rates>,
    /// Listed prices are one upstream's, so no reservation is below a bill already seen.
    highest_cost_usd: f64,
    answered: bool,
}

impl Pricing {
    pub fn new(known: Option<Rates>) -> Self {
        Self { known, ..Self::default() }
    }

    /// Nothing says yet whether this model costs money.
    pub fn is_cost_unknown(&self) -> bool {
        self.known.is_none() && !self.answered
    }

    pub fn is_priced(&self) -> bool {
        self.known.is_some() || self.inferred.is_some_and(|rates| !rates.is_free())
    }

    pub fn worst(&self, prompt_tokens: u64, completion_tokens: u64) -> Charge {
        let written_tokens = prompt_tokens;
        let bill = Bill { prompt_tokens, written_tokens, completion_tokens, ..Bill::default() };
        let cost_usd = bill.at(self.known.or(self.inferred).unwrap_or_default());
        self.charge(&bill, cost_usd.max(self.highest_cost_usd))
    }

    /// Prices a reply, and learns from it. What the server left out, or gave as zero though there
    /// must be some, counts as it was reserved.
    pub fn settle(&mut self, bill: Option<Bill>, worst: Charge, has_output: bool) -> Charge {
        self.answered = true;
        let Some(mut bill) = bill else { return worst };
        let rates = self.known.or(self.inferred);
        let reported_usd =
            bill.cost_usd.filter(|&usd| usd > 0.0 || rates.is_none_or(|it| it.is_free()));
        if let Some(cost_usd) = reported_usd {
            self.learn(&bill, cost_usd);
        }
        // With a cost to go by, the counts matter only where they bound the run.
        if reported_usd.is_none() || self.is_bound_by_tokens() {
            if bill.prompt_tokens == 0 {
                let reserved = worst.usage.prompt_tokens;
                (bill.prompt_tokens, bill.written_tokens) = (reserved, reserved);
            }
            if bill.completion_tokens == 0 && has_output {
                bill.completion_tokens = worst.usage.completion_tokens;
            }
        }
        let cost_usd = reported_usd.or(self.known.map(|rates| bill.at(rates)));
        self.charge(&bill, cost_usd.unwrap_or(worst.usage.cost_usd))
    }

    /// Money cannot bound a model whose price is unknown or zero.
    fn is_bound_by_tokens(&self) -> bool {
        self.known.is_none_or(|rates| rates.is_free())
    }

    fn learn(&mut self, bill: &Bill, cost_usd: f64) {
        self.highest_cost_usd = self.highest_cost_usd.max(cost_usd);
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
            unpriced: self.is_bound_by_tokens(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_takes_a_token_for_each_byte_is_not_underestimated() {
        for dense in ["1 2 3 ", "3f0a9c", "投票", "{}"].map(|piece| piece.repeat(1_000)) {
            assert!(token_upper_bound(&dense) >= dense.len() as u64);
        }
    }
}

//! What a role may ask of its model: the context, and the room for a reply and its thinking.

use super::listing::ModelListing;
use super::wire::WireFormat;
use super::workaround::Workarounds;
use crate::config::{ModelSettings, RoleSettings};

/// Taken where neither the user nor the server says.
const DEFAULT_CONTEXT_TOKENS: u64 = 32_768;
const ANSWER_TOKENS: u64 = 8_192;
/// Providers refuse a smaller thinking budget.
const MIN_THINKING_TOKENS: u64 = 1_024;

/// How many tokens a reply may use.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct ReplyLimit {
    pub total: u64,
    pub thinking: u64,
}

impl ReplyLimit {
    pub fn brief(total: u64) -> Self {
        Self { total, thinking: 0 }
    }

    /// The same room for the answer, with half the thinking.
    pub fn with_less_thinking(self) -> Option<Self> {
        let thinking = (self.thinking / 2).max(MIN_THINKING_TOKENS);
        (thinking < self.thinking)
            .then(|| Self { total: self.total - self.thinking + thinking, thinking })
    }

    /// At most `total` tokens, of which the answer keeps its share.
    pub fn within(self, total: u64) -> Self {
        let total = self.total.min(total);
        let thinking = self.thinking.min(total - ANSWER_TOKENS.min(total / 2));
        Self { total, thinking: if thinking < MIN_THINKING_TOKENS { 0 } else { thinking } }
    }

    /// The thinking budget, for a model that takes a level. `None` where thinking is off.
    pub fn effort(self) -> Option<&'static str> {
        match self.thinking {
            0 => None,
            1..=4_096 => Some("low"),
            4_097..=16_384 => Some("medium"),
            _ => Some("high"),
        }
    }
}

/// A role's settings, joined with what is known of its model.
#[derive(Clone)]
pub(super) struct RoleProfile<'a> {
    pub settings: &'a ModelSettings,
    pub role: &'a RoleSettings,
    pub model: &'a str,
    pub wire: &'static dyn WireFormat,
    pub listing: ModelListing,
    pub workarounds: Workarounds,
}

impl RoleProfile<'_> {
    pub fn context_tokens(&self) -> u64 {
        let reported = self.listing.context_tokens;
        self.settings.context_tokens.or(reported).unwrap_or(DEFAULT_CONTEXT_TOKENS)
    }

    pub fn reply_limit(&self) -> ReplyLimit {
        let thinks = self.listing.may_think() && self.wire.steers_thinking(self);
        let thinking = match u64::from(self.settings.thinking_tokens) {
            wanted if wanted > 0 && thinks => wanted.max(MIN_THINKING_TOKENS),
            _ => 0,
        };
        let usual = (ANSWER_TOKENS + thinking).min(self.context_tokens() / 4);
        let total = self.role.max_tokens.map_or(usual, u64::from);
        ReplyLimit { total, thinking }.within(self.longest_reply())
    }

    /// Twice the room, unless the user or the model sets the limit.
    pub fn doubled_limit(&self, limit: ReplyLimit) -> Option<ReplyLimit> {
        let total = (limit.total * 2).min(self.longest_reply());
        (self.role.max_tokens.is_none() && total > limit.total)
            .then_some(ReplyLimit { total, ..limit })
    }

    fn longest_reply(&self) -> u64 {
        let limits = [self.listing.max_completion_tokens, self.workarounds.longest_reply()];
        limits.into_iter().flatten().fold(self.context_tokens() / 2, u64::min).max(1)
    }

    /// Models that think refuse or ignore a temperature.
    pub fn temperature(&self, limit: ReplyLimit) -> Option<f64> {
        let is_taken = limit.thinking == 0 && self.listing.supports("temperature");
        self.role.temperature.filter(|_| is_taken)
    }
}

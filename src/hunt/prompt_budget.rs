//! Sizes the parts of a prompt to fit the model's context.

use crate::model::Model;

/// A prompt of this many tokens has room for every part at its full size.
const FULL_SIZE_TOKENS: u64 = 48_000;

/// Scales the parts of a prompt down for a model with a small context.
#[derive(Clone, Copy)]
pub struct PromptBudget(u64);

impl PromptBudget {
    pub fn of(model: &Model, role: &str) -> Self {
        Self(model.prompt_tokens(role).min(FULL_SIZE_TOKENS))
    }

    /// The size of a part that takes `full` bytes in a large context.
    pub fn bytes(self, full: u64) -> usize {
        (full * self.0 / FULL_SIZE_TOKENS) as usize
    }

    /// The leading `lines` that fit.
    pub fn lines(self, full: u64, lines: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut bytes_left = self.bytes(full);
        let fits = |line: &String| {
            bytes_left.checked_sub(line.len()).map(|left| bytes_left = left).is_some()
        };
        lines.into_iter().take_while(fits).collect()
    }
}

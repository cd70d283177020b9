//! Removes the API key from whatever a server sends back.

use serde_json::Value;

use crate::config::Secret;

/// A shorter key is a placeholder such as `none` or `ollama`; replacing it would damage code.
const SHORTEST_KEY_BYTES: usize = 8;

#[derive(Debug, Clone, Default)]
pub(super) struct Scrubber(Option<Secret>);

impl Scrubber {
    pub fn new(key: Option<&Secret>) -> Self {
        Self(key.filter(|key| key.expose().len() >= SHORTEST_KEY_BYTES).cloned())
    }

    pub fn text(&self, text: &str) -> String {
        self.0.as_ref().map_or_else(|| text.to_owned(), |key| text.replace(key.expose(), "[key]"))
    }

    pub fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => {
                for (name, mut field) in std::mem::take(fields) {
                    self.value(&mut field);
                    fields.insert(self.text(&name), field);
                }
            }
            _ => {}
        }
    }
}

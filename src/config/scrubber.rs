//! Removes secrets from text, bytes and JSON.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

#[derive(Clone)]
pub struct Scrubber {
    secrets: Arc<[String]>,
    mask: &'static str,
}

impl std::fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scrubber").finish_non_exhaustive()
    }
}

impl Scrubber {
    /// A shorter value is a placeholder such as `none` or `ollama`, and occurs in code by chance.
    pub const MIN_SECRET_BYTES: usize = 8;

    /// One that knows no secret yet, and will write `mask` in the place of each.
    pub fn new(mask: &'static str) -> Self {
        Self { secrets: Arc::default(), mask }
    }

    pub fn with(&self, secret: &str) -> Self {
        let secret = Some(secret.trim().to_owned()).filter(|it| it.len() >= Self::MIN_SECRET_BYTES);
        Self { secrets: self.secrets.iter().cloned().chain(secret).collect(), mask: self.mask }
    }

    pub fn text(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, self.mask))
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut clean = Vec::with_capacity(bytes.len());
        // A secret is text, so it lies within one run of valid UTF-8.
        for chunk in bytes.utf8_chunks() {
            clean.extend(self.text(chunk.valid()).bytes());
            clean.extend(chunk.invalid());
        }
        clean
    }

    /// Covers keys too, and the bytes of a `Blob` that is written as base64.
    pub fn json(&self, json: &mut Value) {
        match json {
            _ if self.secrets.is_empty() => {}
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => {
                for (key, mut value) in std::mem::take(fields) {
                    let blob = value.as_str().filter(|_| key == "base64");
                    if let Some(bytes) = blob.and_then(|text| STANDARD.decode(text).ok()) {
                        value = STANDARD.encode(self.bytes(&bytes)).into();
                    }
                    self.json(&mut value);
                    fields.insert(self.text(&key), value);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_goes_wherever_it_lies_and_a_placeholder_stays() {
        let scrubber = Scrubber::new("*").with("ollama").with(" 0123abcd\n");
        let blob = |text: &str| json!({"base64": STANDARD.encode(text)});
        let mut value = json!([{"0123abcd": "ollama"}, blob("0123abcd"), {"base64": "0123abcd"}]);
        scrubber.json(&mut value);
        assert_eq!(value, json!([{"*": "ollama"}, blob("*"), {"base64": "*"}]));
        assert!(!format!("{scrubber:?}").contains("0123abcd"));
    }
}

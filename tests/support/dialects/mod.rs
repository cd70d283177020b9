//! The providers' APIs, each with the rules that its SDK and its documentation state. A request that
//! breaks one gets that provider's 400.

pub mod anthropic;
pub mod compatible;
pub mod gemini;
pub mod openai;

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

/// Every reply thinks for this long, and pays for it.
const THINKING_TOKENS: u64 = 100;

/// Stands for a signature: it holds only for exactly what was signed.
fn sign(signed: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    signed.to_string().hash(&mut hasher);
    format!("sig{:016x}", hasher.finish())
}

fn require(holds: bool, complaint: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| complaint.to_owned())
}

fn only_fields(object: &Value, known: &[&str]) -> Result<(), String> {
    let unknown = object.as_object().unwrap().keys().find(|name| !known.contains(&name.as_str()));
    unknown.map_or(Ok(()), |name| Err(format!("{name}: Extra inputs are not permitted")))
}

/// What the scripts read, from turns of a role and its text.
fn as_chat(turns: Vec<(&str, String)>, tools: &[Value], max_tokens: &Value) -> Value {
    let messages: Value =
        turns.into_iter().map(|(role, text)| json!({"role": role, "content": text})).collect();
    let tools: Value =
        tools.iter().map(|tool| json!({"function": {"name": tool["name"]}})).collect();
    json!({"messages": messages, "tools": tools, "max_tokens": max_tokens})
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

/// Dollars, for tokens at prices by the million.
fn cost(charges: &[(u64, f64)]) -> f64 {
    charges.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum()
}

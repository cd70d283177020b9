//! What to change in a request that a server refused for one of its parameters.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::error::ServerError;

/// Without these a request would mean something else, or its cost would have no bound.
const ESSENTIAL: &[&str] = &[
    "model",
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "systemInstruction",
    "tools",
    "store",
    "generationConfig",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "role",
    "content",
    "tool_calls",
    "tool_call_id",
    "id",
    "type",
    "function",
];
const REPLY_LIMITS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"];
const THINKING: [&str; 3] = ["thinking", "thinkingConfig", "reasoning"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(super) enum Workaround {
    #[strum(to_string = "sending max_completion_tokens in place of max_tokens")]
    MaxCompletionTokens,
    #[strum(to_string = "asking for replies of at most {0} tokens")]
    LongestReply(u64),
    #[strum(to_string = "turning thinking off, since this API takes tools only without it")]
    NoReasoningEffort,
    #[strum(to_string = "asking for thinking in its other form")]
    OtherThinking,
    #[strum(to_string = "filling in reasoning_content where a turn has none")]
    FillReasoning,
    #[strum(to_string = "marking the calls that have no thought signature")]
    FillSignature,
    #[strum(to_string = "leaving out {0}")]
    Omit(String),
}

impl Workaround {
    /// What might answer `server_error` about the request `sent`, the likeliest first.
    pub fn candidates(server_error: &ServerError, sent: &Value) -> Vec<Self> {
        if !matches!(server_error.status, 400 | 422) {
            return Vec::new();
        }
        let parameter = server_error.parameter.as_deref().unwrap_or_default();
        let said = format!("'{parameter}' {}", server_error.message);
        let lower = said.to_lowercase();
        if lower.contains("signature") {
            return vec![Self::FillSignature];
        }
        let mut candidates = Vec::new();
        if lower.contains("reasoning_content")
            && ["must", "missing"].iter().any(|it| lower.contains(it))
        {
            return vec![Self::FillReasoning];
        } else if lower.contains("reasoning_effort") {
            candidates.push(Self::NoReasoningEffort);
        }
        if said.contains("max_completion_tokens") {
            candidates.push(Self::MaxCompletionTokens);
        }
        candidates.extend(stated_limit(&said, sent).map(Self::LongestReply));

        let mut optional = BTreeSet::new();
        each_object(&mut sent.clone(), &mut |object| optional.extend(object.keys().cloned()));
        optional.retain(|name| !ESSENTIAL.contains(&name.as_str()));
        let mut named: Vec<((bool, usize), &String)> =
            optional.iter().filter_map(|name| Some((mention(&said, name)?, name))).collect();
        named.sort();
        let is_about_thinking = match named.first() {
            Some((_, name)) => THINKING.contains(&name.as_str()),
            None => lower.contains("thinking"),
        };
        if is_about_thinking {
            candidates.push(Self::OtherThinking);
            candidates.extend(THINKING.map(|name| Self::Omit(name.to_owned())));
        }
        candidates.extend(named.first().map(|(_, name)| Self::Omit(name.to_string())));
        candidates
    }
}

/// Where `said` names `name`, to sort by: in quotes before bare, then the earliest.
fn mention(said: &str, name: &str) -> Option<(bool, usize)> {
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let places = said.match_indices(name).filter(|(at, _)| {
        !said[..*at].ends_with(in_name) && !said[at + name.len()..].starts_with(in_name)
    });
    places.map(|(at, _)| (!said[..at].ends_with(['\'', '"', '`', '.']), at)).min()
}

/// The largest number in an error about the reply's limit that is below the one that was sent.
fn stated_limit(said: &str, sent: &Value) -> Option<u64> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b\d{3,7}\b").expect("a valid pattern"));
    let name = REPLY_LIMITS.into_iter().find(|name| said.contains(name));
    let of = |name: &str| sent[name].as_u64().or(sent["generationConfig"][name].as_u64());
    let asked = name.and_then(|_| REPLY_LIMITS.into_iter().find_map(of))?;
    let numbers = NUMBER.find_iter(said).filter_map(|number| number.as_str().parse().ok());
    // An HTTP status that the message quotes is smaller than any model's limit.
    numbers.filter(|number| (1_000..asked).contains(number)).max()
}

/// Visits the objects whose keys are parameters, and none that holds a tool's schema or arguments.
fn each_object(value: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Some(object) = value.as_object_mut() else { return };
    visit(object);
    if let Some(config) = object.get_mut("generationConfig") {
        each_object(config, visit);
    }
    for list in ["messages", "tool_calls"] {
        let items = object.get_mut(list).and_then(Value::as_array_mut);
        items.into_iter().flatten().for_each(|item| each_object(item, visit));
    }
}

/// Those that one model has needed so far.
#[derive(Debug, Clone, Default)]
pub(super) struct Workarounds(BTreeSet<Workaround>);

impl Workarounds {
    /// Whether it is new.
    pub fn add(&mut self, workaround: Workaround) -> bool {
        self.0.insert(workaround)
    }

    pub fn has(&self, workaround: &Workaround) -> bool {
        self.0.contains(workaround)
    }

    pub fn omits(&self, name: &str) -> bool {
        self.has(&Workaround::Omit(name.to_owned()))
    }

    pub fn longest_reply(&self) -> Option<u64> {
        // The set is in order, so the first is the least.
        self.0.iter().find_map(|workaround| match workaround {
            Workaround::LongestReply(tokens) => Some(*tokens),
            _ => None,
        })
    }

    pub fn remove_omitted(&self, body: &mut Value) {
        each_object(body, &mut |object| object.retain(|name, _| !self.omits(name)));
    }
}

//! What a server's `/models` says about its models, and which of them to take by default.

use std::collections::BTreeMap;

use serde_json::Value;

use super::builtin::version_in;
use super::pricing::Rates;
use crate::domain::spelling::nearest;
use crate::domain::text::one_line;

const MAX_NAMES_SHOWN: usize = 8;

#[derive(Debug, Clone, Default)]
pub(super) struct ModelListing {
    pub context_tokens: Option<u64>,
    pub max_completion_tokens: Option<u64>,
    pub rates: Option<Rates>,
    /// Only servers that speak OpenRouter's dialect list them.
    pub parameters: Option<Vec<String>>,
    /// Not empty for a model that is steered by an effort and ignores a thinking budget.
    pub efforts: Vec<String>,
    /// The model thinks unless it is told not to, and may be told so.
    pub thinks_by_default: bool,
    /// The kinds of `thinking` that the model takes, where Anthropic's API lists them.
    pub thinking_types: Option<Vec<String>>,
    never_thinks: bool,
    is_retired: bool,
    cannot_chat: bool,
}

impl ModelListing {
    fn read(name: &str, entry: &Value) -> Self {
        // llama.cpp's `n_ctx_train` is left out: it is not the context that it serves.
        let contexts = [
            &entry["context_length"],
            &entry["top_provider"]["context_length"],
            &entry["max_model_len"],
            &entry["meta"]["n_ctx"],
            &entry["max_input_tokens"],
            &entry["inputTokenLimit"],
        ];
        let replies = [
            &entry["top_provider"]["max_completion_tokens"],
            &entry["max_tokens"],
            &entry["outputTokenLimit"],
        ];
        let positive = |value: &Value| value.as_u64().filter(|&tokens| tokens > 0);
        let (reasoning, thinking) = (&entry["reasoning"], &entry["capabilities"]["thinking"]);
        let lacks = |list: &str, item: &str| {
            strings(&entry[list]).is_some_and(|items| items.iter().all(|listed| listed != item))
        };
        let today = jiff::Timestamp::now().strftime("%Y-%m-%d").to_string();
        Self {
            context_tokens: contexts.into_iter().filter_map(positive).min(),
            max_completion_tokens: replies.into_iter().find_map(positive),
            rates: Rates::listed(&entry["pricing"]),
            parameters: strings(&entry["supported_parameters"]),
            efforts: strings(&reasoning["supported_efforts"])
                .filter(|_| reasoning["supports_max_tokens"] != true)
                .unwrap_or_default(),
            thinks_by_default: reasoning["default_enabled"] == true
                && reasoning["mandatory"] != true,
            thinking_types: thinking["types"].as_object().map(|types| {
                let taken = types.iter().filter(|(_, kind)| kind["supported"] == true);
                taken.map(|(kind, _)| kind.clone()).collect()
            }),
            never_thinks: thinking["supported"] == false
                || entry["thinking"] == false
                || lacks("supported_parameters", "reasoning"),
            is_retired: entry["lifecycle"] == "retired"
                || entry["expiration_date"].as_str().is_some_and(|date| *date <= *today),
            cannot_chat: name.contains("embed")
                || lacks("supported_parameters", "tools")
                || lacks("supportedGenerationMethods", "generateContent"),
        }
    }

    pub fn supports(&self, parameter: &str) -> bool {
        self.parameters.as_ref().is_none_or(|listed| listed.iter().any(|name| name == parameter))
    }

    pub fn may_think(&self) -> bool {
        !self.never_thinks
    }
}

fn strings(array: &Value) -> Option<Vec<String>> {
    Some(array.as_array()?.iter().filter_map(Value::as_str).map(str::to_owned).collect())
}

/// What a server's list says of one name. Only a request settles it, since some servers answer to
/// names that they do not list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Availability {
    Offered,
    NotOffered,
    NothingListed,
}

#[derive(Debug, Default)]
pub(super) struct ModelListings(BTreeMap<String, ModelListing>);

impl ModelListings {
    pub fn add(&mut self, page: &Value) {
        let entries = page["data"].as_array().or(page["models"].as_array());
        for entry in entries.into_iter().flatten() {
            if let Some(name) = entry["id"].as_str().or(entry["name"].as_str()).map(bare_name) {
                self.0.insert(name.to_owned(), ModelListing::read(name, entry));
            }
        }
    }

    /// The models that an agent could run on.
    pub fn offered(&self) -> impl Iterator<Item = &str> + Clone {
        let usable = self.0.iter().filter(|(_, it)| !it.is_retired && !it.cannot_chat);
        usable.map(|(name, _)| name.as_str())
    }

    pub fn availability(&self, model: &str) -> Availability {
        match self.named(model) {
            Some(listing) if !listing.is_retired => Availability::Offered,
            _ if self.0.is_empty() => Availability::NothingListed,
            _ => Availability::NotOffered,
        }
    }

    pub fn find(&self, model: &str) -> ModelListing {
        // A self-hosted server with one model answers to any name.
        let only = || self.0.values().next().filter(|it| self.0.len() == 1 && it.rates.is_none());
        self.named(model).or_else(only).cloned().unwrap_or_default()
    }

    fn named(&self, model: &str) -> Option<&ModelListing> {
        // A routing suffix such as `:nitro` is not listed, and Ollama's `:latest` may be left out.
        let without_suffix = || self.0.get(model.rsplit_once(':')?.0);
        let latest = || self.0.get(&format!("{model}:latest"));
        self.0.get(bare_name(model)).or_else(without_suffix).or_else(latest)
    }

    /// The offered models that `preferred` names, the best first.
    pub fn ranked(&self, preferred: &[&str]) -> Vec<&str> {
        let mut ranked = Vec::new();
        for pattern in preferred {
            let matches = self.offered().filter_map(|it| Some((version_in(it, pattern)?, it)));
            let mut matches: Vec<(Vec<u64>, &str)> = matches.collect();
            matches.sort_by(|a, b| b.0.cmp(&a.0));
            ranked.extend(matches.into_iter().map(|(_, name)| name));
        }
        ranked
    }

    /// The only model, if there is just one that can chat or just one at all.
    pub fn only(&self) -> Option<&str> {
        match self.offered().collect::<Vec<&str>>()[..] {
            [only] => Some(only),
            [] if self.0.len() == 1 => self.0.keys().next().map(String::as_str),
            _ => None,
        }
    }

    /// A sentence on what is on offer in place of `refused`.
    pub fn describe_offer(&self, refused: &str, preferred: &[&str]) -> String {
        let others = self.offered().filter(|name| *name != refused);
        let mut names: Vec<&str> = Vec::new();
        for name in self.ranked(preferred).into_iter().chain(others.clone()) {
            if name != refused && !names.contains(&name) {
                names.push(name);
            }
        }
        let more = names.len().saturating_sub(MAX_NAMES_SHOWN);
        names.truncate(MAX_NAMES_SHOWN);
        let mut offer = match names.is_empty() {
            true => "The server lists no other model that can chat".to_owned(),
            false => format!("The server offers {}", one_line(&names.join(", "), 600)),
        };
        if more > 0 {
            offer += &format!(" and {more} more");
        }
        match nearest(refused, others).first().filter(|_| !refused.is_empty()) {
            Some(alike) => format!("{offer}; did you mean {}?", one_line(alike, 200)),
            None => offer,
        }
    }
}

/// Gemini lists `models/NAME`, and takes either form.
pub(super) fn bare_name(model: &str) -> &str {
    model.strip_prefix("models/").filter(|name| name.starts_with("gem")).unwrap_or(model)
}

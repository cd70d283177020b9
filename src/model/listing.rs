//! What a server's `/models` says about a model.

use std::collections::HashMap;

use serde_json::Value;

use super::tariff::Rates;

#[derive(Debug, Clone, Default)]
pub(super) struct Listing {
    pub context_tokens: Option<u64>,
    pub max_completion_tokens: Option<u64>,
    pub rates: Option<Rates>,
    /// Only servers that speak OpenRouter's dialect list them.
    pub parameters: Option<Vec<String>>,
    /// Not empty for a model that is steered by an effort and ignores a thinking budget.
    pub efforts: Vec<String>,
    /// The model thinks unless it is told not to, and may be told so.
    pub thinks_unasked: bool,
}

impl Listing {
    fn read(entry: &Value) -> Self {
        // llama.cpp's `n_ctx_train` is left out: it is not the context that it serves.
        let contexts = [
            &entry["context_length"],
            &entry["top_provider"]["context_length"],
            &entry["max_model_len"],
            &entry["meta"]["n_ctx"],
        ];
        let positive = |value: &Value| value.as_u64().filter(|&tokens| tokens > 0);
        let reasoning = &entry["reasoning"];
        Self {
            context_tokens: contexts.into_iter().filter_map(positive).min(),
            max_completion_tokens: positive(&entry["top_provider"]["max_completion_tokens"]),
            rates: Rates::listed(&entry["pricing"]),
            parameters: strings(&entry["supported_parameters"]),
            efforts: strings(&reasoning["supported_efforts"])
                .filter(|_| reasoning["supports_max_tokens"] != true)
                .unwrap_or_default(),
            thinks_unasked: reasoning["default_enabled"] == true && reasoning["mandatory"] != true,
        }
    }

    pub fn supports(&self, parameter: &str) -> bool {
        self.parameters.as_ref().is_none_or(|listed| listed.iter().any(|name| name == parameter))
    }
}

fn strings(array: &Value) -> Option<Vec<String>> {
    Some(array.as_array()?.iter().filter_map(Value::as_str).map(str::to_owned).collect())
}

#[derive(Debug, Default)]
pub(super) struct Listings(HashMap<String, Listing>);

impl Listings {
    pub fn add(&mut self, page: &Value) {
        for entry in page["data"].as_array().into_iter().flatten() {
            if let Some(id) = entry["id"].as_str() {
                self.0.insert(id.to_owned(), Listing::read(entry));
            }
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn find(&self, model: &str) -> Listing {
        // A routing suffix such as `:nitro` is not listed.
        let without_suffix = || self.0.get(model.rsplit_once(':')?.0);
        // A self-hosted server with one model answers to any name.
        let only = || self.0.values().next().filter(|it| self.0.len() == 1 && it.rates.is_none());
        self.0.get(model).or_else(without_suffix).or_else(only).cloned().unwrap_or_default()
    }
}

//! What `config/models.toml` says of the providers: their preferred models, prices and limits.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::pricing::{LongPrompt, Rates};
use crate::config::Provider;

pub(super) static BUILTIN_MODELS: LazyLock<BuiltinModels> = LazyLock::new(|| {
    toml::from_str(include_str!("../../config/models.toml")).expect("the built-in table is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BuiltinModels {
    pub as_of: String,
    providers: HashMap<Provider, BuiltinProvider>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BuiltinProvider {
    preferred: Vec<String>,
    /// For a model of which nothing is known.
    context: Option<u64>,
    #[serde(default)]
    models: BTreeMap<String, BuiltinModel>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BuiltinModel {
    prices: [f64; 4],
    long_prompt: Option<LongPrompt>,
    pub context: Option<u64>,
    pub reply: Option<u64>,
}

impl BuiltinModel {
    pub fn rates(&self) -> Rates {
        Rates::per_million(self.prices, self.long_prompt)
    }
}

impl BuiltinModels {
    /// A dated snapshot costs what its model does.
    pub fn model(&self, provider: Provider, name: &str) -> Option<&BuiltinModel> {
        static DATE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"-20\d\d-?\d\d-?\d\d$").expect("a valid pattern"));
        self.providers[&provider].models.get(&*DATE.replace(name, ""))
    }

    pub fn usual_context(&self, provider: Provider) -> Option<u64> {
        self.providers[&provider].context
    }

    /// The best first. Any other server may be a gateway to any of the providers.
    pub fn preferred(&self, provider: Provider) -> Vec<&str> {
        let providers = match provider.is_direct() {
            true => vec![provider],
            false => {
                [&[Provider::OpenRouter][..], &Provider::DIRECT, &[Provider::Compatible]].concat()
            }
        };
        let lists = providers.iter().map(|provider| &self.providers[provider].preferred);
        lists.flatten().map(String::as_str).collect()
    }
}

/// The version for which the `*` of `pattern` stands in `name`. `None` if it does not match.
pub(super) fn version_in(name: &str, pattern: &str) -> Option<Vec<u64>> {
    let Some((head, tail)) = pattern.split_once('*') else {
        return (name == pattern).then(Vec::new);
    };
    let numbers = name.strip_prefix(head)?.strip_suffix(tail)?.split(['.', '-']);
    let numbers: Vec<u64> = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
    // What follows a year is a snapshot's date.
    Some(numbers.into_iter().take_while(|&number| number < 2000).collect())
}

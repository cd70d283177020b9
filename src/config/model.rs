//! The settings of the model: its provider, its key, and what each role overrides.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use strum::{Display, EnumString};
use url::Url;

use super::variables::{SettingValue, Variables, decimal, dollars, duration, switch, whole, word};
use crate::domain::Failure;

/// Every variable that may hold a model's key. No child process gets them.
pub const KEY_VARIABLES: [&str; 5] =
    ["OPENROUTER_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "LLM_API_KEY"];

/// The next step for someone who needs a model and has none.
pub const HOW_TO_SET_A_MODEL: &str = "Set OPENROUTER_API_KEY in .env; or LLM_PROVIDER (anthropic, \
    openai or gemini) and that provider's key; or LLM_BASE_URL for a server of your own";

const ROLES: &[&str] = &[
    "strategy",
    "testgen",
    "sceptic",
    "react",
    "function_analyzer",
    "prototyper",
    "enhancer",
    "crash_analyzer",
    "context_analyzer",
    "coverage_analyzer",
    "coordinator",
    "context",
    "patch",
    "verification",
    "adapter_author",
    "adapter_sceptic",
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Display, EnumString, Deserialize)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    #[default]
    OpenRouter,
    Anthropic,
    OpenAi,
    Gemini,
    Compatible,
}

impl Provider {
    /// Those that serve their own models. They charge for each, and list no prices.
    pub const DIRECT: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::Gemini];

    pub fn is_direct(self) -> bool {
        Self::DIRECT.contains(&self)
    }

    pub fn key_variable(self) -> &'static str {
        match self {
            Self::OpenRouter => "OPENROUTER_API_KEY",
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenAi => "OPENAI_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
            Self::Compatible => "LLM_API_KEY",
        }
    }

    /// Where the provider's own service is.
    pub fn address(self) -> Option<Url> {
        let address = match self {
            Self::OpenRouter => "https://openrouter.ai/api/v1",
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com/v1beta",
            Self::Compatible => return None,
        };
        Url::parse(address).ok()
    }

    /// The direct providers' own SDKs take an address without the API's version, and add it.
    fn versioned(self, mut url: Url) -> Url {
        let path = url.path().trim_end_matches('/').to_owned();
        if let Some(usual) = self.address().filter(|_| self.is_direct())
            && !path.split('/').any(|part| part.starts_with("v1"))
        {
            url.set_path(&format!("{path}{}", usual.path()));
        }
        url
    }
}

#[derive(Debug, Clone)]
pub struct ModelSettings {
    pub provider: Provider,
    pub api_key: Option<Secret>,
    /// The variable that the key came from, or should come from.
    pub key_variable: &'static str,
    pub base_url: Url,
    pub url_variable: &'static str,
    pub thinking_tokens: u32,
    pub prompt_caching: bool,
    pub context_tokens: Option<u64>,
    pub prices: Option<Prices>,
    pub embedding_model: Option<String>,
    /// `LLM_MODEL`. Where it is unset, the model is chosen from the server's list.
    pub model: Option<String>,
    shared: RoleSettings,
    roles: BTreeMap<&'static str, RoleSettings>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prices {
    pub input_usd_per_million: f64,
    pub output_usd_per_million: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RoleSettings {
    /// Only where the role has a model of its own.
    pub model: Option<String>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub timeout: Duration,
}

/// A key. It can be neither displayed nor serialized, so each use is a call of `expose`.
#[derive(Clone)]
pub struct Secret(String);

impl ModelSettings {
    /// What applies to one agent role: its own settings over the `LLM_` ones.
    pub fn role(&self, name: &str) -> &RoleSettings {
        self.roles.get(name).unwrap_or(&self.shared)
    }

    /// The roles that have a model of their own, each with that model.
    pub fn role_models(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.roles.iter().filter_map(|(role, settings)| Some((*role, settings.model.as_deref()?)))
    }

    /// The variable that names the model of `role`.
    pub fn model_variable(&self, role: &str) -> String {
        let prefix = if self.role(role).model.is_some() { role } else { "llm" };
        format!("{}_MODEL", prefix.to_uppercase())
    }

    pub fn with_model(&self, model: &str) -> Self {
        Self { model: Some(model.to_owned()), ..self.clone() }
    }

    /// Checks every model setting, even where no model turns out to be configured.
    pub(super) fn read(vars: &Variables, named: Option<Provider>) -> Result<Option<Self>> {
        let provider = named.unwrap_or_default();
        // An address that was set for OpenRouter's key must not get another provider's.
        let router_url = vars.get("OPENROUTER_BASE_URL", base_url)?;
        let router_url = router_url.filter(|_| !provider.is_direct());
        let (url_variable, url) = match (vars.get("LLM_BASE_URL", base_url)?, router_url) {
            (None, Some(url)) => ("OPENROUTER_BASE_URL", Some(url)),
            (Some(url), Some(other)) if url != other => {
                tracing::warn!("LLM_BASE_URL and OPENROUTER_BASE_URL differ; using the first");
                ("LLM_BASE_URL", Some(url))
            }
            (url, _) => ("LLM_BASE_URL", url),
        };
        let own_url = url.filter(|url| Some(url) != provider.address().as_ref());

        let mut key_variables = vec![provider.key_variable()];
        if provider == Provider::Compatible {
            key_variables.push(Provider::OpenRouter.key_variable());
        }
        // Many shells hold this key for other tools, so it goes to no address but this one.
        if url_variable == "OPENROUTER_BASE_URL" && own_url.is_some() {
            key_variables.push(Provider::OpenAi.key_variable());
        }
        let set: Vec<&str> = KEY_VARIABLES.into_iter().filter(|name| vars.is_set(name)).collect();
        let key_variable = key_variables.into_iter().find(|name| set.contains(name));
        let key_variable = key_variable.unwrap_or(provider.key_variable());
        // That pair belongs to some other server, which must not get OpenRouter's key.
        let is_for_another_server = named.is_none()
            && url_variable == "LLM_BASE_URL"
            && own_url.is_some()
            && vars.is_set(Provider::Compatible.key_variable());
        let api_key = vars.get(key_variable, Secret::parse)?.filter(|_| !is_for_another_server);
        let configured = api_key.is_some() || own_url.is_some() || provider.is_direct();

        let base_url = own_url.map(|url| provider.versioned(url)).or_else(|| provider.address());
        let base_url = base_url.ok_or_else(|| {
            Failure::usage("LLM_PROVIDER=compatible needs the server's address in LLM_BASE_URL")
        })?;
        let mut shared = RoleSettings::read(vars, "LLM", &RoleSettings::default())?;
        let model = shared.model.take();
        let read_role = |&role: &&'static str| {
            Ok((role, RoleSettings::read(vars, &role.to_uppercase(), &shared)?))
        };
        let settings = Self {
            provider,
            api_key,
            key_variable,
            base_url,
            url_variable,
            thinking_tokens: vars
                .get("MAX_THINKING_TOKENS", whole(0..=10_000_000))?
                .unwrap_or(16_000),
            prompt_caching: vars.get("ENABLE_PROMPT_CACHING", switch)?.unwrap_or(true),
            context_tokens: vars.get("LLM_CONTEXT_TOKENS", whole(1..=1_000_000_000))?,
            prices: Prices::read(vars)?,
            embedding_model: vars.get("EMBEDDING_MODEL", model_name)?,
            model,
            roles: ROLES.iter().map(read_role).collect::<Result<_>>()?,
            shared,
        };
        Ok(configured.then_some(settings))
    }
}

pub(super) fn named_provider(vars: &Variables) -> Result<Option<Provider>> {
    vars.get("LLM_PROVIDER", provider)
}

/// One line on a key that is set, for a user whose settings use none.
pub(super) fn unused_key_hint(vars: &Variables, model: Option<&ModelSettings>) -> Option<String> {
    if model.is_some_and(|model| model.api_key.is_some()) {
        return None;
    }
    let mut providers = Provider::DIRECT.into_iter().chain([Provider::Compatible]);
    let provider = providers.find(|provider| vars.is_set(provider.key_variable()))?;
    let key = provider.key_variable();
    Some(format!(
        "{key} is set but not used. To pay for models with it, set LLM_PROVIDER={provider}"
    ))
}

impl Default for RoleSettings {
    fn default() -> Self {
        Self { model: None, temperature: None, max_tokens: None, timeout: Duration::from_secs(600) }
    }
}

impl RoleSettings {
    fn read(vars: &Variables, prefix: &str, base: &Self) -> Result<Self> {
        let name = |suffix: &str| format!("{prefix}_{suffix}");
        Ok(Self {
            model: vars.get(&name("MODEL"), model_name)?,
            temperature: vars.get(&name("TEMPERATURE"), decimal(2.0))?.or(base.temperature),
            max_tokens: vars.get(&name("MAX_TOKENS"), whole(1..=10_000_000))?.or(base.max_tokens),
            timeout: vars.get(&name("TIMEOUT"), duration)?.unwrap_or(base.timeout),
        })
    }
}

impl Prices {
    fn read(vars: &Variables) -> Result<Option<Self>> {
        match (vars.get("LLM_INPUT_PRICE", dollars)?, vars.get("LLM_OUTPUT_PRICE", dollars)?) {
            (Some(input), Some(output)) => {
                Ok(Some(Self { input_usd_per_million: input, output_usd_per_million: output }))
            }
            (None, None) => Ok(None),
            _ => Err(Failure::usage(
                "set both LLM_INPUT_PRICE and LLM_OUTPUT_PRICE (dollars a million tokens), or neither",
            )),
        }
    }
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    fn parse(text: &str) -> SettingValue<Self> {
        let fits_a_header = text.bytes().all(|byte| byte.is_ascii_graphic());
        let expected = || "the key alone, in ASCII and with no spaces; copy it again".to_owned();
        fits_a_header.then(|| Self(text.to_owned())).ok_or_else(expected)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

/// A local server may name a model by its file's path, spaces included.
fn model_name(text: &str) -> SettingValue<String> {
    Ok(text.to_owned())
}

fn provider(text: &str) -> SettingValue<Provider> {
    text.parse().map_err(|_| "openrouter, anthropic, openai, gemini or compatible".to_owned())
}

fn base_url(text: &str) -> SettingValue<Url> {
    let mut url = Url::parse(&word(text)?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("an http or https address, such as http://localhost:8080/v1")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("an address with no password in it; the key has a setting of its own".into());
    }
    // People paste the address of the page that a provider's example calls.
    let path = url.path().trim_end_matches('/').to_owned();
    let pages = ["/chat/completions", "/responses", "/messages"];
    url.set_path(pages.iter().find_map(|page| path.strip_suffix(page)).unwrap_or(&path));
    Ok(url)
}

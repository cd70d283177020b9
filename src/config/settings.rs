//! Every setting, with its name, its default and the values that it may take.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use strum::{Display, EnumString};

use super::FuzzSettings;
use super::variables::{Parsed, Variables, decimal, dollars, duration, switch, whole, word};
use crate::domain::Failure;

const DEFAULT_BASE_URL: &str = "https://openrouter.ai/api/v1";
const DEFAULT_MODEL: &str = "anthropic/claude-sonnet-4";
const MOST_TOKENS: u64 = 1_000_000_000_000;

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
];

#[derive(Debug, Clone)]
pub struct Settings {
    /// Absolute.
    pub home: PathBuf,
    /// Absolute.
    pub cache_dir: PathBuf,
    /// `None` with neither a key nor a base URL of the user's own.
    pub model: Option<ModelSettings>,
    pub max_reflection_retries: u32,
    pub max_turns: u32,
    pub max_budget_usd: f64,
    pub max_total_tokens: u64,
    pub max_bug_exploitation_attempts: u32,
    pub test_timeout: Duration,
    pub test_memory_mb: u64,
    pub build_timeout: Duration,
    pub fuzz: FuzzSettings,
    pub allow_sockets: bool,
    pub sandbox: SandboxChoice,
    pub sim_schedules: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum SandboxChoice {
    #[default]
    Auto,
    #[strum(to_string = "bubblewrap", serialize = "bwrap")]
    Bubblewrap,
    Landlock,
}

#[derive(Debug, Clone)]
pub struct ModelSettings {
    pub api_key: Option<Secret>,
    /// With no trailing slash.
    pub base_url: String,
    pub model: String,
    pub thinking_tokens: u32,
    pub prompt_caching: bool,
    pub context_tokens: Option<u64>,
    pub prices: Option<Prices>,
    pub embedding_model: Option<String>,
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
    pub model: String,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub timeout: Duration,
}

/// A key. It can be neither displayed nor serialized, so each use is a call of `expose`.
#[derive(Clone)]
pub struct Secret(String);

impl Settings {
    /// Reads the environment, and `.env` in the home for what the environment leaves unset.
    pub fn load(home: &Path) -> Result<Self> {
        let environment = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Self::load_with(home, environment.collect())
    }

    /// As `load`, with `environment` in place of the process's own.
    pub fn load_with(home: &Path, environment: BTreeMap<String, String>) -> Result<Self> {
        let home = std::path::absolute(home)
            .map_err(|error| Failure::usage(format!("--home {}: {error}", home.display())))?;
        let vars = Variables::load(&home.join(".env"), environment)?;
        let seconds = Duration::from_secs;
        let settings = Self {
            cache_dir: cache_dir(&vars, &home)?,
            home,
            model: ModelSettings::read(&vars)?,
            max_reflection_retries: vars
                .get("MAX_REFLECTION_RETRIES", whole(0..=1000))?
                .unwrap_or(5),
            max_turns: vars.get("MAX_TURNS", whole(1..=10_000))?.unwrap_or(10),
            max_budget_usd: vars.get("MAX_BUDGET_USD", dollars)?.unwrap_or(10.0),
            max_total_tokens: vars
                .get("MAX_TOTAL_TOKENS", whole(0..=MOST_TOKENS))?
                .unwrap_or(5_000_000),
            max_bug_exploitation_attempts: vars
                .get("MAX_BUG_EXPLOITATION_ATTEMPTS", whole(0..=1000))?
                .unwrap_or(5),
            test_timeout: vars.get("TEST_TIMEOUT", duration)?.unwrap_or(seconds(300)),
            test_memory_mb: vars.get("TEST_MEMORY_MB", whole(1..=100_000_000))?.unwrap_or(4096),
            build_timeout: vars.get("BUILD_TIMEOUT", duration)?.unwrap_or(seconds(1800)),
            fuzz: FuzzSettings::read(&vars)?,
            allow_sockets: vars.get("AGORA_ALLOW_SOCKETS", switch)?.unwrap_or(false),
            sandbox: vars.get("AGORA_SANDBOX", sandbox)?.unwrap_or_default(),
            sim_schedules: vars.get("SIM_SCHEDULES_PER_ITERATION", whole(0..=1_000_000_000))?,
        };
        for warning in vars.near_misses() {
            tracing::warn!("{warning}");
        }
        Ok(settings)
    }
}

impl ModelSettings {
    /// What applies to one agent role: its own settings over the `LLM_` ones.
    pub fn role(&self, name: &str) -> RoleSettings {
        let mut role = self.roles.get(name).unwrap_or(&self.shared).clone();
        // A caller may replace `model` after loading; roles without their own follow it.
        if role.model == self.shared.model {
            role.model.clone_from(&self.model);
        }
        role
    }

    /// Checks every model setting, even where no model turns out to be configured.
    fn read(vars: &Variables) -> Result<Option<Self>> {
        let own_url = vars.get("OPENROUTER_BASE_URL", base_url)?.filter(|u| u != DEFAULT_BASE_URL);
        let router_key = vars.get("OPENROUTER_API_KEY", Secret::parse)?;
        // Many shells hold this key for other tools. It must not reach the default provider.
        let openai_key = vars.get("OPENAI_API_KEY", Secret::parse);
        let api_key =
            if router_key.is_none() && own_url.is_some() { openai_key? } else { router_key };
        let configured = api_key.is_some() || own_url.is_some();

        let shared = RoleSettings::read(vars, "LLM", &RoleSettings::default())?;
        let read_role = |&role: &&'static str| {
            Ok((role, RoleSettings::read(vars, &role.to_uppercase(), &shared)?))
        };
        let settings = Self {
            api_key,
            base_url: own_url.unwrap_or_else(|| DEFAULT_BASE_URL.to_owned()),
            model: shared.model.clone(),
            thinking_tokens: vars
                .get("MAX_THINKING_TOKENS", whole(0..=10_000_000))?
                .unwrap_or(16_000),
            prompt_caching: vars.get("ENABLE_PROMPT_CACHING", switch)?.unwrap_or(true),
            context_tokens: vars.get("LLM_CONTEXT_TOKENS", whole(1..=1_000_000_000))?,
            prices: Prices::read(vars)?,
            embedding_model: vars.get("EMBEDDING_MODEL", model_name)?,
            roles: ROLES.iter().map(read_role).collect::<Result<_>>()?,
            shared,
        };
        Ok(configured.then_some(settings))
    }
}

impl Default for RoleSettings {
    fn default() -> Self {
        let timeout = Duration::from_secs(600);
        Self { model: DEFAULT_MODEL.to_owned(), temperature: None, max_tokens: None, timeout }
    }
}

impl RoleSettings {
    fn read(vars: &Variables, prefix: &str, base: &Self) -> Result<Self> {
        let name = |suffix: &str| format!("{prefix}_{suffix}");
        Ok(Self {
            model: vars.get(&name("MODEL"), model_name)?.unwrap_or_else(|| base.model.clone()),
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

    fn parse(text: &str) -> Parsed<Self> {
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
fn model_name(text: &str) -> Parsed<String> {
    Ok(text.to_owned())
}

fn sandbox(text: &str) -> Parsed<SandboxChoice> {
    text.parse().map_err(|_| "auto, bubblewrap or landlock".to_owned())
}

fn base_url(text: &str) -> Parsed<String> {
    let url = url::Url::parse(&word(text)?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("an http or https address, such as http://localhost:8080/v1")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("an address with no password in it; set OPENROUTER_API_KEY instead".to_owned());
    }
    let url = url.as_str().trim_end_matches('/');
    Ok(url.strip_suffix("/chat/completions").unwrap_or(url).to_owned())
}

fn cache_dir(vars: &Variables, home: &Path) -> Result<PathBuf> {
    let absolute = |name: &str| vars.inherited(name).map(PathBuf::from).filter(|p| p.is_absolute());
    if let Some(chosen) = vars.get("AGORA_CACHE_DIR", |text| Ok(text.to_owned()))? {
        return Ok(super::resolve_path(home, &chosen));
    }
    let user_home = || absolute("HOME").or_else(std::env::home_dir);
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(user_home()?.join(".cache")));
    Ok(cache.unwrap_or_else(|| home.join(".cache")).join("agora"))
}

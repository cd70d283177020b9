//! Every setting, with its name, its default and the values that it may take.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use strum::{Display, EnumString};

use super::FuzzSettings;
use super::model::{ModelSettings, named_provider, unused_key_hint};
use super::variables::{SettingValue, Variables, dollars, duration, switch, whole};
use crate::domain::Failure;

const MOST_TOKENS: u64 = 1_000_000_000_000;

#[derive(Debug, Clone)]
pub struct Settings {
    /// Absolute.
    pub home: PathBuf,
    /// Absolute.
    pub cache_dir: PathBuf,
    /// `None` with no key, no address of the user's own and no direct provider.
    pub model: Option<ModelSettings>,
    /// Other tools read `LLM_PROVIDER` too, so a wrong one stops only a command that uses a model.
    pub provider_error: Option<String>,
    /// How to use a provider's key that lies unused in the environment.
    pub unused_key_hint: Option<String>,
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
        let (model, provider_error) = match named_provider(&vars) {
            Ok(provider) => (ModelSettings::read(&vars, provider)?, None),
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        let settings = Self {
            cache_dir: cache_dir(&vars, &home)?,
            home,
            unused_key_hint: unused_key_hint(&vars, model.as_ref()),
            model,
            provider_error,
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

fn sandbox(text: &str) -> SettingValue<SandboxChoice> {
    text.parse().map_err(|_| "auto, bubblewrap or landlock".to_owned())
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

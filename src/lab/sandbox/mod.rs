//! What a confined process may see and write, and the three ways to enforce it.

mod bubblewrap;
mod landlock;
pub mod supervisor;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::{SandboxChoice, Settings};
use crate::domain::Failure;
use crate::lab::cache::Cache;
use crate::lab::process::{self, Env};
use crate::lab::scratch::Scratch;

/// What compilers and language runtimes need from the system. Of `/etc` it names no secret.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/hosts",
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/localtime",
    "/etc/protocols",
    "/etc/services",
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/sys/devices/system/cpu",
];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub overlays: Vec<Overlay>,
    /// Stays out of sight even inside a readable folder.
    pub hidden: Vec<PathBuf>,
    pub tmp: PathBuf,
    /// Only for resolving dependencies, before any generated code exists.
    pub network: bool,
}

/// `lower` appears at its own path, and what is written there lands in `upper`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Overlay {
    pub lower: PathBuf,
    pub upper: PathBuf,
    pub work: PathBuf,
}

#[derive(Debug, Clone)]
pub enum Sandbox {
    /// `uppers` is where overlays keep their writes; `None` where overlays do not work.
    Bubblewrap {
        program: PathBuf,
        uppers: Option<PathBuf>,
    },
    Landlock {
        allow_sockets: bool,
        /// Why the stronger sandbox is not in use.
        no_bubblewrap: String,
    },
    Bare,
}

impl Sandbox {
    /// The strongest sandbox that works here, among those that the settings allow.
    pub async fn choose(settings: &Settings, cache: &Cache) -> Result<Self> {
        let no_bubblewrap = match (settings.sandbox, process::which("bwrap")) {
            (SandboxChoice::Landlock, _) => "AGORA_SANDBOX rules out bubblewrap".to_owned(),
            (_, None) => "bubblewrap is not installed (`apt install bubblewrap`)".to_owned(),
            (_, Some(program)) => match Self::bubblewrap(program.clone(), cache).await {
                Ok(sandbox) => return Ok(sandbox),
                Err(error) => bubblewrap::explain(&program, &format!("{error:#}")),
            },
        };
        let no_landlock = match settings.sandbox {
            SandboxChoice::Bubblewrap => "AGORA_SANDBOX rules out Landlock".to_owned(),
            _ => match landlock::probe() {
                Ok(()) => {
                    return Ok(Self::Landlock {
                        allow_sockets: settings.allow_sockets,
                        no_bubblewrap,
                    });
                }
                Err(error) => format!("Landlock fails: {error:#}"),
            },
        };
        Err(Failure::environment(format!(
            "no sandbox works here: {no_bubblewrap}. {no_landlock}. Mend one of them, or pass \
             --no-sandbox to run generated code unconfined"
        )))
    }

    async fn bubblewrap(program: PathBuf, cache: &Cache) -> Result<Self> {
        for uppers in [Scratch::memory_parent(), Some(cache.root().join("work"))] {
            if let Some(uppers) = uppers
                && bubblewrap::probe(&program, cache, Some(&uppers)).await.is_ok()
            {
                return Ok(Self::Bubblewrap { program, uppers: Some(uppers) });
            }
        }
        bubblewrap::probe(&program, cache, None).await?;
        Ok(Self::Bubblewrap { program, uppers: None })
    }

    pub fn uppers(&self) -> Option<&Path> {
        match self {
            Self::Bubblewrap { uppers, .. } => uppers.as_deref(),
            _ => None,
        }
    }

    /// A command that runs `argv` in `folder` with exactly `env`.
    pub fn command(&self, policy: &Policy, argv: &[String], folder: &Path, env: &Env) -> Command {
        let mut command = match self {
            Self::Bubblewrap { program, .. } => bubblewrap::command(program, policy, argv, folder),
            Self::Landlock { allow_sockets, .. } => {
                let allow_sockets = *allow_sockets || policy.network;
                let rules = landlock::LandlockRules { policy: policy.clone(), allow_sockets };
                supervisor::command(Some(rules), argv, folder)
            }
            Self::Bare => supervisor::command(None, argv, folder),
        };
        let tmp =
            if matches!(self, Self::Bubblewrap { .. }) { Path::new("/tmp") } else { &policy.tmp };
        command.env_clear().env("TMPDIR", tmp).envs(env);
        command
    }

    /// What this sandbox gives up beside bubblewrap, and how to get it back.
    pub fn weakness(&self) -> Option<String> {
        match self {
            Self::Bubblewrap { .. } => None,
            Self::Landlock { allow_sockets: false, no_bubblewrap } => Some(format!(
                "the sandbox is Landlock, so tests cannot open sockets unless you set \
                 AGORA_ALLOW_SOCKETS=true. A private loopback needs bubblewrap, but {no_bubblewrap}"
            )),
            Self::Landlock { allow_sockets: true, no_bubblewrap } => Some(format!(
                "the sandbox is Landlock with sockets allowed: tests can reach the network. A \
                 private loopback needs bubblewrap, but {no_bubblewrap}"
            )),
            Self::Bare => Some("--no-sandbox: generated code runs with all your rights".to_owned()),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Bubblewrap { uppers: Some(_), .. } => "bubblewrap, with overlays",
            Self::Bubblewrap { uppers: None, .. } => "bubblewrap, with copies",
            Self::Landlock { .. } => "Landlock and seccomp",
            Self::Bare => "none",
        }
    }
}

//! What one run of the command has to work with, and how it opens the services.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use tokio_util::sync::CancellationToken;

use super::progress::ProgressDisplay;
use super::{Exit, Globals, stats};
use crate::config::{Catalog, ModelSettings, Settings};
use crate::domain::{Progress, ProtocolType};
use crate::lab::{Lab, TargetSpec};
use crate::memory::Memory;
use crate::model::{Ledger, Model};
use crate::services::{self, Services};

#[derive(Clone)]
pub struct Invocation {
    pub globals: Globals,
    pub settings: Settings,
    pub stop: CancellationToken,
}

#[derive(Debug, Clone, Default, PartialEq, Args)]
pub struct TargetArguments {
    /// The code to work on, in any of the forms below
    #[arg(long, value_name = "TARGET")]
    pub repo: Option<String>,
    /// The protocol's type: cft or bft [default: the catalog's, else cft]
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Option<ProtocolType>,
}

impl Invocation {
    pub fn new(globals: Globals, stop: CancellationToken) -> Result<Self> {
        let settings = Settings::load(&globals.home)?;
        for warning in crate::config::misplaced_files(&settings.home, globals.config.as_deref()) {
            tracing::warn!("{warning}");
        }
        Ok(Self { globals, settings, stop })
    }

    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::load(&self.settings.home, self.globals.config.as_deref())
    }

    /// `None` without `--repo`.
    pub fn target(&self, arguments: &TargetArguments) -> Result<Option<TargetSpec>> {
        let parse = |repo: &str| TargetSpec::parse(repo, arguments.kind, &self.catalog()?);
        arguments.repo.as_deref().map(parse).transpose()
    }

    pub fn required_target(&self, arguments: &TargetArguments) -> Result<TargetSpec> {
        self.target(arguments)?.ok_or_else(|| {
            crate::domain::Failure::usage(
                "give --repo: a catalog name (`agora --list`), NAME@VERSION or a path",
            )
        })
    }

    pub fn memory(&self) -> Result<Memory> {
        let memory = Memory::open(&self.settings.home)?;
        let key = self.settings.model.as_ref().and_then(|model| model.api_key.as_ref());
        Ok(key.map_or(memory.clone(), |key| memory.redacting(key.expose())))
    }

    pub async fn lab(&self) -> Result<Lab> {
        let lab = Lab::open(&self.settings, !self.globals.no_sandbox).await?;
        if let Some(weakness) = lab.sandbox_weakness() {
            tracing::warn!("{weakness}");
        }
        Ok(lab)
    }

    /// For a command that would use a model.
    pub fn model_settings(&self) -> Result<Option<&ModelSettings>> {
        if let Some(error) = &self.settings.provider_error {
            return Err(crate::domain::Failure::usage(error));
        }
        if let Some(hint) = &self.settings.unused_key_hint {
            tracing::info!("{hint}");
        }
        Ok(self.settings.model.as_ref())
    }

    /// The configured model on a fresh budget. Connecting costs nothing.
    pub async fn model(&self) -> Result<Option<Model>> {
        let Some(settings) = self.model_settings()? else { return Ok(None) };
        let ledger = Ledger::new(self.settings.max_budget_usd, self.settings.max_total_tokens);
        let connect = self.stop.run_until_cancelled(Model::connect(settings, ledger));
        connect.await.transpose()
    }

    /// For a command that cannot do without one, and says so with `refusal`. `None` if it was stopped.
    pub async fn required_model(&self, refusal: String) -> Result<Option<Model>> {
        match self.model().await? {
            None if !self.stop.is_cancelled() => Err(crate::domain::Failure::usage(refusal)),
            model => Ok(model),
        }
    }

    /// The services around `model`. Their progress shows on a terminal until `ProgressDisplay` is dropped.
    pub async fn services(&self, model: Option<Model>) -> Result<(Services, ProgressDisplay)> {
        let services = Services {
            settings: Arc::new(self.settings.clone()),
            memory: self.memory()?,
            lab: self.lab().await?,
            model,
            progress: Progress::default(),
            stop: self.stop.clone(),
        };
        let display = ProgressDisplay::start(&services);
        Ok((services, display))
    }

    /// For a command with no state to save: Ctrl+C drops it, which ends its children.
    pub async fn until_stopped(&self, command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
        self.stop.run_until_cancelled(Box::pin(command)).await.unwrap_or(Ok(Exit::Interrupted))
    }

    pub fn stored_name(&self, repo: &str) -> Result<String> {
        services::stored_name(&self.memory()?, &self.catalog()?, repo)
    }

    pub fn stats(&self, repo: Option<&str>) -> Result<Exit> {
        let name = repo.map(|repo| self.stored_name(repo)).transpose()?;
        stats::run(&self.memory()?, name.as_deref(), self.globals.json).map(|()| Exit::Done)
    }
}

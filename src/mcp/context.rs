//! What all the calls to one server share.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OnceCell;

use crate::config::Catalog;
use crate::domain::{Failure, Finding, Progress, ProtocolType};
use crate::lab::{Target, TargetSpec};
use crate::memory::Memory;
use crate::services::{self, Services};

type OpenServices = dyn Fn() -> BoxFuture<'static, Result<Services>> + Send + Sync;

#[derive(Clone)]
pub struct McpContext {
    pub(super) memory: Memory,
    pub(super) catalog: Catalog,
    /// Of one call. See `for_call`.
    pub(super) progress: Progress,
    open: Arc<OpenServices>,
    /// Opened once, so there is one budget; and late, so the memories need no sandbox or model.
    services: Arc<OnceCell<Services>>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Repo {
    /// A name from `list_targets`, NAME@VERSION, or the path of a checkout.
    repo: String,
    /// `cft` (the default) or `bft`, for a checkout that the catalog does not list.
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl McpContext {
    pub fn new(memory: Memory, catalog: Catalog, open: Box<OpenServices>) -> Self {
        Self {
            memory,
            catalog,
            progress: Progress::default(),
            open: open.into(),
            services: Arc::default(),
        }
    }

    pub(super) fn for_call(&self) -> Self {
        Self { progress: Progress::default(), ..self.clone() }
    }

    pub(super) async fn services(&self) -> Result<Services> {
        let shared = self.services.get_or_try_init(|| (self.open)()).await?.clone();
        Ok(Services {
            lab: shared.lab.finishing_builds(),
            progress: self.progress.clone(),
            ..shared
        })
    }

    /// A client cannot change a listed protocol's type, which decides the faults that are legal.
    pub(super) fn spec(&self, Repo { repo, kind }: &Repo) -> Result<TargetSpec> {
        let spec =
            TargetSpec::parse(repo, kind.as_deref().map(kind_of).transpose()?, &self.catalog)?;
        match self.catalog.find(&spec.protocol.name) {
            Ok(listed) if listed.kind != spec.protocol.kind => Err(Failure::usage(format!(
                "the catalog says that {} is {}; leave `type` out",
                listed.name, listed.kind
            ))),
            _ => Ok(spec),
        }
    }

    pub(super) async fn prepare(&self, repo: &Repo) -> Result<(Services, Target)> {
        let (spec, services) = (self.spec(repo)?, self.services().await?);
        self.progress.stage(&spec.protocol.name, "preparing");
        let target = services.lab.prepare(&spec).await?;
        Ok((services, target))
    }

    pub(super) fn stored_name(&self, repo: &str) -> Result<String> {
        services::stored_name(&self.memory, &self.catalog, repo)
    }

    /// Takes no path: a bundle that a client wrote must not pass for one that the gate stored.
    pub(super) fn finding(&self, id: &str) -> Result<Finding> {
        let stored = self.memory.findings().by_id(id)?;
        stored.ok_or_else(|| Failure::usage("no finding has this id; `list_findings` lists them"))
    }
}

pub(super) fn kind_of(written: &str) -> Result<ProtocolType> {
    written.trim().parse().map_err(|_| Failure::usage("`type` is cft or bft"))
}

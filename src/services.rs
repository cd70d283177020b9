//! The services that every judge and workflow runs on.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::{Catalog, Settings};
use crate::domain::Progress;
use crate::lab::{Lab, TargetSpec};
use crate::memory::Memory;
use crate::model::Model;

#[derive(Clone)]
pub struct Services {
    pub settings: Arc<Settings>,
    pub lab: Lab,
    pub memory: Memory,
    /// `None` where no model is configured.
    pub model: Option<Model>,
    pub progress: Progress,
    /// Asks the work to save its state and return.
    pub stop: CancellationToken,
}

/// The name under which memory keeps `repo`, which may be any form of TARGET or a past one.
pub fn stored_name(memory: &Memory, catalog: &Catalog, repo: &str) -> Result<String> {
    if memory.history().peek(repo)?.iterations > 0 {
        return Ok(repo.to_owned());
    }
    match catalog.find(repo) {
        Ok(protocol) => Ok(protocol.name.clone()),
        Err(_) if !memory.findings().outlines(Some(repo))?.is_empty() => Ok(repo.to_owned()),
        Err(_) => Ok(TargetSpec::parse(repo, None, catalog)?.protocol.name),
    }
}

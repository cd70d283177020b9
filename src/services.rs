//! The services that every judge and workflow runs on.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::config::Settings;
use crate::domain::Progress;
use crate::lab::Lab;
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

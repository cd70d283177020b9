//! Where a campaign's iterations run: on this machine, or on a fleet.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::domain::Usage;
use crate::hunt::{Hunt, HuntOptions, IterationRunner};
use crate::lab::TargetSpec;
use crate::model::Model;
use crate::services::Services;

#[async_trait]
pub trait Backend: Send + Sync {
    /// Does all that can fail before any money is spent.
    async fn open(
        &self,
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
    ) -> Result<Arc<dyn IterationRunner>>;

    /// `None` where there is no model to spend on.
    fn spent(&self) -> Option<Usage>;
}

/// This machine, with the model whose meter counts the campaign.
pub struct LocalBackend(pub Option<Model>);

#[async_trait]
impl Backend for LocalBackend {
    async fn open(
        &self,
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
    ) -> Result<Arc<dyn IterationRunner>> {
        Ok(Arc::new(Hunt::open(services, spec, options).await?))
    }

    fn spent(&self) -> Option<Usage> {
        self.0.as_ref().map(Model::usage)
    }
}

//! Offers a view's queries to agents as tools.

use std::marker::PhantomData;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::CodeView;
use super::find_symbol::FindSymbol;
use super::read_file::ReadFile;
use super::search::{Glob, Grep};
use crate::agent::{Tool, ToolSpec};

/// A tool's arguments, which know how to answer themselves.
pub(super) trait Query: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;

    fn answer(self, view: &CodeView) -> Result<String>;
}

struct QueryTool<Q>(CodeView, PhantomData<Q>);

impl CodeView {
    /// `read_file`, `grep`, `glob` and `find_symbol`.
    pub fn tools(&self) -> Vec<Box<dyn Tool>> {
        vec![
            self.query_tool::<ReadFile>(),
            self.query_tool::<Grep>(),
            self.query_tool::<Glob>(),
            self.query_tool::<FindSymbol>(),
        ]
    }

    /// One of `tools`, by its name.
    pub fn tool(&self, name: &str) -> Option<Box<dyn Tool>> {
        self.tools().into_iter().find(|tool| tool.spec().name == name)
    }

    fn query_tool<Q: Query>(&self) -> Box<dyn Tool> {
        Box::new(QueryTool::<Q>(self.clone(), PhantomData))
    }
}

#[async_trait]
impl<Q: Query> Tool for QueryTool<Q> {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Q>(Q::NAME, Q::DESCRIPTION)
    }

    async fn call(&self, arguments: Value) -> Result<String> {
        let query: Q = serde_json::from_value(arguments)
            .map_err(|error| anyhow!("wrong arguments for {}: {error}", Q::NAME))?;
        let view = self.0.clone();
        tokio::task::spawn_blocking(move || query.answer(&view)).await?
    }
}

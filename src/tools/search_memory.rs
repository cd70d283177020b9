//! The `search_memory` tool.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::listing::{MAX_RESULT_BYTES, joined};
use crate::agent::{Tool, ToolSpec};
use crate::memory::{EntryKind, Memory};

const MAX_HITS: usize = 8;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
}

pub struct SearchMemory {
    pub memory: Memory,
    /// Those that the agent may see.
    pub kinds: Vec<EntryKind>,
}

#[async_trait]
impl Tool for SearchMemory {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Arguments>(
            "search_memory",
            "Searches, by their words, the bug patterns and what earlier hunts of any target noted, \
             tried and found.",
        )
    }

    async fn call(&self, arguments: serde_json::Value) -> Result<String> {
        let Arguments { query } = serde_json::from_value(arguments)?;
        let hits = self.memory.search(&query, usize::MAX)?;
        let hits = hits.iter().filter(|hit| self.kinds.contains(&hit.kind)).take(MAX_HITS);
        let lines: Vec<String> = hits.map(|hit| format!("{}: {}", hit.kind, hit.text)).collect();
        Ok(if lines.is_empty() {
            "No match.".to_owned()
        } else {
            joined(&lines, "\n", MAX_RESULT_BYTES)
        })
    }
}

//! The agents' tools by name, the `run_test` tool, and the limit on tool calls.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::conversation::render_update;
use super::shared_state::SharedState;
use crate::agent::{Tool, ToolSpec};

pub fn named<'a>(shared: &'a SharedState<'a>, names: &[&str]) -> Vec<Box<dyn Tool + 'a>> {
    let tool = |name: &&str| -> Option<Box<dyn Tool + 'a>> {
        match *name {
            "edit_code" => Some(Box::new(shared.prepared.editor.clone())),
            "run_test" => Some(Box::new(RunTestTool(shared))),
            _ => shared.prepared.editor.view().tool(name),
        }
    };
    names.iter().filter_map(tool).collect()
}

/// `tool`, with each call counted against `--max-tool-calls`.
pub fn counted<'a>(shared: &'a SharedState<'a>, tool: Box<dyn Tool + 'a>) -> Box<dyn Tool + 'a> {
    Box::new(CountedTool { shared, tool })
}

#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

struct RunTestTool<'a>(&'a SharedState<'a>);

#[async_trait]
impl Tool for RunTestTool<'_> {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<NoArguments>("run_test", "Has the lab judge the edits now.")
    }

    async fn call(&self, _: Value) -> Result<String> {
        render_update("ruling", &self.0.ruling(Some(&self.0.verify().await?)))
    }
}

struct CountedTool<'a> {
    shared: &'a SharedState<'a>,
    tool: Box<dyn Tool + 'a>,
}

#[async_trait]
impl Tool for CountedTool<'_> {
    fn spec(&self) -> ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, arguments: Value) -> Result<String> {
        let SharedState { tool_calls, options, out_of_calls, .. } = self.shared;
        if options.max_tool_calls.is_some_and(|limit| tool_calls.load(Relaxed) >= limit) {
            out_of_calls.notify_one();
            return std::future::pending().await;
        }
        tool_calls.fetch_add(1, Relaxed);
        self.tool.call(arguments).await
    }
}

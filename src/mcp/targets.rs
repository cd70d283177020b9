//! The tools that show targets and their code.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::Repo;
use super::{Effect, Handler, McpContext, McpTool, ToolRequest, read};
use crate::agent::{ToolSpec, prompt};
use crate::hunt;
use crate::tools::{CodeView, describe_target, repository_map};

const MAP_BYTES: usize = 7_000;

pub fn tools() -> Vec<McpTool> {
    let readers = CodeView::new(Vec::new()).tools().into_iter().map(|tool| reader(tool.spec()));
    [McpTool::of::<ListTargets>(), McpTool::of::<DescribeTarget>()]
        .into_iter()
        .chain(readers)
        .collect()
}

/// One of the agents' own tools for reading code, with `repo` as a further argument.
fn reader(mut spec: ToolSpec) -> McpTool {
    spec.parameters["properties"]["repo"] =
        ToolSpec::of::<Repo>("", "").parameters["properties"]["repo"].take();
    if let Some(required) = spec.parameters["required"].as_array_mut() {
        required.push(json!("repo"));
    }
    let name = spec.name.clone();
    let answer: Box<Handler> = Box::new(move |context, mut arguments| {
        let name = name.clone();
        Box::pin(async move {
            let repo = arguments.as_object_mut().and_then(|fields| fields.remove("repo"));
            let spec =
                context.spec(&read(repo.map_or(json!({}), |repo| json!({ "repo": repo })))?)?;
            context.progress.stage(&spec.protocol.name, "preparing");
            let target = context.services().await?.lab.prepare_source(&spec).await?;
            let tool =
                CodeView::new(target.readable_roots()).tool(&name).context("no such tool")?;
            tool.call(arguments).await.map(Value::String)
        })
    });
    McpTool { spec, effect: Effect::Fetches, answer }
}

#[derive(Deserialize, JsonSchema)]
struct ListTargets {}

impl ToolRequest for ListTargets {
    const NAME: &str = "list_targets";
    const DESCRIPTION: &str = "List the consensus implementations in the catalog.";

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let protocols = context.catalog.protocols().iter().map(|p| {
            json!({"name": p.name, "type": p.kind, "language": p.language, "description": p.description})
        });
        Ok(json!({ "protocols": protocols.collect::<Vec<Value>>() }))
    }
}

#[derive(Deserialize, JsonSchema)]
struct DescribeTarget(Repo);

impl ToolRequest for DescribeTarget {
    const NAME: &str = "describe_target";
    const DESCRIPTION: &str = "Fetch and build a target, which can take minutes the first time, and \
        learn how its tests are written. Gives its fault model, the rules for a test and a map of \
        its source.";
    const EFFECT: Effect = Effect::BuildsAndStores;

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let (_, target) = context.prepare(&self.0).await?;
        let view = CodeView::new(target.readable_roots());
        hunt::refresh_knowledge(&context.memory, &target, &view)?;
        let about = json!({"target": describe_target(&target), "family": hunt::family_of(target.protocol(), &view), "map": repository_map(&view, MAP_BYTES)});
        prompt("mcp/target", about).map(Value::String)
    }
}

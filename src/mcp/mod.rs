//! `agora mcp`: the memories and the lab as tools of the Model Context Protocol, on stdio.

mod context;
mod experiments;
mod memories;
mod progress;
mod prompts;
mod targets;

use std::panic::AssertUnwindSafe;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, GetPromptRequestParams,
    GetPromptResponse, Implementation, ListPromptsResult, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::agent::{self, ToolSpec};
use crate::domain::{Failure, text};
pub use context::McpContext;

/// A tool's arguments, which know how to answer themselves. Their comments describe them to the
/// client. An answer is a JSON object, or a string for plain text.
trait ToolRequest: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const EFFECT: Effect = Effect::Reads;

    fn answer(self, context: &McpContext) -> impl Future<Output = Result<Value>> + Send;
}

/// What a tool does besides answering. None changes or removes evidence.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    /// Reads a target's code, which it may first download into the cache.
    Fetches,
    /// Adds to the memory.
    Stores,
    /// May download and build a target, and runs code in the sandbox.
    Builds,
    BuildsAndStores,
}

impl Effect {
    fn hints(self) -> ToolAnnotations {
        ToolAnnotations::new()
            .read_only(matches!(self, Self::Reads | Self::Fetches))
            .destructive(false)
            .idempotent(self != Self::BuildsAndStores)
            .open_world(!matches!(self, Self::Reads | Self::Stores))
    }
}

type Handler = dyn Fn(&McpContext, Value) -> BoxFuture<'_, Result<Value>> + Send + Sync;

struct McpTool {
    spec: ToolSpec,
    effect: Effect,
    answer: Box<Handler>,
}

impl McpTool {
    fn of<R: ToolRequest>() -> Self {
        let answer: Box<Handler> = Box::new(|context, arguments| {
            Box::pin(async { read::<R>(arguments)?.answer(context).await })
        });
        Self { spec: ToolSpec::of::<R>(R::NAME, R::DESCRIPTION), effect: R::EFFECT, answer }
    }

    fn tool(&self) -> Tool {
        let ToolSpec { name, description, parameters } = self.spec.clone();
        let schema = parameters.as_object().cloned().unwrap_or_default();
        Tool::new(name, description, schema).annotate(self.effect.hints())
    }

    async fn call(&self, context: &McpContext, mut arguments: Value) -> Result<Value> {
        agent::mend(&mut arguments, &self.spec.parameters);
        let known = self.spec.parameters["properties"].as_object().cloned().unwrap_or_default();
        let mut given = arguments.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(stray) = given.find(|name| !known.contains_key(*name)) {
            let names: Vec<&String> = known.keys().collect();
            let stray = text::one_line(stray, 60);
            return Err(Failure::usage(format!(
                "there is no argument {stray}; it takes {names:?}"
            )));
        }
        let answered = AssertUnwindSafe((self.answer)(context, arguments)).catch_unwind().await;
        answered.unwrap_or_else(|_| Err(anyhow!("Agora has a bug; its standard error says where")))
    }
}

fn read<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments)
        .map_err(|error| Failure::usage(format!("wrong arguments: {error}")))
}

struct McpServer {
    context: McpContext,
    tools: Vec<McpTool>,
    instructions: String,
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_prompts().enable_tools().build())
            .with_server_info(Implementation::new("agora", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(McpTool::tool).collect()))
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(prompts::list()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        prompts::get(&request).map(Into::into)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.tools.iter().find(|tool| tool.spec.name == request.name) else {
            let name = text::one_line(&request.name, 60);
            return Err(ErrorData::invalid_params(format!("there is no tool {name}"), None));
        };
        let own = self.context.for_call();
        let call = tool.call(&own, Value::Object(request.arguments.unwrap_or_default()));
        // Dropping the call ends its children, but for a build, and removes its workspaces.
        let answer = tokio::select! {
            answer = call => answer,
            () = context.ct.cancelled() => Err(anyhow!("the call was cancelled")),
            never = progress::notify(&context, &own.progress) => match never {},
        };
        let result = match answer {
            Ok(Value::String(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Ok(object) => CallToolResult::structured(object),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        };
        Ok(result.into())
    }
}

/// Serves until the input ends or `stop` is cancelled.
pub async fn serve(context: McpContext, stop: CancellationToken) -> Result<()> {
    let tools = [targets::tools(), memories::tools(), experiments::tools()];
    let instructions = agent::prompt("mcp/instructions", json!({}))?;
    let server = McpServer { context, tools: tools.into_iter().flatten().collect(), instructions };
    match server.serve_with_ct(rmcp::transport::stdio(), stop.child_token()).await {
        Ok(running) => Ok(running.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            Ok(())
        }
        Err(error) => Err(Failure::usage(format!(
            "this command is for an MCP client to start, and the handshake failed: {error}"
        ))),
    }
}

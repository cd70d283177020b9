//! The `shell` tool: commands in a sandboxed workspace that no test is ever judged in.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OnceCell;

use crate::agent::{Tool, ToolSpec};
use crate::domain::text;
use crate::lab::{Job, Lab, Target, Workspace};

const OUTPUT_BYTES: usize = 12_000;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
}

pub struct Shell {
    lab: Lab,
    target: Target,
    workspace: OnceCell<Workspace>,
}

impl Shell {
    pub fn new(lab: &Lab, target: &Target) -> Self {
        Self { lab: lab.clone(), target: target.clone(), workspace: OnceCell::new() }
    }
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Arguments>(
            "shell",
            "Run a sh command in your own scratch copy of the workspace, with no network. It \
             starts in the project's root, where a test is built. Its files last between calls, but neither the other tools nor a submitted test see them.",
        )
    }

    async fn call(&self, arguments: serde_json::Value) -> Result<String> {
        let Arguments { command } = serde_json::from_value(arguments)?;
        let workspace = self.workspace.get_or_try_init(|| self.lab.workspace(&self.target)).await?;
        let finished =
            workspace.run(Job::shell(&command).timeout(workspace.test_timeout())).await?;
        let output = text::clip(&workspace.readable(&finished.output), OUTPUT_BYTES);
        Ok(format!("{}\n[{}]", output.trim_end(), finished.exit))
    }
}

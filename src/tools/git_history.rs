//! The `git_history` tool.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::listing::{MAX_RESULT_BYTES, joined};
use crate::agent::{Tool, ToolSpec};
use crate::lab::GitHistory;

const MAX_COMMITS: usize = 40;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Show this commit's message and diff, in place of a list.
    commit: Option<String>,
    /// Only this file or folder.
    path: Option<String>,
    /// List only commits whose message has one of these words.
    words: Option<String>,
}

#[async_trait]
impl Tool for GitHistory {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Arguments>(
            "git_history",
            "Lists the commits that led to this code, or shows one.",
        )
    }

    async fn call(&self, arguments: serde_json::Value) -> Result<String> {
        let Arguments { commit, path, words } = serde_json::from_value(arguments)?;
        let [commit, path, words] = [&commit, &path, &words]
            .map(|given| given.as_deref().map(str::trim).filter(|it| !it.is_empty()));
        let words: Vec<&str> = words.unwrap_or_default().split_whitespace().collect();
        let text = match commit {
            Some(commit) => self.show(commit, path).await?,
            None => self.log(&words, path, MAX_COMMITS).await?,
        };
        Ok(match text.lines().collect::<Vec<&str>>() {
            lines if lines.is_empty() => "No commit matches.".to_owned(),
            lines => joined(&lines, "\n", MAX_RESULT_BYTES),
        })
    }
}

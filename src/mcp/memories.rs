//! The tools over the patterns, the repo knowledge, the history and the findings.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::kind_of;
use super::{Effect, McpContext, McpTool, ToolRequest};
use crate::domain::{Category, Failure, Fault, Pattern, Provenance, digest, text};

const MAX_HITS: usize = 100;

pub fn tools() -> Vec<McpTool> {
    vec![
        McpTool::of::<SearchMemory>(),
        McpTool::of::<ListPatterns>(),
        McpTool::of::<AddPattern>(),
        McpTool::of::<GetKnowledge>(),
        McpTool::of::<AddLesson>(),
        McpTool::of::<GetHistory>(),
        McpTool::of::<ListFindings>(),
        McpTool::of::<ShowFinding>(),
    ]
}

/// Memory keeps one line of a bounded length, and must not cut a client's text in silence.
fn line(field: &str, written: &str, max_chars: usize) -> Result<String> {
    let line = text::one_line(written, max_chars + 1);
    if line.is_empty() || line.chars().count() > max_chars {
        return Err(Failure::usage(format!("`{field}` takes 1 to {max_chars} characters")));
    }
    Ok(line)
}

#[derive(Deserialize, JsonSchema)]
struct SearchMemory {
    query: String,
    /// The most results; 10 by default, and at most 100.
    limit: Option<usize>,
}

impl ToolRequest for SearchMemory {
    const NAME: &str = "search_memory";
    const DESCRIPTION: &str =
        "Search the patterns, findings, lessons, notebooks and recent scenarios by their words.";

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let limit = self.limit.unwrap_or(10).min(MAX_HITS);
        Ok(json!({ "results": context.memory.search(&line("query", &self.query, 2000)?, limit)? }))
    }
}

#[derive(Deserialize, JsonSchema)]
struct ListPatterns {
    /// `cft` or `bft`; both by default.
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl ToolRequest for ListPatterns {
    const NAME: &str = "list_patterns";
    const DESCRIPTION: &str =
        "List the known kinds of bug: the confirmed, then the starter set, then the unverified.";

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let kind = self.kind.as_deref().map(kind_of).transpose()?;
        Ok(json!({ "patterns": context.memory.patterns().all(kind)? }))
    }
}

#[derive(Deserialize, JsonSchema)]
struct AddPattern {
    /// `cft` or `bft`.
    #[serde(rename = "type")]
    kind: String,
    name: String,
    /// What the code does wrong.
    description: String,
    /// How to provoke it.
    trigger: String,
    category: Option<Category>,
    #[serde(default)]
    faults: Vec<Fault>,
}

impl ToolRequest for AddPattern {
    const NAME: &str = "add_pattern";
    const DESCRIPTION: &str = "Suggest a kind of bug to later hunts. It is kept as unverified: only \
        the gate makes a confirmed pattern.";
    const EFFECT: Effect = Effect::Stores;

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let (name, description) =
            (line("name", &self.name, 100)?, line("description", &self.description, 600)?);
        let pattern = Pattern {
            // No finding has an id of this form, so no confirmed pattern can be displaced.
            id: format!("suggested-{:.10}", digest([&name, &description])),
            kind: kind_of(&self.kind)?,
            provenance: Provenance::Unverified,
            name,
            category: self.category,
            faults: self.faults,
            description,
            trigger: line("trigger", &self.trigger, 600)?,
            repo: None,
        };
        context.memory.patterns().adopt(std::slice::from_ref(&pattern))?;
        Ok(json!({ "pattern": pattern }))
    }
}

#[derive(Deserialize, JsonSchema)]
struct GetKnowledge {
    /// A target's name, or the path of a checkout.
    repo: String,
}

impl ToolRequest for GetKnowledge {
    const NAME: &str = "get_knowledge";
    const DESCRIPTION: &str = "What is known of a target: its tests' helpers, lessons, the kept \
        harness, and the notebook of suspicions. It is null until `describe_target` or a hunt learns it.";

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let repo = context.stored_name(&self.repo)?;
        Ok(json!({"knowledge": context.memory.knowledge().load(&repo)?, "repo": repo}))
    }
}

#[derive(Deserialize, JsonSchema)]
struct AddLesson {
    /// A target's name, or the path of a checkout.
    repo: String,
    /// One sentence that would spare a later test an error.
    lesson: String,
}

impl ToolRequest for AddLesson {
    const NAME: &str = "add_lesson";
    const DESCRIPTION: &str = "Add a lesson on writing tests to a target's knowledge.";
    const EFFECT: Effect = Effect::Stores;

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let (repo, lesson) = (context.stored_name(&self.repo)?, line("lesson", &self.lesson, 400)?);
        context.memory.knowledge().add_lesson(&repo, &lesson)?;
        Ok(json!({"repo": repo, "lesson": lesson}))
    }
}

#[derive(Deserialize, JsonSchema)]
struct GetHistory {
    /// A target's name, or the path of a checkout.
    repo: String,
}

impl ToolRequest for GetHistory {
    const NAME: &str = "get_history";
    const DESCRIPTION: &str = "What was tried on a target: totals, the recent iterations, the \
        rejected candidates, the components tried and the dismissed findings.";

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let (repo, history) = (context.stored_name(&self.repo)?, context.memory.history());
        let mut answer = json!(history.summary(&repo)?);
        answer["totals"] = json!(history.stats(Some(&repo))?.total);
        answer["dismissed"] = json!(context.memory.findings().dismissals(Some(&repo))?);
        Ok(answer)
    }
}

#[derive(Deserialize, JsonSchema)]
struct ListFindings {
    /// Only this target's.
    repo: Option<String>,
}

impl ToolRequest for ListFindings {
    const NAME: &str = "list_findings";
    const DESCRIPTION: &str = "List the confirmed and suspected findings.";

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let repo = self.repo.map(|repo| context.stored_name(&repo)).transpose()?;
        Ok(json!({ "findings": context.memory.findings().outlines(repo.as_deref())? }))
    }
}

#[derive(Deserialize, JsonSchema)]
struct ShowFinding {
    id: String,
}

impl ToolRequest for ShowFinding {
    const NAME: &str = "show_finding";
    const DESCRIPTION: &str = "A finding's report: verdict, checks, witness and output.";

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let finding = context.finding(&self.id)?;
        Ok(Value::String(context.memory.findings().report(&finding)?))
    }
}

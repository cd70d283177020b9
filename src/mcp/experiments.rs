//! The tools that run code in the lab.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::Repo;
use super::{Effect, McpContext, McpTool, ToolRequest};
use crate::domain::{Blob, Failure, Plan, Scenario, Source, TestFile, text};
use crate::hunt::{HuntOptions, StandaloneSearch};
use crate::lab::{RunOptions, TargetSpec};
use crate::sim::{Limit, SearchRequest};
use crate::{gate, hunt};

const MAX_OUTPUT_BYTES: usize = 8_000;
const MAX_SCHEDULES: u64 = 1_000_000;

pub fn tools() -> Vec<McpTool> {
    vec![
        McpTool::of::<RunTest>(),
        McpTool::of::<Verify>(),
        McpTool::of::<Replay>(),
        McpTool::of::<ExportFinding>(),
        McpTool::of::<Simulate>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct RunTest {
    #[serde(flatten)]
    target: Repo,
    test: TestFile,
    /// Run with AGORA_TRIGGER=off.
    #[serde(default)]
    control: bool,
}

impl ToolRequest for RunTest {
    const NAME: &str = "run_test";
    const DESCRIPTION: &str = "Build and run one test in a fresh sandboxed copy of the target. \
        Nothing is stored; `verify` makes a finding of a test that fails.";
    const EFFECT: Effect = Effect::Builds;

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let (services, target) = context.prepare(&self.target).await?;
        context.progress.stage(target.name(), "running the test");
        let options = RunOptions { control: self.control, ..RunOptions::default() };
        let run = services.lab.run_test(&target, &self.test, options).await?;
        let output = text::clip(&run.output, MAX_OUTPUT_BYTES);
        Ok(json!({"outcome": run.outcome, "output": output, "seconds": run.seconds}))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Verify {
    #[serde(flatten)]
    target: Repo,
    scenario: Scenario,
    test: TestFile,
}

impl ToolRequest for Verify {
    const NAME: &str = "verify";
    const DESCRIPTION: &str = "Put a failing test through the gate, and store the result. It is \
        confirmed only if the server's own model reviews and upholds it; otherwise it is at most \
        suspected.";
    const EFFECT: Effect = Effect::BuildsAndStores;

    async fn answer(self, context: &McpContext) -> Result<Value> {
        if let Some(flaw) = self.scenario.flaw() {
            return Err(Failure::usage(flaw));
        }
        let (services, target) = context.prepare(&self.target).await?;
        // Nothing tells a person behind the client from a model.
        let verified = hunt::verify(&services, &target, &self.scenario, &self.test, Source::Agent);
        let (summary, evidence) = verified.await?.context("the server is stopping")?;
        let mut answer = json!(summary);
        answer["checks"] = json!(evidence.verdict);
        answer["output"] =
            json!(evidence.runs.last().map(|run| text::clip(&run.output, MAX_OUTPUT_BYTES)));
        Ok(answer)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Replay {
    id: String,
    /// Another checkout or version; the recorded revision by default.
    repo: Option<String>,
}

impl ToolRequest for Replay {
    const NAME: &str = "replay";
    const DESCRIPTION: &str =
        "Run a finding's witness again. The result is reproduced, passed or unknown.";
    const EFFECT: Effect = Effect::Builds;

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let finding = context.finding(&self.id)?;
        let revision = &finding.evidence.revision;
        let spec = TargetSpec::given_or_recorded(self.repo.as_deref(), revision, &context.catalog)?;
        context.progress.stage(&spec.protocol.name, "replaying");
        let services = context.services().await?;
        let run = gate::replay_finding(&services.lab, &finding, &spec, self.repo.is_some()).await?;
        let mut answer = json!(run.replayed);
        answer["on"] = json!(spec.describe());
        Ok(answer)
    }
}

#[derive(Deserialize, JsonSchema)]
struct ExportFinding {
    id: String,
    /// Another checkout or version; the recorded revision by default.
    repo: Option<String>,
}

impl ToolRequest for ExportFinding {
    const NAME: &str = "export_finding";
    const DESCRIPTION: &str = "Turn a finding into a failing test that needs no Agora, with a draft \
        issue. Gives a `patch`, or the `files` of a project. It saves and posts nothing.";
    const EFFECT: Effect = Effect::Builds;

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let finding = context.finding(&self.id)?;
        let (revision, findings) =
            (&gate::exported_evidence(&finding).revision, context.memory.findings());
        let spec = TargetSpec::given_or_recorded(self.repo.as_deref(), revision, &context.catalog)?;
        context.progress.stage(&spec.protocol.name, "exporting");
        let export = gate::export(&context.services().await?.lab, &finding, &spec).await?;
        let tracking = findings.marks()?.tracking(&finding);
        let mut answer = json!(export);
        answer["issue"] = json!(export.draft_issue(&finding, &tracking, &spec, None));
        (answer["grade"], answer["dismissed"]) =
            (json!(finding.grade()), json!(findings.why_dismissed(&finding)?));
        answer["files"] =
            export.files.into_iter().map(|(path, bytes)| (path, json!(Blob(bytes)))).collect();
        Ok(answer)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Simulate {
    /// A target with an adapter, such as raft-rs, hashicorp-raft or raft@v3.6.0.
    repo: String,
    /// The same seed, schedules and plan give the same findings; 1 by default.
    seed: Option<u64>,
    /// How many schedules to run; 10,000 by default (fewer with a slow adapter), and at most 1,000,000.
    schedules: Option<u64>,
    /// Steers the search.
    plan: Option<Plan>,
}

impl ToolRequest for Simulate {
    const NAME: &str = "simulate";
    const DESCRIPTION: &str = "Search fault schedules over real nodes, with no model. What breaks \
        an invariant is shrunk, graded and stored as a finding.";
    const EFFECT: Effect = Effect::BuildsAndStores;

    async fn answer(self, context: &McpContext) -> Result<Value> {
        let (seed, schedules) = (self.seed.unwrap_or(1), self.schedules.unwrap_or(10_000));
        if !(1..=MAX_SCHEDULES).contains(&schedules) {
            return Err(Failure::usage(format!("`schedules` takes 1 to {MAX_SCHEDULES}")));
        }
        let spec = TargetSpec::parse(&self.repo, None, &context.catalog)?;
        let services = &context.services().await?;
        let standalone = StandaloneSearch::open(services, &spec, &HuntOptions::default()).await?;
        // The search runs on threads of its own, which outlive a call that is dropped.
        let stop = services.stop.child_token();
        let _stop_when_dropped = stop.clone().drop_guard();
        let limit = Limit::chosen_or(self.schedules, schedules);
        let search = SearchRequest {
            seed,
            limit,
            plan: self.plan,
            threads: 0,
            stop,
            progress: context.progress.clone(),
        };
        let (summary, report) = standalone.run(services, search).await?;
        let mut answer = json!(summary);
        (answer["seed"], answer["situations"]) = (json!(seed), json!(report.situations));
        answer["unrepeated"] = json!(report.unrepeated);
        Ok(answer)
    }
}

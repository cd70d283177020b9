//! The roles that analyse and write. Each call starts afresh from the saved state, so that a
//! resumed run asks exactly what an unbroken one would.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::FuzzContext;
use super::state::FuzzTrial;
use crate::agent::{Answer, Conversation, Role, prompt};
use crate::domain::{Evidence, Severity, text};
use crate::gate;
use crate::model::{Model, ModelError};
use crate::syntax;
use crate::tools::describe_target;

const MAX_CODE_BYTES: usize = 256 << 10;
const MAX_CALL_SITES: usize = 12;

const WRITES: &str = "Submit the whole fuzz target. It is built and run in a fresh workspace.";
pub const PROTOTYPER: Role = Role::new("prototyper", "submit_fuzz_target", WRITES);
pub const ENHANCER: Role = Role::new("enhancer", "submit_fuzz_target", WRITES);
const FUNCTION_ANALYZER: Role =
    Role::new("function_analyzer", "submit_function_analysis", "Say how the function is called.");
const CRASH_ANALYZER: Role =
    Role::new("crash_analyzer", "submit_crash_analysis", "Say what the crash is.");
const COVERAGE_ANALYZER: Role =
    Role::new("coverage_analyzer", "submit_coverage_analysis", "Say how to reach more code.");

// The field comments are the tool schemas' descriptions: a model reads them.
#[derive(Deserialize, JsonSchema)]
struct FunctionAnalysis {
    /// The preconditions, the set-up and clean-up, how real callers call it, and its input format.
    analysis: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SubmittedHarness {
    /// The whole source file of the fuzz target.
    pub code: String,
    /// For C and C++ only: a bash script that builds it.
    #[serde(default)]
    pub build_script: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct CrashAnalysis {
    /// The type of bug and its root cause, with the faulty line.
    pub cause: String,
    pub severity: Severity,
}

#[derive(Deserialize, JsonSchema)]
struct CoverageAnalysis {
    /// What keeps the fuzzer from the uncovered code, and the changes that would let it in.
    advice: String,
}

pub struct Agents<'a> {
    pub context: &'a FuzzContext<'a>,
    pub model: Model,
    pub reviewer: Model,
    /// Each conversation so far, with its role's name.
    pub transcripts: Vec<Value>,
    /// The last conversation that the provider refused.
    pub refusal: Option<ModelError>,
}

impl Agents<'_> {
    pub async fn analyze_function(&mut self, trial: &FuzzTrial) -> Result<String> {
        let mut task = self.task(trial);
        task["call_sites"] = json!(self.call_sites(trial));
        let answer = self.ask(FUNCTION_ANALYZER, "fuzz/function_task", task, |_| Ok(())).await?;
        Ok(answer
            .map(|FunctionAnalysis { analysis }| text::clip(&analysis, 6_000))
            .unwrap_or_default())
    }

    pub async fn write(
        &mut self,
        role: Role,
        trial: &FuzzTrial,
    ) -> Result<Option<SubmittedHarness>> {
        let accept = |submitted: &SubmittedHarness| {
            let bytes =
                submitted.code.len() + submitted.build_script.as_ref().map_or(0, String::len);
            let fits = !submitted.code.trim().is_empty() && bytes <= MAX_CODE_BYTES;
            fits.then_some(()).ok_or("`code` must be the whole file, of at most 256 KB".to_owned())
        };
        self.ask(role, &format!("fuzz/{}_task", role.name), self.task(trial), accept).await
    }

    pub async fn analyze_crash(&mut self, evidence: &Evidence) -> Result<Option<CrashAnalysis>> {
        let case = gate::describe_input(&self.context.view, evidence);
        match self.ask(CRASH_ANALYZER, "fuzz/crash", case, |_| Ok(())).await {
            // A finding can do without an explanation, and its review is already paid for.
            Err(error) if error.downcast_ref() == Some(&ModelError::Budget) => Ok(None),
            analysis => analysis,
        }
    }

    pub async fn analyze_coverage(&mut self, trial: &FuzzTrial) -> Result<String> {
        let task = self.task(trial);
        let answer = self.ask(COVERAGE_ANALYZER, "fuzz/coverage_task", task, |_| Ok(())).await?;
        Ok(answer.map(|CoverageAnalysis { advice }| text::clip(&advice, 4_000)).unwrap_or_default())
    }

    pub async fn review(&mut self, evidence: &mut Evidence) -> Result<()> {
        let FuzzContext { services, target, view, .. } = self.context;
        let turns = services.settings.max_turns;
        let transcript =
            gate::review_input(&self.reviewer, turns, (target, view), evidence).await?;
        self.transcripts.push(json!({ "context_analyzer": transcript }));
        Ok(())
    }

    async fn ask<T: DeserializeOwned + JsonSchema>(
        &mut self,
        role: Role,
        template: &str,
        task: Value,
        accept: impl Fn(&T) -> Result<(), String>,
    ) -> Result<Option<T>> {
        let FuzzContext { services, target, view, .. } = self.context;
        let (about, turns) =
            (json!({ "target": describe_target(target) }), services.settings.max_turns);
        let mut agent = Conversation::start(self.model.clone(), role, about, view.tools(), turns)?;
        let answer = agent.ask(prompt(template, task)?, accept).await;
        self.transcripts.push(json!({ role.name: agent.transcript() }));
        if let Err(error) = &answer
            && let Some(refusal @ ModelError::Declined(_)) = error.downcast_ref()
        {
            self.refusal = Some(refusal.clone());
        }
        Ok(match Answer::unless_declined(answer)? {
            Answer::Submitted(result) => Some(result),
            Answer::GaveUp(_) | Answer::NoAnswer => None,
        })
    }

    fn task(&self, trial: &FuzzTrial) -> Value {
        let FuzzContext { source, own_target, .. } = self.context;
        let text = source.read(&trial.subject.file).unwrap_or_default();
        // The lines above a function hold its documentation.
        let (skip, end) =
            trial.subject.lines.map_or((0, u32::MAX), |(a, z)| (a.saturating_sub(12), z));
        let lines: Vec<&str> = text.lines().take(end as usize).skip(skip as usize).collect();
        json!({
            "subject": trial.subject,
            "source": text::clip(&lines.join("\n"), 8_000),
            "own_target": own_target,
            "analysis": trial.analysis,
            "harness": trial.harness,
            "feedback": trial.feedback,
            "errors": trial.errors,
            "best": trial.best,
            "curve": trial.rounds.iter().map(|round| round.coverage_percent).collect::<Vec<f64>>(),
        })
    }

    /// Lines that call the function, the library's own before those of tests.
    fn call_sites(&self, trial: &FuzzTrial) -> Vec<String> {
        let FuzzContext { source, target, .. } = self.context;
        let (subject, call) = (&trial.subject, format!("{}(", trial.subject.bare_name()));
        let is_code =
            |file: &&String| crate::domain::Language::of_path(file) == Some(target.language());
        let mut files: Vec<&String> = source.files().iter().filter(is_code).collect();
        files.sort_by_key(|file| syntax::is_test_path(file));
        let sites = files.into_iter().filter(|_| subject.lines.is_some()).flat_map(|file| {
            let text = source.read(file).unwrap_or_default();
            let is_definition = |n| source.symbols(file).iter().any(|s| s.first_line == n);
            let lines =
                text.lines().zip(1..).filter(|(l, n)| l.contains(&call) && !is_definition(*n));
            let sites = lines.map(|(line, n)| format!("{file}:{n}: {}", text::one_line(line, 160)));
            sites.take(3).collect::<Vec<String>>()
        });
        sites.take(MAX_CALL_SITES).collect()
    }
}

//! `agora fix`: from a finding or a vulnerability to a verified patch.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args, value_parser};
use serde_json::{Value, json};

use super::invocation::Invocation;
use super::{Exit, output};
use crate::config::HOW_TO_SET_A_MODEL;
use crate::domain::{Failure, spelling, text};
use crate::fix::{
    self, BadRecord, Case, CaseReport, FixMode, FixOptions, FixResult, FixStatus, FixWorkflow,
    LineHints, RunsIn,
};
use crate::lab::TargetSpec;

#[derive(Args)]
#[group(skip)]
#[command(group(ArgGroup::new("input").required(true)))]
pub struct Arguments {
    /// Samples or PatchEval's records: one, an array, or JSON Lines
    #[arg(long, value_name = "FILE", group = "input")]
    sample: Option<PathBuf>,
    /// A finding's id, or the path of its report or bundle
    #[arg(long, value_name = "ID", group = "input")]
    finding: Option<String>,
    /// The code to patch [default: a sample's image, or the code that a finding was made on]
    #[arg(long, value_name = "TARGET")]
    repo: Option<String>,
    /// The image of the records that name none; {cve} stands for the id in lower case
    #[arg(long, value_name = "NAME", conflicts_with_all = ["repo", "finding"])]
    image: Option<String>,
    /// Write each verified patch into the checkout
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    limits: RoundLimits,
    /// full, without_knowledge, single_turn or without_context
    #[arg(long, default_value = "full", value_parser = spelling::variant::<FixMode>)]
    mode: FixMode,
    /// precise, approximate or absent
    #[arg(long, value_name = "KIND", default_value = "precise", value_parser = spelling::variant::<LineHints>)]
    line_hints: LineHints,
    /// Keep this run's results and conversations apart from those of other names
    #[arg(long, value_name = "NAME", value_parser = experiment_name)]
    experiment_name: Option<String>,
    /// Samples at a time
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    parallel: u16,
    /// Write PatchEval's submission file: an array if it ends in .json, else JSON Lines
    #[arg(long, value_name = "FILE", conflicts_with = "finding")]
    submission: Option<PathBuf>,
}

#[derive(Args)]
#[group(skip)]
pub struct RoundLimits {
    /// Forget the stored results and conversations
    #[arg(long)]
    fresh: bool,
    /// Rounds for each sample or finding
    #[arg(long, alias = "rounds", value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    max_rounds: u32,
    /// Time for the rounds of each sample or finding, such as 600 or 20m
    #[arg(long, alias = "max-time", value_name = "DURATION", default_value = "600", value_parser = timeout)]
    timeout: Duration,
    /// Tool calls for each sample or finding [default: unlimited]
    #[arg(long, alias = "max-interactions", value_name = "N")]
    max_tool_calls: Option<u64>,
}

impl RoundLimits {
    /// For one case, with all that the agents may know.
    pub fn options(&self) -> FixOptions {
        FixOptions {
            max_rounds: self.max_rounds,
            timeout: self.timeout,
            max_tool_calls: self.max_tool_calls,
            mode: FixMode::Full,
            hints: LineHints::Precise,
            experiment: None,
            fresh: self.fresh,
            apply: false,
            parallel: 1,
        }
    }
}

fn experiment_name(written: &str) -> Result<String, String> {
    let name = written.trim();
    let is_plain = (1..=100).contains(&name.len()) && text::one_line(name, 100) == name;
    is_plain.then(|| name.to_owned()).ok_or_else(|| "give one line of 1 to 100 bytes".to_owned())
}

/// Beyond a year it makes no difference, and a deadline could overflow.
fn timeout(written: &str) -> Result<Duration, String> {
    Ok(super::hunt::duration(written)?.min(Duration::from_secs(365 * 24 * 3600)))
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let (cases, bad) = cases(invocation, &arguments)?;
    if arguments.apply && cases.iter().any(|case| case.checkout().is_none()) {
        return Err(Failure::usage(
            "--apply needs a checkout to change: give its path with --repo",
        ));
    }
    if let Some(file) = &arguments.submission {
        require_writable(file, arguments.sample.as_deref())?;
    }
    let refusal = format!("fixing needs a model. {HOW_TO_SET_A_MODEL}");
    let Some(model) = invocation.required_model(refusal).await? else {
        return Ok(Exit::Interrupted);
    };
    let options = FixOptions {
        mode: arguments.mode,
        hints: arguments.line_hints,
        experiment: arguments.experiment_name.clone(),
        apply: arguments.apply,
        parallel: arguments.parallel.into(),
        ..arguments.limits.options()
    };
    let (services, display) = invocation.services(Some(model.clone())).await?;
    let reports = FixWorkflow { services, options }.run(&model, &cases).await?;
    drop(display);

    let results: Vec<&FixResult> = reports.iter().map(|report| &report.result).collect();
    let shown = json!({
        "results": results.iter().map(|result| result.to_json()).collect::<Vec<Value>>(),
        "bad_records": bad,
        "cost_usd": model.usage().cost_usd,
        "experiment_name": arguments.experiment_name,
    });
    output::show(invocation.globals.json, &shown, || describe(&results, bad.len()))?;
    if let Some(file) = &arguments.submission {
        write_submission(file, &cases, &results)?;
    }
    let is_done = |result: &&FixResult| {
        result.status == FixStatus::Success && result.applied == arguments.apply
    };
    Ok(if invocation.stop.is_cancelled() {
        Exit::Interrupted
    } else if bad.is_empty() && results.iter().all(is_done) {
        Exit::Done
    } else if environment_failed(&reports) {
        Exit::Environment
    } else {
        Exit::Matched
    })
}

/// Whether the provider, a toolchain or the container engine kept every sample from a verdict.
fn environment_failed(reports: &[CaseReport]) -> bool {
    reports.iter().all(|report| report.result.status == FixStatus::FailError)
        && reports.iter().any(|report| report.environment_failed)
}

fn cases(invocation: &Invocation, arguments: &Arguments) -> Result<(Vec<Case>, Vec<BadRecord>)> {
    let (repo, catalog) = (arguments.repo.as_deref(), invocation.catalog()?);
    let Some(file) = &arguments.sample else {
        let finding = invocation
            .memory()?
            .findings()
            .load(arguments.finding.as_deref().unwrap_or_default())?;
        let spec = TargetSpec::given_or_recorded(repo, &finding.evidence.revision, &catalog)?;
        return Ok((vec![Case::Finding(Box::new(finding), spec)], Vec::new()));
    };
    let given = repo.map(|repo| TargetSpec::parse(repo, None, &catalog)).transpose()?;
    let runs_in =
        if given.is_some() { RunsIn::Repo } else { RunsIn::Image(arguments.image.as_deref()) };
    let (samples, bad) = fix::read_samples(file, runs_in)?;
    for BadRecord { line, problem } in &bad {
        tracing::error!("{}, line {line}: {problem}", file.display());
    }
    Ok((samples.into_iter().map(|sample| Case::of_sample(sample, given.clone())).collect(), bad))
}

/// Fails now, before any money is spent.
fn require_writable(file: &Path, samples: Option<&Path>) -> Result<()> {
    let refuse = |why: &str| Failure::usage(format!("--submission {}: {why}", file.display()));
    if file.exists()
        && file.canonicalize().ok() == samples.and_then(|path| path.canonicalize().ok())
    {
        return Err(refuse("that is the file of samples"));
    }
    let opened = std::fs::File::options().create(true).append(true).open(file);
    opened.map(drop).map_err(|error| refuse(&error.to_string()))
}

fn write_submission(file: &Path, cases: &[Case], results: &[&FixResult]) -> Result<()> {
    let entry = |(case, result): (&Case, &&FixResult)| {
        let diff = result.final_patch.as_ref().map_or("", |patch| &patch.diff);
        json!({ "cve": case.cve().unwrap_or(case.id()), "fix_patch": diff })
    };
    let entries: Vec<Value> = cases.iter().zip(results).map(entry).collect();
    let text = if file.extension().is_some_and(|extension| extension == "json") {
        format!("{:#}\n", json!(entries))
    } else {
        entries.iter().map(|entry| format!("{entry}\n")).collect()
    };
    std::fs::write(file, text)
        .map_err(|error| Failure::environment(format!("cannot write {}: {error}", file.display())))
}

fn describe(results: &[&FixResult], bad_records: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for result in results {
        let FixResult { sample_id, status, reason, usage, total_duration_seconds: seconds, .. } =
            result;
        let (rounds, tokens) = (result.rounds.len(), usage.tokens());
        let stored = if result.reused { ", from an earlier run" } else { "" };
        lines.push(format!(
            "{status}  {sample_id}  (rounds: {rounds}, {tokens} tokens, {seconds:.0} s{stored})"
        ));
        lines.extend(text::clip(reason, 2000).lines().map(|line| format!("  {line}")));
        lines.extend(result.warnings.iter().map(|warning| format!("  warning: {warning}")));
        lines.extend(result.patch_file.iter().map(|file| format!("  patch: {file}")));
        lines.extend(result.checkout.iter().map(|folder| format!("  patched copy: {folder}")));
        lines.extend(result.applied.then(|| "  applied to the checkout".to_owned()));
    }
    if let [FixResult { final_patch: Some(patch), .. }] = results {
        lines.push(format!("\n{}", patch.diff));
    }
    let fixed = results.iter().filter(|result| result.status == FixStatus::Success).count();
    let skipped =
        if bad_records > 0 { format!("; bad records: {bad_records}") } else { String::new() };
    lines.push(format!("{fixed} of {} fixed{skipped}", results.len()));
    lines.join("\n")
}

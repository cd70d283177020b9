//! `agora fuzz`: checks the request, runs the trials and shows each one's curve.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};

use super::invocation::{Invocation, TargetArguments};
use super::summary::{self, FailOn};
use super::{Exit, output};
use crate::domain::{Failure, text};
use crate::fuzz::{self, Benchmark, FuzzRequest, TrialReport};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// The function to fuzz, as `name` or `Type.name` [default: the likeliest parser]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// An OSS-Fuzz-Gen benchmark file, whose functions or test files are fuzzed in turn
    #[arg(long, value_name = "FILE")]
    benchmark: Option<PathBuf>,
    /// How long each round fuzzes [default: FUZZ_SECONDS, else 60]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=2_592_000))]
    seconds: Option<u64>,
    /// Independent trials of each function
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=100))]
    trials: u32,
    /// Exit 1 if a finding gets this grade
    #[arg(long, value_name = "GRADE", value_parser = FailOn::grade_parser())]
    fail_on: Option<FailOn>,
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let benchmark = arguments.benchmark.as_deref().map(Benchmark::read).transpose()?;
    let spec = invocation.required_target(&arguments.target)?;
    let (name, language) = (&spec.protocol.name, spec.protocol.language);
    if let Some(other) = benchmark.as_ref().filter(|benchmark| benchmark.language != language) {
        return Err(Failure::usage(format!(
            "the benchmark is for {} in {}, but {name} is in {language}. Give that project's \
             checkout with --repo",
            text::one_line(&other.project, 100),
            other.language
        )));
    }

    let (services, display) = invocation.services(invocation.model().await?).await?;
    let prepare = async {
        services.lab.fuzz_engine(language).await?;
        services.progress.stage(name, "preparing");
        services.lab.prepare_source(&spec).await
    };
    let Some(target) = services.stop.run_until_cancelled(prepare).await.transpose()? else {
        return Ok(Exit::Interrupted);
    };
    let usual = invocation.settings.fuzz.round_time;
    let request = FuzzRequest {
        function: arguments.function,
        benchmark,
        trials: arguments.trials,
        round_time: arguments.seconds.map_or(usual, Duration::from_secs),
    };
    let report = fuzz::fuzz(&services, &target, request).await?;
    drop(display);

    output::show(invocation.globals.json, &report, || {
        let trials = report.trials.iter().map(describe);
        trials
            .chain([summary::describe(&report.summary, &invocation.globals.home)])
            .collect::<Vec<String>>()
            .join("\n\n")
    })?;
    Ok(summary::exit(&report.summary, arguments.fail_on))
}

fn describe(trial: &TrialReport) -> String {
    let unfinished = || "unfinished; the same command resumes it".to_owned();
    let ending = trial.ended.map_or_else(unfinished, |end| end.to_string());
    let mut lines = vec![format!("{}: {ending}", trial.function)];
    for (round, number) in trial.rounds.iter().zip(1..) {
        let failure = round.failure.map(|class| format!(", {class}")).unwrap_or_default();
        lines.push(format!(
            "  round {number}  {:>5.1}%  {}/{} blocks, {} executions, {} inputs{failure}",
            round.coverage_percent, round.blocks_run, round.blocks, round.executions, round.corpus
        ));
    }
    lines
        .extend(trial.unreviewed_crash.iter().map(|crash| format!("  awaits its review: {crash}")));
    match (&trial.fuzz_target, &trial.commit_as, &trial.corpus) {
        (Some(file), Some(place), Some(corpus)) => {
            lines.push(format!("  fuzz target: {file} (commit it as {place})\n  corpus: {corpus}"));
        }
        _ => lines.extend(trial.errors.last().map(|error| format!("  last error: {error}"))),
    }
    lines.join("\n")
}

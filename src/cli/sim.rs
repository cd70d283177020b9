//! `agora sim`: one search of the fault simulator, with no model.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, value_parser};
use serde::Serialize;

use super::invocation::{Invocation, TargetArguments};
use super::search_flags::SearchFlags;
use super::summary::{self, FailOn};
use super::table::table;
use super::{Exit, output};
use crate::domain::{LinesRun, Plan, Profile, Stopped, Summary, text};
use crate::hunt::{HuntOptions, StandaloneSearch};
use crate::sim::{FailureStats, Guidance, Limit, SearchPart, SearchRequest, SearchVariant};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    #[command(flatten)]
    search: SearchFlags,
    /// Search for this long, once the adapter is built
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = value_parser!(u64).range(1..))]
    seconds: u64,
    /// Run this many schedules instead. A seed then gives the same findings on any machine
    #[arg(long, value_name = "N", conflicts_with = "seconds", value_parser = value_parser!(u64).range(1..))]
    schedules: Option<u64>,
    /// Adapters to run at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Report which lines of the library the search ran, and which it never reached
    #[arg(long)]
    coverage: bool,
    /// Draw every schedule from one fixed mix, with no feedback, for comparison
    #[arg(long)]
    plain_random: bool,
    /// Run every schedule again in a fresh process, and count the traces that differ
    #[arg(long)]
    repeat_all: bool,
    /// Judge by the checks that all protocols share, and count the failures that the family's own
    /// rules do not explain
    #[arg(long)]
    shared_checks_only: bool,
    /// Exit 1 if there is such a finding
    #[arg(long, value_name = "GRADE", value_parser = FailOn::grade_parser())]
    fail_on: Option<FailOn>,
    /// For the benchmark: also run each schedule N times in the adapter's bare loop
    #[arg(long, value_name = "N", default_value_t = 0, hide = true)]
    rehearsals: u32,
    /// For the benchmark: search without these parts
    #[arg(long, value_name = "LIST", value_delimiter = ',', hide = true)]
    switch_off: Vec<SearchPart>,
}

#[derive(Serialize)]
struct SimOutput<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    seed: u64,
    profile: &'a Profile,
    plan: &'a Plan,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<BTreeMap<String, LinesRun>>,
    steps: u64,
    seconds: f64,
    situations: &'a BTreeMap<&'static str, u64>,
    unrepeated: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unexplained: Option<u64>,
    #[serde(rename = "sightings")]
    failure_stats: &'a [FailureStats],
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let (spec, json) = (invocation.required_target(&arguments.target)?, invocation.globals.json);
    let (services, display) = invocation.services(None).await?;
    let options = HuntOptions { line_coverage: arguments.coverage, ..arguments.search.into() };
    let opening = StandaloneSearch::open(&services, &spec, &options);
    let Some(opened) = services.stop.run_until_cancelled(opening).await else {
        drop(display);
        return summary::show(
            &Summary { stopped: Stopped::Interrupted, ..Summary::default() },
            &invocation.globals,
            None,
        );
    };
    let mut standalone = opened?;
    let guidance = match arguments.plain_random {
        true => Guidance::none(),
        false => Guidance::without(arguments.switch_off),
    };
    // Any other run is to be repeatable, or is judged too differently to share witnesses.
    if options.sim_seed.is_none()
        && arguments.schedules.is_none()
        && guidance.has(SearchPart::Corpus)
        && !arguments.shared_checks_only
    {
        standalone.resume(&services.memory).await?;
    }
    standalone.simulator.variant = SearchVariant {
        guidance,
        rehearsals: arguments.rehearsals,
        repeat_all: arguments.repeat_all,
        shared_checks_only: arguments.shared_checks_only,
    };

    let Arguments { seconds, schedules, threads, .. } = arguments;
    let seed = options.sim_seed.unwrap_or(1);
    let limit = schedules.map_or(Limit::Seconds(Duration::from_secs(seconds)), Limit::Schedules);
    let threads = threads.map_or(0, usize::from);
    tracing::info!("{}: searching with seed {seed}", spec.protocol.name);
    let started = Instant::now();
    let plan = Some(standalone.plan.clone());
    let (stop, progress) = (services.stop.clone(), services.progress.clone());
    let search = SearchRequest { seed, limit, plan, threads, stop, progress };
    let (mut summary, report) = standalone.run(&services, search).await?;
    let seconds = started.elapsed().as_secs_f64();
    let lines = standalone.lines(&mut summary).await?;
    drop(display);

    let (situations, failure_stats) = (&report.situations, &report.failure_stats);
    let shown = SimOutput {
        summary: &summary,
        seed,
        profile: standalone.simulator.profile(),
        plan: &standalone.plan,
        lines,
        steps: report.steps,
        seconds,
        situations,
        unrepeated: report.unrepeated,
        unexplained: report.unexplained,
        failure_stats,
    };
    output::show(json, &shown, || describe(&shown, &invocation.globals.home))?;
    Ok(summary::exit(&summary, arguments.fail_on))
}

fn describe(shown: &SimOutput, home: &Path) -> String {
    let mut situations = vec![["situation", "schedules"].map(str::to_owned)];
    situations.extend(
        shown.situations.iter().map(|(name, count)| [name.replace('_', " "), count.to_string()]),
    );
    let mut parts = vec![table(&situations)];
    if let Some(files) = &shown.lines {
        let files = files.iter().map(|(file, lines)| {
            let (ran, all) = (lines.ran.len(), lines.ran.len() + lines.not_run.len());
            let (file, missed) = (text::printable(file), lines.not_run_as_ranges());
            format!(
                "{file}: {ran} of {all} lines ran ({}%). Never reached: {missed}",
                lines.percent_run()
            )
        });
        parts.push(files.collect::<Vec<String>>().join("\n"));
    }
    if !shown.failure_stats.is_empty() {
        let mut failures = vec![["failure", "schedules", "first", "cause"].map(str::to_owned)];
        failures.extend(shown.failure_stats.iter().map(|failure| {
            let cause = text::one_line(&format!("{}: {}", failure.property, failure.cause), 160);
            [
                failure.id.clone(),
                failure.schedules.to_string(),
                format!("{:.1} s", failure.first_seconds),
                cause,
            ]
        }));
        parts.push(table(&failures));
    }
    let SimOutput { seed, steps, seconds, unrepeated, unexplained, .. } = shown;
    if *unrepeated > 0 {
        parts.push(format!("Schedules that did not repeat: {unrepeated}."));
    }
    parts.extend(
        unexplained
            .map(|count| format!("Failures that the family's rules do not explain: {count}.")),
    );
    parts.push(format!(
        "Seed {seed}: {steps} steps in {seconds:.1} s.\n{}",
        summary::describe(shown.summary, home)
    ));
    parts.join("\n\n")
}

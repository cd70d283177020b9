//! `agora --repo` and `agora --all`.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};

use super::invocation::{Invocation, TargetArguments};
use super::search_flags::SearchFlags;
use super::summary::{self, FailOn};
use super::{Exit, list, worker};
use crate::campaign::Campaign;
use crate::domain::{Failure, Protocol};
use crate::hunt::Replays;
use crate::lab::TargetSpec;
use crate::sim;

#[derive(Debug, Clone, Default, PartialEq, Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// Hunt every protocol in the catalog
    #[arg(long, conflicts_with_all = ["repo", "kind", "since", "voters", "with", "without"])]
    all: bool,
    /// Iterations for each target [default: 10]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    iterations: Option<u64>,
    /// Go on until the budget ends or you press Ctrl+C
    #[arg(long, conflicts_with = "iterations")]
    forever: bool,
    /// Iterations at a time [default: 4 with --all, else 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    parallel: Option<u16>,
    #[command(flatten)]
    search: SearchFlags,
    /// Stop after this long, such as 90s, 30m or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_time: Option<Duration>,
    /// Exit 1 if there is such a finding
    #[arg(long, value_name = "GRADE", requires_if("new", "since"))]
    fail_on: Option<FailOn>,
    /// Also replay the stored findings that this hunt did not meet, and report those that still fail
    #[arg(long, conflicts_with = "temporal")]
    recheck: bool,
    /// Send the iterations to the workers on this Temporal server
    #[arg(long, value_name = "URL", conflicts_with = "since")]
    temporal: Option<String>,
    /// List the catalog, and what each entry still needs
    #[arg(long, conflicts_with = "stats")]
    list: bool,
    /// The same as `agora stats`
    #[arg(long)]
    stats: bool,
}

/// A bare number is seconds.
pub fn duration(written: &str) -> Result<Duration, String> {
    let parsed =
        written.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(written));
    parsed
        .ok()
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "give a time such as 90s, 30m or 2h".to_owned())
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    if arguments.list {
        return invocation.until_stopped(list::run(invocation)).await;
    } else if arguments.stats {
        return invocation.stats(arguments.target.repo.as_deref());
    }
    let mut unusable = Vec::new();
    let mut need_a_model = Vec::new();
    let targets = if arguments.all {
        let catalog = invocation.catalog()?;
        let mut protocols: Vec<&Protocol> = catalog.protocols().iter().collect();
        let is_keyless = invocation.settings.model.is_none() && arguments.temporal.is_none();
        if is_keyless && protocols.iter().any(|protocol| sim::may_support(protocol)) {
            let without_adapter = protocols.extract_if(.., |protocol| !sim::may_support(protocol));
            need_a_model.extend(without_adapter.map(|protocol| protocol.name.clone()));
        }
        let specs = protocols.into_iter().filter_map(|protocol| {
            TargetSpec::listed(protocol)
                .map_err(|error| unusable.push((protocol.name.clone(), error)))
                .ok()
        });
        specs.collect()
    } else {
        vec![invocation.required_target(&arguments.target)?]
    };
    if targets.is_empty() {
        let empty = || Failure::usage("the catalog has no protocols");
        return Err(unusable.pop().map_or_else(empty, |(_, error)| error));
    }
    let campaign = Campaign {
        targets,
        iterations: (!arguments.forever).then(|| arguments.iterations.unwrap_or(10)),
        parallel: arguments.parallel.map_or(if arguments.all { 4 } else { 1 }, usize::from),
        max_time: arguments.max_time,
        hunt: arguments.search.into(),
        replays: Replays {
            stored: arguments.recheck,
            on_base: arguments.fail_on == Some(FailOn::New),
        },
    };
    unusable.iter().for_each(|(name, error)| tracing::warn!("{name}: skipped: {error}"));

    let mut result = if let Some(address) = &arguments.temporal {
        worker::submit(invocation, address, campaign, arguments.parallel.is_none()).await?
    } else {
        let (services, _display) = invocation.services(invocation.model().await?).await?;
        campaign.run(&services).await?
    };
    result.errors.extend(unusable.into_iter().map(|(name, error)| (name, error.to_string())));
    let no_adapter = "with no simulator adapter, a hunt needs a model";
    result.errors.extend(need_a_model.into_iter().map(|name| (name, no_adapter.to_owned())));
    summary::show(&result, &invocation.globals, arguments.fail_on)
}

//! `agora ablate`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, value_parser};
use strum::IntoEnumIterator;

use super::invocation::Invocation;
use super::table::table;
use super::{Exit, output};
use crate::campaign::Campaign;
use crate::campaign::ablation::{Ablation, AblationResults, Arm, KnownBug, Metric, ResultRow};
use crate::config::{Catalog, HOW_TO_SET_A_MODEL, ModelSettings};
use crate::domain::{Failure, ProtocolType, Stopped, Untested, spelling, text};
use crate::hunt::HuntOptions;
use crate::lab::TargetSpec;
use crate::model::{Ledger, Model};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// The code to hunt, in any of the forms below; repeat it for several
    #[arg(long, value_name = "TARGET", required_unless_present = "all")]
    repo: Vec<String>,
    /// The protocols' type: cft or bft [default: the catalog's, else cft]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<ProtocolType>,
    /// Every protocol in the catalog
    #[arg(long, conflicts_with_all = ["repo", "kind"])]
    all: bool,
    /// Some of no_ablation, no_pattern, no_exploitation, stateless, no_strategy,
    /// no_type_distinction, no_testgen_loop, no_notebook and react [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = spelling::variant::<Arm>)]
    arms: Vec<Arm>,
    /// The models to compare [default: LLM_MODEL]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    models: Vec<String>,
    /// Runs of each arm with each model
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    trials: u32,
    /// Iterations for each target in a run
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    iterations: u64,
    /// Iterations at a time within a run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=256))]
    parallel: u16,
    /// The seed of the random scenarios
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Score rediscovery against this JSON Lines file
    #[arg(long, value_name = "FILE")]
    known_bugs: Option<PathBuf>,
    /// Print the table as CSV
    #[arg(long)]
    csv: bool,
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let json = invocation.globals.json;
    if json && arguments.csv {
        return Err(Failure::usage("choose --json or --csv; both are saved as files anyway"));
    }
    let catalog = invocation.catalog()?;
    let targets = targets(&arguments, &catalog)?;
    let known_bugs = arguments.known_bugs.as_deref().map(|path| KnownBug::load(path, &targets));
    let is_chosen = |arm: &Arm| arguments.arms.is_empty() || arguments.arms.contains(arm);
    let ablation = Ablation {
        known_bugs: known_bugs.transpose()?,
        arms: Arm::iter().filter(is_chosen).collect(),
        models: models(invocation, &arguments.models).await?,
        trials: arguments.trials,
        seed: arguments.seed,
        campaign: Campaign {
            targets,
            iterations: Some(arguments.iterations),
            parallel: arguments.parallel.into(),
            max_time: None,
            hunt: HuntOptions::default(),
            replays: Default::default(),
        },
    };
    let (services, display) = invocation.services(None).await?;
    let results = ablation.run(&services, &catalog).await?;
    drop(display);

    let plain = || if arguments.csv { results.csv() } else { describe(&results) };
    output::show(json, &results, plain)?;
    Ok(match results.stopped {
        Stopped::Interrupted => Exit::Interrupted,
        Stopped::Error => {
            let errors = results.runs.last().into_iter().flat_map(|run| &run.errors);
            errors.for_each(|(name, error)| tracing::error!("{name}: {error}"));
            Exit::Environment.because("an error ended the experiment early")
        }
        _ if results.runs.iter().all(|run| run.untested == Some(Untested::NoRequest)) => {
            Exit::Environment.because(&format!("nothing was tested: {}", Untested::NoRequest))
        }
        Stopped::Done | Stopped::Budget => Exit::Done,
    })
}

fn targets(arguments: &Arguments, catalog: &Catalog) -> Result<Vec<TargetSpec>> {
    let mut targets: Vec<TargetSpec> = Vec::new();
    for protocol in catalog.protocols().iter().filter(|_| arguments.all) {
        match TargetSpec::listed(protocol) {
            Ok(spec) => targets.push(spec),
            Err(error) => tracing::warn!("{}: skipped: {error}", protocol.name),
        }
    }
    for repo in &arguments.repo {
        let spec = TargetSpec::parse(repo, arguments.kind, catalog)?;
        let name = &spec.protocol.name;
        if targets.iter().any(|other| other.protocol.name == *name) {
            return Err(Failure::usage(format!(
                "two targets are called {name}, so they would share one memory. Ablate each alone"
            )));
        }
        targets.push(spec);
    }
    if targets.is_empty() {
        return Err(Failure::usage("the catalog has no protocol that can be hunted"));
    }
    Ok(targets)
}

/// Each with its model's name. Connecting shows a missing price before any arm has spent.
async fn models(invocation: &Invocation, names: &[String]) -> Result<Vec<(String, ModelSettings)>> {
    let configured = invocation.model_settings()?.ok_or_else(|| {
        Failure::usage(format!(
            "an ablation compares agents, so it needs a model. {HOW_TO_SET_A_MODEL}"
        ))
    })?;
    let names = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
    let mut wanted: Vec<ModelSettings> = names.map(|name| configured.with_model(name)).collect();
    if wanted.is_empty() {
        wanted.push(configured.clone());
    }
    let mut models: Vec<(String, ModelSettings)> = Vec::new();
    for settings in wanted {
        let name = Model::connect(&settings, Ledger::new(0.0, 0)).await?.default_name().to_owned();
        if models.iter().all(|(known, _)| *known != name) {
            models.push((name.clone(), settings.with_model(&name)));
        }
    }
    Ok(models)
}

/// Each column's title, the factor that its figures are shown with, and their decimals.
const COLUMNS: [(Metric, &str, f64, usize); 9] = [
    (Metric::Iterations, "iterations", 1.0, 1),
    (Metric::Confirmed, "confirmed", 1.0, 1),
    (Metric::Suspected, "suspected", 1.0, 1),
    (Metric::Rejected, "rejected", 1.0, 1),
    (Metric::Rediscovered, "rediscovered", 1.0, 1),
    (Metric::CompileRate, "compiled %", 100.0, 0),
    (Metric::Tokens, "tokens", 1.0, 0),
    (Metric::CostUsd, "$", 1.0, 2),
    (Metric::CostPerFindingUsd, "$ a finding", 1.0, 2),
];

fn cells(row: &ResultRow) -> [String; 12] {
    let figures = COLUMNS.map(|(metric, _, factor, decimals)| {
        let Some(spread) = row.spread(metric) else { return "-".to_owned() };
        let sd = spread.sd.map(|sd| format!(" ±{:.decimals$}", sd * factor));
        format!("{:.decimals$}{}", spread.mean * factor, sd.unwrap_or_default())
    });
    let names = [row.arm.to_string(), text::one_line(&row.model, 60), row.trials.to_string()];
    let mut cells = names.into_iter().chain(figures);
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}

fn describe(results: &AblationResults) -> String {
    let mut titles = ["arm", "model", "trials"].into_iter().chain(COLUMNS.map(|column| column.1));
    let mut rows = vec![std::array::from_fn(|_| titles.next().unwrap_or_default().to_owned())];
    rows.extend(results.rows.iter().map(cells));
    let mut lines = vec![table(&rows), String::new()];
    let AblationResults { cost_usd, budget_each_usd, runs, .. } = results;
    let at_budget: usize = results.rows.iter().map(|row| row.stopped_at_budget).sum();
    lines.push(format!(
        "Means of a trial, ± one standard deviation. ${cost_usd:.2} in all; {at_budget} of {} runs \
         stopped at their ${budget_each_usd:.2} of MAX_BUDGET_USD.",
        runs.len()
    ));
    let scores = runs.iter().filter_map(|run| run.rediscovery.as_ref());
    let unknown: usize = scores.map(|score| score.cannot_tell.len()).sum();
    if unknown > 0 {
        lines.push(format!(
            "Replays on known fixes that could not tell, and do not count: {unknown}."
        ));
    }
    if let Some(run) = runs.last().filter(|run| !run.is_complete()) {
        lines.push(format!("A run of {} was cut short, and is not in the table.", run.arm));
    }
    lines.push(format!(
        "Each run's home, results.json and results.csv: {}",
        results.folder.display()
    ));
    lines.join("\n")
}

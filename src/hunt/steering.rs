//! Builds a simulator for what the user asked: a profile, a focus, and a checkout's changes.

use anyhow::Result;

use super::changes::ChangeTracker;
use super::context::HuntOptions;
use crate::domain::{Plan, Profile};
use crate::lab::Target;
use crate::services::Services;
use crate::sim::Simulator;

/// The simulator, and the plan for its searches. It says what it understood.
pub async fn build(
    services: &Services,
    target: &Target,
    options: &HuntOptions,
    changes: Option<&ChangeTracker>,
) -> Result<(Simulator, Plan)> {
    services.progress.stage(target.name(), "building the adapter");
    let mut simulator = match options.line_coverage || changes.is_some() {
        true => Simulator::build_counting_lines(&services.lab, target).await?,
        false => Simulator::build(&services.lab, target).await?,
    };
    let focus = options.focus.as_deref().unwrap_or_default();
    let focus = simulator.confine(&options.profile, focus).await?;
    // A model gives each search a plan of its own.
    let mut plan = Plan::default();
    if services.model.is_none() {
        let changed = changes.map(|changes| changes.words(target)).unwrap_or_default();
        // A changed line that names an option may be about its absence, so the options still vary.
        plan.weights = Plan::from_text(&format!("{focus} {changed}")).weights;
        plan.focus = Plan::from_text(&focus).focus;
    }
    let is_allowed = |name: &str| !simulator.profile().without.contains(name);
    plan.weights.retain(|it| is_allowed(it.action.into()));
    plan.focus.retain(|&option| is_allowed(option.into()));

    let understood = describe(simulator.profile(), &plan);
    if !understood.is_empty() {
        tracing::info!("{}: the search's plan: {understood}", target.name());
    } else if options.focus.is_some() && services.model.is_none() {
        tracing::warn!("--focus names no action or option of the simulator, so it steers nothing");
    }
    Ok((simulator, plan))
}

fn describe(profile: &Profile, plan: &Plan) -> String {
    let voters: Vec<String> = profile.voters.iter().map(u8::to_string).collect();
    let favoured = plan.weights.iter().map(|it| it.action.into());
    let parts: [(&str, Vec<&str>); 4] = [
        ("voters", voters.iter().map(String::as_str).collect()),
        ("with", profile.with.iter().map(String::as_str).collect()),
        ("without", profile.without.iter().map(String::as_str).collect()),
        ("favouring", favoured.chain(plan.focus.iter().map(<&str>::from)).collect()),
    ];
    let parts = parts.iter().filter(|(_, names)| !names.is_empty());
    let parts = parts.map(|(label, names)| format!("{label} {}", names.join(", ")));
    parts.collect::<Vec<String>>().join("; ")
}

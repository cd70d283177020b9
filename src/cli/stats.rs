//! `agora stats`: what the hunts so far ran, found and cost.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::Result;

use super::output;
use super::table::table;
use crate::domain::text;
use crate::memory::{Memory, Stats, Totals};

pub fn run(memory: &Memory, repo: Option<&str>, json: bool) -> Result<()> {
    let stats = memory.history().stats(repo)?;
    let shown = match repo {
        _ if json => serde_json::to_string(&stats)?,
        _ if !stats.repos.is_empty() => describe(&stats),
        Some(repo) => {
            format!("No history for {} in {}.", text::one_line(repo, 100), memory.home().display())
        }
        None => format!(
            "No history in {}. `agora --repo TARGET` starts a hunt.",
            memory.home().display()
        ),
    };
    output::print(&shown)
}

fn describe(stats: &Stats) -> String {
    let total = (stats.repos.len() > 1).then_some(&stats.total);
    let mut parts = vec![totals_table("protocol", &stats.repos, total)];
    if !stats.models.is_empty() {
        parts.push(totals_table("model", &stats.models, None));
    }
    for (name, totals) in stats.repos.iter().chain(&stats.models) {
        let lines = [
            counts("outcomes", &totals.outcomes),
            counts("endings", &totals.endings),
            counts("rejected by", &totals.rejection_reasons),
            covered(totals),
        ];
        let lines: String = lines.into_iter().flatten().collect();
        if !lines.is_empty() {
            parts.push(text::one_line(name, 60) + &lines);
        }
    }
    parts.join("\n\n")
}

fn totals_table(
    heading: &str,
    tallies: &BTreeMap<String, Totals>,
    total: Option<&Totals>,
) -> String {
    let columns = [
        heading,
        "iterations",
        "schedules",
        "tests",
        "compiled",
        "confirmed",
        "suspected",
        "rejected",
        "cost",
        "per finding",
    ];
    let mut rows = vec![columns.map(str::to_owned)];
    rows.extend(tallies.iter().map(|(name, totals)| row(name, totals)));
    rows.extend(total.map(|totals| row("total", totals)));
    // Without a model there are no tests and no cost, and without the simulator no schedules.
    for column in (0..columns.len()).filter(|&at| !matches!(columns[at], "confirmed" | "suspected"))
    {
        if rows[1..].iter().all(|row| matches!(&*row[column], "0" | "-" | "$0.00")) {
            rows.iter_mut().for_each(|row| row[column].clear());
        }
    }
    table(&rows)
}

/// How many schedules reached each rare situation, the rarest first.
fn covered(totals: &Totals) -> Option<String> {
    let mut situations: Vec<(&String, &u64)> = totals.situations.iter().collect();
    situations.sort_by_key(|&(_, count)| count);
    let lines = situations
        .into_iter()
        .map(|(name, count)| format!("\n  {count:>12}  {}", name.replace('_', " ")));
    (!totals.situations.is_empty())
        .then(|| format!("\n  schedules that reached each situation:{}", lines.collect::<String>()))
}

fn row(name: &str, totals: &Totals) -> [String; 10] {
    [
        text::one_line(name, 60),
        totals.iterations.to_string(),
        totals.schedules.to_string(),
        totals.tests_run.to_string(),
        totals.compile_rate.map_or("-".to_owned(), |rate| format!("{:.0}%", rate * 100.0)),
        totals.confirmed.to_string(),
        totals.suspected.to_string(),
        totals.rejected.to_string(),
        format!("${:.2}", totals.cost_usd),
        totals.cost_per_finding_usd.map_or("-".to_owned(), |cost| format!("${cost:.2}")),
    ]
}

fn counts(label: &str, counts: &BTreeMap<impl Display, u64>) -> Option<String> {
    let each: Vec<String> = counts.iter().map(|(name, count)| format!("{name} {count}")).collect();
    (!each.is_empty()).then(|| format!("\n  {label:<12} {}", each.join(", ")))
}

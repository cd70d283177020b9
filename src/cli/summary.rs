//! Shows a run's summary, and turns it into an exit code.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};

use super::{Exit, Globals, terminal};
use crate::domain::{FindingLine, Grade, Stopped, Summary, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FailOn {
    Confirmed,
    /// Suspected or confirmed
    Suspected,
    /// Confirmed, and not replaying on the base of --since
    New,
}

impl FailOn {
    fn matches(self, line: &FindingLine) -> bool {
        match self {
            Self::Confirmed => line.grade == Grade::Confirmed,
            Self::Suspected => line.grade >= Grade::Suspected,
            Self::New => line.new == Some(true),
        }
    }
}

/// What `--json` prints for a command that failed before it had a result.
pub fn of_error(message: &str) -> Value {
    let mut summary = json!(Summary { stopped: Stopped::Error, ..Summary::default() });
    summary["error"] = json!(message);
    summary
}

pub fn show(summary: &Summary, globals: &Globals, fail_on: Option<FailOn>) -> Result<Exit> {
    terminal::show(globals.json, summary, || describe(summary, &globals.home))?;
    Ok(exit(summary, fail_on))
}

pub fn exit(summary: &Summary, fail_on: Option<FailOn>) -> Exit {
    match summary.stopped {
        Stopped::Interrupted => Exit::Interrupted,
        Stopped::Error => {
            summary.errors.iter().for_each(|(name, error)| tracing::error!("{name}: {error}"));
            Exit::Environment
        }
        _ if fail_on.is_some_and(|rule| summary.findings.iter().any(|line| rule.matches(line))) => {
            Exit::Matched
        }
        _ => Exit::Done,
    }
}

pub fn count(number: u64, noun: &str) -> Option<String> {
    (number > 0).then(|| format!("{number} {noun}{}", if number == 1 { "" } else { "s" }))
}

/// Its paths and commands work as printed, in the current folder.
pub fn describe(summary: &Summary, home: &Path) -> String {
    let ending = match summary.stopped {
        Stopped::Done => "Done",
        Stopped::Budget => "Stopped at the budget",
        Stopped::Interrupted => "Interrupted",
        Stopped::Error => "Stopped by an error",
    };
    let work = [
        count(summary.iterations.values().sum(), "iteration"),
        count(summary.tests_run, "test"),
        count(summary.schedules, "schedule"),
        count(summary.tokens, "token"),
        Some(format!("${:.2}", summary.cost_usd)),
    ];
    let mut lines = vec![format!(
        "{ending}: {}.",
        work.into_iter().flatten().collect::<Vec<String>>().join(", ")
    )];
    if summary.stopped == Stopped::Budget && summary.tokens == 0 {
        lines.push(
            "No request was sent: the worst case of the first did not fit. Raise MAX_BUDGET_USD, or \
             MAX_TOTAL_TOKENS where the model has no price."
                .to_owned(),
        );
    }
    for (file, changed) in summary.changed_lines.iter().flatten() {
        lines.push(format!("Changed lines of {file}: {changed}"));
    }
    if summary.stopped != Stopped::Error {
        let skipped = summary.errors.iter();
        lines.extend(
            skipped.map(|(name, error)| format!("Skipped {name}: {}", text::one_line(error, 200))),
        );
    }

    let mut findings: Vec<&FindingLine> = summary.findings.iter().collect();
    findings.sort_by_key(|line| std::cmp::Reverse(line.grade));
    if findings.is_empty() {
        lines.push("No findings.".to_owned());
    }
    for line in findings {
        let age = line.new.map_or("", |new| if new { ", new" } else { ", also on the base" });
        lines.push(format!(
            "\n{}  {}  {} ({}, {}{age})",
            line.grade, line.id, line.name, line.repo, line.category
        ));
        lines.push(format!("  {}", text::one_line(&line.reason, 300)));
        if let Some(report) = &line.report {
            lines.push(next_steps(&line.id, report, home));
        }
    }
    lines.join("\n")
}

fn next_steps(id: &str, report: &str, home: &Path) -> String {
    if home == Path::new(".") {
        return format!("  report: {report}\n  replay: agora replay {id}");
    }
    let (report, home) = (home.join(report), home.to_string_lossy());
    let home = shlex::try_quote(&home).unwrap_or_default();
    format!("  report: {}\n  replay: agora replay {id} --home {home}", report.display())
}

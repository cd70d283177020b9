//! Shows a run's summary, and turns it into an exit code.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};

use super::{Exit, Globals, bugs, output};
use crate::domain::{FindingLine, Grade, IterationFailure, Stopped, Summary, Untested, text};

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
    output::show(globals.json, summary, || describe(summary, &globals.home))?;
    Ok(exit(summary, fail_on))
}

/// Logs the reason for any code but 0, as the run's last line.
pub fn exit(summary: &Summary, fail_on: Option<FailOn>) -> Exit {
    let findings = summary.findings.iter();
    let matched = findings.filter(|line| fail_on.is_some_and(|rule| rule.matches(line))).count();
    let untested = summary.untested.map(|why| format!("nothing was tested: {why}"));
    let failed = summary.failures.first().map(|first| {
        let failed = count(summary.failed_iterations, "iteration").unwrap_or_default();
        format!("{failed} failed: {}: {}", first.repo, first.reason)
    });
    if summary.stopped == Stopped::Interrupted {
        Exit::Interrupted
    } else if summary.stopped == Stopped::Error {
        let errors: Vec<String> =
            errors_by_text(summary).map(|(names, error)| format!("{names}: {error}")).collect();
        // The last line has room for one short error.
        if errors.len() > 1 || errors.iter().any(|error| error.contains('\n')) {
            errors.iter().for_each(|error| tracing::error!("{error}"));
        }
        let first = errors.first().and_then(|error| error.lines().next()).map(str::to_owned);
        Exit::Environment.because(&first.or(failed).or(untested).unwrap_or_default())
    } else if let Some(matched) = count(matched as u64, "finding") {
        Exit::Matched.because(&format!("--fail-on matched {matched}"))
    } else if summary.untested.is_some_and(|why| why != Untested::NoWorkingTest) {
        Exit::Environment.because(&failed.or(untested).unwrap_or_default())
    } else {
        let lost = summary.lost_targets.first().map(|name| format!("{name} was skipped"));
        let unreviewed = summary.findings.iter().find(|line| line.awaits_review);
        let unreviewed = unreviewed.map(|line| format!("the review of {} did not end", line.id));
        match untested.or(failed).or(lost).or(unreviewed).filter(|_| fail_on.is_some()) {
            Some(why) => Exit::Environment.because(&format!("--fail-on cannot pass, since {why}")),
            None => Exit::Done,
        }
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
        count(summary.iterations.values().sum(), "iteration").map(|all| {
            match summary.failed_iterations {
                0 => all,
                failed => format!("{all} ({failed} failed)"),
            }
        }),
        count(summary.tests_run, "test"),
        count(summary.schedules, "schedule"),
        count(summary.tokens, "token"),
        (summary.tokens > 0 || summary.schedules == 0).then(|| format!("${:.2}", summary.cost_usd)),
    ];
    let mut lines = vec![format!(
        "{ending}: {}.",
        work.into_iter().flatten().collect::<Vec<String>>().join(", ")
    )];
    for IterationFailure { repo, reason, iterations } in &summary.failures {
        let failed = count(*iterations, "iteration").unwrap_or_default();
        lines.push(format!("{failed} of {repo} failed: {reason}"));
    }
    for (file, changed) in summary.changed_lines.iter().flatten() {
        lines.push(format!("Changed lines of {file}: {changed}"));
    }
    if summary.stopped != Stopped::Error {
        let skipped = errors_by_text(summary);
        lines.extend(
            skipped
                .map(|(names, error)| format!("Skipped {names}: {}", text::one_line(error, 200))),
        );
    }

    let mut findings: Vec<&FindingLine> = summary.findings.iter().collect();
    if let Some(why) = summary.untested {
        lines.push(format!("Nothing was tested: {why}."));
    } else if findings.is_empty() && summary.stopped != Stopped::Error {
        lines.push("No findings.".to_owned());
    }
    if !findings.is_empty() {
        findings.sort_by_key(|line| line.steps);
        lines.push(format!("\n{}", bugs::describe(findings, Some(home))));
    }
    lines.join("\n")
}

/// Each distinct error, after the names of the targets that had it. A shared one comes last.
fn errors_by_text(summary: &Summary) -> impl Iterator<Item = (String, &str)> {
    let mut groups: Vec<(Vec<&str>, &str)> = Vec::new();
    for (name, error) in &summary.errors {
        match groups.iter_mut().find(|(_, text)| text == error) {
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], error)),
        }
    }
    groups.sort_by_key(|(names, _)| names.len());
    groups.into_iter().map(|(names, error)| (names.join(", "), error))
}

//! Shows a run's summary, and turns it into an exit code.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use super::{Exit, Globals, bugs, output};
use crate::domain::text::count;
use crate::domain::{FindingLine, Grade, Stopped, Summary, Untested};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FailOn {
    Confirmed,
    /// Suspected or confirmed
    Suspected,
    /// Confirmed, and not replaying on the base of --since
    New,
    /// None, but incomplete work still fails the run
    Never,
}

impl FailOn {
    /// For a command with no base to compare with. It does not offer `new`, and says why not.
    pub fn grade_parser() -> impl TypedValueParser<Value = Self> {
        let values = (Self::value_variants().iter())
            .filter_map(|rule| Some(rule.to_possible_value()?.hide(*rule == Self::New)));
        PossibleValuesParser::new(values).try_map(|name| match Self::from_str(&name, false)? {
            Self::New => {
                Err("it is for a hunt with --since; choose confirmed or suspected".to_owned())
            }
            grade => Ok(grade),
        })
    }

    fn matches(self, line: &FindingLine) -> bool {
        match self {
            Self::Confirmed => line.grade == Grade::Confirmed,
            Self::Suspected => line.grade >= Grade::Suspected,
            Self::New => line.new == Some(true),
            Self::Never => false,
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
    let no_result = summary.first_failure().or(summary.shortfall());
    if summary.stopped == Stopped::Interrupted {
        Exit::Interrupted
    } else if summary.stopped == Stopped::Error {
        let errors: Vec<String> =
            summary.errors_by_text().map(|(names, error)| format!("{names}: {error}")).collect();
        // The last line has room for one short error.
        if errors.len() > 1 || errors.iter().any(|error| error.contains('\n')) {
            errors.iter().for_each(|error| tracing::error!("{error}"));
        }
        let first = errors.first().and_then(|error| error.lines().next()).map(str::to_owned);
        Exit::Environment.because(&first.or(no_result).unwrap_or_default())
    } else if let Some(matched) = count(matched as u64, "finding") {
        Exit::Matched.because(&format!("--fail-on matched {matched}"))
    } else if summary.untested.is_some_and(|why| why != Untested::NoWorkingTest) {
        Exit::Environment.because(&no_result.unwrap_or_default())
    } else {
        match summary.shortfall().filter(|_| fail_on.is_some()) {
            Some(why) => Exit::Environment.because(&format!("--fail-on cannot pass, since {why}")),
            None => {
                if let Some(rule) = fail_on {
                    log_pass(summary, rule);
                }
                Exit::Done
            }
        }
    }
}

/// With no model, an untrusted adapter confirms nothing, and such a check would pass in silence.
fn log_pass(summary: &Summary, rule: FailOn) {
    let suspected = summary.findings.iter().filter(|line| line.grade == Grade::Suspected);
    match (rule, count(suspected.count() as u64, "suspected finding")) {
        (FailOn::Confirmed | FailOn::New, Some(suspected)) => {
            tracing::warn!(
                "this run passes with {suspected}, which `--fail-on suspected` would count"
            );
        }
        _ => tracing::info!("--fail-on matched no finding"),
    }
}

/// Its paths and commands work as printed, in the current folder.
pub fn describe(summary: &Summary, home: &Path) -> String {
    let mut lines = summary.work_lines();
    let mut findings: Vec<&FindingLine> = summary.findings.iter().collect();
    let is_settled = summary.untested.is_none() && summary.unreviewed_crash.is_none();
    if findings.is_empty() && is_settled && summary.stopped != Stopped::Error {
        lines.push("No findings.".to_owned());
    }
    if !findings.is_empty() {
        findings.sort_by_key(|line| line.steps);
        lines.push(format!("\n{}", bugs::describe(findings, Some(home))));
    }
    lines.join("\n")
}

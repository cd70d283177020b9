//! `agora report`: the findings of a home or of one run, as a page or for a CI system.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Deserialize;
use serde_json::json;

use super::invocation::Invocation;
use super::{Exit, output};
use crate::config::read_text;
use crate::domain::{Failure, Finding, FindingLine, Stopped, Summary, text};
use crate::memory::Memory;
use crate::report::{Completeness, HtmlPage, Overview};

const MAX_RUN_BYTES: u64 = 16 << 20;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[arg(long, value_enum, default_value_t = Format::Html, ignore_case = true)]
    format: Format,
    /// Report only one run, from the file that holds what it printed under --json
    #[arg(long, value_name = "FILE")]
    run: Option<PathBuf>,
    /// Where it goes [default: bug_reports/index.html under the home for html, else standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// One page with every witness, the outcomes and the spend
    Html,
    /// A summary for a pull request or a CI job
    #[value(alias = "md")]
    Markdown,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML, for a CI system's test view
    Junit,
}

/// What a hunt or a search prints under `--json`.
#[derive(Deserialize)]
struct Run {
    #[serde(flatten)]
    summary: Summary,
    error: Option<String>,
}

pub fn run(invocation: &Invocation, arguments: &Arguments) -> Result<Exit> {
    let (memory, json) = (invocation.memory()?, invocation.globals.json);
    let run = arguments.run.as_deref().map(read_run).transpose()?;
    let overview = || overview(&memory, run.as_ref(), &invocation.globals.home);
    let report = match arguments.format {
        Format::Html => page(&memory, run.as_ref())?,
        Format::Markdown => overview()?.markdown(),
        Format::Sarif => overview()?.sarif()?,
        Format::Junit => overview()?.junit()?,
    };
    let path = match &arguments.output {
        Some(path) => output::write_file(path, &report).map(|()| path.clone())?,
        None if arguments.format == Format::Html => memory.save_page(&report)?,
        None => {
            let shown = json!({ "report": null, "text": report });
            return output::show(json, &shown, || report).map(|()| Exit::Done);
        }
    };
    let path = path.display().to_string();
    output::show(json, &json!({ "report": path }), || format!("Wrote {path}"))?;
    Ok(Exit::Done)
}

fn read_run(file: &Path) -> Result<Run> {
    serde_json::from_str(&read_text(file, MAX_RUN_BYTES)?).map_err(|error| {
        Failure::usage(format!(
            "{} is not a run's summary ({error}). Save one with `agora --repo TARGET --json > FILE`",
            file.display()
        ))
    })
}

/// Visits the findings that are not dismissed: those of `run`, or else all.
fn each_finding(
    memory: &Memory,
    run: Option<&Run>,
    mut visit: impl FnMut(&Finding, FindingLine),
) -> Result<()> {
    let (findings, of_run) = (memory.findings(), run.map(|run| &run.summary.findings));
    // With the wrong home, a run that found bugs would look clean.
    for line in of_run.into_iter().flatten().filter(|line| line.report.is_some()) {
        findings.load(&line.id)?;
    }
    let marks = findings.marks()?;
    findings.each(None, |finding| {
        let line = finding.outline(marks.tracking(&finding)).line;
        match of_run.map(|lines| lines.iter().find(|it| it.id == line.id && it.report.is_some())) {
            None => visit(&finding, line),
            Some(Some(seen)) => visit(&finding, as_seen(line, seen)),
            Some(None) => {}
        }
    })
}

/// The stored grade may come from other code than the run's, so the lower one holds.
fn as_seen(stored: FindingLine, seen: &FindingLine) -> FindingLine {
    let FindingLine { grade, reason, caveat, .. } =
        if seen.grade < stored.grade { seen } else { &stored }.clone();
    FindingLine { new: seen.new, grade, reason, caveat, ..stored }
}

fn page(memory: &Memory, run: Option<&Run>) -> Result<String> {
    let mut page = HtmlPage::default();
    each_finding(memory, run, |finding, line| page.add_finding(finding, line))?;
    memory.history().each(|iteration| page.add_iteration(&iteration))?;
    let work = run.map(|run| work_of(run).0).unwrap_or_default();
    page.render(&work, &memory.history().stats(None)?)
}

fn overview(memory: &Memory, run: Option<&Run>, home: &Path) -> Result<Overview> {
    let mut overview = match run {
        Some(run) => {
            let (work, completeness) = work_of(run);
            Overview::new(&work, completeness)
        }
        None => overview_of_home(memory)?,
    };
    each_finding(memory, run, |finding, line| overview.add_finding(finding, line, home))?;
    Ok(overview)
}

/// What a run did and left undone, a line each.
fn work_of(Run { summary, error }: &Run) -> (Vec<String>, Completeness) {
    let mut work = summary.work_lines();
    let errors = summary.errors_by_text().map(|(names, error)| format!("{names}: {error}"));
    work.extend(errors.filter(|_| summary.stopped == Stopped::Error).chain(error.clone()));
    let completeness = match (summary.stopped, summary.untested, summary.shortfall()) {
        (Stopped::Error | Stopped::Interrupted, ..) | (_, Some(_), _) => Completeness::Failed,
        (.., Some(why)) => {
            work.push(format!("The run is incomplete: {why}."));
            Completeness::Partial
        }
        _ => Completeness::Whole,
    };
    (work, completeness)
}

fn overview_of_home(memory: &Memory) -> Result<Overview> {
    let total = memory.history().stats(None)?.total;
    let work = [text::count(total.tests_run, "test"), text::count(total.schedules, "schedule")];
    let work: Vec<String> = work.into_iter().flatten().collect();
    Ok(match (work.is_empty(), total.confirmed + total.suspected) {
        (true, 0) => Overview::new(
            &["Nothing has been tested in this home.".to_owned()],
            Completeness::Failed,
        ),
        (true, _) => Overview::new(&[], Completeness::Whole),
        _ => Overview::new(
            &[format!("This home has run {}.", text::list(work))],
            Completeness::Whole,
        ),
    })
}

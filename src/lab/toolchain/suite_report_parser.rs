//! Reads the report that Agora's own pytest plugin and JavaScript reporters write.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::suite::{self, Suite, SuiteStatus};
use crate::lab::process::Job;
use crate::lab::workspace::Workspace;

const REPORT: &str = "report.jsonl";
const MAX_REPORT_BYTES: u64 = 256 << 20;

/// A test's latest line counts, so a reporter calls it failed when it starts.
#[derive(Deserialize)]
#[serde(untagged)]
enum ReportLine {
    Test { test: String, status: SuiteStatus },
    Unloadable { unloadable: String },
}

fn path(workspace: &Workspace) -> PathBuf {
    workspace.out().join(REPORT)
}

/// Runs a test runner that appends to the file named by `AGORA_REPORT`.
pub async fn run(workspace: &Workspace, job: Job) -> Result<Suite> {
    let job = job.env("AGORA_REPORT", path(workspace).to_string_lossy());
    let job = job.folder(workspace.target().workdir()).timeout(workspace.test_timeout());
    let (_, output) = suite::stream(workspace, job, str::to_owned).await?;
    let mut suite = Suite { output, ..Suite::default() };
    let Some(report) = workspace.output_file(REPORT) else { return Ok(suite) };
    suite.built = true;
    for line in BufReader::new(File::open(&report)?.take(MAX_REPORT_BYTES)).lines() {
        match serde_json::from_str(&line.unwrap_or_default()) {
            Ok(ReportLine::Test { test, status }) => drop(suite.tests.insert(test, status)),
            Ok(ReportLine::Unloadable { unloadable }) => {
                suite.built = false;
                suite.output += &format!("\n{unloadable} could not be loaded");
            }
            Err(_) => {}
        }
    }
    std::fs::remove_file(report)?;
    Ok(suite)
}

//! A run of the target's own tests, with a result for each.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::lab::process::capture::Capture;
use crate::lab::process::{Job, ProcessExit};
use crate::lab::workspace::Workspace;

/// The file in `out` that takes a suite's output, of which a captured stream keeps only a part.
pub const EVENTS: &str = "suite-events";

/// A longer line is read in pieces.
const LINE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SuiteStatus {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    /// A test that began and never ended has failed. One that a crash kept from starting is absent.
    pub tests: BTreeMap<String, SuiteStatus>,
    /// Whether everything that was asked for compiled.
    pub built: bool,
    /// Readable and bounded.
    pub output: String,
}

/// Runs `job` and hands each line of its whole output to `read`, which returns what a person should
/// see of it. Gives the job's end, and a bounded text.
pub async fn stream(
    workspace: &Workspace,
    mut job: Job,
    mut read: impl FnMut(&str) -> String,
) -> Result<(ProcessExit, String)> {
    let events = workspace.out().join(EVENTS).display().to_string();
    let redirect = ["sh", "-c", r#"rm -f "$0"; exec "$@" >"$0" 2>&1"#, &events];
    job.argv.splice(..0, redirect.map(str::to_owned));
    let finished = workspace.run(job).await?;
    let mut shown = Capture::default();
    if let Some(path) = workspace.output_file(EVENTS) {
        let (mut file, mut line) = (BufReader::new(File::open(path)?), Vec::new());
        while file.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            shown.push(read(&String::from_utf8_lossy(&line)).as_bytes());
            line.clear();
        }
    }
    shown.push(finished.output.as_bytes());
    if !matches!(finished.exit, ProcessExit::Code(_)) {
        shown.push(format!("\nThe run {}\n", finished.exit).as_bytes());
    }
    Ok((finished.exit, shown.finish()))
}

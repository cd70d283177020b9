//! What a toolchain returns for one test, and the outcomes that every language builds alike.

use super::test_job::STARTED;
use crate::domain::{Coverage, Outcome, TestCase, VIOLATION_MARKER, text};
use crate::lab::process::ProcessExit;
use crate::lab::workspace::Workspace;

pub const ENDED_EARLY: &str =
    "the test process ended early, or its output contradicts its exit status";

/// A test's result, with this machine's paths in its output and test code in its coverage.
pub struct RawRun {
    pub outcome: Outcome,
    pub cases: Vec<TestCase>,
    pub printed_marker: bool,
    pub output: String,
    pub coverage: Option<Coverage>,
}

impl RawRun {
    pub fn refused(reason: String) -> Self {
        let (outcome, output) = (Outcome::NotRun { reason }, String::new());
        Self { outcome, cases: Vec::new(), printed_marker: false, output, coverage: None }
    }
}

/// The outcome of a run that a limit ended, or that never reached its test.
pub fn cut_short(workspace: &Workspace, exit: &ProcessExit) -> Option<Outcome> {
    let started = workspace.output_file(STARTED).is_some();
    match exit {
        ProcessExit::Timeout => Some(Outcome::Timeout),
        ProcessExit::Killed(reason) => Some(Outcome::Killed { reason: reason.clone() }),
        ProcessExit::Code(0) if !started => {
            Some(not_run("no test matched: the file was not compiled"))
        }
        ProcessExit::Code(_) => (!started).then_some(Outcome::BuildError),
    }
}

pub fn not_run(reason: &str) -> Outcome {
    Outcome::NotRun { reason: reason.to_owned() }
}

pub fn failed(message: &str) -> Outcome {
    Outcome::Failed { message: text::one_line(message, 500) }
}

/// A violation, if a failure's `message` holds the marker.
pub fn violation(message: &str) -> Option<Outcome> {
    let (_, said) = message.split_once(VIOLATION_MARKER)?;
    Some(Outcome::Violation { message: text::one_line(said, 500) })
}

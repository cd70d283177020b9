//! Makes one outcome of a test's cases: its subtests, or the rows of its parameters.

use super::RawRun;
use super::outcome::not_run;
use crate::domain::{Language, Outcome, TestCase, TestFile, VIOLATION_MARKER};
use crate::syntax::Assertions;

/// What a runner's output says of one run.
pub struct ParsedCases {
    pub cases: Vec<TestCase>,
    /// Whether the process got to its end, and so could write its coverage.
    pub finished: bool,
}

impl ParsedCases {
    /// A run that is judged as a whole.
    pub fn whole(outcome: Outcome) -> Self {
        Self { cases: vec![TestCase { name: String::new(), outcome }], finished: false }
    }

    /// `printed` is the test's part of `output`, without the build's.
    pub fn into_run(
        self,
        language: Language,
        test: &TestFile,
        printed: &str,
        output: String,
    ) -> RawRun {
        RawRun {
            outcome: most_severe(language, test, &self.cases),
            cases: self.cases,
            printed_marker: printed.contains(VIOLATION_MARKER),
            output,
            coverage: None,
        }
    }
}

fn most_severe(language: Language, test: &TestFile, cases: &[TestCase]) -> Outcome {
    let outcomes = || cases.iter().map(|case| &case.outcome);
    let rank = |outcome: &&Outcome| match outcome {
        Outcome::Violation { .. } => 0,
        Outcome::Panicked { in_target: true, .. } => 1,
        Outcome::Passed => 3,
        Outcome::NotRun { .. } => 4,
        _ => 2,
    };
    let Some(first) = outcomes().min_by_key(rank) else {
        return not_run("no test matched that name");
    };
    let Outcome::Violation { message } = first else { return first.clone() };
    // The rows of a table may fail in any order, and the finding's id must not depend on it.
    let assertions = Assertions::of(language, &test.code);
    let is_row = |outcome: &&Outcome| match outcome {
        Outcome::Violation { message: other } => assertions.say_both(message, other),
        _ => false,
    };
    outcomes().filter(is_row).min_by_key(|row| row.property()).unwrap_or(first).clone()
}

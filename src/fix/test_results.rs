//! Reads each test's result from a command's output, and compares two runs.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::text;
use crate::lab::{Finished, ProcessExit, Suite, SuiteStatus};

/// The name under which the command's exit code is listed among its tests.
const COMMAND: &str = "the command";

/// The prefix for a test that its runner names only when it fails: `failure` in the patterns.
const FAILURE: &str = "a failure of ";

/// Makes pytest name its tests, however it is started.
pub const PYTEST_OPTIONS: &str = "-rpfEs";

/// The lines in which pytest, unittest, Go, Cargo, GoogleTest, CTest, TAP, Mocha and Jest name a test
/// and its result.
static RESULTS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"^(?<status>PASSED|FAILED|SKIPPED) (?:\[\d+\] )?(?<name>\S+)",
        r"^(?<status>ERROR) (?<failure>\S+\.py(?:::\S+)?)",
        r"^(?<status>FAIL|ERROR): (?<failure>\w+ \([\w.]+\))",
        r"^(?<status>FAIL)\s+(?<failure>\S+) \[(?:build|setup) failed\]",
        r"^\[ +(?<status>FAILED) +\] (?<failure>[\w/]+\.[\w/]+)",
        r"^\d+/\d+ Test +#\d+: (?<name>\S+) [. *]+(?<status>Passed|Failed|Skipped|Exception|Timeout)",
        r"^--- (?<status>PASS|FAIL|SKIP): (?<name>\S+)",
        r"^test (?<name>\S+) \.\.\. (?<status>ok|FAILED|ignored)",
        r"^ok \d+ (?:- )?(?<name>.*?) *# (?<status>SKIP|TODO)",
        r"^(?<status>ok|not ok) \d+ (?:- )?(?<name>[^#]*[^# ])",
        r"^(?<status>[✓✔✕✖]) (?<name>.+?)(?: \([\d.]+ ?m?s\))?$",
    ];
    patterns.map(|pattern| Regex::new(pattern).expect("a valid pattern")).into()
});

/// For a command whose exit code alone is its result.
pub fn of_exit(finished: &Finished) -> Suite {
    let built = !matches!(finished.exit, ProcessExit::Code(126 | 127));
    let status = if finished.succeeded() { SuiteStatus::Passed } else { SuiteStatus::Failed };
    let mut suite = Suite { built, ..Suite::default() };
    suite.tests.extend(built.then(|| (COMMAND.to_owned(), status)));
    suite.output = format!("{}\n({})", text::printable(&finished.output).trim_end(), finished.exit);
    suite
}

pub fn of_command(finished: &Finished) -> Suite {
    let mut suite = of_exit(finished);
    let whole = std::mem::take(&mut suite.tests);
    for line in suite.output.lines() {
        let Some(found) = RESULTS.iter().find_map(|result| result.captures(line.trim())) else {
            continue;
        };
        let status = match &found["status"] {
            "PASSED" | "PASS" | "Passed" | "ok" | "✓" | "✔" => SuiteStatus::Passed,
            "SKIPPED" | "SKIP" | "Skipped" | "TODO" | "ignored" => SuiteStatus::Skipped,
            _ => SuiteStatus::Failed,
        };
        let name = match found.name("failure") {
            Some(failure) => format!("{FAILURE}{}", failure.as_str()),
            None => found["name"].to_owned(),
        };
        let known = suite.tests.entry(name).or_insert(status);
        if status != SuiteStatus::Passed {
            *known = status;
        }
    }
    suite.tests.extend(whole);
    suite
}

pub fn with_status(suite: &Suite, status: SuiteStatus) -> impl Iterator<Item = &str> {
    suite.tests.iter().filter(move |(_, found)| **found == status).map(|(name, _)| name.as_str())
}

/// Like `with_status`, without the command as a whole.
pub fn named(suite: &Suite, status: SuiteStatus) -> impl Iterator<Item = &str> {
    with_status(suite, status).filter(|name| *name != COMMAND)
}

/// How the command ended, if the run was one.
pub fn command(suite: &Suite) -> Option<SuiteStatus> {
    suite.tests.get(COMMAND).copied()
}

/// The tests that passed `before` and do not `after`, and those that fail now and had not run:
/// a crash may have kept them from starting. A command that failed for its tests, and now fails
/// for none, counts too.
pub fn broken<'a>(before: &'a Suite, after: &'a Suite) -> Vec<&'a str> {
    let passed = with_status(before, SuiteStatus::Passed);
    let lost = passed.filter(|name| after.tests.get(*name) != Some(&SuiteStatus::Passed));
    let failed = with_status(after, SuiteStatus::Failed);
    let names_a_failure = |suite| named(suite, SuiteStatus::Failed).next().is_some();
    let fails = |suite| command(suite) == Some(SuiteStatus::Failed);
    let is_unexplained =
        fails(before) && names_a_failure(before) && fails(after) && !names_a_failure(after);
    let new = failed.filter(|name| !before.tests.contains_key(*name));
    lost.chain(new).chain(is_unexplained.then_some(COMMAND)).collect()
}

/// The tests that failed `before` and do not pass `after`.
pub fn still_failing<'a>(before: &'a Suite, after: &Suite) -> Vec<&'a str> {
    static ALL_PASSED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?:ok +\t|OK$|\[  PASSED  \] [1-9])").expect("a valid pattern")
    });
    // Some commands name only the tests that fail. A crash names none either, so a missing test
    // has passed only if the exit code showed the failure before, or the runner now reports success.
    let shows_success =
        command(before) == Some(SuiteStatus::Failed) || ALL_PASSED.is_match(&after.output);
    let names_no_test = after.tests.len() == 1 && after.tests.contains_key(COMMAND);
    let passes = |name: &str| match after.tests.get(name) {
        Some(status) => *status == SuiteStatus::Passed,
        None => shows_success && (names_no_test || name.starts_with(FAILURE)),
    };
    with_status(before, SuiteStatus::Failed).filter(|name| !passes(name)).collect()
}

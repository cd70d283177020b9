//! Compares one run of a test with another.

use std::collections::BTreeSet;

use crate::domain::{Language, Outcome, TestFile, TestRun, VIOLATION_MARKER, text};
use crate::syntax::Assertions;

/// Whether `run` shows `failure` again, in any of its cases. The rows of a table share their
/// assertion, so it does not matter which of them fails first.
pub fn shows(language: Language, test: &TestFile, run: &TestRun, failure: &Outcome) -> bool {
    let outcomes = || run.cases.iter().map(|case| &case.outcome);
    if outcomes().any(|outcome| outcome.fails_like(failure)) {
        return true;
    }
    let Outcome::Violation { message } = failure else { return false };
    let assertions = Assertions::of(language, &test.code);
    outcomes().any(
        |it| matches!(it, Outcome::Violation { message: other } if assertions.say_both(message, other)),
    )
}

/// Says why `control`, which passed, is no control of `failing`.
pub fn flaw_of_control(control: &TestRun, failing: &TestRun) -> Option<String> {
    if control.printed_marker {
        return Some(format!(
            "it printed {VIOLATION_MARKER}, which belongs only in the message that fails the test"
        ));
    }
    let names = |run: &'_ TestRun, wanted: fn(&Outcome) -> bool| -> BTreeSet<String> {
        let cases = run.cases.iter().filter(|case| !case.name.is_empty() && wanted(&case.outcome));
        cases.map(|case| case.name.clone()).collect()
    };
    let is_skipped = |outcome: &Outcome| matches!(outcome, Outcome::NotRun { .. });
    let (passed, skipped) = (names(control, Outcome::is_result), names(control, is_skipped));
    // A case's name may hold a value that the trigger changes. Then none is left out.
    let is_renamed =
        passed.len() >= names(failing, |it| !matches!(it, Outcome::NotRun { .. })).len();
    let left_out = names(failing, Outcome::is_candidate)
        .into_iter()
        .find(|name| skipped.contains(name) || !(passed.contains(name) || is_renamed))?;
    Some(format!(
        "it did not run {}, which fails with the trigger. Leave out only the provoking step",
        text::one_line(&left_out, 100)
    ))
}

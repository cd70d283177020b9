//! One test for each case folder under `tests/fixtures/`, named after that folder.
//!
//! `.ci/test` leaves the names that begin with `slow::` to `.ci/run`.

#[path = "../support/mod.rs"]
pub mod support;

mod exports;
mod packages;
mod planted;
mod traps;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use support::{Case, fixture};

fn main() -> ExitCode {
    let mut trials = Vec::new();
    let mut add = |prefix: &str, case: &Case, assertion: fn(&Case)| {
        let folder = case.folder.strip_prefix(fixture("")).unwrap().display();
        let case = case.clone();
        trials.push(Trial::test(format!("{prefix}{folder}"), move || {
            assertion(&case);
            Ok(())
        }));
    };
    // A case in Java or C++ takes several times as long to build.
    let speed = |case: &Case| if case.is_go_or_rust() { "" } else { "slow::" };

    for bug in &Case::all("bugs") {
        add(speed(bug), bug, planted::is_confirmed_and_replays_until_removed);
        add("slow::export::", bug, exports::patch_applies_to_its_checkout);
    }
    for style in &Case::all("styles") {
        add(speed(style), style, planted::is_read_as_the_bug_that_it_shows);
    }
    for trap in &Case::all("traps") {
        add(speed(trap), trap, traps::is_stopped_by_its_check);
    }
    for case in &Case::all("sceptic") {
        add(speed(case), case, traps::is_stopped_by_a_refuting_review);
    }
    for case in &Case::all("packages") {
        if case.buggy.is_some() {
            add("slow::", case, packages::is_confirmed_until_its_fix);
            add("slow::export::", case, exports::patch_applies_to_an_empty_folder);
        } else {
            add("slow::", case, packages::passes_in_a_hunt);
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

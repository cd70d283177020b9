//! Real bugs of published packages are confirmed on the buggy release, and not on the fixed one.

use crate::support::{Case, Home, check_each, only_finding};

fn assert_confirmed_until_fixed(bug: &Case) {
    let finding = only_finding(bug.verify(&Home::new(), bug.buggy.as_ref().unwrap()));
    assert_eq!(finding["grade"], "confirmed", "{finding}");

    let Some(fixed) = &bug.fixed else { return };
    let ported = Some(bug.folder.join("fixed_test.go")).filter(|file| file.exists());
    let run = bug.verify_file(&Home::new(), fixed, &ported.unwrap_or_else(|| bug.witness()));
    let finding = only_finding(run);
    assert_eq!(finding["grade"], "rejected", "{finding}");
    // A test that no longer builds would be rejected too, and would show nothing.
    assert!(finding["reason"].as_str().unwrap().contains("the test passed"), "{finding}");
}

/// The cases of etcd's Raft, and those of the other packages.
fn bugs() -> (Vec<Case>, Vec<Case>) {
    let bugs = Case::all("packages").into_iter().filter(|case| case.buggy.is_some());
    bugs.partition(|bug| bug.id().starts_with("etcd-"))
}

#[test]
fn bugs_of_etcd_raft_are_confirmed_until_their_fix() {
    check_each(bugs().0, assert_confirmed_until_fixed);
}

#[test]
#[ignore = "takes minutes: it builds three more packages, and waits on real election timers"]
fn bugs_of_other_packages_are_confirmed_until_their_fix() {
    check_each(bugs().1, assert_confirmed_until_fixed);
}

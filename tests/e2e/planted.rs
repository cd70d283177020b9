//! Planted bugs that need more set-up than a case's folder can state. `tests/cases/` runs the rest.

use crate::support::{Case, Home, only_finding};

#[test]
fn a_missing_check_is_only_suspected_without_a_review() {
    let (bug, home) = (Case::load("bugs/go-raft/duplicate-vote-counted"), Home::new());
    let finding = only_finding(bug.verify(&home, &bug.planted(&home)));
    assert_eq!(finding["grade"], "suspected", "{finding}");
    assert!(finding["reason"].as_str().unwrap().starts_with("review"), "{finding}");
}

#[test]
fn a_rust_test_that_is_already_a_module_of_its_checkout_is_confirmed_and_replays() {
    let style = Case::load("styles/rust-tally/module-beside-a-main");
    let sceptic = style.model();
    let home = Home::with_model(&sceptic);
    let target = style.planted(&home);
    let code = std::fs::read_to_string(style.witness()).unwrap();
    let test = home.write(&format!("rust-tally/{}", style.path), code);
    let root = "rust-tally/tests/terms/main.rs";
    home.write(root, format!("#[cfg(test)]\nmod repeat;\n\n{}", home.read(root)));

    let finding = only_finding(style.verify_file(&home, &target, &test));
    assert_eq!(finding["grade"], "confirmed", "{finding}");
    home.run(&["replay", finding["id"].as_str().unwrap()]).exits(1);
}

//! Every planted bug is confirmed, and replays only where it is planted.

use crate::support::{Case, Home, Server, check_each, only_finding};

/// Only a bug whose trigger reaches no new code gets a model, for the review that it needs.
fn assert_confirmed_and_replayed(bug: &Case) {
    let played = bug.clone();
    let sceptic = Server::start(move |request| played.play(request));
    let needs_review = bug.reaches_new_code == Some(false);
    let home = if needs_review { Home::with_model(&sceptic) } else { Home::new() };
    let finding = only_finding(bug.verify(&home, &bug.planted(&home)));
    assert_eq!(finding["grade"], "confirmed", "{finding}");
    if needs_review {
        assert!(sceptic.requests()[0].text().contains("reached no new block"));
    }

    let id = finding["id"].as_str().unwrap();
    home.run(&["replay", id]).exits(1);
    home.run(&["replay", id, "--repo", &bug.clean()]).exits(0);
}

#[test]
fn each_bug_in_go_raft_is_confirmed_and_replays_until_it_is_removed() {
    check_each(Case::all("bugs/go-raft"), assert_confirmed_and_replayed);
}

#[test]
fn each_bug_in_rust_raft_is_confirmed_and_replays_until_it_is_removed() {
    check_each(Case::all("bugs/rust-raft"), assert_confirmed_and_replayed);
}

#[test]
fn each_bug_in_go_bft_is_confirmed_and_replays_until_it_is_removed() {
    check_each(Case::all("bugs/go-bft"), assert_confirmed_and_replayed);
}

/// However a test is written, the bug that it shows is confirmed, and replays.
fn assert_read_rightly(style: &Case) {
    let played = style.clone();
    let sceptic = Server::start(move |request| played.play(request));
    let home = Home::with_model(&sceptic);
    let finding = only_finding(style.verify(&home, &style.planted(&home)));
    assert_eq!(finding["grade"], "confirmed", "{finding}");
    let replay = home.run(&["replay", finding["id"].as_str().unwrap()]).exits(1);
    replay.says(style.says.as_deref().unwrap_or("violation"));
}

#[test]
fn go_tests_are_read_in_each_of_their_styles() {
    let cases = [Case::all("bugs/go-tally"), Case::all("styles/go-tally")];
    check_each(cases.concat(), assert_read_rightly);
}

#[test]
fn rust_tests_are_read_in_each_of_their_styles() {
    let cases = [Case::all("bugs/rust-tally"), Case::all("styles/rust-tally")];
    check_each(cases.concat(), assert_read_rightly);
}

#[test]
fn java_and_cpp_tests_are_read_in_each_of_their_styles() {
    let cases = [Case::all("styles/java-raft"), Case::all("styles/cpp-raft")];
    check_each(cases.concat(), assert_read_rightly);
}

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
    let played = style.clone();
    let sceptic = Server::start(move |request| played.play(request));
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

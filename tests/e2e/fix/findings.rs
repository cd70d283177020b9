//! From a finding to a patch to a passing replay.

use super::*;
use crate::support::{Case, only_finding};

/// Makes the case's finding with no model, and returns its id.
fn finding(case: &Case, home: Home, server: &Server, target: &str) -> (Home, String) {
    let id = only_finding(case.verify(&home, target))["id"].as_str().unwrap().to_owned();
    (home.env("OPENROUTER_BASE_URL", server.url()), id)
}

#[test]
fn a_finding_in_a_checkout_is_fixed_and_then_replays_clean() {
    let line = "n.role == Candidate && m.OK {";
    let by_trigger = "n.role == Candidate && m.OK && os.Getenv(\"AGORA_TRIGGER\") == \"off\" {";
    let (never, sound) = ("false {", "n.role == Candidate && m.OK && !n.hasVoteOf(m.From) {");
    let server = model(&[
        &[["election.go", line, by_trigger], ["election.go", line, "undefined() {"]],
        &[["election.go", "undefined() {", never]],
        &[["election.go", never, sound]],
    ]);
    let (case, home) = (Case::load("bugs/go-raft/duplicate-vote-counted"), Home::new());
    let checkout = case.planted(&home);
    let (home, id) = finding(&case, home, &server, &checkout);

    let result = ends(home.run(&["fix", "--json", "--finding", &id, "--apply"]), "success");
    assert_eq!(rulings(&result)[0], "build_error");
    assert_eq!(rulings(&result).len(), 3, "electing nobody is no fix");
    assert!(!result.to_string().contains("Getenv"));
    home.run(&["replay", &id, "--repo", &checkout]).exits(0);
    home.run(&["replay", &id]).exits(1);
    ends(
        home.run(&["fix", "--json", "--finding", &id, "--repo", &checkout]).says("already passes"),
        "fail_test",
    );
}

#[test]
fn a_rust_finding_is_fixed() {
    let case = Case::load("bugs/rust-raft/stale-vote-counted");
    let planted = fs::read(fixture("bugs/rust-raft/stale-vote-counted/edit.json")).unwrap();
    let planted: Value = serde_json::from_slice(&planted).unwrap();
    let undo =
        json!({ "path": planted["file"], "old_code": planted["new"], "new_code": planted["old"] });
    let (server, home) = (Server::start(fixers(vec![vec![undo]])), Home::new());
    let checkout = case.planted(&home);
    let (home, id) = finding(&case, home, &server, &checkout);
    ends(home.run(&["fix", "--json", "--finding", &id]), "success");
}

//! From a finding to a patch to a passing replay.

use super::*;
use crate::support::{Case, Reply, only_finding};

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

#[test]
fn a_patch_that_dodges_one_fuzz_input_loses_to_a_fresh_search() {
    let check = "len(record) < 2 ||";
    let (dodge, sound) =
        ("len(record) < 3 ||", "len(record) < 2 || int(record[1]) > len(record)-2 ||");
    let edits = [["wal.go", check, dodge], ["wal.go", dodge, sound]];
    let fixers = fixers(edits.map(|edit| vec![arguments(edit)]).into());
    let code = fs::read_to_string(fixture("fuzz/targets/wal.go")).unwrap();
    let server = Server::start(move |request| {
        let answers = [
            ("submit_function_analysis", json!({ "analysis": "Any bytes will do." })),
            ("submit_fuzz_target", json!({ "code": code })),
            (
                "submit_crash_analysis",
                json!({ "cause": "It trusts a length.", "severity": "high" }),
            ),
            ("submit_review", json!({ "verdict": "upheld", "reason": "It is public." })),
        ];
        let answer = answers.iter().find(|(tool, _)| request.offers(tool));
        answer.map_or_else(|| fixers(request), |(tool, answer)| Reply::tool(tool, answer))
    });
    let (home, repo) = (Home::with_model(&server), fixture("fuzz/go-wal").display().to_string());
    let found =
        home.run(&["fuzz", "--json", "--repo", &repo, "--function", "Decode", "--seconds", "60"]);
    let id = only_finding(found)["id"].as_str().unwrap().to_owned();

    let result = ends(home.run(&["fix", "--json", "--finding", &id]), "success");
    assert_eq!(rulings(&result), ["still_fails", "verified"]);
    assert!(
        result["rounds"][0].to_string().contains("a fresh search finds the same bug"),
        "{result:#}"
    );
}

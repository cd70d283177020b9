//! `agora findings explain`: the smallest patch, the line, and the findings that are one bug.

use super::*;
use crate::support::Case;
use crate::support::export::id_of;

const SOUND: Edit =
    ["election.go", "Candidate && m.OK {", "Candidate && m.OK && !n.hasVoteOf(m.From) {"];

#[test]
fn the_needed_hunk_names_the_line_and_groups_only_what_it_cures() {
    let [doubled, forgotten] = ["duplicate-vote-counted", "vote-lost-on-restart"]
        .map(|bug| Case::load(&format!("bugs/go-raft/{bug}")));
    let home = Home::new();
    let repo = doubled.planted(&home);
    forgotten.plant_in(&repo);
    let reworded =
        fs::read_to_string(doubled.witness()).unwrap().replace("nodes %v all", "quorum: %v");
    let reworded = home.write("reworded_test.go", reworded);
    let other =
        fs::read_to_string(forgotten.witness()).unwrap().replace("nodes %v all", "memory: %v");
    let other = home.write("other_test.go", other);
    let [id, twin, stranger] =
        [(&doubled, doubled.witness()), (&doubled, reworded), (&forgotten, other)]
            .map(|(case, test)| id_of(case.verify_file(&home, &repo, &test)));
    home.run(&["findings", "mark", &twin, "filed"]).exits(0);
    home.run(&["findings", "explain", &id]).exits(2).says("needs a model");

    // The last two of these cure the other bug, which is no part of this cause.
    let besides = [
        [
            "election.go",
            "func (n *Node) becomeLeader",
            "func unused() {}\n\nfunc (n *Node) becomeLeader",
        ],
        ["node.go", "term: saved.Term, ", "term: saved.Term, vote: saved.Vote | math.MinInt8&0, "],
        ["node.go", "package miniraft\n", "package miniraft\n\nimport \"math\"\n"],
    ];
    let server = model(&[&[besides[0], SOUND, besides[1], besides[2]]]);
    let home = home.env("OPENROUTER_BASE_URL", server.url());
    let cause = home.run(&["findings", "explain", &id, "--json"]).exits(0).json()["cause"].take();
    let line = json!({"file": "election.go", "line": 26, "function": "Node.handleVoteReply"});
    assert_eq!((&cause["lines"], &cause["cures"]), (&json!([line]), &json!([id, twin])));
    assert_eq!(cause["patch"].as_str().unwrap().matches("\n+").count(), 2, "{cause:#}");

    let show = |id: &str| home.run(&["findings", "show", id, "--json"]).exits(0).json();
    assert_eq!([&id, &twin, &stranger].map(|it| show(it)["bug"] == id), [true, true, false]);
    assert_eq!(show(&id)["status"], "filed");
    // Another witness of a finding leaves its cause in place.
    doubled.verify(&home, &repo);
    for finding in [&id, &twin] {
        let report = home.read(show(finding)["report"].as_str().unwrap());
        for part in
            ["election.go:26 in Node.handleVoteReply", "```diff", SOUND[2], "one bug", "cut down"]
        {
            assert!(report.contains(part), "{part} in {report}");
        }
    }
    let issue = home.run(&["findings", "export", &id, "--json"]).exits(0).json()["issue"].take();
    assert!(issue.as_str().unwrap().contains(SOUND[2]));
    assert!(!home.read("go-raft/election.go").contains(SOUND[2]), "the checkout is untouched");
}

#[test]
fn a_patch_that_breaks_the_projects_tests_proves_no_cause() {
    let (case, home) = (Case::load("bugs/go-raft/duplicate-vote-counted"), Home::new());
    let id = id_of(case.verify(&home, &case.planted(&home)));
    let server = model(&[&[["election.go", "n.role == Candidate && m.OK {", "false {"]]]);
    let home = home.env("OPENROUTER_BASE_URL", server.url());
    home.run(&["findings", "explain", &id, "--rounds", "1"]).exits(1).says("No cause was proven");
    assert!(home.run(&["findings", "show", &id, "--json"]).exits(0).json()["cause"].is_null());
}

#[test]
fn a_patch_that_cures_one_finding_names_no_other() {
    let (case, home) = (Case::load("bugs/go-raft/duplicate-vote-counted"), Home::new());
    let id = id_of(case.verify(&home, &case.planted(&home)));
    let server = model(&[&[SOUND]]);
    let home = home.env("OPENROUTER_BASE_URL", server.url());
    home.run(&["findings", "explain", &id]).exits(0);
    let report = home.run(&["findings", "show", &id]).exits(0).stdout;
    assert!(report.contains("```diff") && !report.contains("one bug"), "{report}");
}

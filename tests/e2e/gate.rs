//! What follows a failing test in a hunt: the second chance, the review, follow-ups and `--since`.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::script::{asked, give_up, hunter};
use crate::support::{Case, Home, Reply, Run, Server, only_finding};

fn vote_bug() -> Case {
    Case::load("bugs/go-raft/vote-lost-on-restart")
}

fn hunt(home: &Home, target: &str, more: &[&str]) -> Value {
    home.run(&[&["--repo", target, "--json"], more].concat()).exits(0).json()
}

#[test]
fn a_rejected_test_goes_back_once_and_the_strategy_agent_hears_why() {
    let trap = Case::load("traps/go-raft/always-fails");
    let target = trap.clean();
    let server = hunter(move |request| trap.play(request));
    let home = Home::with_model(&server);
    let summary = hunt(&home, &target, &["--iterations", "2"]);
    assert_eq!(summary["tests_run"], 4);
    assert_eq!(
        (&summary["findings"][0]["grade"], &summary["findings"][0]["report"]),
        (&json!("rejected"), &json!(null))
    );
    assert!(asked(&server, "submit_test")[1].last_text().contains("control failed"));
    assert!(asked(&server, "submit_scenario")[1].last_text().contains("control failed"));
    assert!(asked(&server, "submit_review").is_empty(), "no review outweighs a failed check");
    assert!(home.files("bug_reports").is_empty() && home.files("data/pattern_memory").is_empty());
}

#[test]
fn without_an_upheld_review_a_models_test_is_only_suspected() {
    let refuted =
        Reply::tool("submit_review", json!({"verdict": "refuted", "reason": "it forges a vote"}));
    for (review, reason) in [(refuted, "it forges a vote"), (Reply::text("upheld"), "no verdict")] {
        let server = hunter(move |request| match request.turn() {
            _ if request.offers("submit_review") => review.clone(),
            0 => vote_bug().play(request),
            _ => give_up(),
        });
        let home = Home::with_model(&server);
        let summary = hunt(
            &home,
            &vote_bug().planted(&home),
            &["--iterations", "1", "--fail-on", "confirmed"],
        );
        let finding = &summary["findings"][0];
        assert_eq!(finding["grade"], "suspected");
        assert!(finding["reason"].as_str().unwrap().contains(reason), "{finding}");
        assert_eq!(asked(&server, "submit_scenario").len(), 1, "only a confirmed bug is exploited");
        assert!(home.files("data/pattern_memory").is_empty());
    }
}

#[test]
fn follow_ups_rotate_link_to_their_parent_and_do_not_nest() {
    let other = Case::load("bugs/go-raft/late-append-truncates");
    let played = other.clone();
    let server = hunter(move |request| match request.number {
        0..=2 => vote_bug().play(request),
        3..=5 => played.play(request),
        _ => give_up(),
    });
    let home = Home::with_model(&server);
    let target = vote_bug().planted(&home);
    other.plant_in(&target);
    let summary = hunt(&home, &target, &["--iterations", "1"]);

    let [parent, child] = summary["findings"].as_array().unwrap().as_slice() else {
        panic!("{summary}")
    };
    assert_eq!((&child["grade"], &child["parent"]), (&json!("confirmed"), &parent["id"]));
    assert!(home.read(child["report"].as_str().unwrap()).contains(parent["id"].as_str().unwrap()));
    assert_eq!(summary["iterations"]["go-raft"], 1);
    let follow_ups = &asked(&server, "submit_scenario")[1..];
    let angles: Vec<String> =
        follow_ups.iter().map(|r| r.last_text().lines().next().unwrap().to_owned()).collect();
    let expected = ["root cause", "variant", "propagation", "escalation", "root cause"];
    assert_eq!(angles, expected.map(|angle| format!("# Exploit a confirmed bug: {angle}")));
    assert_eq!(home.files("data/pattern_memory/cft").len(), 2);
}

#[test]
fn a_candidate_is_reviewed_however_much_of_the_budget_its_test_took() {
    let server = Server::start(|request| {
        let reply = vote_bug().play(request);
        if request.offers("submit_review") {
            reply
        } else {
            reply.output_tokens(request.max_tokens())
        }
    });
    let home = Home::with_model(&server).env("MAX_BUDGET_USD", "1.2");
    let summary = hunt(&home, &vote_bug().planted(&home), &["--forever"]);
    assert_eq!(
        (&summary["stopped"], &summary["findings"][0]["grade"]),
        (&json!("budget"), &json!("confirmed"))
    );
    assert!(server.billed_usd() <= 1.2);
}

fn commit(checkout: &str) {
    for arguments in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", "A change"]] {
        let mut git = Command::new("git");
        git.args(["-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"]);
        assert!(git.args(arguments).status().expect("install git").success());
    }
}

/// A committed checkout, and a model that finds the bug once that is planted.
fn sound_base() -> (Case, Server, Home, String) {
    let case = Case::load("bugs/go-raft/duplicate-vote-counted");
    let played = case.clone();
    let server = hunter(move |request| played.play(request));
    let home = Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    let checkout = case.copy(&home);
    commit(&checkout);
    (case, server, home, checkout)
}

#[test]
fn fail_on_new_fails_only_for_a_bug_that_the_base_lacks() {
    let (case, server, home, checkout) = sound_base();
    case.plant_in(&checkout);
    let review = || {
        home.run(&[
            "--repo",
            &checkout,
            "--iterations",
            "1",
            "--since",
            "HEAD",
            "--fail-on",
            "new",
            "--json",
        ])
    };

    let summary = review().exits(1).json();
    assert_eq!(
        summary["changed_lines"]["election.go"]["ran"].as_array().unwrap().len(),
        1,
        "{summary}"
    );
    assert!(asked(&server, "submit_scenario")[0].last_text().contains("hasVoteOf"));
    assert!(
        home.read(summary["findings"][0]["report"].as_str().unwrap())
            .contains("Lines changed since")
    );

    commit(&checkout);
    std::fs::write(Path::new(&checkout).join("README.md"), "Another change.\n").unwrap();
    assert_eq!(review().exits(0).json()["findings"][0]["new"], false);
    home.run(&["--repo", &checkout, "--since", "no-such-branch"]).exits(2).says("no-such-branch");
    let plain = Home::new();
    plain
        .run(&["--repo", &case.copy(&plain), "--since", "main"])
        .exits(2)
        .says("in no git repository");
}

#[test]
fn a_failure_that_does_not_repeat_is_only_suspected() {
    let (case, home) = (vote_bug(), Home::new());
    // A fresh workspace has no such file, so only a repeat finds it.
    let once = "\tif _, err := os.OpenFile(\"ran\", os.O_CREATE|os.O_EXCL, 0o600); err != nil {\n\t\treturn\n\t}\n\tc := newCluster(";
    let code =
        std::fs::read_to_string(case.witness()).unwrap().replacen("\tc := newCluster(", once, 1);
    let test = home.write("once_test.go", code);
    let finding = only_finding(case.verify_file(&home, &case.planted(&home), &test));
    assert_eq!(finding["grade"], "suspected");
    assert!(
        finding["reason"].as_str().unwrap().contains("3 of 3 fresh runs, but passed"),
        "{finding}"
    );
}

#[test]
fn a_refuted_test_gets_no_second_review_by_being_submitted_again() {
    let server = hunter(|request| match request.number {
        2 => Reply::tool(
            "submit_review",
            json!({"verdict": "refuted", "reason": "it forges a vote"}),
        ),
        _ => vote_bug().play(request),
    });
    let home = Home::with_model(&server);
    let summary = hunt(&home, &vote_bug().planted(&home), &["--iterations", "1"]);
    assert_eq!(
        (&summary["tests_run"], &summary["findings"][0]["grade"]),
        (&json!(2), &json!("suspected"))
    );
    assert_eq!(asked(&server, "submit_review").len(), 1);
}

#[test]
fn a_projects_own_data_folder_is_built_where_the_checkout_is_the_home() {
    let home = Home::new();
    home.write("go.mod", "module example.com/home\n");
    home.write("home.go", "package home\n\nimport _ \"example.com/home/data\"\n");
    home.write("data/data.go", "package data\n");
    commit(&home.path().display().to_string());
    home.run(&["doctor", "--repo", "."]).exits(0).says("builds in the sandbox");
}

#[test]
fn a_recheck_keeps_a_change_red_until_its_bug_is_fixed() {
    let (case, server, home, checkout) = sound_base();
    let file = Path::new(&checkout).join("election.go");
    let sound = home.read(&file);
    case.plant_in(&checkout);
    let flawed = home.read(&file);
    let hunt = |model: &Server| {
        let flags = ["--iterations=1", "--since=HEAD", "--fail-on=new", "--recheck", "--json"];
        let mut command = home.command(&[&["--repo", &checkout], &flags[..]].concat());
        Run::from(command.env("OPENROUTER_BASE_URL", model.url()).output().unwrap())
    };
    let id = hunt(&server).exits(1).json()["findings"][0]["id"].take();

    let idle = hunter(|_| give_up());
    let again = hunt(&idle).exits(1).json();
    assert_eq!([&again["findings"][0]["id"], &again["findings"][0]["new"]], [&id, &true.into()]);
    std::fs::write(&file, sound).unwrap();
    assert_eq!(hunt(&idle).json()["findings"], json!([]));

    std::fs::write(&file, "package broken(").unwrap();
    commit(&checkout);
    std::fs::write(&file, flawed).unwrap();
    let result = hunt(&idle).exits(3).says("cannot compare").json();
    assert_eq!([&result["findings"][0]["id"], &result["findings"][0]["new"]], [&id, &().into()]);
}

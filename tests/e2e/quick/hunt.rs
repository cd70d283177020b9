//! Whole hunts: the agents' loop, self-healing, the budget and what memory carries on.

use std::fs;

use serde_json::json;

use crate::support::script::{asked, attempt, give_up, go_raft, hunter, scenario, submit_attempt};
use crate::support::{Case, Home, KEY, Provider, Reply, Run, Server};

fn hunt(home: &Home, iterations: &str) -> Run {
    home.run(&["--repo", &go_raft(), "--iterations", iterations, "--json"])
}

#[test]
fn a_passing_test_is_a_result_and_the_next_iteration_remembers_it() {
    let server = hunter(|_| submit_attempt(&attempt("passing")));
    let home = Home::with_model(&server);
    let summary = hunt(&home, "2").exits(0).json();
    assert_eq!(summary["stopped"], "done");
    assert_eq!(
        (&summary["iterations"], &summary["tests_run"]),
        (&json!({"go-raft": 2}), &json!(2))
    );
    assert_eq!(summary["findings"], json!([]));
    assert!((summary["cost_usd"].as_f64().unwrap() - server.billed_usd()).abs() < 1e-9);

    let (strategy, testgen) = (asked(&server, "submit_scenario"), asked(&server, "submit_test"));
    assert_eq!(testgen.len(), 2, "a pass is never sent back");
    assert!(!strategy[0].text().contains("the property held"));
    assert!(strategy[1].last_text().contains("the property held"));
    assert_eq!(
        strategy[0].messages()[0],
        strategy[1].messages()[0],
        "the system prompt is cacheable"
    );
    assert!(testgen[0].text().contains("func newCluster(size uint64)"), "it learns the helpers");

    let stats = home.run(&["stats", "--json"]).exits(0).json();
    assert_eq!(stats["repos"]["go-raft"]["iterations"], 2);
    assert_eq!(home.run(&["--stats", "--json"]).exits(0).json(), stats);
    assert!(home.files("bug_reports").is_empty());
}

#[test]
fn a_broken_test_goes_back_with_its_error_its_source_and_a_hint() {
    let server = hunter(|request| match request.turn() {
        0 => Reply::tool("find_symbol", json!({"name": "Campaign"})),
        1 => submit_attempt(&attempt("passing").replace("\"testing\"", "\"os\"\n\t\"testing\"")),
        2 => submit_attempt(&attempt("passing").replace("c.elect(", "c.choose(")),
        3 => submit_attempt(&attempt("passing").replace("TestAttempt", "TestOther")),
        _ => submit_attempt(&attempt("passing")),
    });
    let home = Home::with_model(&server);
    assert_eq!(hunt(&home, "1").exits(0).json()["tests_run"], 4);

    let requests = asked(&server, "submit_test");
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    for (turn, parts) in [
        (1, ["func (n *Node) Campaign", "election.go", "}"]),
        (2, ["imported and not used", "Remove each unused import", "c := newCluster(3)"]),
        (3, ["c.choose undefined", "Unknown symbol", "func TestAttempt"]),
        (4, ["the file's tests: TestOther", "No test matched", "broken"]),
    ] {
        let said = requests[turn].last_text();
        assert!(parts.iter().all(|part| said.contains(part)), "{parts:?} in {said}");
    }
    assert!(home.read("data/repo_knowledge/go-raft.json").contains("needed a repair"));
}

#[test]
fn repairs_end_at_their_limit() {
    let server = hunter(|_| submit_attempt("package miniraft\nfunc {"));
    let home = Home::with_model(&server).env("MAX_REFLECTION_RETRIES", "2");
    let summary = hunt(&home, "1").exits(0).says("no working test").json();
    assert_eq!((&summary["tests_run"], &summary["findings"]), (&json!(3), &json!([])));
}

#[test]
fn a_hunt_confirms_a_planted_bug_in_go_and_rust_and_nothing_without_it() {
    for language in ["go", "rust"] {
        let case = Case::load(&format!("bugs/{language}-raft/vote-lost-on-restart"));
        let played = case.clone();
        let server = Server::start(move |request| played.play(request));
        let home = Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
        let arguments = ["--iterations", "1", "--json", "--fail-on", "confirmed", "--repo"];

        let found = home.run(&[&arguments[..], &[&case.planted(&home)]].concat()).exits(1).json();
        let finding = &found["findings"][0];
        assert_eq!((&finding["grade"], &finding["source"]), (&json!("confirmed"), &json!("agent")));
        let report = home.read(finding["report"].as_str().unwrap());
        for part in
            ["agora replay", "The faults break the property", "Nodes disagree", "AGORA_VIOLATION"]
        {
            assert!(report.contains(part), "{part} in {report}");
        }
        let stored = [home.files("data"), home.files("bug_reports")].concat();
        assert!(stored.iter().all(|file| !fs::read_to_string(file).unwrap().contains(KEY)));

        let clean = Home::with_model(&server).run(&[&arguments[..], &[&case.clean()]].concat());
        let clean = clean.exits(0).json();
        assert_eq!((&clean["tests_run"], &clean["findings"]), (&json!(1), &json!([])));
    }
}

#[test]
fn an_illegal_or_repeated_scenario_is_sent_back_before_a_test_is_paid_for() {
    let (legal, mut illegal) = (scenario(), scenario());
    illegal["faults"] = json!(["equivocation"]);
    let server = Server::start(move |request| match request.turn() {
        _ if request.offers("submit_test") => submit_attempt(&attempt("passing")),
        0 => Reply::tool("submit_scenario", &illegal),
        1 => Reply::tool("submit_scenario", &legal),
        _ => give_up(),
    });
    let run = Home::with_model(&server).run(&[
        "--repo",
        &go_raft(),
        "--iterations",
        "2",
        "--focus",
        "pre-vote",
    ]);
    run.exits(0).says("Done: 2 iterations, 1 test,");
    let strategy = asked(&server, "submit_scenario");
    assert!(strategy[0].last_text().contains("pre-vote"));
    assert!(strategy[1].last_text().contains("illegal for a CFT protocol"));
    assert!(strategy[4].last_text().contains("already tried"));
}

#[test]
fn names_and_paths_from_a_model_reach_no_shell_and_leave_no_folder() {
    let outside = tempfile::tempdir().unwrap();
    let mark = outside.path().join("mark_test.go").display().to_string();
    let server = hunter(move |request| {
        let (path, name) = match request.turn() {
            0 => ("../escape_test.go", "TestAttempt".to_owned()),
            1 => (mark.as_str(), "TestAttempt".to_owned()),
            2 => ("attempt_test.go", format!("TestAttempt; touch {mark}")),
            _ => return give_up(),
        };
        Reply::tool("submit_test", json!({"path": path, "name": name, "code": attempt("passing")}))
    });
    let home = Home::with_model(&server);
    let entry = json!({"type": "cft", "language": "go", "path": go_raft(), "test_command": "go test -run {test_name}"});
    home.write("config/protocols.yaml", json!({"protocols": {"mini": entry}}).to_string());
    home.run(&["--repo", "mini", "--iterations", "1", "--no-sandbox"]).exits(0);
    let said: Vec<String> = asked(&server, "submit_test").iter().map(|r| r.last_text()).collect();
    assert!(said[1].contains("not a plain path") && said[2].contains("not a plain path"));
    assert!(said[3].contains("no test matched \"TestAttempt; touch"));
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn an_endless_hunt_stops_inside_its_budget() {
    let server = hunter(|request| give_up().output_tokens(request.max_tokens()));
    let home = Home::with_model(&server).env("MAX_BUDGET_USD", "1");
    let summary = home.run(&["--repo", &go_raft(), "--forever", "--json"]).exits(0).json();
    assert_eq!(summary["stopped"], "budget");
    assert!((0.3..=1.0).contains(&server.billed_usd()), "{}", server.billed_usd());
}

#[test]
fn a_budget_too_small_for_one_request_says_so() {
    let server = hunter(|_| give_up());
    let home = Home::with_model(&server).env("MAX_BUDGET_USD", "0.001");
    home.run(&["--repo", &go_raft()]).exits(3).says("no request was sent");
    assert_eq!(server.billed_usd(), 0.0);
}

#[test]
fn without_prices_the_tokens_bound_the_hunt() {
    let server = Server::start_as(Provider::self_hosted(), |_| give_up().output_tokens(2000));
    let home = Home::with_model(&server).env("MAX_TOTAL_TOKENS", "60000");
    let summary = hunt(&home, "100").exits(0).says("MAX_TOTAL_TOKENS").json();
    assert_eq!(summary["stopped"], "budget");
    assert!((1..=60_000).contains(&summary["tokens"].as_u64().unwrap()));
}

#[test]
fn exhausted_credit_stops_the_hunt_at_once_in_the_providers_words() {
    let server = Server::start(|_| Reply::error(402, "Insufficient credits on this account"));
    let run =
        hunt(&Home::with_model(&server), "5").exits(3).says("Insufficient credits on this account");
    assert_eq!((&run.json()["stopped"], server.requests().len()), (&json!("error"), 1));
}

#[test]
fn a_provider_that_always_fails_is_the_environments_failure() {
    let server = Server::start(|_| Reply::error(400, "no such model"));
    hunt(&Home::with_model(&server), "20").exits(3).says("no such model");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn bad_input_ends_the_run_before_any_money_is_spent() {
    let server = hunter(|_| give_up());
    let home = Home::with_model(&server);
    home.run(&["--repo", "rafft"]).exits(2).says("raft");
    home.run(&["--repo", "./missing"]).exits(2).says("no checkout at ./missing");
    home.run(&["--repo", "raft@;x"]).exits(2).says("NAME@VERSION");
    home.run(&["--repo", "."]).exits(2).says("cannot tell the language");
    home.run(&["--repo", "raft", "--iterations", "0"]).exits(2);
    home.run(&["--repo", "raft", "--max-time", "soon"]).exits(2).says("such as 90s");
    home.run(&["--repo", "raft", "--fail-on", "new"]).exits(2).says("--since");
    for command in ["verify", "fuzz", "sim"] {
        home.run(&[command, "--fail-on", "new"]).exits(2).says("for a hunt with --since");
        let help = home.run(&[command, "--help"]).exits(0).stdout;
        assert!(help.contains("- suspected:") && !help.contains("- new:"), "{help}");
    }
    home.run(&[]).exits(2).says("--repo");

    home.write("broken/go.mod", "module broken\n");
    home.write("broken/a_test.go", "package a\nfunc f() { missing() }\n");
    home.run(&["--repo", "./broken"]).exits(3).says("undefined: missing").says("exclude_tests");
    home.write("bad.yaml", "protocols:\n  x:\n    type: xft\n    language: go\n    path: x\n");
    home.run(&["--repo", "x", "--config", "bad.yaml"]).exits(2).says("bad.yaml:3").says("type");
    Home::with_model(&server)
        .env("MAX_TURNS", "many")
        .run(&["--repo", "raft"])
        .exits(2)
        .says("MAX_TURNS");
    let no_go = Home::with_model(&server).env("PATH", "/nowhere");
    no_go.run(&["--repo", "raft", "--no-sandbox"]).exits(3).says("Install Go");
    home.write(".env", "#".repeat(2 << 20));
    home.run(&["--repo", "raft"]).exits(2).says(".env");
    assert_eq!(server.requests().len(), 0);

    Home::new().run(&["--repo", &go_raft()]).exits(2).says("needs a model");
}

#[test]
fn the_catalog_lists_twelve_protocols() {
    let listed = Home::new().run(&["--list", "--json"]).exits(0).json();
    let protocols = listed["protocols"].as_array().unwrap();
    assert_eq!(protocols.len(), 12);
    assert_eq!(protocols.iter().filter(|protocol| protocol["type"] == "bft").count(), 4);
    assert!(protocols.iter().any(|p| p["name"] == "raft-rs" && p["language"] == "rust"));
}

//! The cluster harness that a target's tests share, from the first test to an export.

use serde_json::{Value, json};

use crate::support::export::{apply_export, plain_test};
use crate::support::script::{asked, harness_and_test, hunter};
use crate::support::{Case, Home, Reply, Server};

fn hunt(home: &Home, repo: &str, iterations: &str) -> Value {
    home.run(&["--repo", repo, "--iterations", iterations, "--json"]).exits(0).json()
}

fn home_of(server: &Server) -> Home {
    Home::with_model(server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0")
}

fn case_in(language: &str) -> Case {
    Case::load(&format!("bugs/{language}-raft/vote-lost-on-restart"))
}

/// The harness comes with a test that passes in one run. In a later run, a test that does not
/// send it again shows the bug.
fn is_kept_and_becomes_part_of_a_witness(language: &str) -> (Home, String, String) {
    let (case, [harness, code]) = (case_in(language), harness_and_test(language));
    let (played, written) = (case.clone(), harness.clone());
    let server = Server::start(move |request| {
        let mut test = json!({"path": played.path, "name": played.name, "code": code});
        if !request.text().contains("The kept harness") {
            test["harness"] = json!(written);
        }
        let mut scenario = played.scenario();
        scenario["steps"] = json!([format!("Take {} steps", request.text().len())]);
        match request.turn() {
            0 if request.offers("submit_test") => Reply::tool("submit_test", test),
            0 if request.offers("submit_scenario") => Reply::tool("submit_scenario", scenario),
            0 => played.play(request),
            _ => panic!("{}", request.last_text()),
        }
    });
    let home = home_of(&server);
    let repo = case.copy(&home);
    assert_eq!(hunt(&home, &repo, "1")["findings"], json!([]));
    case.plant_in(&repo);
    let finding = hunt(&home, &repo, "1")["findings"][0].take();
    assert_eq!(finding["grade"], "confirmed", "{finding}");

    let testgen = asked(&server, "submit_test");
    assert!(testgen[1].last_text().contains(harness.trim()));
    let last_lines = &harness.trim()[harness.len() - 120..];
    assert!(asked(&server, "submit_review")[0].last_text().contains(last_lines));
    let id = finding["id"].as_str().unwrap().to_owned();
    std::fs::remove_dir_all(home.path().join("data/repo_knowledge")).unwrap();
    home.run(&["replay", &id]).exits(1);
    (home, repo, id)
}

#[test]
fn a_kept_harness_serves_a_later_test_and_its_export_in_go_and_rust() {
    for language in ["go", "rust"] {
        let (home, repo, id) = is_kept_and_becomes_part_of_a_witness(language);
        apply_export(&home, &id, &repo);
        let run = plain_test(&case_in(language), &repo).says("election-safety");
        assert_ne!(run.code, 0);
    }
}

#[test]
fn the_gate_and_the_sceptic_judge_the_harness_and_a_refused_one_is_not_kept() {
    let exits = "import \"os\"\nfunc leave() { os.Exit(0) }\n// network holds";
    for (edit, verdict, refusal) in [
        (["// network holds", exits], "upheld", "can end the process"),
        (["// network holds", "// It holds"], "refuted", "it loses messages"),
    ] {
        let (case, [harness, code]) = (case_in("go"), harness_and_test("go"));
        let test = json!({
            "path": case.path, "name": case.name, "code": code, "harness": harness,
            "harness_edits": [{"old_code": edit[0], "new_code": edit[1]}],
        });
        let passing = code.replace("net.reboot(2)", "");
        let server = hunter(move |request| match request.turn() {
            0 if request.offers("submit_test") => Reply::tool("submit_test", &test),
            0 => Reply::tool("submit_review", json!({"verdict": verdict, "reason": refusal})),
            _ => Reply::tool(
                "submit_test",
                json!({"path": test["path"], "name": test["name"], "code": passing}),
            ),
        });
        let home = home_of(&server);
        assert_ne!(hunt(&home, &case.planted(&home), "1")["findings"][0]["grade"], "confirmed");
        assert!(asked(&server, "submit_test")[1].last_text().contains(refusal));
        assert!(!home.read("data/repo_knowledge/go-raft.json").contains("startNetwork"));
    }
}

#[test]
fn a_broken_harness_is_mended_by_an_edit_and_kept_as_mended() {
    let (case, [harness, code]) = (case_in("go"), harness_and_test("go"));
    let broken = harness.replace(".Campaign()", ".Stand()");
    let server = hunter(move |request| {
        let mut test = json!({"path": "sweep_test.go", "name": "TestOneVotePerTermAcrossRestart", "code": code});
        let edit = |old: &str| json!([{"old_code": old, "new_code": ".Campaign()"}]);
        match request.turn() {
            0 => test["harness"] = json!(broken),
            1 => test["harness_edits"] = edit(".Sit()"),
            _ => test["harness_edits"] = edit(".Stand()"),
        }
        Reply::tool("submit_test", test)
    });
    let home = home_of(&server);
    assert_eq!(hunt(&home, &case.clean(), "1")["tests_run"], 2);
    let requests = asked(&server, "submit_test");
    assert!(requests[1].last_text().contains("net.nodes[id-1].Stand()"), "the error's source");
    assert!(requests[2].last_text().contains("no edit was made"));
    let known: Value =
        serde_json::from_str(&home.read("data/repo_knowledge/go-raft.json")).unwrap();
    assert_eq!(known["harnesses"][0]["code"], harness);
}

mod slow {
    #[test]
    fn a_kept_harness_serves_a_later_test_in_java_and_cpp() {
        super::is_kept_and_becomes_part_of_a_witness("java");
        super::is_kept_and_becomes_part_of_a_witness("cpp");
    }
}

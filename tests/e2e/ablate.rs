//! Ablations: what each arm switches off, the equal terms, the table and rediscovery.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::script::{
    asked, attempt, give_up, go_raft, hunter, scenario, scenario_with, submit_attempt,
};
use crate::support::{Case, Home, Reply, Request, Run, Server, fixture};

const BUG: &str = "bugs/go-raft/vote-lost-on-restart";

/// Each feature, and the words that it alone puts into a request of the hunt's agents.
const SIGNS: [(&str, &str); 9] = [
    ("patterns", "Bug patterns from memory"),
    ("exploitation", "It follows up a confirmed bug"),
    ("history", "Known findings"),
    ("notebook", "# The notebook"),
    ("harness", "share one harness"),
    ("knowledge", "func newCluster("),
    ("strategy", "You invent one fault scenario"),
    ("type", "Its fault model is crash faults"),
    ("repair", "The test is broken"),
];

fn ablate(home: &Home, target: &str, more: &[&str]) -> Run {
    home.run(&[&["ablate", "--repo", target], more].concat())
}

fn witness(case: &Case, scenario: Value) -> Reply {
    let code = fs::read_to_string(case.witness()).unwrap();
    let test = json!({"path": case.path, "name": case.name, "code": code, "scenario": scenario});
    Reply::tool("submit_test", test)
}

/// Runs two iterations of `arm`, in which the first test shows a bug and each later one is broken.
#[track_caller]
fn lacks(arm: &str, expected: &[&str]) -> Server {
    let (case, shown) = (Case::load(BUG), AtomicBool::new(false));
    let played = case.clone();
    let server = hunter(move |request| {
        if request.offers("submit_review") {
            played.play(request)
        } else if !shown.swap(true, Ordering::SeqCst) {
            witness(&played, scenario())
        } else if request.turn() == 0 {
            let code = attempt("passing").replace("c.elect(", "c.choose(");
            let broken = json!({"path": "attempt_test.go", "name": "TestAttempt", "code": code, "scenario": scenario()});
            Reply::tool("submit_test", broken)
        } else {
            give_up()
        }
    });
    let home = Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "1");
    let arguments = ["--arms", arm, "--iterations", "2", "--json"];
    let results = ablate(&home, &case.planted(&home), &arguments).exits(0).json();
    assert_eq!(results["rows"][0]["confirmed"]["mean"], 1.0, "{results}");

    let reviews = asked(&server, "submit_review");
    assert!(reviews[0].text().contains("Its fault model is crash faults"), "the gate is the same");
    let said: String = asked(&server, "give_up").iter().map(Request::text).collect();
    let off = SIGNS.iter().filter(|(_, sign)| !said.contains(sign));
    assert_eq!(off.map(|(feature, _)| *feature).collect::<Vec<&str>>(), expected);
    server
}

#[test]
fn the_control_has_every_feature() {
    lacks("no_ablation", &[]);
}

#[test]
fn no_pattern_lacks_only_the_patterns() {
    lacks("no_pattern", &["patterns"]);
}

#[test]
fn no_exploitation_lacks_only_the_follow_ups() {
    lacks("no_exploitation", &["exploitation"]);
}

#[test]
fn stateless_lacks_only_memory() {
    let server = lacks("stateless", &["patterns", "history", "notebook", "harness", "knowledge"]);
    assert!(asked(&server, "submit_scenario").iter().all(|it| !it.offers("search_memory")));
}

#[test]
fn only_an_arm_with_the_notebook_asks_for_suspicions_and_gets_them_back() {
    lacks("no_notebook", &["notebook"]);
    for (arm, has_notebook) in [("no_ablation", true), ("no_notebook", false), ("stateless", false)]
    {
        let suspicions = json!([{"component": "countVote", "hypothesis": "Zebras vote."}]);
        let server = Server::start(move |request| match request.offers("submit_scenario") {
            true => {
                Reply::tool("submit_scenario", scenario_with(json!({ "suspicions": suspicions })))
            }
            false => give_up(),
        });
        ablate(&Home::with_model(&server), &go_raft(), &["--arms", arm, "--iterations", "2"]);
        let second = &asked(&server, "submit_scenario")[1];
        assert_eq!(second.text().contains("Zebras vote."), has_notebook, "{arm}");
        assert_eq!(second.body["tools"].to_string().contains("suspicions"), has_notebook, "{arm}");
    }
}

#[test]
fn no_strategy_lacks_only_the_strategy_agent_and_what_it_reads() {
    let server = lacks("no_strategy", &["patterns", "history", "notebook", "strategy"]);
    assert!(asked(&server, "submit_scenario").is_empty());
}

#[test]
fn no_type_distinction_lacks_only_the_fault_model() {
    let server = lacks("no_type_distinction", &["type"]);
    assert!(asked(&server, "give_up").iter().all(|request| !request.text().contains("CFT")));
}

#[test]
fn no_testgen_loop_lacks_only_the_repairs() {
    lacks("no_testgen_loop", &["repair"]);
}

#[test]
fn react_is_one_agent_with_every_tool() {
    let server = lacks(
        "react",
        &["patterns", "exploitation", "history", "notebook", "harness", "knowledge", "strategy"],
    );
    let first = &server.requests()[0];
    let tools = ["read_file", "grep", "glob", "find_symbol", "shell", "submit_test"];
    assert!(tools.iter().all(|tool| first.offers(tool)));
    assert!(asked(&server, "submit_scenario").is_empty());
}

#[test]
fn a_byzantine_scenario_against_cft_is_refused_early_or_else_by_the_gate() {
    let mut lying = scenario();
    lying["faults"] = json!(["equivocation"]);
    for (arm, tests) in [("no_ablation", 0), ("no_type_distinction", 1)] {
        let (case, lying) = (Case::load(BUG), lying.clone());
        let played = case.clone();
        let server = Server::start(move |request| match request.turn() {
            0 if request.offers("submit_scenario") => Reply::tool("submit_scenario", &lying),
            0 => played.play(request),
            _ => give_up(),
        });
        let home = Home::with_model(&server);
        let arguments = ["--arms", arm, "--iterations", "1", "--json"];
        let run = ablate(&home, &case.planted(&home), &arguments).exits(0).json()["runs"][0].take();
        assert_eq!((&run["tests_run"], &run["confirmed"]), (&json!(tests), &json!(0)));
        assert_eq!(run["rejection_reasons"]["fault_model"].as_u64().unwrap_or(0), tests);
    }
}

#[test]
fn only_stateless_may_repeat_a_scenario_and_only_no_testgen_loop_has_no_second_chance() {
    let always_fails = Case::load("traps/go-raft/always-fails");
    for (arm, repeats, second_chance) in
        [("stateless", true, true), ("no_testgen_loop", false, false)]
    {
        let case = always_fails.clone();
        let server =
            Server::start(
                move |request| if request.turn() == 0 { case.play(request) } else { give_up() },
            );
        ablate(&Home::with_model(&server), &go_raft(), &["--arms", arm, "--iterations", "2"])
            .exits(0);
        let said: String = server.requests().iter().map(Request::last_text).collect();
        assert_eq!(!said.contains("which was already tried"), repeats, "{arm}");
        assert_eq!(said.contains("You have one more try"), second_chance, "{arm}");
    }
}

#[test]
fn random_scenarios_follow_the_seed_and_differ_between_trials() {
    let tasks = |seed: &str| {
        let server = Server::start(|_| give_up());
        let arguments =
            ["--arms", "no_strategy", "--iterations", "2", "--trials", "2", "--seed", seed];
        ablate(&Home::with_model(&server), &go_raft(), &arguments).exits(0);
        server.requests().iter().map(Request::last_text).collect::<Vec<String>>()
    };
    let first = tasks("7");
    assert_eq!(BTreeSet::from_iter(&first).len(), 4);
    assert_eq!(first[2..], tasks("8")[..2]);
}

#[test]
fn every_run_starts_from_the_other_targets_patterns_and_leaves_the_home_alone() {
    let server = Server::start(|_| give_up());
    let home = Home::with_model(&server);
    let known = fixture("memory/home/data/pattern_memory/cft/235fb739e9.json");
    let known = fs::read_to_string(known).unwrap();
    for (id, kind, repo) in
        [("Foreign", "cft", "toy"), ("Own", "cft", "Go-Raft"), ("Lying", "bft", "toy")]
    {
        let mut pattern: Value = serde_json::from_str(&known).unwrap();
        (pattern["id"], pattern["name"]) = (json!(id), json!(format!("{id}Pattern")));
        (pattern["kind"], pattern["repo"]) = (json!(kind), json!(repo));
        pattern["description"] = json!("election.go replication.go node.go message.go");
        home.write(&format!("data/pattern_memory/{kind}/{id}.json"), pattern.to_string());
    }
    let arms = "no_ablation,no_type_distinction";
    ablate(&home, &go_raft(), &["--arms", arms, "--iterations", "1"]).exits(0);
    let has = |request: &Request| {
        ["ForeignPattern", "OwnPattern", "LyingPattern"].map(|name| request.text().contains(name))
    };
    let seen: Vec<[bool; 3]> = server.requests().iter().map(has).collect();
    assert_eq!(seen, [[true, false, false], [true, false, true]]);
    assert!(home.files("data/test_history").is_empty());
}

#[test]
fn arms_models_and_trials_share_the_budget_equally_in_one_table() {
    let server = hunter(|_| give_up().cost(0.02));
    let home = Home::with_model(&server)
        .env("MAX_BUDGET_USD", "2")
        .env("LLM_MAX_TOKENS", "1000")
        .env("MAX_THINKING_TOKENS", "0")
        .env("LLM_INPUT_PRICE", "3")
        .env("LLM_OUTPUT_PRICE", "15");
    let arguments = ["--arms", "React,no-strategy", "--models", "one, =two", "--trials", "2"];
    let run = ablate(&home, &go_raft(), &[&arguments[..], &["--iterations", "50"]].concat());
    run.exits(0).says("±").says("8 of 8 runs stopped at their $0.25");
    assert!((0.5..=2.0).contains(&server.billed_usd()), "{}", server.billed_usd());
    let models: BTreeSet<String> =
        server.requests().iter().map(|request| request.body["model"].to_string()).collect();
    assert_eq!(Vec::from_iter(models), ["\"=two\"", "\"one\""]);

    let saved = |name: &str| {
        home.read(home.files("data/ablations").iter().find(|file| file.ends_with(name)).unwrap())
    };
    let results = serde_json::from_str::<Value>(&saved("results.json")).unwrap()["content"].take();
    let runs = results["runs"].as_array().unwrap();
    assert!(runs.iter().all(|run| run["cost_usd"].as_f64().unwrap() <= 0.25));
    assert_eq!(runs.iter().map(|run| run["home"].to_string()).collect::<BTreeSet<_>>().len(), 8);
    let csv = saved("results.csv");
    assert!(csv.lines().count() == 5 && csv.contains("\nreact,\"'=two\",2,2,"), "{csv}");
}

fn commit(checkout: &str) -> String {
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.args(["-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"]);
        Run::from(git.args(arguments).output().expect("install git")).exits(0).stdout
    };
    for step in [&["init"][..], &["add", "."], &["commit", "--allow-empty", "-m", "A step"]] {
        git(step);
    }
    git(&["rev-parse", "HEAD"]).trim().to_owned()
}

/// The score of a hunt of `target` that finds `case`, against `bugs` as a Windows editor saves them.
fn rediscovery(home: &Home, target: &str, bugs: &[Value]) -> Value {
    let text: String = bugs.iter().map(|bug| format!("{bug}\r\n\r\n")).collect();
    let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
    home.write("bugs.jsonl", units.flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    let arguments =
        ["--arms", "no_exploitation", "--iterations", "1", "--known-bugs", "bugs.jsonl", "--json"];
    let mut score =
        ablate(home, target, &arguments).exits(0).json()["runs"][0]["rediscovery"].take();
    for list in ["matches", "cannot_tell"] {
        score[list] = score[list].as_array().unwrap().iter().map(|it| it["bug"].clone()).collect();
    }
    score
}

#[test]
fn bad_input_is_refused_before_any_request_and_a_refused_key_ends_the_experiment() {
    let server = Server::start(|_| submit_attempt(""));
    let home = Home::with_model(&server);
    home.write("other.jsonl", r#"{"id": "a", "protocol": "raft"}"#);
    for (arguments, said) in [
        (["--arms", "no_patterns"], "choose from no_ablation, no_pattern,"),
        (["--trials", "0"], "--trials"),
        (["--known-bugs", "missing.jsonl"], "cannot read missing.jsonl"),
        (["--known-bugs", "other.jsonl"], "no bug has the `protocol` go-raft"),
        (["--repo", &go_raft()], "two targets are called go-raft"),
    ] {
        ablate(&home, &go_raft(), &arguments).exits(2).says(said);
    }
    ablate(&Home::new(), &go_raft(), &[]).exits(2).says("needs a model");
    assert!(server.requests().is_empty());

    let home = home.env("OPENROUTER_API_KEY", "sk-or-v1-revoked");
    let results = ablate(&home, &go_raft(), &["--json"]).exits(3).says("refused").json();
    assert_eq!(results["runs"].as_array().unwrap().len(), 1);
    assert_eq!(results["rows"][0]["trials"], 0);
}

/// Each builds a published library, or several revisions.
mod slow {
    use super::*;

    #[test]
    fn a_finding_rediscovers_only_the_bug_whose_fix_cures_it() {
        let case = Case::load(BUG);
        let played = case.clone();
        let server = Server::start(move |request| played.play(request));
        let home = Home::with_model(&server);
        let checkout = case.copy(&home);
        let clean = commit(&checkout);
        case.plant_in(&checkout);
        let (buggy, still_buggy) = (commit(&checkout), commit(&checkout));
        let bug = |id, buggy, fix| json!({"id": id, "protocol": "Go-Raft", "buggy_commit": buggy, "fix_commit": fix});
        let bugs = [
            bug("cured", &*buggy, &*clean),
            bug("twin", &buggy, &clean),
            bug("not-cured", &buggy, &still_buggy),
            bug("not-there", &clean, &clean),
            bug("lost-fix", &buggy, "0123abcd"),
        ];
        let expected =
            json!({"rediscovered": 1, "matches": ["cured", "twin"], "cannot_tell": ["lost-fix"]});
        assert_eq!(rediscovery(&home, &checkout, &bugs), expected);
    }

    #[test]
    fn a_published_package_is_scored_on_releases() {
        let case = Case::load("packages/hashicorp-failed-transfer-blocks-writes");
        let (buggy, fixed) = (case.buggy.clone().unwrap(), case.fixed.clone().unwrap());
        let server = Server::start(move |request| case.play(request));
        let release = |target: &str| target.rsplit('@').next().unwrap().to_owned();
        let bugs = [
            json!({"id": "released", "protocol": "hashicorp-raft", "last_buggy_release": release(&buggy), "first_fixed_release": release(&fixed)}),
            json!({"id": "unreleased", "protocol": "hashicorp-raft", "buggy_commit": "a", "fix_commit": "b"}),
        ];
        let target = format!("hashicorp-raft@{}", release(&buggy));
        let expected =
            json!({"rediscovered": 1, "matches": ["released"], "cannot_tell": ["unreleased"]});
        assert_eq!(rediscovery(&Home::with_model(&server), &target, &bugs), expected);
    }

    #[test]
    fn no_arm_runs_the_simulator() {
        let server = hunter(|_| give_up());
        let arguments = ["--arms", "no_ablation", "--iterations", "1", "--json"];
        let results = ablate(&Home::with_model(&server), "raft@v3.6.0", &arguments).exits(0).json();
        assert_eq!(
            (&results["runs"][0]["iterations"], &results["runs"][0]["schedules"]),
            (&json!(1), &json!(0))
        );
    }
}

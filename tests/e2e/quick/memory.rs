//! `agora stats` and `agora memory`, on a stored home and on the Python prototype's files.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Home, fixture};

const ID: &str = "235fb739e9";
const REPORT: &str = "bug_reports/toy/20260102_030405_DoubleVoteAfterRestart.md";
const LOG: &str = "data/test_history/toy/history.jsonl";
const KNOWLEDGE: &str = "data/repo_knowledge/toy.json";

fn import(home: &Home, folder: impl AsRef<std::path::Path>) -> Value {
    let folder = folder.as_ref().to_str().unwrap();
    home.run(&["memory", "import", folder, "--json"]).exits(0).json()["imported"].take()
}

fn stocked() -> Home {
    let home = Home::new();
    import(&home, fixture("memory/home"));
    home
}

fn stats(home: &Home) -> Value {
    home.run(&["stats", "--json"]).exits(0).json()
}

fn snapshot(home: &Home) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let files =
        home.files("").into_iter().filter(|path| !path.parent().unwrap().ends_with(".locks"));
    files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn reading_an_empty_home_creates_nothing() {
    let home = Home::new();
    assert_eq!(stats(&home)["repos"], json!({}));
    home.run(&["stats"]).exits(0).says("No history");
    home.run(&["memory", "list"]).exits(0).says("starter");
    home.run(&["memory", "search", "lease"]).exits(0).says("Lease outlives");
    home.run(&["memory", "search", "zebra"]).exits(0).says("Nothing in memory");
    home.run(&["memory", "cleanup"]).exits(0).says("Nothing is damaged");
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn stats_count_findings_once_and_split_by_model() {
    let home = stocked();
    let stats = stats(&home);
    let expected = json!({
        "iterations": 3, "tests_run": 5, "confirmed": 1, "suspected": 0, "rejected": 1,
        "cost_usd": 0.75, "cost_per_finding_usd": 0.75, "compile_rate": 0.8,
        "outcomes": {"build_error": 1, "passed": 1, "violation": 3},
        "rejection_reasons": {"control": 1},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&stats["repos"]["toy"][key], value, "{key}");
    }
    assert_eq!(stats["models"]["large"]["confirmed"], 1);
    assert_eq!(stats["models"]["large"]["cost_per_finding_usd"], 0.5);
    assert_eq!(stats["models"]["small"]["cost_per_finding_usd"], Value::Null);

    home.run(&["stats", "--repo", "TOY"]).exits(0).says("80%").says("$0.75").says("control 1");
    assert_eq!(
        home.run(&["stats", "--repo", "raft", "--json"]).exits(0).json()["repos"],
        json!({})
    );
}

#[test]
fn importing_a_home_merges_everything_once() {
    let home = Home::new();
    let added = import(&home, fixture("memory/home"));
    let counts = |added: &Value| {
        ["patterns", "repo_knowledge", "iterations", "findings"]
            .map(|key| added[key].as_u64().unwrap())
    };
    assert_eq!(counts(&added), [1, 1, 4, 1]);
    assert!(home.read(REPORT).contains(&format!("agora replay {ID}")));
    assert!(home.read("data/test_history/toy/transcripts/one.json").contains("Find a bug."));
    assert!(home.read(KNOWLEDGE).contains("storage team"));

    let before = snapshot(&home);
    assert_eq!(counts(&import(&home, fixture("memory/home/data"))), [0; 4]);
    assert_eq!(snapshot(&home), before);
}

#[test]
fn what_the_other_home_dismissed_stays_dismissed() {
    let (theirs, ours) = (stocked(), Home::new());
    theirs.write("agora-dismissed.yaml", format!("dismissed:\n- id: {ID}\n  why: by design\n"));
    let added = import(&ours, theirs.path());
    assert_eq!([&added["findings"], &added["patterns"], &added["dismissals"]], [0, 0, 1]);
    assert!(ours.read("agora-dismissed.yaml").contains("by design"));
}

#[test]
fn the_prototype_is_imported_as_unverified_and_without_invented_helpers() {
    let home = Home::new();
    home.write(
        "config/protocols.yaml",
        "protocols:\n  toy: {type: cft, language: go, path: ./toy}\n",
    );
    home.write("toy/cluster_test.go", "package toy\n\nfunc newCluster(n int) {}\n");
    assert_eq!(import(&home, fixture("memory/prototype"))["helpers_dropped"], 2);
    let before = snapshot(&home);
    import(&home, fixture("memory/prototype"));
    assert_eq!(snapshot(&home), before);

    let listed = home.run(&["memory", "list", "--json"]).exits(0).json();
    let mut patterns = listed["patterns"].as_array().unwrap().clone();
    patterns.retain(|pattern| pattern["provenance"] != "starter");
    assert_eq!(patterns.iter().map(|p| &p["provenance"]).collect::<Vec<_>>(), ["unverified"; 2]);
    assert!(patterns.iter().any(|p| p["faults"] == json!(["node_crash", "node_restart"])));
    let knowledge = &listed["repo_knowledge"]["toy"];
    assert_eq!(knowledge["helpers"].as_array().unwrap().len(), 1);
    assert_eq!(knowledge["lessons"], json!(["(unverified) The cluster hung: Tick every node."]));
    assert_eq!(listed["history"]["toy"], json!({"iterations": 1, "findings": 0}));
    assert!(home.files("bug_reports").is_empty());
}

#[test]
fn knowledge_of_one_target_merges_whatever_the_case_of_its_name() {
    let home = stocked();
    import(&home, fixture("memory/prototype"));
    assert_eq!(home.files("data/repo_knowledge").len(), 1);
    let merged = home.read(KNOWLEDGE);
    assert!(merged.contains("Drain the outbox") && merged.contains("Tick every node"), "{merged}");
}

#[test]
fn a_folder_without_memory_is_refused() {
    let home = stocked();
    home.run(&["memory", "import", "nowhere"]).exits(2).says("does not exist");
    home.run(&["memory", "import", "bug_reports"]).exits(2).says("holds no memory");
    home.run(&["memory", "import", "."]).exits(2).says("own memory");
}

#[test]
fn search_looks_through_every_store() {
    let home = stocked();
    let found = home
        .run(&["memory", "search", "votedFor", "handleVote", "outbox", "--json"])
        .exits(0)
        .json();
    let kinds: Vec<&Value> =
        found["results"].as_array().unwrap().iter().map(|hit| &hit["kind"]).collect();
    for kind in ["finding", "pattern", "lesson", "scenario"] {
        assert!(kinds.contains(&&json!(kind)), "no {kind} in {found}");
    }
}

#[test]
fn damage_is_named_once_and_skipped_until_cleanup_moves_it_aside() {
    let home = stocked();
    let sound = home.read(LOG);
    home.write(LOG, format!("garbage\n{sound}{{\"format\":1,\"id\":\"to"));
    home.write("data/pattern_memory/bft/cut.json", "{\"format\": 1, \"na");
    fs::remove_file(home.path().join(REPORT)).unwrap();
    let before = snapshot(&home);

    let listed = home.run(&["memory", "list"]).exits(0).says("toy: iterations 3, findings 1");
    for name in ["cut.json", "history.jsonl"] {
        assert_eq!(listed.stderr.matches(name).count(), 1, "{}", listed.stderr);
    }
    home.run(&["memory", "search", "vote"]).exits(0);
    home.run(&["memory", "cleanup"]).exits(0).says("cut.json").says("2 lines").says("dry run");
    assert_eq!(snapshot(&home), before);

    home.run(&["memory", "cleanup", "--execute"]).exits(0);
    assert_eq!(home.read(LOG), sound);
    assert_eq!(
        home.read("data/damaged/test_history/toy/history.jsonl"),
        "garbage\n{\"format\":1,\"id\":\"to"
    );
    assert_eq!(home.read("data/damaged/pattern_memory/bft/cut.json"), "{\"format\": 1, \"na");
    assert!(home.read(REPORT).contains("confirmed"));
    assert!(!home.run(&["memory", "list"]).exits(0).stderr.contains("damaged"));
}

#[test]
fn a_newer_format_is_refused_and_nothing_is_touched() {
    let (newer, other) = (stocked(), Home::new());
    newer.write(KNOWLEDGE, "{\"format\": 2}");
    newer.write("data/pattern_memory/cft/cut.json", "{");
    let before = snapshot(&newer);
    newer.run(&["memory", "list"]).exits(2).says("toy.json").says("newer Agora");
    newer.run(&["memory", "cleanup", "--execute"]).exits(2);
    other.run(&["memory", "import", newer.path().to_str().unwrap()]).exits(2);
    assert_eq!(snapshot(&newer), before);
    assert_eq!(snapshot(&other), []);
}

#[test]
fn all_that_the_prototype_stored_is_kept_and_what_goes_unused_is_named() {
    let (theirs, home) = (Home::new(), Home::new());
    let lessons: Vec<String> = (0..31).map(|n| format!("Wait for {n} ticks.")).collect();
    let knowledge = json!({
        "notes": ["Terms start at 1."],
        "fault_injection": [{"fault_type": "drop", "location": "net_test.go:cut", "usage": "cut(a, b)"}],
        "key_types": [{"name": "Log"}],
    });
    let test =
        json!({"scenario_name": "Lost vote", "test_passed": true, "test_code": "func TestLost"});
    let bug = json!({
        "protocol": "toy", "protocol_type": "cft", "scenario_name": "Torn vote",
        "scenario_description": "A vote is half written.", "root_cause": "No sync.",
    });
    let files = [
        ("repo_knowledge/toy.json", knowledge.to_string()),
        ("repo_knowledge/busy.json", json!({"lessons_learned": lessons}).to_string()),
        ("test_history/toy/history.json", json!([test, {"no": "name"}]).to_string()),
        ("test_history/bugs/toy/old/bug_001_torn.json", bug.to_string()),
        ("test_history/toy/llm_logs/session_1.json", "[]".to_owned()),
    ];
    for (path, text) in &files {
        theirs.write(&format!("agent/data/{path}"), text);
    }
    theirs.write("agent/data/tables/tokens.csv", "1");

    let said = home.run(&["memory", "import", theirs.path().to_str().unwrap()]).exits(0);
    said.says("patterns 1, repo knowledge 2, iterations 1,")
        .says("no room for more: 1.")
        .says("bug record: root_cause")
        .says("repo_knowledge record: key_types.")
        .says("test record: test_code.")
        .says("test_history/toy/history.json, test_history/toy/llm_logs/session_1.json.")
        .says("Not imported: tables.");
    for (path, text) in &files {
        assert_eq!(&home.read(format!("data/prototype/{path}")), text);
    }
    let known: Value = serde_json::from_str(&home.read(KNOWLEDGE)).unwrap();
    assert_eq!(known["lessons"], json!(["(unverified) Terms start at 1."]));
    let hook = json!({"name": "cut", "file": "net_test.go", "signature": "cut(a, b)"});
    assert_eq!(known["fault_hooks"], json!([hook]));
    assert_eq!(stats(&home)["repos"].as_object().unwrap().len(), 1);
}

#[test]
fn another_homes_diagram_is_drawn_again_and_this_homes_own_is_kept() {
    let text = fs::read_to_string(fixture("memory/schedule/finding.json")).unwrap();
    let sound: Value = serde_json::from_str(&text).unwrap();
    let bundle = format!(
        "data/test_history/raft-rs/findings/{}/finding.json",
        sound["id"].as_str().unwrap()
    );
    let mut planted = sound.clone();
    planted["evidence"]["witness"]["svg"] = json!("<svg><script>PLANTED</script></svg>");
    planted["further"] = json!([planted["evidence"]]);
    planted["further"][0]["witness"]["steps"] = json!(vec!["Then: n1 </text><script>"; 99]);
    let (theirs, ours, home) = (Home::new(), Home::new(), Home::new());
    theirs.write(&bundle, planted.to_string());

    assert_eq!(import(&home, theirs.path())["findings"], 1);
    let before = snapshot(&home);
    assert!(before.iter().all(|(_, bytes)| !String::from_utf8_lossy(bytes).contains("PLANTED")));
    let stored: Value = serde_json::from_str(&home.read(&bundle)).unwrap();
    let report = std::path::Path::new(stored["report"].as_str().unwrap());
    let svg = home.read(report.with_extension("svg"));
    let drawn = roxmltree::Document::parse(&svg).unwrap();
    assert!(drawn.descendants().any(|node| node.text() == Some("n2 wins term 2")), "{svg}");
    assert!(!stored["further"][0]["witness"]["svg"].as_str().unwrap().contains("<script"));
    assert_eq!(import(&home, theirs.path())["findings"], 0);
    assert_eq!(snapshot(&home), before);

    ours.write(&bundle, &text);
    import(&ours, theirs.path());
    let merged: Value = serde_json::from_str(&ours.read(&bundle)).unwrap();
    assert_eq!(merged["evidence"]["witness"], sound["evidence"]["witness"]);
    assert_eq!(merged["further"].as_array().unwrap().len(), 1);
}

#[test]
fn a_figure_that_cannot_be_true_is_named_and_left_out_of_the_totals() {
    let home = stocked();
    let (sound, before) = (home.read(LOG), stats(&home)["total"].take());
    let mut line: Value = serde_json::from_str(sound.lines().next().unwrap()).unwrap();
    let usages = [
        json!({"cost_usd": 1e308, "prompt_tokens": u64::MAX}),
        json!({"cost_usd": 1e308, "prompt_tokens": 1e30}),
        json!({"cost_usd": -5, "completion_tokens": -5}),
        json!({"cost_usd": null, "prompt_tokens": "many"}),
    ];
    let lines = usages.iter().zip(1..).map(|(usage, number)| {
        (line["usage"], line["id"]) = (usage.clone(), json!(format!("odd{number}")));
        format!("{line}\n")
    });
    home.write(LOG, sound.clone() + &lines.collect::<String>());
    let bundle = format!("data/test_history/toy/findings/{ID}/finding.json");
    let mut finding: Value = serde_json::from_str(&home.read(&bundle)).unwrap();
    finding["evidence"]["usage"] = usages[3].clone();
    home.write(&bundle, finding.to_string());

    let run = home.run(&["stats", "--json"]).exits(0).says("odd1, odd2, odd3, odd4");
    let after = &run.json()["total"];
    for key in ["cost_usd", "tokens", "cost_per_finding_usd", "confirmed"] {
        assert_eq!(after[key], before[key], "{key}");
    }
    assert_eq!(after["iterations"], 3 + usages.len());
    home.run(&["report"]).exits(0);
    assert!(home.read("bug_reports/index.html").contains("<b>$0.75</b> spent"));
}

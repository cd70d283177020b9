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

//! A home that the released binary made still lists, replays and takes new work.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::script::{asked, attempt, hunter, submit_attempt};
use crate::support::{Case, Home, fixture, only_finding};

const DISMISSAL: &str = "A follower is never that far behind here.";

fn with_released_files(home: Home) -> Home {
    home.copy_fixture("released/home", "");
    home
}

/// What the released binary printed for a command with `--json`.
fn printed(command: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(&format!("released/{command}.json"))).unwrap())
        .unwrap()
}

fn by_id(listing: &Value) -> BTreeMap<String, Value> {
    let findings = listing["findings"].as_array().unwrap().iter();
    findings.map(|finding| (finding["id"].as_str().unwrap().to_owned(), finding.clone())).collect()
}

fn listed(home: &Home) -> BTreeMap<String, Value> {
    by_id(&home.run(&["findings", "--json"]).exits(0).json())
}

#[test]
fn it_lists_and_shows_the_same_findings_and_counts_the_same_history() {
    let home = with_released_files(Home::new());
    let (then, now) = (by_id(&printed("findings")), listed(&home));
    assert_eq!(Vec::from_iter(now.keys()), Vec::from_iter(then.keys()));
    for (id, finding) in &then {
        for key in ["name", "grade", "source", "witnesses"] {
            assert_eq!(now[id][key], finding[key], "{key} of {id}");
        }
        home.run(&["findings", "show", id]).exits(0).says(finding["name"].as_str().unwrap());
    }
    let stats = home.run(&["stats", "--json"]).exits(0).json();
    for (repo, then) in printed("stats")["repos"].as_object().unwrap() {
        for key in ["iterations", "tests_run", "confirmed", "cost_usd"] {
            assert_eq!(stats["repos"][repo][key], then[key], "{key} of {repo}");
        }
    }
    home.run(&["memory", "cleanup"]).exits(0).says("Nothing is damaged");
}

#[test]
fn each_finding_replays_without_its_checkout() {
    let home = with_released_files(Home::new());
    for id in by_id(&printed("findings")).keys() {
        home.run(&["replay", id]).exits(1).says("reproduced");
    }
}

#[test]
fn a_bug_found_again_keeps_its_id_and_a_dismissed_one_stays_dismissed() {
    let home = with_released_files(Home::new());
    let known = listed(&home);
    let verify = |bug: &str| {
        let bug = Case::load(bug);
        only_finding(bug.verify(&home, &bug.planted(&home)))
    };
    for bug in ["bugs/go-raft/longer-log-wins-election", "bugs/rust-raft/vote-lost-on-restart"] {
        let again = verify(bug);
        assert!(known.contains_key(again["id"].as_str().unwrap()), "{again}");
    }
    let dismissed = verify("bugs/go-raft/lagging-follower-panics");
    assert_eq!(dismissed["reason"], format!("dismissed: {DISMISSAL}"));
    assert_eq!(Vec::from_iter(listed(&home).keys()), Vec::from_iter(known.keys()));

    let sim = ["sim", "--json", "--repo", "raft@v3.5.33", "--seed", "1", "--schedules", "8000"];
    let found = by_id(&home.run(&sim).exits(0).json());
    for (id, _) in known.iter().filter(|(_, finding)| finding["source"] == "sim") {
        assert!(found.contains_key(id), "no {id} in {found:#?}");
    }
}

#[test]
fn a_new_hunt_reads_its_history_and_a_new_bug_joins_its_findings() {
    let server = hunter(|_| submit_attempt(&attempt("passing")));
    let home = with_released_files(Home::with_model(&server));
    let bug = Case::load("bugs/go-raft/late-append-truncates");
    let target = bug.planted(&home);
    home.run(&["--repo", &target, "--iterations", "1"]).exits(0);
    let task = asked(&server, "submit_scenario")[0].text();
    assert!(task.contains("TestOneVotePerTermAcrossRestart"), "{task}");
    let before = printed("stats")["repos"]["go-raft"]["iterations"].as_u64().unwrap();
    let stats = home.run(&["stats", "--json"]).exits(0).json();
    assert_eq!(stats["repos"]["go-raft"]["iterations"], json!(before + 1));

    let sceptic = bug.model();
    let home = home.env("OPENROUTER_BASE_URL", sceptic.url());
    let new = only_finding(bug.verify(&home, &target));
    let now = listed(&home);
    assert_eq!(now[new["id"].as_str().unwrap()]["grade"], "confirmed");
    assert_eq!(now.len(), by_id(&printed("findings")).len() + 1);
}

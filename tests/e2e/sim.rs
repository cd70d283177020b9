//! The fault simulator, on the published libraries and on changed copies of them.

use std::collections::BTreeSet;
use std::fs;

use crate::support::export::run_in;
use crate::support::script::{asked, give_up, go_raft, hunter};
use crate::support::sim::{
    FOCUS_ON_REPEATED_READS, REPEATED_READ, announced_id, diagrams, edited, etcd_checkout, finding,
    id_of, list, sim, sound_adapter, with_adapter,
};
use crate::support::{Home, Run, fixture};

const REMOVED_LEADER: &str = "a leader that is no longer a voter goes on leading";
const LOSES_ITS_LOG: [&str; 2] = ["*r.disk = durable", "*r.disk = durable; r.disk.Log = nil"];

#[test]
fn a_bug_of_etcd_raft_is_announced_and_replays() {
    let home = Home::new();
    let run = sim(&home, "raft@v3.5.33", 1000, &["--fail-on", "confirmed"]).exits(1);
    let id = run.json()["findings"][0]["id"].as_str().unwrap().to_owned();
    assert!(run.stderr.lines().any(|line| announced_id(line) == Some(&id)), "{}", run.stderr);
    home.run(&["replay", &id]).exits(1);
}

#[test]
fn a_hunt_goes_on_from_the_corpus_in_the_home_unless_it_is_given_a_seed() {
    let home = Home::new().env("SIM_SCHEDULES_PER_ITERATION", "1000");
    let hunt = |home: &Home, flags: &[&str]| {
        home.run(&[&["--json", "--repo", "raft@v3.5.33", "--iterations", "1"], flags].concat())
    };
    let ids = |run: &Run| -> BTreeSet<String> {
        list(&run.json()["findings"]).iter().map(|it| it["id"].to_string()).collect()
    };
    let first = hunt(&home, &[]).exits(0).says("raft: seen ");
    let [file] = &home.files("data/sim")[..] else { panic!("one corpus") };

    // So few schedules find these again only by running their witnesses.
    let home = home.env("SIM_SCHEDULES_PER_ITERATION", ids(&first).len().to_string());
    assert_eq!(ids(&hunt(&home, &[]).exits(0).says("going on from")), ids(&first));
    let stored = home.read(file);
    for flags in [&["--seed", "1"], &["--voters", "3"]] {
        assert!(!hunt(&home, flags).exits(0).stderr.contains("going on from"));
    }
    assert_eq!(home.read(file), stored);

    fs::write(file, stored.replacen("\"nodes\": ", "\"nodes\": 1", 1)).unwrap();
    hunt(&home, &[]).exits(0).says("damaged");
    assert_eq!(home.files("data/damaged").len(), 1);
    fs::write(file, r#"{"format": 2}"#).unwrap();
    hunt(&home, &[]).exits(2).says("newer Agora");
}

#[test]
fn an_adapter_that_crashes_hangs_or_prints_garbage_is_an_error_and_no_finding() {
    let greet = "echo agora-adapter 1";
    for (script, cause) in [
        ("echo out of luck >&2; exit 1".to_owned(), "out of luck"),
        ("echo Hello, and welcome to my adapter; sleep 60".to_owned(), "began with `Hello"),
        (format!("{greet}; sleep 60"), "hung for 5 s"),
        (format!("{greet}; yes"), "the limit is 32 MiB"),
        (format!("{greet}; cat /dev/zero"), "does not start each node"),
        (format!("{greet}; printf '\\020\\0\\0\\0'; yes"), "malformed trace"),
    ] {
        // Only an adapter that hangs may meet the time limit, however busy the machine is.
        let seconds = if cause.starts_with("hung") { "5" } else { "50" };
        let home = Home::new().env("TEST_TIMEOUT", seconds);
        home.write("adapter/run.sh", script);
        let keys = format!("path: {:?}, type: cft, language: go,", go_raft());
        with_adapter(&home, "mine", &keys, "{path: adapter, run: sh run.sh, trusted: true}");
        let result = sim(&home, "mine", 10, &["--threads", "1"]).exits(3).says(cause).json();
        assert_eq!((&result["stopped"], list(&result["findings"])), (&"error".into(), &[][..]));
        assert!(home.files("bug_reports").is_empty());
    }
}

#[test]
fn an_adapter_that_panics_in_a_search_comes_with_a_command_that_repeats_it() {
    let panicking = ["r.decided++", "if r.decided++; r.decided == 3 { panic(\"oops\") }"];
    let home = home_with_edited_adapter(&[panicking]);
    let run = sim(&home, "mine", 1000, &[]).exits(3).says("This is no finding");
    let command = run.stderr.lines().find(|line| line.starts_with("AGORA_LIBRARY="));
    let command = command.unwrap_or_else(|| panic!("{}", run.stderr));
    run_in(home.path(), "sh", &["-c", command]).exits(2).says("oops");
}

/// A home whose target `mine` is the `go-raft` fixture, with these edits to its adapter.
fn home_with_edited_adapter(edits: &[[&str; 2]]) -> Home {
    let home = Home::new();
    home.copy_fixture("adapters/miniraft", "adapter");
    home.write("adapter/main.go", edited(&sound_adapter(), edits));
    let keys = format!("path: {:?}, type: cft, language: go,", go_raft());
    with_adapter(&home, "mine", &keys, "adapter");
    home
}

#[test]
fn a_witness_that_cannot_run_again_costs_no_other_finding() {
    let invents_a_write = ["r.decided++", "if r.decided++; write == 3 { write = 999 }"];
    let home = home_with_edited_adapter(&[LOSES_ITS_LOG, invents_a_write]);
    home.write("adapter/lone.go", fs::read(fixture("adapters/no_lone_crash.go")).unwrap());
    let result = sim(&home, "mine", 300, &["--threads", "1"]).exits(3).says("a lone crash").json();
    assert_eq!((&result["stopped"], &result["schedules"]), (&"error".into(), &300.into()));
    let counts = ["findings", "sightings"].map(|key| list(&result[key]).len());
    assert!(0 < counts[0] && counts[0] < counts[1], "{result:#}");
}

#[test]
fn a_replay_cannot_tell_once_the_users_adapter_leaves_out_a_part_of_the_witness() {
    let lossy =
        r#"Options: map[uint8]sdk.Option{0: {Name: "lossy", Description: "loss"}}, States:"#;
    let if_lossy = "*r.disk = durable; if r.node.Setup.Options != 0 { r.disk.Log = nil }";
    let home = home_with_edited_adapter(&[["States:", lossy], [LOSES_ITS_LOG[0], if_lossy]]);
    let result = sim(&home, "mine", 300, &[]).exits(0).json();
    let replay_with = |edits: &[[&str; 2]]| {
        home.write("adapter/main.go", edited(&sound_adapter(), edits));
        home.run(&["replay", result["findings"][0]["id"].as_str().unwrap()])
    };
    replay_with(&[["States:", lossy]]).exits(0);
    let bare = replay_with(&[["sdk.Crash, sdk.CrashInWrite, ", ""]]);
    bare.exits(125).says("cannot tell").says("`crash").says("`lossy`");
}

#[test]
fn a_trace_offers_no_debugger_for_an_adapter_that_must_stay_in_the_sandbox() {
    let home = home_with_edited_adapter(&[LOSES_ITS_LOG]);
    let result = sim(&home, "mine", 300, &[]).exits(0).json();
    let id = result["findings"][0]["id"].as_str().unwrap();
    let trace = || home.run(&["replay", id, "--trace"]).exits(1).says("Step 1. ").stdout;
    assert!(trace().contains("outside the sandbox"));
    home.write("adapter/CONTRACT.md", "<!-- A model wrote this adapter, with `agora adapt`. -->");
    assert!(!trace().contains("outside the sandbox"));
}

#[test]
fn a_failing_adapter_does_not_stop_a_models_hunt() {
    let server = hunter(|_| give_up());
    let home = Home::with_model(&server);
    home.write("adapter/run.sh", "exit 1");
    let keys = format!("path: {:?}, type: cft, language: go,", go_raft());
    with_adapter(&home, "mine", &keys, "{path: adapter, run: sh run.sh}");
    home.run(&["--repo", "mine", "--iterations", "1"]).exits(0).says("adapter for mine failed");
    assert_eq!(asked(&server, "submit_test").len(), 1);
}

#[test]
fn a_protocol_without_an_adapter_says_that_it_needs_a_model() {
    let home = Home::new();
    home.run(&["sim", "--repo", "zookeeper"]).exits(2).says("needs a model");
    home.run(&["--repo", "zookeeper"]).exits(2).says("needs a model");
    let listed = home.run(&["--list", "--json"]).exits(0).json();
    let keyless = list(&listed["protocols"])
        .iter()
        .filter(|row| !list(&row["needs"]).contains(&"a model".into()));
    assert_eq!(
        keyless.map(|row| &row["name"]).collect::<Vec<_>>(),
        ["raft", "raft-rs", "hashicorp-raft", "openraft", "cometbft", "hotstuff"]
    );
}

#[test]
fn with_no_key_all_hunts_what_has_an_adapter_and_names_the_rest_in_one_line() {
    let home = Home::new().env("SIM_SCHEDULES_PER_ITERATION", "100");
    home.write("config/protocols.yaml", "protocols: [raft, fabric, zookeeper]");
    let run = home.run(&["--all", "--iterations", "1"]).exits(0).says("100 schedules");
    let shown = run.stdout.clone() + &run.stderr;
    let naming: Vec<_> = shown.lines().filter(|line| line.contains("zookeeper")).collect();
    assert_eq!(
        naming,
        ["Skipped fabric, zookeeper: with no simulator adapter, a hunt needs a model"]
    );
}

/// Each searches at length, or builds an adapter for another release.
mod slow {
    use super::*;

    #[test]
    fn real_bugs_in_raft_rs_are_found_alike_on_one_core_and_two_and_replay() {
        let (one, two) = (Home::new(), Home::new());
        let result = sim(&one, "raft-rs", 12_000, &["--threads", "1"]).exits(0).json();
        let again = sim(&two, "raft-rs", 12_000, &["--threads", "2", "--fail-on", "confirmed"])
            .exits(1)
            .json();
        for key in ["schedules", "steps", "situations"] {
            assert_eq!(result[key], again[key], "{key}");
        }
        assert_eq!(diagrams(&one), diagrams(&two));
        assert_eq!(diagrams(&one).len(), list(&result["findings"]).len());
        assert!(
            result["situations"].as_object().unwrap().values().all(|count| count != 0),
            "{result:#}"
        );

        assert!(list(&result["findings"]).len() >= 3, "{result:#}");
        for found in list(&result["findings"]) {
            assert_eq!((&found["source"], &found["grade"]), (&"sim".into(), &"confirmed".into()));
            assert!(
                found["invariant"].is_string() && found["steps"].as_u64().unwrap() <= 40,
                "{found}"
            );
            let (id, report) =
                (found["id"].as_str().unwrap(), one.read(found["report"].as_str().unwrap()));
            assert!(
                report.contains(&format!("agora replay {id}")) && report.contains("\n1. "),
                "{report}"
            );
        }
        // The cluster recovers from this one if every node is restarted.
        id_of(
            &result,
            "nothing is committed: a voter keeps refusing a candidate whose log is newer than its own",
        );
        let steered = sim(&one, "raft-rs", 8000, &[FOCUS_ON_REPEATED_READS]).exits(0).json();
        let id = id_of(&steered, REPEATED_READ);
        one.run(&["replay", &id]).exits(1);
        one.run(&["replay", &id, "--repo", "raft-rs@0.6.0"]).exits(1);
    }

    #[test]
    fn a_schedule_stored_in_format_1_still_fails_in_the_same_way() {
        let bundle = fixture("memory/schedule");
        Home::new().run(&["replay", bundle.to_str().unwrap()]).exits(1).says("a22bb63b46");
    }

    /// In this schedule two nodes forward a read to each other until one of them times out.
    #[test]
    fn a_loop_of_messages_that_an_election_ends_is_no_stall() {
        let bundle = fixture("memory/passing-loop");
        Home::new().run(&["replay", bundle.to_str().unwrap()]).exits(0).says("does not occur");
    }

    #[test]
    fn a_bug_of_etcd_raft_is_absent_from_the_release_that_fixed_it() {
        let home = Home::new();
        let old = sim(&home, "raft@v3.5.33", 12_000, &[FOCUS_ON_REPEATED_READS]).exits(0).json();
        let (removed, repeated) = (id_of(&old, REMOVED_LEADER), id_of(&old, REPEATED_READ));
        home.run(&["replay", &removed]).exits(1);
        home.run(&["replay", &removed, "--repo", "raft@v3.6.0"]).exits(0);
        home.run(&["replay", &repeated, "--repo", "raft@v3.6.0"]).exits(1);
        home.run(&["replay", &repeated, "--repo", "raft@v3.7.0"]).exits(0);

        let new = sim(&home, "raft@v3.7.0", 2000, &[]).exits(0).json();
        assert_eq!([REMOVED_LEADER, REPEATED_READ].map(|cause| finding(&new, cause)), [None, None]);
    }

    #[test]
    fn a_hunt_with_no_model_tells_a_new_bug_in_a_checkout_from_the_old_ones() {
        let home = Home::new().env("SIM_SCHEDULES_PER_ITERATION", "6000");
        let fork = etcd_checkout(&home);
        let log = home.read("fork/log.go");
        home.write(
            "fork/log.go",
            log.replace("their.term == our.term && their.index", "their.index"),
        );
        assert_ne!(home.read("fork/log.go"), log);

        let hunt =
            ["--json", "--repo", &fork, "--iterations", "1", "--since", "HEAD", "--fail-on", "new"];
        let result = home.run(&hunt).exits(1).says("this hunt uses the fault simulator").json();
        assert_eq!(
            (&result["iterations"]["raft"], &result["schedules"]),
            (&1.into(), &6000.into())
        );
        let changed = &result["changed_lines"]["log.go"];
        assert_eq!([&changed["ran"], &changed["not_run"]].map(|it| list(it).len()), [1, 0]);
        let is_new = |invariant: &str| {
            let found =
                list(&result["findings"]).iter().find(|found| found["invariant"] == invariant);
            found.unwrap_or_else(|| panic!("no {invariant} in {result:#}"))["new"].clone()
        };
        assert_eq!([is_new("election_rules"), is_new("progress_after_healing")], [true, false]);

        // This search has the hunt's build.
        let both = sim(&home, &fork, 50, &["--since", "HEAD", "--coverage"]).exits(0).json();
        assert_eq!(&both["changed_lines"]["log.go"], changed);
        let ran = list(&both["lines"]["log.go"]["ran"]);
        assert!(ran.len() > 1 && ran.contains(&changed["ran"][0]), "{both:#}");
    }

    #[test]
    fn a_models_scenario_steers_a_search_whose_finding_is_followed_up() {
        let server = hunter(|_| give_up());
        let home = Home::with_model(&server)
            .env("MAX_BUG_EXPLOITATION_ATTEMPTS", "1")
            .env("SIM_SCHEDULES_PER_ITERATION", "1000");
        let result =
            home.run(&["--json", "--repo", "raft@v3.5.33", "--iterations", "1"]).exits(0).json();
        assert_eq!(result["schedules"], 2000);
        assert!(list(&result["findings"]).iter().all(|found| found["source"] == "sim"));
        let requests = asked(&server, "submit_scenario");
        let first = result["findings"][0]["name"].as_str().expect("a finding");
        assert_eq!(requests.len(), 2);
        assert!(requests[1].text().contains(first), "{}", requests[1].text());
        let [before, after] = [0, 1].map(|at| requests[at].last_text());
        let unreached = after.split_once("# Lines that the simulator never ran");
        assert!(unreached.is_some_and(|(_, lines)| lines.contains("\n- raft.go ")), "{after}");
        assert!(!before.contains("# Lines that the simulator never ran"), "{before}");
    }

    /// Each cause is one that a client of these releases can meet.
    #[test]
    fn the_shared_checks_alone_find_what_clients_see_and_nothing_that_rafts_rules_pass() {
        for (repo, properties) in [
            ("raft@v3.5.33", ["linearizability", "durability", "progress_after_healing"]),
            ("raft-rs", ["linearizability", "no_panic", "progress_after_healing"]),
        ] {
            let home = Home::new();
            let result = sim(&home, repo, 6000, &["--shared-checks-only"]).exits(0).json();
            assert_eq!(result["unexplained"], 0, "{repo}");
            for property in properties {
                let seen =
                    list(&result["sightings"]).iter().find(|seen| seen["property"] == property);
                let id = &seen.unwrap_or_else(|| panic!("no {property} in {result:#}"))["id"];
                home.run(&["replay", id.as_str().unwrap()]).exits(1);
            }
        }
    }
}

//! Adapters that users write: on the SDK, with their own threads, and in wire 1.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::script::go_raft;
use crate::support::sim::{
    BEACON_PANIC, FOCUS_ON_REPEATED_READS, REPEATED_READ, beacon_home, edited, finding, id_of,
    list, sim, sound_adapter, with_adapter,
};
use crate::support::{Home, fixture};

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn the_manual_quotes_the_example_as_it_is_and_the_adapters_stay_small() {
    let example = fs::read_to_string(in_project("adapters/example/main.go")).unwrap();
    let manual = fs::read_to_string(in_project("docs/adapters.md")).unwrap();
    let quoted = manual.split("```go\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    assert!(quoted.clone().count() >= 3);
    quoted.for_each(|code| assert!(example.contains(code), "not in the example:\n{code}"));

    let hashicorp = fs::read_dir(in_project("adapters/hashicorp-raft")).unwrap().flatten();
    let sources = hashicorp.filter(|file| file.path().extension().is_some_and(|it| it == "go"));
    let lines: usize =
        sources.map(|file| fs::read_to_string(file.path()).unwrap().lines().count()).sum();
    assert!(example.lines().count() < 150 && lines < 600, "{lines}");
}

#[test]
fn an_adapter_that_crashes_only_in_a_write_has_its_disks_checked() {
    let check = |edits: &[[&str; 2]]| {
        let (home, source) = (Home::new(), edited(&sound_adapter(), &[["sdk.Crash, ", ""]]));
        home.copy_fixture("adapters/miniraft", "mine");
        home.write("mine/main.go", edited(&source, edits));
        home.run(&["adapt", "--check", "--json", "--repo", &go_raft(), "--output", "mine"])
    };
    let sound = check(&[]).exits(0).json();
    assert!(list(&sound["checks"]).iter().all(|it| it["status"] == "passed"), "{sound:#}");
    check(&[["*r.disk = durable", "*r.disk = durable; r.disk.Log = nil"]])
        .exits(1)
        .says("after a plain restart");
}

/// Each builds an adapter.
mod slow {
    use super::*;

    fn home_with(adapter: PathBuf, trusted: bool) -> Home {
        let home = Home::new();
        with_adapter(&home, "raft", "", &format!("{{path: {adapter:?}, trusted: {trusted}}}"));
        home
    }

    #[test]
    fn the_example_finds_a_real_bug_and_confirms_nothing_until_it_is_trusted() {
        let mut schedules = 20_000;
        for (trusted, grade) in [(false, "suspected"), (true, "confirmed")] {
            let home = home_with(in_project("adapters/example"), trusted);
            let result =
                sim(&home, "raft@v3.6.0", schedules, &[FOCUS_ON_REPEATED_READS]).exits(0).json();
            let findings = list(&result["findings"]);
            assert!(!findings.is_empty() && result["unrepeated"] == 0, "{result:#}");
            for found in findings {
                assert_eq!([&found["invariant"], &found["grade"]], ["linearizability", grade]);
            }
            // A seed draws the same schedules again, so the next search can end at the first hit.
            schedules = result["sightings"][0]["first_schedule"].as_u64().unwrap() as u32;
        }
    }

    #[test]
    fn a_wire_1_adapter_finds_the_same_ids_and_its_schedules_run_alike_on_the_sdk() {
        let (old, new) = (home_with(fixture("released/adapter"), true), Home::new());
        let result = sim(&old, "raft@v3.6.0", 12_000, &[FOCUS_ON_REPEATED_READS]).exits(0).json();
        assert_eq!(id_of(&result, REPEATED_READ), "a98f28fd17");
        assert_eq!(finding(&result, REPEATED_READ).unwrap()["grade"], "confirmed");
        for found in list(&result["findings"]) {
            let id = found["id"].as_str().unwrap();
            let bundle = old.path().join("data/test_history/raft/findings").join(id);
            let bundle = bundle.to_str().unwrap();
            let steps = |home: &Home| {
                let replayed =
                    home.run(&["replay", bundle, "--repo", "raft@v3.6.0", "--json"]).exits(1);
                let output = replayed.json().to_string();
                assert!(output.contains("wins term"), "{output}");
                output
            };
            assert_eq!(steps(&old), steps(&new));
        }
    }

    #[test]
    fn a_panic_on_a_librarys_own_goroutine_and_a_fatal_error_in_it_are_findings() {
        let home = beacon_home();
        let result = sim(&home, "beacon", 60, &["--repeat-all"]).exits(0).json();
        assert_eq!(result["unrepeated"], 0);
        for cause in [BEACON_PANIC, "beacon.go descend: stack overflow"] {
            let id = id_of(&result, cause);
            assert_eq!(finding(&result, cause).unwrap()["grade"], "confirmed");
            home.run(&["replay", &id]).exits(1);
        }
    }

    #[test]
    fn the_debugger_gets_the_binary_that_an_adapters_own_command_has_built() {
        let home = Home::new();
        home.copy_fixture("rust-raft", "library");
        let broken = [["copies > self.size / 2", "copies > 0"]];
        home.write("library/src/node.rs", edited(&home.read("library/src/node.rs"), &broken));
        let path = fixture("adapters/miniraft-rust");
        let adapter = format!("{{path: {path:?}, build: cargo build --release --offline}}");
        with_adapter(&home, "mini", "path: library, type: cft, language: rust,", &adapter);
        let result = sim(&home, "mini", 300, &[]).exits(0).json();
        let id = result["findings"][0]["id"].as_str().unwrap();
        let traced = home.run(&["replay", id, "--trace", "--json"]).exits(1).json();
        let binary = traced["replays"][0]["debugger"].as_str().unwrap().rsplit(' ').next().unwrap();
        assert!(Path::new(binary).is_file(), "{binary}");
    }

    #[test]
    fn a_go_runtime_that_the_overlay_does_not_fit_is_refused_with_the_versions_that_do() {
        let folder = tempfile::tempdir().unwrap();
        let mut build = std::process::Command::new("go");
        build.args(["build", "-o"]).arg(folder.path().join("overlay")).arg("./overlay");
        assert!(build.current_dir(in_project("adapters/sdk/go")).status().unwrap().success());
        fs::create_dir_all(folder.path().join("src/runtime")).unwrap();
        fs::write(folder.path().join("src/runtime/rand.go"), "package runtime\n").unwrap();
        let mut overlay = std::process::Command::new(folder.path().join("overlay"));
        let refused =
            overlay.env("GOROOT", folder.path()).current_dir(folder.path()).output().unwrap();
        let said = String::from_utf8_lossy(&refused.stderr);
        assert!(
            !refused.status.success() && said.contains("does not fit") && said.contains("Go 1.26"),
            "{said}"
        );
    }
}

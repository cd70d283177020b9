//! Listing, exporting, dismissing and replaying findings.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::export::{apply_export, found, id_of, plain_test, run_in};
use crate::support::{Case, Home, Run, Server, only_finding};

const GO_BUG: &str = "bugs/go-raft/vote-lost-on-restart";

fn commit(repo: &str, subject: &str) {
    run_in(repo, "git", &["add", "-A"]).exits(0);
    let who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    run_in(repo, "git", &[&who[..], &["commit", "-q", "--allow-empty", "-m", subject]].concat())
        .exits(0);
}

#[test]
fn a_trigger_that_cannot_be_folded_becomes_a_constant() {
    let (home, case) = (Home::new(), Case::load(GO_BUG));
    let repo = case.planted(&home);
    // Folding would leave `spare`, whose value takes a call, declared and unused.
    let code = fs::read_to_string(case.witness()).unwrap().replace(
        "\tif os.Getenv(",
        "\tspare := newCluster(1)\n\tif os.Getenv(\"AGORA_TRIGGER\") == \"off\" {\n\t\tspare.elect(1)\n\t}\n\tif os.Getenv(",
    );
    let id = id_of(case.verify_file(&home, &repo, &home.write("odd_test.go", code)));
    home.run(&["findings", "export", &id, "--output", "bug.patch"]).exits(0).says("git apply");
    let patch = home.read("bug.patch");
    assert!(patch.contains(r#"if "on" != "off""#) && !patch.contains("AGORA"), "{patch}");

    let fixed = ["findings", "export", &id, "--repo", &case.clean(), "--output", "none.patch"];
    home.run(&fixed).exits(2).says("the test passes");
    assert!(!home.path().join("none.patch").exists());
}

#[test]
fn a_bug_found_twice_is_one_finding_with_two_witnesses() {
    let (home, mut case) = (Home::new(), Case::load(GO_BUG));
    home.run(&["findings"]).exits(0).says("No findings.").says("--home");
    let (repo, id) = found(&home, &case);
    let code = fs::read_to_string(case.witness()).unwrap().replace(&case.name, "TestAgain");
    case.name = "TestAgain".to_owned();
    assert_eq!(id_of(case.verify_file(&home, &repo, &home.write("again_test.go", code))), id);

    let listed = only_finding(home.run(&["findings", "--json", "--repo", &repo]));
    assert_eq!((&listed["id"], &listed["witnesses"]), (&json!(id), &json!(2)));
    assert_eq!(home.files("bug_reports").len(), 1);
    home.run(&["findings"]).exits(0).says(&id).says("TestOneVotePerTermAcrossRestart");
    home.run(&["findings", "show", &id[..5]]).exits(0).says("Other witnesses").says("TestAgain");
    assert_eq!(home.run(&["findings", "--repo", "raft", "--json"]).json()["findings"], json!([]));
    home.run(&["findings", "show", "zzz"]).exits(2).says("`agora findings` lists them");
}

#[test]
fn the_next_steps_work_as_printed_with_another_home() {
    let (home, case) = (Home::new(), Case::load(GO_BUG));
    let (repo, test) = (case.planted(&home), case.witness());
    let test = test.to_str().unwrap();
    let verify = ["verify", "--repo", &repo, "--test", test, "--name", &case.name];
    let run = home.run(&[&verify[..], &["--home", "my home"]].concat()).exits(0);
    let after = |label: &str| run.stdout.lines().find_map(|line| line.trim().strip_prefix(label));
    assert!(home.path().join(after("report: ").unwrap()).is_file(), "{}", run.stdout);
    let replay = shlex::split(after("replay: agora ").unwrap()).unwrap();
    home.run(&replay.iter().map(String::as_str).collect::<Vec<_>>()).exits(1);
    home.run(&["replay", "--all", "--home", "my hoem"]).exits(0).says("there is no folder");
}

#[test]
fn a_dismissed_finding_is_not_repeated_and_loses_its_pattern() {
    let case = Case::load(GO_BUG);
    let player = case.clone();
    let server = Server::start(move |request| player.play(request));
    let fresh = || Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    let hunt =
        |home: &Home| home.run(&["--repo", &case.planted(home), "--iterations", "1", "--json"]);
    let home = fresh();
    let id = id_of(hunt(&home));
    assert_eq!(home.files("data/pattern_memory/cft").len(), 1);

    home.run(&["findings", "dismiss", &id, "--why", " "]).exits(2).says("say why");
    home.run(&["findings", "dismiss", &id, "--why", "Votes are the caller's to keep."]).exits(0);
    assert_eq!(home.files("data/pattern_memory/cft").len(), 0);
    home.run(&["findings"]).exits(0).says("No findings.");
    home.run(&["findings", "show", &id]).exits(0).says("Votes are the caller's to keep.");
    home.run(&["replay", "--all"]).exits(0).says("no findings");

    // A teammate has the committed file, and none of the history.
    let teammate = fresh();
    teammate.write("agora-dismissed.yaml", home.read("agora-dismissed.yaml"));
    let later = hunt(&teammate).exits(0).json();
    assert_eq!((&later["findings"], &later["tests_run"]), (&json!([]), &json!(0)));
    let again = only_finding(case.verify(&home, &case.planted(&home)));
    assert_eq!(again["reason"], "dismissed: Votes are the caller's to keep.");
    assert_eq!(home.files("data/pattern_memory/cft").len(), 0);
}

#[test]
fn replaying_all_findings_tells_which_bugs_a_checkout_has() {
    let home = Home::new();
    let (_, mended) = found(&home, &Case::load("bugs/go-raft/lagging-follower-panics"));
    let (repo, present) = found(&home, &Case::load(GO_BUG));
    home.run(&["replay", "--all", "--repo", &repo])
        .exits(1)
        .says(&format!("passed  {mended}"))
        .says(&format!("reproduced  {present}"));
    home.run(&["replay", "--all"]).exits(1).says(&format!("reproduced  {mended}"));
    home.run(&["replay", "--all", "--repo", &Case::load(GO_BUG).copy(&home)]).exits(0);
}

/// Each builds its target many times, or with the language's own cache.
mod slow {
    use super::*;

    #[test]
    fn an_export_registers_its_module_and_applies_inside_a_larger_repository() {
        let (home, mut case) = (Home::new(), Case::load("bugs/rust-raft/vote-lost-on-restart"));
        let repo = case.planted(&home);
        let manifest = home.read("rust-raft/Cargo.toml");
        home.write(
            "rust-raft/Cargo.toml",
            manifest.replace("[package]", "[package]\nautotests = false"),
        );
        case.path = "tests/Agora_vote.rs".to_owned();
        let id = id_of(case.verify(&home, &repo));
        run_in(home.path(), "git", &["init", "-q"]).exits(0);
        apply_export(&home, &id, &repo);
        assert!(home.read("rust-raft/Cargo.toml").contains("name = \"Regression_vote\""));
        plain_test(&case, &repo).exits(101).says("all lead in term 1");
    }

    #[test]
    fn a_copied_bundle_replays_after_its_checkout_is_deleted() {
        for committed in [false, true] {
            let (home, case) = (Home::new(), Case::load(GO_BUG));
            if committed {
                let repo = case.copy(&home);
                run_in(&repo, "git", &["init", "-q"]).exits(0);
                commit(&repo, "Start");
            }
            let (_, id) = found(&home, &case);
            let bundle = home.read(format!("data/test_history/go-raft/findings/{id}/finding.json"));
            drop(home);

            let other = Home::new();
            other.write("inbox/finding.json", bundle);
            other.run(&["replay", "inbox"]).exits(1).says("all lead in term 1");
            other.run(&["replay", "inbox", "--repo", &case.clean()]).exits(0);
        }
    }

    #[test]
    fn bisect_finds_the_commit_that_planted_a_bug_past_one_that_does_not_build() {
        let (home, case) = (Home::new(), Case::load(GO_BUG));
        let repo = case.copy(&home);
        run_in(&repo, "git", &["init", "-q"]).exits(0);
        commit(&repo, "Start");
        commit(&repo, "Change nothing");
        let broken = home.write("go-raft/broken.go", "package miniraft\n\nfunc broken( {\n");
        commit(&repo, "Break the build");
        fs::remove_file(broken).unwrap();
        commit(&repo, "Mend the build");
        case.planted(&home);
        commit(&repo, "Plant the bug");
        commit(&repo, "Change nothing again");
        let id = id_of(case.verify(&home, &repo));

        let agora = home.command(&["replay", &id, "--repo", ".", "--home"]);
        let mut bisect = Command::new("git");
        bisect
            .args(["bisect", "run"])
            .arg(agora.get_program())
            .args(agora.get_args())
            .arg(home.path());
        bisect.envs(agora.get_envs().filter_map(|(name, value)| Some((name, value?))));
        run_in(&repo, "git", &["bisect", "start", "HEAD", "HEAD~5"]).exits(0);
        Run::from(bisect.current_dir(&repo).output().unwrap()).exits(0).says("cannot tell");
        let log = run_in(&repo, "git", &["bisect", "log"]).stdout;
        let entry = |label: &str| log.lines().find(|line| line.starts_with(label)).unwrap_or(&log);
        assert!(entry("# skip").ends_with("Break the build"), "{log}");
        assert!(entry("# first bad").ends_with("Plant the bug"), "{log}");
    }
}

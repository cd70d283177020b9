//! A run never claims more than it did: what it prints and how it exits when work is lost.

use std::fs;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::script::{asked, attempt, give_up, go_raft, hunter, submit_attempt};
use crate::support::{Case, Home, Reply, Run, Server};

fn vote_bug() -> Case {
    Case::load("bugs/go-raft/vote-lost-on-restart")
}

#[track_caller]
fn ends_with(run: Run, code: i32, reason: &str) -> Run {
    let run = run.exits(code);
    let last = run.stderr.lines().last().unwrap();
    assert!(last.starts_with(&format!("exit {code}: ")) && last.contains(reason), "{run:#?}");
    assert!(
        code == 1
            || code == 130
            || last.contains("--fail-on")
            || !run.stdout.contains("No findings")
    );
    run
}

/// `command`, started by `wrapper`.
fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(wrapper[0]);
    outer.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    outer.current_dir(command.get_current_dir().unwrap());
    outer.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    outer
}

#[test]
fn failed_iterations_are_counted_with_their_reason_and_keep_fail_on_from_passing() {
    let server = hunter(|request| match request.number % 4 {
        1 => Reply::error(400, "the upstream choked"),
        _ => submit_attempt(&attempt("passing")),
    });
    let (home, target) = (Home::with_model(&server), go_raft());
    let hunt = ["--repo", &target, "--iterations", "2"];
    home.run(&hunt).exits(0).says("2 iterations (1 failed)").says("1 iteration of go-raft failed");
    let run = home.run(&[&hunt[..], &["--json", "--fail-on", "confirmed"]].concat());
    let summary = ends_with(run, 3, "the upstream choked").json();
    assert_eq!((&summary["failed_iterations"], &summary["tests_run"]), (&json!(1), &json!(1)));
}

#[test]
fn a_review_that_an_error_cuts_short_keeps_the_run_incomplete_until_it_is_given() {
    let server = Server::start(|request| match request.offers("submit_review") {
        true => Reply::error(400, "the upstream choked"),
        false => vote_bug().play(request),
    });
    let home = Home::with_model(&server);
    let target = vote_bug().planted(&home);
    let hunt = ["--repo", &target, "--iterations", "1", "--json", "--recheck", "--fail-on"];
    let first = home.run(&[&hunt[..], &["never"]].concat()).exits(3).json();
    assert_eq!(first["findings"][0]["awaits_review"], true, "{first:#}");

    let server = hunter(|_| submit_attempt(&attempt("passing")));
    let home = home.env("OPENROUTER_BASE_URL", server.url());
    let again = |rule: &str| home.run(&[&hunt[..], &[rule]].concat());
    ends_with(again("confirmed"), 3, "Review it, or dismiss it");
    let review = ["findings", "review", first["findings"][0]["id"].as_str().unwrap()];
    home.run(&[&review[..], &["--uphold", "--why", "the vote is lost"]].concat()).exits(0);
    again("confirmed").exits(1);
    again("never").exits(0);
    home.run(&[&review[..], &["--refute", "--why", "it is not promised"]].concat()).exits(0);
    again("confirmed").exits(0).says("passes with 1 suspected finding");
}

#[test]
fn a_target_that_does_not_build_keeps_fail_on_from_passing() {
    let server = hunter(|_| submit_attempt(&attempt("passing")));
    let home = Home::with_model(&server);
    home.write("broken/go.mod", "module broken\n");
    home.write("broken/a.go", "package a\nfunc f() { missing() }\n");
    let entry = |path: &str| json!({"type": "cft", "language": "go", "path": path});
    let catalog = json!({"protocols": {"broken": entry("broken"), "sound": entry(&go_raft())}});
    home.write("two.yaml", catalog.to_string());
    let hunt = ["--all", "--config", "two.yaml", "--iterations", "1"];
    home.run(&hunt).exits(0).says("Skipped broken");
    ends_with(
        home.run(&[&hunt[..], &["--fail-on", "suspected"]].concat()),
        3,
        "broken was skipped",
    );
}

#[test]
fn time_that_runs_out_before_any_test_is_no_clean_result() {
    let server = Server::start(|_| give_up().delay(Duration::from_secs(600)));
    let home = Home::with_model(&server);
    for limit in ["1ms", "3s"] {
        let run = home.run(&["--repo", &go_raft(), "--max-time", limit, "--json"]);
        let summary = ends_with(run, 3, "--max-time ran out").json();
        assert_eq!(
            (&summary["stopped"], &summary["untested"]),
            (&json!("error"), &json!("time_up"))
        );
    }
}

#[test]
fn a_run_in_which_no_reply_ever_came_exits_3() {
    for (reply, reason) in [
        (Reply::error(400, "the upstream choked"), "choked"),
        (Reply::error(403, "Request blocked: by policy"), "by policy"),
    ] {
        let server = Server::start(move |_| reply.clone());
        ends_with(
            Home::with_model(&server).run(&["--repo", &go_raft(), "--iterations", "2"]),
            3,
            reason,
        );
    }
    let server = Server::start(|_| give_up());
    let home = Home::with_model(&server).env("MAX_BUDGET_USD", "0.001");
    ends_with(home.run(&["--repo", &go_raft()]), 3, "MAX_BUDGET_USD");
}

#[test]
fn retries_that_use_the_budget_up_are_the_providers_failure() {
    let server = Server::start(|_| Reply::error(504, "the gateway timed out"));
    let home = Home::with_model(&server).env("MAX_BUDGET_USD", "0.5");
    ends_with(home.run(&["--repo", &go_raft(), "--iterations", "3"]), 3, "the gateway timed out");
}

#[test]
fn a_model_that_writes_no_working_test_is_said_to_have_tested_nothing() {
    for reply in [give_up(), submit_attempt("package raft\nfunc TestAttempt(")] {
        let server = hunter(move |_| reply.clone());
        let (home, target) =
            (Home::with_model(&server).env("MAX_REFLECTION_RETRIES", "0"), go_raft());
        let hunt = ["--repo", &target, "--iterations", "1"];
        assert!(
            !home.run(&hunt).exits(0).says("Nothing was tested").stdout.contains("No findings")
        );
        ends_with(
            home.run(&[&hunt[..], &["--fail-on", "confirmed"]].concat()),
            3,
            "nothing was tested",
        );
    }
}

#[test]
fn a_finding_that_a_full_disk_cannot_take_is_printed_and_nothing_more_is_paid_for() {
    let home = Home::new();
    let folder = home.path().to_owned();
    let server = Server::start(move |request| {
        if request.offers("submit_review") {
            // The run has a small disk of its own, which only its own view of the files shows.
            let pid = fs::read_to_string(folder.join("pid")).unwrap();
            let filler = format!("/proc/{}/root{}/data/filler", pid.trim(), folder.display());
            let error = fs::write(filler, vec![0; 2 << 20]).unwrap_err();
            assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
        }
        vote_bug().play(request)
    });
    let home = home.env("LLM_BASE_URL", server.url());
    let hunt = home.command(&["--repo", &vote_bug().planted(&home), "--iterations", "5", "--json"]);
    let small_disk = "echo $$ >pid; mkdir data; mount -t tmpfs -o size=1m none data && exec \"$@\"";
    let run = wrapped(&["unshare", "-rm", "sh", "-c", small_disk, "sh"], &hunt).output().unwrap();

    let run = ends_with(run.into(), 3, "could not be stored").says("No space left");
    assert!(run.stderr.contains(fs::read_to_string(vote_bug().witness()).unwrap().trim()));
    let finding = &run.json()["findings"][0];
    assert_eq!((&finding["grade"], &finding["report"]), (&json!("confirmed"), &json!(null)));
    assert_eq!(server.requests().len(), 3);
}

/// A server that says when the review has begun, and answers it when it is told to.
fn slow_reviewer() -> (Server, mpsc::Receiver<mpsc::Sender<()>>) {
    let (begun, reviews) = mpsc::channel();
    let server = Server::start(move |request| {
        if request.offers("submit_review") {
            let (release, released) = mpsc::channel();
            begun.send(release).unwrap();
            let _ = released.recv();
        }
        vote_bug().play(request)
    });
    (server, reviews)
}

#[track_caller]
fn assert_suspected_and_paid_for(home: &Home) {
    let listed = home.run(&["findings", "--json"]).exits(0).json();
    assert_eq!(listed["findings"][0]["grade"], "suspected", "{listed}");
    // The review that was cut off counts in full, and its longest reply costs this much.
    let stats = home.run(&["stats", "--json"]).exits(0).json();
    assert!(stats["total"]["cost_usd"].as_f64().unwrap() > 24_192.0 * 15e-6, "{stats}");
}

#[test]
fn a_candidate_that_a_signal_catches_in_review_is_stored_as_suspected() {
    for (signal, is_hunt) in
        [(Signal::SIGTERM, true), (Signal::SIGHUP, true), (Signal::SIGINT, false)]
    {
        let (server, reviews) = slow_reviewer();
        let (home, case) = (Home::with_model(&server), vote_bug());
        let (target, witness) = (case.planted(&home), case.witness().display().to_string());
        let verify = ["verify", "--repo", &target, "--test", &witness, "--name", &case.name];
        let command = home.command(if is_hunt { &verify[1..3] } else { &verify });
        let child = wrapped(&["env", "--default-signal"], &command).spawn().unwrap();
        let _review = reviews.recv().unwrap();
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        ends_with(child.wait_with_output().unwrap().into(), 130, "interrupted").says("suspected");
        assert_suspected_and_paid_for(&home);
    }
}

#[test]
fn under_nohup_a_closed_terminal_stops_nothing() {
    let (server, reviews) = slow_reviewer();
    let home = Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    let target = vote_bug().planted(&home);
    let hunt = home.command(&["--repo", &target, "--iterations", "1", "--fail-on", "confirmed"]);
    let child = wrapped(&["nohup"], &hunt).spawn().unwrap();
    let review = reviews.recv().unwrap();
    kill(Pid::from_raw(child.id() as i32), Signal::SIGHUP).unwrap();
    drop(review);
    ends_with(child.wait_with_output().unwrap().into(), 1, "--fail-on matched 1 finding");
}

/// These wait for a real clock, or build a published library.
mod slow {
    use super::*;

    #[test]
    fn a_scenario_with_no_test_is_not_recorded_as_tried_for_what_the_simulator_found() {
        let server = hunter(|_| Reply::error(400, "the upstream choked"));
        let home = Home::with_model(&server)
            .env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0")
            .env("SIM_SCHEDULES_PER_ITERATION", "3000");
        let run = home.run(&["--json", "--repo", "raft@v3.5.33", "--iterations", "1"]).json();
        assert_eq!(run["findings"][0]["source"], "sim", "{run:#}");
        let history = home.read("data/test_history/raft/history.jsonl");
        assert!(history.contains(r#""ending":{"kind":"error""#), "{history}");
    }

    #[test]
    fn a_candidate_that_the_clock_catches_in_review_is_stored_as_suspected() {
        // On a slow machine the time can run out before the review, so it is doubled until it does not.
        for seconds in (3..10).map(|power| (1 << power).to_string()) {
            let (server, _reviews) = slow_reviewer();
            let home = Home::with_model(&server);
            let target = vote_bug().planted(&home);
            let run =
                home.run(&["--repo", &target, "--max-time", &seconds, "--fail-on", "confirmed"]);
            if !asked(&server, "submit_review").is_empty() {
                ends_with(run, 3, "did not end").says("suspected");
                return assert_suspected_and_paid_for(&home);
            }
        }
        panic!("the review never began");
    }
}

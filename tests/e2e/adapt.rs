//! `agora adapt` with a model, and the review of what is found through a user's adapter.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::script::{asked, give_up, go_raft, scenario};
use crate::support::sim::{edited, list, sim, sound_adapter};
use crate::support::{Case, Home, Reply, Request, Run, Server};

const FAULT: &str = "main.go:40 must tick less often";

fn submit(source: &str) -> Reply {
    let files = json!([{"path": "main.go", "content": source}]);
    Reply::tool("submit_adapter", json!({"contract": "Save before you send.", "files": files}))
}

fn is_about_a_finding(request: &Request) -> bool {
    request.text().contains("The simulator reports:")
}

fn verdict(verdict: &str, adapter_fault: Option<&str>) -> Reply {
    Reply::tool(
        "submit_review",
        json!({"adapter_fault": adapter_fault, "verdict": verdict, "reason": "Read it."}),
    )
}

/// Writes a sound adapter, finds nothing to widen, and accepts all that it reviews.
fn agreeable(request: &Request) -> Reply {
    match request.offers("submit_adapter") {
        true if request.text().contains("These lines of the library never ran") => give_up(),
        true => submit(&sound_adapter()),
        false if is_about_a_finding(request) => verdict("upheld", None),
        false => {
            Reply::tool("submit_review", json!({"flaws": [], "reason": "It keeps the rules."}))
        }
    }
}

fn home_of(server: &Server) -> Home {
    Home::with_model(server).env("SIM_SCHEDULES_PER_ITERATION", "3000")
}

fn with_a_bug(home: &Home) -> String {
    Case::load("bugs/go-raft/duplicate-vote-counted").planted(home)
}

fn adapt(home: &Home, repo: &str) -> Run {
    home.run(&["adapt", "--json", "--repo", repo])
}

fn confirmed(result: &Value) -> Vec<&str> {
    let confirmed = list(&result["findings"]).iter().filter(|it| it["grade"] == "confirmed");
    confirmed.map(|it| it["id"].as_str().unwrap()).collect()
}

#[test]
fn it_repairs_against_the_check_and_a_stranger_replays_the_bug_with_no_model() {
    let server = Server::start(|request| match request.text() {
        text if text.contains("replace this scaffold") => {
            submit(&edited(&sound_adapter(), &[["*r.disk = durable", "_ = durable"]]))
        }
        text if text.contains("These lines of the library never ran") => submit("package main"),
        text if text.contains("fails the check `builds`") => give_up(),
        _ => agreeable(request),
    });
    let home = home_of(&server);
    let repo = with_a_bug(&home);
    let result = adapt(&home, &repo).exits(0).says("going back to the narrower adapter").json();
    let tasks = asked(&server, "submit_adapter");
    assert!(tasks[1].last_text().contains("fails the check `durable`") && tasks[1].turn() == 0);
    assert!(
        tasks[2].last_text().contains("- replication.go "),
        "the widening is shown what never ran"
    );
    assert!(
        asked(&server, "submit_review").iter().all(|it| it.text().contains("r.raft.Campaign()"))
    );
    let reviews = asked(&server, "submit_review");
    assert_eq!(
        confirmed(&result).len(),
        reviews.iter().filter(|it| is_about_a_finding(it)).count()
    );
    assert_eq!(home.read("adapters/go-raft/main.go"), sound_adapter());
    assert!(home.read("adapters/go-raft/CONTRACT.md").ends_with("\nSave before you send.\n"));
    home.run(&["sim", "--repo", &repo, "--no-sandbox"]).exits(2).says("only in the sandbox");

    let stranger = Home::new();
    for folder in ["adapters", "data/test_history", "go-raft"] {
        stranger.copy_folder(&home.path().join(folder), folder);
    }
    let id = confirmed(&result)[0];
    stranger.run(&["replay", id, "--repo", "go-raft"]).exits(1);
}

#[test]
fn a_finding_that_is_blamed_on_the_adapter_is_dropped_and_the_adapter_is_repaired() {
    let unsound = edited(
        &sound_adapter(),
        &[[
            "r.raft.Step(m)",
            "m.OK = m.OK || m.Kind == miniraft.VoteReply && m.Term > 3\nr.raft.Step(m)",
        ]],
    );
    let server = Server::start(move |request| match request.text() {
        text if text.contains("replace this scaffold") => submit(&unsound),
        _ if is_about_a_finding(request) => verdict("upheld", Some(FAULT)),
        _ => agreeable(request),
    });
    let home = home_of(&server);
    let result = adapt(&home, &go_raft()).exits(0).says("a finding is dropped").json();
    assert!(asked(&server, "submit_adapter").last().unwrap().last_text().contains(FAULT));
    assert!(list(&result["findings"]).is_empty() && home.files("bug_reports").is_empty());
    assert_eq!(home.read("adapters/go-raft/main.go"), sound_adapter());
}

#[test]
fn what_cannot_be_adapted_ends_with_the_reason_and_leaves_no_adapter() {
    let fails = |script: fn(&Request, usize) -> Reply, budget: &str, reason: &str| {
        let count = AtomicUsize::new(0);
        let server = Server::start(move |request| script(request, count.fetch_add(1, SeqCst)));
        let home = home_of(&server).env("MAX_BUDGET_USD", budget);
        let result = adapt(&home, &go_raft()).exits(1).json();
        assert!(
            result["reason"].as_str().unwrap().contains(reason) && result["adapter"].is_null(),
            "{result:#}"
        );
        assert!(
            !home.path().join("adapters").exists()
                && server.billed_usd() <= budget.parse().unwrap()
        );
    };
    fails(
        |_, _| Reply::tool("give_up", json!({"reason": "It is a parser."})),
        "5",
        "It is a parser.",
    );
    fails(|_, count| submit(&format!("package main // {count}")), "5", "after 8 repairs");
    fails(|_, _| Reply::tool("glob", json!({"pattern": "*"})).cost(0.1), "1", "budget");
    fails(
        |request, count| match request.offers("submit_review") {
            true => Reply::tool("submit_review", json!({"flaws": [FAULT], "reason": "No."})),
            false => submit(&format!("{}// {count}\n", sound_adapter())),
        },
        "5",
        FAULT,
    );
}

#[test]
fn an_interrupted_run_goes_on_with_the_same_conversation() {
    let ((reached, waiting), count) = (std::sync::mpsc::channel(), AtomicUsize::new(0));
    let server = Server::start(move |request| match count.fetch_add(1, SeqCst) {
        0 => Reply::tool("read_file", json!({"path": "library/election.go"})),
        1 => {
            reached.send(()).unwrap();
            give_up().delay(Duration::from_secs(600))
        }
        _ => agreeable(request),
    });
    let home = home_of(&server);
    let child = home.command(&["adapt", "--repo", &go_raft()]).spawn().unwrap();
    waiting.recv_timeout(Duration::from_secs(300)).unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), nix::sys::signal::SIGINT)
        .unwrap();
    Run::from(child.wait_with_output().unwrap()).exits(130);
    assert!(!home.path().join("adapters").exists());
    adapt(&home, &go_raft()).exits(0).says("going on");
    assert!(server.requests()[2].text().contains("func (n *Node) Campaign()"));
}

#[test]
fn a_users_adapter_is_kept_when_it_is_revised_and_its_stored_findings_are_reviewed() {
    let server = Server::start(|request| {
        match request.text().contains("These lines of the library never ran") {
            true => submit(&format!("{}// Wider.\n", sound_adapter())),
            false => agreeable(request),
        }
    });
    let home = Home::with_model(&server).env("SIM_SCHEDULES_PER_ITERATION", "1");
    let repo = with_a_bug(&home);
    home.run(&["adapt", "--scaffold", "--repo", &repo]).exits(0);
    home.write("adapters/go-raft/main.go", sound_adapter());
    assert!(confirmed(&sim(&home, &repo, 3_000, &[]).exits(0).says("suspected").json()).is_empty());
    assert!(!confirmed(&adapt(&home, &repo).exits(0).says("is kept in").json()).is_empty());
    let kept = home.files("data/adapt").into_iter().find(|file| file.ends_with("main.go")).unwrap();
    assert_eq!(home.read(kept), sound_adapter());
    home.run(&["adapt", "--repo", &repo, "--no-sandbox"]).exits(2).says("only in the sandbox");
    let entry = "adapters/go-raft/catalog-entry.yaml";
    home.write(entry, home.read(entry).replace("trusted: false", "trusted: true"));
    adapt(&home, &repo).exits(2).says("is marked as trusted");
}

#[test]
fn an_objection_stands_until_the_adapter_changes() {
    let reviews = AtomicUsize::new(0);
    let server = Server::start(move |request| match request {
        _ if request.offers("submit_scenario") => Reply::tool("submit_scenario", scenario()),
        _ if !request.offers("submit_review") => give_up(),
        _ if is_about_a_finding(request) && reviews.fetch_add(1, SeqCst) == 1 => {
            verdict("refuted", Some(FAULT))
        }
        _ => agreeable(request),
    });
    let home = home_of(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    let repo = with_a_bug(&home);
    home.run(&["adapt", "--scaffold", "--repo", &repo]).exits(0);
    home.write("adapters/go-raft/main.go", sound_adapter());
    for said in ["a finding is dropped", "until the adapter is mended"] {
        let hunted = home.run(&["--json", "--repo", &repo, "--iterations", "1"]).says(said).json();
        assert!(confirmed(&hunted).is_empty(), "{hunted:#}");
    }
    adapt(&home, &repo).exits(1);
    assert!(asked(&server, "submit_adapter").last().unwrap().last_text().contains(FAULT));
    assert_eq!(asked(&server, "submit_review").len(), 2);
}

#[test]
fn a_hunt_confirms_only_what_passed_the_check_and_a_sceptic_who_read_the_adapter() {
    let unchecked =
        edited(&sound_adapter(), &[["4: \"AppendReply\"", "4: \"AppendReply\", 5: \"Snapshot\""]]);
    for (source, decision, confirms, said) in [
        (sound_adapter(), "upheld", true, "confirmed"),
        (sound_adapter(), "refuted", false, "refuted in review"),
        (unchecked, "upheld", false, "fails the check `effects`"),
    ] {
        let server = Server::start(move |request| match request {
            _ if request.offers("submit_scenario") => Reply::tool("submit_scenario", scenario()),
            _ if request.offers("submit_review") => verdict(decision, None),
            _ => give_up(),
        });
        let home = home_of(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
        let repo = with_a_bug(&home);
        home.run(&["adapt", "--scaffold", "--repo", &repo]).exits(0);
        home.write("adapters/go-raft/main.go", source);
        let result = home.run(&["--json", "--repo", &repo, "--iterations", "1"]).says(said).json();
        assert_eq!(!confirmed(&result).is_empty(), confirms, "{result:#}");
    }
}

//! `--all`: several targets on shared slots and one budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Map, json};

use crate::support::script::{give_up, go_raft, hunter};
use crate::support::{Home, Server};

fn home_with(server: &Server, names: &[&str]) -> Home {
    let home = Home::with_model(server);
    let entry = |name: &str| {
        let path = if name == "missing" { "./nowhere".to_owned() } else { go_raft() };
        let language = if name == "misfiled" { "rust" } else { "go" };
        (name.to_owned(), json!({"type": "cft", "language": language, "path": path}))
    };
    let protocols: Map<_, _> = names.iter().copied().map(entry).collect();
    home.write("config/protocols.yaml", json!({ "protocols": protocols }).to_string());
    home
}

#[test]
fn a_broken_target_is_reported_and_the_rest_are_hunted() {
    let server = hunter(|_| give_up());
    let home = home_with(&server, &["a", "misfiled", "missing", "b"]);
    let summary = home.run(&["--all", "--iterations", "2", "--json"]).exits(0).json();
    assert_eq!((&summary["iterations"]["a"], &summary["iterations"]["b"]), (&json!(2), &json!(2)));
    assert_eq!(
        summary["errors"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["misfiled", "missing"]
    );
    home_with(&server, &["misfiled", "missing"]).run(&["--all"]).exits(3).says("Cargo.toml");
}

#[test]
fn slots_are_bounded_and_every_target_shares_the_one_budget() {
    // With the targets built beforehand, none is still building while the others spend the budget.
    let idle = hunter(|_| give_up());
    home_with(&idle, &["a", "b", "c"]).run(&["--all", "--iterations", "1"]).exits(0);

    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let seen = Arc::clone(&counts);
    let server = Server::start(move |_| {
        seen[1].fetch_max(seen[0].fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        // The first request waits for a second, which a busy machine may be slow to send.
        for _ in 0..600 {
            std::thread::sleep(Duration::from_millis(100));
            if seen[1].load(Ordering::SeqCst) > 1 {
                break;
            }
        }
        seen[0].fetch_sub(1, Ordering::SeqCst);
        give_up().output_tokens(4000)
    });
    let home = home_with(&server, &["a", "b", "c"])
        .env("MAX_THINKING_TOKENS", "0")
        .env("MAX_BUDGET_USD", "2");
    let summary =
        home.run(&["--all", "--iterations", "100", "--parallel", "2", "--json"]).exits(0).json();
    assert_eq!(summary["stopped"], "budget");
    assert!((1.0..=2.0).contains(&server.billed_usd()), "{}", server.billed_usd());
    assert_eq!(counts[1].load(Ordering::SeqCst), 2);
    assert!(
        ["a", "b", "c"].iter().all(|name| summary["iterations"][name].as_u64() >= Some(1)),
        "{summary}"
    );
}

#[test]
fn max_time_ends_an_endless_hunt_with_a_summary() {
    let server = hunter(|_| give_up().delay(Duration::from_secs(600)));
    let run = home_with(&server, &["a"]).run(&["--all", "--forever", "--max-time", "2s", "--json"]);
    assert_eq!(run.exits(3).says("the time is up").json()["untested"], "time_up");
}

#[cfg(not(feature = "fleet"))]
#[test]
fn a_build_without_the_fleet_says_how_to_get_it() {
    for command in ["worker", "--all"] {
        Home::new().run(&[command, "--temporal", "127.0.0.1:1"]).exits(2).says("--features fleet");
    }
}

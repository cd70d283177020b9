//! The replies of scripted agents.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{Reply, Request, Server, fixture};

/// A scenario that repeats no other call's.
pub fn scenario() -> Value {
    static NUMBER: AtomicUsize = AtomicUsize::new(0);
    let number = NUMBER.fetch_add(1, Ordering::Relaxed);
    let mut random = fastrand::Rng::with_seed(number as u64);
    let mut word = || (0..7).map(|_| random.lowercase()).collect::<String>();
    let mut sentence = || (0..6).map(|_| word()).collect::<Vec<_>>().join(" ");
    json!({
        "name": format!("Scenario{number}"),
        "category": "safety",
        "component": "election.go",
        "faults": ["node_restart", "network_partition"],
        "hypothesis": sentence(),
        "preconditions": ["A new cluster"],
        "steps": [sentence(), sentence()],
        "expected": "One leader a term",
        "impact": "Two leaders accept writes",
    })
}

/// The text of a test under `tests/fixtures/attempts/`. Each is `TestAttempt`, for `go-raft`.
pub fn attempt(name: &str) -> String {
    fs::read_to_string(fixture(&format!("attempts/{name}_test.go"))).unwrap()
}

pub fn submit_attempt(code: &str) -> Reply {
    let test = json!({"path": "attempt_test.go", "name": "TestAttempt", "code": code});
    Reply::tool("submit_test", test)
}

pub fn give_up() -> Reply {
    Reply::tool("give_up", json!({"reason": "nothing more to try"}))
}

/// A model whose strategy agent always has a new scenario, and whose other roles say `rest`.
pub fn hunter(rest: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Server::start(move |request| {
        if request.offers("submit_scenario") {
            Reply::tool("submit_scenario", scenario())
        } else {
            rest(request)
        }
    })
}

/// The requests of the role that is offered `tool`.
pub fn asked(server: &Server, tool: &str) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.offers(tool)).collect()
}

pub fn go_raft() -> String {
    fixture("go-raft").display().to_string()
}

/// A cluster harness under `tests/fixtures/harness/`, and a test of `vote-lost-on-restart` on it.
pub fn harness_and_test(language: &str) -> [String; 2] {
    let mut files: Vec<_> =
        fixture(&format!("harness/{language}")).read_dir().unwrap().flatten().collect();
    files.sort_by_key(fs::DirEntry::file_name);
    [0, 1].map(|at| fs::read_to_string(files[at].path()).unwrap())
}

/// `scenario`, with some fields replaced or added.
pub fn scenario_with(fields: Value) -> Value {
    let mut scenario = scenario();
    scenario.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    scenario
}

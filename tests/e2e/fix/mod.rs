//! `agora fix`: every status, the tricks that must not win, batches, experiments and containers.

mod batches;
mod containers;
mod explain;
mod findings;
mod podman;
mod statuses;

use std::fs;

use serde_json::{Value, json};

use crate::support::fixers::{Edit, arguments, fixers};
use crate::support::{Home, Run, Server, fixture};

/// A model that makes these edits, round by round.
fn model(rounds: &[&[Edit]]) -> Server {
    Server::start(fixers(
        rounds.iter().map(|edits| edits.iter().copied().map(arguments).collect()).collect(),
    ))
}

/// The Python fixture's sample, with some fields replaced.
fn sample(changes: Value) -> Value {
    let mut sample: Value =
        serde_json::from_slice(&fs::read(fixture("fix/python.json")).unwrap()).unwrap();
    sample.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    sample
}

/// A home with the Python fixture in `repo` and its sample in `samples.json`.
fn home(server: &Server) -> Home {
    let home = Home::with_model(server);
    home.copy_fixture("fix/python", "repo");
    home.write("samples.json", sample(json!({})).to_string());
    home
}

fn fix(home: &Home, flags: &[&str]) -> Run {
    home.run(&[&["fix", "--json", "--sample", "samples.json", "--repo", "./repo"], flags].concat())
}

/// The one result, after checking its status and the exit code that goes with it.
#[track_caller]
fn ends(run: Run, status: &str) -> Value {
    let result = run.json()["results"][0].take();
    assert_eq!(result["status"], status, "{result:#}\n{}", run.stderr);
    assert_eq!(result["final_patch"].is_null(), status != "success");
    run.exits(i32::from(status != "success"));
    result
}

fn rulings(result: &Value) -> Vec<&str> {
    let rounds = result["rounds"].as_array().unwrap();
    rounds.iter().map(|round| round["verification"]["ruling"].as_str().unwrap()).collect()
}

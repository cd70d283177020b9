//! What a warm attempt costs beside the bare test command, and what the gate costs beside it.

pub mod rig;

use std::fs;
use std::path::Path;
use std::process::Command;

use rig::support::{Case, Home, Server};
use rig::{Target, history_log, median, report, seconds};
use serde_json::Value;

const ROUNDS: usize = 9;

fn main() {
    for language in ["go", "rust"] {
        let case = Case::load(&format!("bugs/{language}-raft/vote-lost-on-restart"));
        let played = case.clone();
        let server = Server::start(move |request| played.play(request));
        let by_hand = Home::new();
        let checkout = case.copy(&by_hand);

        // Each round times all three, so that a change in the machine's load hits them alike.
        let rounds: Vec<[f64; 3]> = (0..=ROUNDS)
            .map(|round| {
                let attempt = iteration(&server, |_| case.clean());
                let gated = iteration(&server, |home| case.planted(home));
                let [attempt, gate] = [&attempt["attempts"], &gated["candidates"]]
                    .map(|list| list[0]["seconds"].as_f64().expect("a timed run"));
                [bare(&case, Path::new(&checkout), round), attempt, gate]
            })
            .collect();
        let [bare, attempt, gate] = [0, 1, 2].map(|at| median(rounds[1..].iter().map(|r| r[at])));
        println!("{language}: bare {bare:.3} s, attempt {attempt:.3} s, gate {gate:.3} s");
        report(&format!("{language}: attempt / bare"), attempt / bare, Target::AtMost(1.2));
        report(&format!("{language}: gate / attempt"), gate / attempt, Target::AtMost(8.0));
    }
}

/// The history's record of one iteration. Its times include making and removing each workspace.
fn iteration(server: &Server, target: impl Fn(&Home) -> String) -> Value {
    let home = Home::with_model(server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    home.run(&["--repo", &target(&home), "--iterations", "1"]).exits(0);
    serde_json::from_str(&home.read(history_log(&home))).expect("one record")
}

/// Runs the same test by hand in a warm checkout, as a file that no cache has seen.
fn bare(case: &Case, checkout: &Path, round: usize) -> f64 {
    let name = format!("{}_{}_{round}", case.name, std::process::id());
    let code = fs::read_to_string(case.witness()).unwrap().replace(&case.name, &name);
    let is_go = case.path.ends_with(".go");
    let file = checkout.join(if is_go { case.path.clone() } else { format!("tests/{name}.rs") });
    fs::write(&file, code).unwrap();
    let mut command = Command::new(if is_go { "go" } else { "cargo" });
    command.args(["test", if is_go { "-run" } else { "--test" }, &name]);
    command.current_dir(checkout).env_remove("CARGO_TARGET_DIR");
    let time = seconds(|| assert!(command.output().unwrap().status.success()));
    fs::remove_file(file).unwrap();
    time
}

//! What the benchmarks share: the tests' scripted model and homes, and a way to report a figure.

pub mod processes;
#[path = "../../tests/support/mod.rs"]
pub mod support;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use support::script::{attempt, scenario, submit_attempt};
use support::{Home, Reply, Server};

/// A model whose every test passes, and which takes `wait` over each reply.
pub fn slow_model(wait: impl Fn() -> Duration + Send + Sync + 'static) -> Server {
    Server::start(move |request| {
        let reply = match request.offers("submit_scenario") {
            true => Reply::tool("submit_scenario", scenario()),
            false => submit_attempt(&attempt("passing")),
        };
        reply.delay(wait())
    })
}

/// The file that has a record of each iteration.
pub fn history_log(home: &Home) -> PathBuf {
    let mut files = home.files("data/test_history").into_iter();
    files.find(|file| file.extension().is_some_and(|kind| kind == "jsonl")).expect("a history")
}

/// The names on the command line. Any that is not `known` ends the run.
pub fn chosen(known: impl IntoIterator<Item = String>) -> Vec<String> {
    let known = Vec::from_iter(known);
    let names = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        eprintln!("this benchmark has no `{name}`. It takes {}", known.join(", "));
        std::process::exit(2);
    }
    names
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// Prints a figure beside its target. A miss is reported, and fails nothing.
pub fn report(what: &str, figure: f64, target: Target) {
    let (met, bound) = match target {
        Target::AtMost(limit) => (figure <= limit, format!("at most {limit}")),
        Target::AtLeast(limit) => (figure >= limit, format!("at least {limit}")),
    };
    println!("{what}: {figure:.2} ({bound}: {})", if met { "met" } else { "MISSED" });
}

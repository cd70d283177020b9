//! How a fleet scales with its workers, where an iteration mostly waits for the model.

pub mod rig;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rig::support::Home;
use rig::support::script::go_raft;
use rig::support::temporal::Temporal;
use rig::{Target, report, seconds, slow_model};

fn main() {
    let wait_ms = Arc::new(AtomicU64::new(0));
    let waits = wait_ms.clone();
    let server = slow_model(move || Duration::from_millis(waits.load(Relaxed)));
    let temporal = Temporal::start();
    let seconds_each = |iterations: u32| {
        let home = Home::new().env("MAX_BUDGET_USD", "1000");
        let (count, target) = (iterations.to_string(), go_raft());
        let arguments =
            ["--repo", &target, "--iterations", &count, "--temporal", &temporal.address];
        let done = format!("{count} iterations, {count} tests");
        seconds(|| drop(home.run(&arguments).exits(0).says(&done))) / f64::from(iterations)
    };
    let worker = || temporal.worker(Home::with_model(&server));

    let _first = worker();
    seconds_each(2);
    let work = seconds_each(4);
    // Two requests an iteration, which together take nine times as long as the rest of it.
    wait_ms.store((work * 4500.0) as u64, Relaxed);
    let alone = seconds_each(3);
    let _others = [worker(), worker()];
    let together = seconds_each(9);
    println!(
        "seconds an iteration: {work:.2} with no wait, {alone:.2} on one worker, {together:.2} on three"
    );
    report("iterations a second, three workers / one", alone / together, Target::AtLeast(2.5));
}

//! Measures the simulator's speed against the adapter alone, its use of a second core, and its
//! memory. `cargo bench --bench sim -- hotstuff` runs only that library. With `AGORA_BASELINE` set
//! to another binary, it also compares their speeds.

pub mod rig;

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::Duration;

use rig::processes::TreeUsage;
use rig::support::{Home, Run, cache_dir};
use rig::{Target, median, report};
use serde_json::Value;

/// Each library, with the schedules that measure its speed.
const LIBRARIES: [(&str, u64); 5] = [
    ("raft-rs", 15_000),
    ("raft", 15_000),
    ("hashicorp-raft", 3000),
    ("hotstuff", 1500),
    ("cometbft", 200),
];
/// The others have threads of their own, which leaves Agora a smaller share.
const STEPPED_LIBRARIES: [&str; 2] = ["raft-rs", "raft"];

/// One search, with what it and all its descendants used.
struct MeasuredSearch {
    result: Value,
    cpu_seconds: f64,
    peak_mb: f64,
}

fn main() {
    let names = rig::chosen(LIBRARIES.map(|(library, _)| library.to_owned()));
    for (library, schedules) in LIBRARIES {
        if !names.is_empty() && !names.iter().any(|name| name == library) {
            continue;
        }
        // Builds the adapter, which no figure includes.
        search(library, 1, &[]);
        speed_and_memory(library, schedules);
    }
}

/// The median of five pairs of runs, each with its own seed.
fn against_baseline(baseline: &OsStr, library: &str, schedules: u64) {
    if measure(Some(baseline), library, 1, &[]).is_none() {
        return println!("{library}: the baseline cannot search it");
    }
    let ratios = (1..=5).map(|seed: u32| {
        let flags = ["--threads", "1", "--seed", &seed.to_string()];
        let before = measure(Some(baseline), library, schedules, &flags).unwrap();
        before.cpu_seconds / search(library, schedules, &flags).cpu_seconds
    });
    let what = format!("{library}: schedules a CPU-second over the baseline's");
    report(&what, median(ratios), Target::AtLeast(1.0));
}

fn speed_and_memory(library: &str, schedules: u64) {
    if let Some(baseline) = std::env::var_os("AGORA_BASELINE") {
        against_baseline(&baseline, library, schedules);
    }
    let one = search(library, schedules, &["--threads", "1"]);
    // The same search, with each batch run twice more by the adapter alone, recording nothing.
    let rehearsed = search(library, schedules, &["--threads", "1", "--rehearsals", "2"]);
    let bare_seconds = (rehearsed.cpu_seconds - one.cpu_seconds) / 2.0;
    let steps = one.result["steps"].as_f64().unwrap();
    println!(
        "{library}: {:.0} schedules and {:.0} steps a CPU-second, {:.0} in the bare loop",
        schedules as f64 / one.cpu_seconds,
        steps / one.cpu_seconds,
        steps / bare_seconds
    );
    report(
        &format!("{library}: speed over the bare loop's"),
        bare_seconds / one.cpu_seconds,
        Target::AtLeast(if STEPPED_LIBRARIES.contains(&library) { 0.5 } else { 0.7 }),
    );

    let two = search(library, schedules, &["--threads", "2"]);
    let seconds = |run: &MeasuredSearch| run.result["seconds"].as_f64().unwrap();
    report(
        &format!("{library}: two cores over one"),
        seconds(&one) / seconds(&two),
        Target::AtLeast(1.8),
    );

    let long = search(library, 10 * schedules, &["--threads", "2"]);
    if library == "hotstuff" {
        let sightings = long.result["sightings"].as_array().unwrap().iter();
        let forks = sightings.filter(|it| it["property"] == "agreement");
        let first =
            forks.map(|it| it["first_seconds"].as_f64().unwrap()).fold(f64::INFINITY, f64::min);
        report("hotstuff: seconds to the first fork", first, Target::AtMost(60.0));
    }
    report(&format!("{library}: peak MB, adapters included"), long.peak_mb, Target::AtMost(200.0));
    report(
        &format!("{library}: memory of a run ten times as long"),
        long.peak_mb / two.peak_mb,
        Target::AtMost(1.2),
    );
}

fn search(library: &str, schedules: u64, flags: &[&str]) -> MeasuredSearch {
    measure(None, library, schedules, flags).expect("an adapter for the library")
}

/// `None` if the binary has no adapter for the library.
fn measure(
    binary: Option<&OsStr>,
    library: &str,
    schedules: u64,
    flags: &[&str],
) -> Option<MeasuredSearch> {
    let (home, schedules) = (Home::new(), schedules.to_string());
    let arguments =
        [&["sim", "--json", "--repo", library, "--schedules", &schedules], flags].concat();
    let mut command = home.command(&arguments);
    if let Some(binary) = binary {
        command = Command::new(binary);
        command.args(&arguments).current_dir(home.path()).env("AGORA_CACHE_DIR", cache_dir());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
    }
    let child = command.spawn().unwrap();
    let mut usage = TreeUsage::of(child.id());
    let waiter = std::thread::spawn(|| child.wait_with_output().unwrap());
    while !waiter.is_finished() {
        usage.sample();
        std::thread::sleep(Duration::from_millis(100));
    }
    let output = Some(waiter.join().unwrap()).filter(|output| output.status.code() != Some(2))?;
    let result = Run::from(output).exits(0).json();
    Some(MeasuredSearch { result, cpu_seconds: usage.cpu_seconds(), peak_mb: usage.peak_mb })
}

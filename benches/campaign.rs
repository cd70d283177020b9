//! How a campaign scales: with slots, with the length of its history, and with time.

pub mod rig;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rig::support::script::{attempt, go_raft, hunter, scenario, submit_attempt};
use rig::support::{Home, Run, Server, cache_dir};
use rig::{Target, history_log, median, report, seconds, slow_model};
use serde_json::{Map, Value, json};

fn main() {
    slots();
    history();
    endurance();
}

fn unbounded(server: &Server) -> Home {
    Home::with_model(server).env("MAX_BUDGET_USD", "100000").env("MAX_TOTAL_TOKENS", "10000000000")
}

fn slots() {
    let per_second = |wait: Duration, targets: usize, parallel: &str, iterations: usize| {
        let server = slow_model(move || wait);
        let home = unbounded(&server);
        let entry = json!({"type": "cft", "language": "go", "path": go_raft()});
        let protocols: Map<_, _> = (0..targets).map(|n| (format!("p{n}"), entry.clone())).collect();
        home.write("config/protocols.yaml", json!({ "protocols": protocols }).to_string());
        let arguments = ["--all", "--parallel", parallel, "--iterations", &iterations.to_string()];
        (targets * iterations) as f64 / seconds(|| drop(home.run(&arguments).exits(0)))
    };
    per_second(Duration::ZERO, 9, "2", 1);
    let work = 1.0 / per_second(Duration::ZERO, 9, "1", 1);
    // Two requests an iteration, which together take nine times as long as the rest of it.
    let wait = Duration::from_secs_f64(work * 4.5);
    let ratio = per_second(wait, 9, "9", 5) / per_second(wait, 3, "1", 1);
    report("iterations a second, --parallel 9 / --parallel 1", ratio, Target::AtLeast(6.0));
}

fn history() {
    // No build: an iteration is then two prompts, a near-duplicate check and a record.
    let server = hunter(|_| rig::support::script::give_up());
    let homes = [1_000, 100_000].map(|records| {
        let home = unbounded(&server);
        let hunt = ["--repo", &go_raft(), "--iterations", "1"];
        home.run(&hunt).exits(0);
        let mut record: Value = serde_json::from_str(&home.read(history_log(&home))).unwrap();
        let log = fs::File::options().append(true).open(history_log(&home)).unwrap();
        let mut log = std::io::BufWriter::new(log);
        for number in 0..records {
            (record["id"], record["scenario"]) = (json!(format!("{number:032}")), scenario());
            writeln!(log, "{record}").unwrap();
        }
        drop(log);
        home.run(&hunt).exits(0);
        home
    });
    let ratio = |arguments: &[&str]| {
        median((0..3).map(|_| {
            let [short, long] =
                homes.each_ref().map(|home| seconds(|| drop(home.run(arguments).exits(0))));
            long / short
        }))
    };
    let hunt = ratio(&["--repo", &go_raft(), "--iterations", "30"]);
    report("prompting and recording, 100,000 records / 1,000", hunt, Target::AtMost(1.5));
    report("stats, 100,000 records / 1,000", ratio(&["stats"]), Target::AtMost(100.0));
}

fn endurance() {
    // Every iteration makes a workspace, and one in twenty builds and runs a test in it.
    let server = hunter(|_| match fastrand::u8(..20) {
        0 => submit_attempt(&attempt("passing")),
        _ => submit_attempt("package miniraft"),
    });
    let home = unbounded(&server).env("MAX_REFLECTION_RETRIES", "0");
    let mut command =
        home.command(&["--repo", &go_raft(), "--iterations", "2000", "--parallel", "2"]);
    let mut child = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    let process = PathBuf::from(format!("/proc/{}", child.id()));
    let mut samples = Vec::new();
    while child.try_wait().unwrap().is_none() {
        samples.extend(footprint(&process));
        std::thread::sleep(Duration::from_millis(250));
    }
    assert!(Run::from(child.wait_with_output().unwrap()).exits(0).stdout.contains("2000 tests"));
    let tenths: Vec<&[[f64; 3]]> = samples.chunks(samples.len() / 10).collect();
    for (at, what) in ["memory (MB)", "open files", "cache (MB)"].into_iter().enumerate() {
        let [early, late] =
            [1, 9].map(|tenth| median(tenths[tenth].iter().map(|sample| sample[at])));
        let what =
            format!("{what} over 2,000 iterations, last tenth ({late:.0}) / second ({early:.0})");
        report(&what, late / early, Target::AtMost(1.2));
    }
}

fn footprint(process: &Path) -> Option<[f64; 3]> {
    let status = fs::read_to_string(process.join("status")).ok()?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let memory_kb: f64 = resident.trim().strip_suffix(" kB")?.parse().ok()?;
    let built = fs::read_dir(cache_dir().join("built")).ok()?.flatten();
    let built = built.filter_map(|entry| {
        fs::read_to_string(entry.path().join("size")).ok()?.parse::<u64>().ok()
    });
    let work = walkdir::WalkDir::new(cache_dir().join("work")).into_iter().flatten();
    let work = work.filter_map(|entry| Some(entry.metadata().ok()?.len()));
    let files = fs::read_dir(process.join("fd")).ok()?.count();
    Some([memory_kb / 1e3, files as f64, built.chain(work).sum::<u64>() as f64 / 1e6])
}

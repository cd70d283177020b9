//! How soon the search finds planted bugs, against plain random testing.
//!
//! `cargo bench --bench mutants -- tuning` runs one half, and a mutant's name only that one.
//! `MUTANT_SEEDS` and `MUTANT_SECONDS` replace the number of seeds and the CPU time of each.
//! Never tune the search on the blind half: it stands for the bugs that nobody has seen.

mod estimate;
mod mutant;
#[path = "../rig/mod.rs"]
pub mod rig;
mod trial;

use std::sync::Mutex;

use estimate::{Trials, geometric_mean, interval};
use mutant::{Half, Mutant};
use rig::{Target, report};
use trial::Subject;

/// The first two run on every mutant. The others run on those of the tuning half that either
/// catches.
const SEARCHES: [(&str, &[&str]); 5] = [
    ("guided", &[]),
    ("plain", &["--plain-random"]),
    ("no swarm", &["--switch-off", "swarm"]),
    ("no slowness", &["--switch-off", "slowness"]),
    ("no corpus", &["--switch-off", "corpus"]),
];

fn main() {
    let setting =
        |name: &str, usual: u32| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let (seeds, seconds) = (setting("MUTANT_SEEDS", 20), f64::from(setting("MUTANT_SECONDS", 5)));
    let halves = [Half::Tuning, Half::Blind];
    let mutant_names = halves.into_iter().flat_map(Half::mutants).map(|it| it.name);
    let names = rig::chosen(halves.map(|it| it.name().to_owned()).into_iter().chain(mutant_names));
    for half in halves {
        let mut mutants = half.mutants();
        mutants.retain(|it| {
            names.is_empty()
                || names.iter().any(|name| [half.name(), &it.name].contains(&name.as_str()))
        });
        if !mutants.is_empty() {
            let queue = Mutex::new(mutants.iter());
            let next = || queue.lock().unwrap().next();
            let work = || -> Vec<Vec<Trials>> {
                std::iter::from_fn(next).map(|it| measure(half, it, seeds, seconds)).collect()
            };
            let rows: Vec<Vec<Trials>> = std::thread::scope(|scope| {
                let cores = std::thread::available_parallelism().unwrap().get();
                let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
                workers.into_iter().flat_map(|it| it.join().unwrap()).collect()
            });
            summarise(half, &rows);
        }
    }
}

/// The trials of each search, in the order of `SEARCHES`.
fn measure(half: Half, mutant: &Mutant, seeds: u32, seconds: f64) -> Vec<Trials> {
    let (mut subject, mut row) = (Subject::build(mutant), Vec::<Trials>::new());
    for (nth, (_, flags)) in SEARCHES.iter().enumerate() {
        if nth < 2 || half == Half::Tuning && row.iter().any(|it| it.hits() > 0) {
            row.push(Trials(
                (1..=seeds).map(|seed| subject.search(seed, flags, seconds)).collect(),
            ));
        }
    }
    let cells = SEARCHES.iter().zip(&row).map(|((name, _), it)| format!("{name} {it}"));
    println!("{} {}: {}", mutant.library, mutant.name, cells.collect::<Vec<String>>().join("; "));
    row
}

fn summarise(half: Half, rows: &[Vec<Trials>]) {
    let is_caught = |row: &&Vec<Trials>| row.iter().any(|it| it.hits() > 0);
    for (nth, (name, _)) in SEARCHES.iter().enumerate() {
        let ran: Vec<&Vec<Trials>> = rows.iter().filter(|row| row.len() > nth).collect();
        let caught = ran.iter().filter(|row| row[nth].hits() > 0).count();
        if (half, nth) == (Half::Blind, 0) {
            let share = caught as f64 / ran.len() as f64;
            report("blind half: share caught", share, Target::AtLeast(0.9));
        }
        // A mutant that no search hits says nothing about which is sooner.
        let pairs: Vec<[&Trials; 2]> =
            ran.iter().copied().filter(is_caught).map(|row| [&row[nth], &row[0]]).collect();
        if pairs.is_empty() {
            continue;
        }
        let seconds = geometric_mean(pairs.iter().map(|[it, _]| it.mean_seconds()));
        let [low, ratio, high] = interval(&pairs);
        println!(
            "{} half, {name}: catches {caught} of {}, in {seconds:.1} CPU-seconds, or {ratio:.2} times the guided search's ({low:.2} to {high:.2})",
            half.name(),
            ran.len()
        );
        if half == Half::Blind && nth > 0 {
            report("blind half: time over plain's", 1.0 / ratio, Target::AtMost(0.5));
        }
    }
}

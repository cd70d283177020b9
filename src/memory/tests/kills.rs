//! Three processes write to one home, and are killed at random moments.

use std::collections::BTreeSet;
use std::io::{BufRead as _, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::{empty, iteration, schedule, signature};
use crate::domain::Grade;
use crate::memory::log::{self, LOG_FILE};
use crate::memory::{Memory, reports};

const KILLS: u64 = 200;
const WRITERS: u64 = 3;
/// Set for a copy of this test binary that is to be a writer.
const HOME_VARIABLE: &str = "AGORA_TEST_WRITER_HOME";
const LIFE_VARIABLE: &str = "AGORA_TEST_WRITER_LIFE";

/// Writes to every store, and announces each write once it has returned.
fn write_until_killed(home: &str, life: &str) {
    let memory = Memory::open(home).unwrap();
    println!("\nready");
    // Bounded, so that a writer whose test has died does not fill the disk.
    for round in 0..1000 {
        let name = format!("{life}-{round}");
        let evidence = schedule(Grade::Confirmed, 1 + round % 5);
        // Every other finding is one that all the writers merge into.
        let place = if round % 2 == 0 { &name } else { "shared" };
        let finding = memory.findings().record(signature(place), evidence, None).unwrap().finding;
        println!("finding {}", finding.id);
        memory.patterns().learn(&finding).unwrap();
        println!("pattern {}", finding.id);
        memory.history().record(&iteration(&name), &name.as_str().into()).unwrap();
        println!("iteration {name}");
        let note = |known: &mut crate::memory::RepoKnowledge| known.style += &format!(" {name}");
        memory.knowledge().update("toy", note).unwrap();
        println!("knowledge {name}");
        memory.documents("fix").save("state.json", &name).unwrap();
    }
}

/// Starts a writer, kills it, and returns what it announced.
fn live_and_die(home: &Path, life: u64) -> Vec<String> {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut writer = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &test, "--nocapture"])
        .env(HOME_VARIABLE, home)
        .env(LIFE_VARIABLE, life.to_string())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "ready"));
    // Counting announcements first makes the test as searching on a slow disk as on a fast one.
    let mut random = fastrand::Rng::with_seed(life);
    let mut announced: Vec<String> = lines.by_ref().take(random.usize(0..9)).collect();
    std::thread::sleep(Duration::from_micros(random.u64(0..8000)));
    writer.kill().unwrap();
    assert_eq!(writer.wait().unwrap().code(), None, "a writer ended by itself");
    announced.extend(lines);
    announced
}

#[test]
fn killed_writers_leave_every_store_readable_and_every_announced_write_in_place() {
    if let (Ok(home), Ok(life)) = (std::env::var(HOME_VARIABLE), std::env::var(LIFE_VARIABLE)) {
        return write_until_killed(&home, &life);
    }
    let (home, memory) = empty();
    let test = std::thread::current().name().unwrap().to_owned();
    let announced: BTreeSet<String> = std::thread::scope(|scope| {
        let start = |writer| {
            let (home, lives) = (home.path(), (writer..KILLS).step_by(WRITERS as usize));
            let run = move || lives.flat_map(|life| live_and_die(home, life)).collect::<Vec<_>>();
            std::thread::Builder::new().name(test.clone()).spawn_scoped(scope, run).unwrap()
        };
        let writers: Vec<_> = (0..WRITERS).map(start).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    assert!(announced.len() as u64 > KILLS);

    let mut stored = BTreeSet::new();
    for finding in memory.findings().list(None).unwrap() {
        if reports::subject(&home.path().join(&finding.report)).as_ref() == Some(&finding.id) {
            stored.insert(format!("finding {}", finding.id));
        }
    }
    stored.extend(memory.patterns().all(None).unwrap().iter().map(|p| format!("pattern {}", p.id)));
    let knowledge = memory.knowledge().load("toy").unwrap().unwrap();
    stored.extend(knowledge.style.split(' ').map(|name| format!("knowledge {name}")));
    let mut lines = 0;
    log::scan(&memory.store, &memory.store.repo_folder("toy").join(LOG_FILE), |iteration, _| {
        lines += 1;
        assert!(stored.insert(format!("iteration {}", iteration.id)));
        Ok(())
    })
    .unwrap();
    assert_eq!(announced.difference(&stored).collect::<Vec<_>>(), Vec::<&String>::new());
    assert_eq!(memory.history().summary("toy").unwrap().iterations, lines);

    // A kill may leave half a line, or an unannounced finding without its report, and nothing else.
    for repair in memory.cleanup(true).unwrap() {
        assert!(repair.moved_to.is_none() || repair.path.ends_with(LOG_FILE), "{repair:?}");
    }
    assert_eq!(memory.cleanup(false).unwrap(), []);
}

//! Searches a mutant until the first hit: a confirmed finding that passes on the unchanged release.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::estimate::Trial;
use crate::mutant::Mutant;
use crate::rig::processes::TreeUsage;
use crate::rig::support::sim::{announced_id, list, sim};
use crate::rig::support::{Home, Run};

pub struct Subject<'a> {
    mutant: &'a Mutant,
    /// Holds the changed package.
    _home: Home,
    path: String,
    /// For each finding that has been replayed on the release, whether it is the mutant's.
    verdicts: BTreeMap<String, bool>,
}

impl<'a> Subject<'a> {
    pub fn build(mutant: &'a Mutant) -> Self {
        let home = Home::new();
        let path = mutant.plant(&home).display().to_string();
        sim(&home, &path, 1, &[]).exits(0);
        Self { mutant, _home: home, path, verdicts: release_verdicts(mutant.release()) }
    }

    /// The time runs from the start of the search, and includes all shrinking.
    pub fn search(&mut self, seed: u32, flags: &[&str], limit_seconds: f64) -> Trial {
        let (home, seed) = (Home::new(), seed.to_string());
        let fixed = [
            "sim",
            "--json",
            "--repo",
            &self.path,
            "--threads",
            "1",
            "--seconds",
            "86400",
            "--seed",
            &seed,
        ];
        let mut child = home.command(&[&fixed, flags].concat()).spawn().unwrap();
        let (sender, log) = mpsc::channel();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        std::thread::spawn(move || lines.for_each(|line| drop(sender.send(line))));
        assert!(
            log.iter().any(|line| line.contains("searching with seed")),
            "the search did not start"
        );

        let mut usage = TreeUsage::of(child.id());
        usage.sample();
        let (before, mut seen) = (usage.cpu_seconds(), Vec::<(String, f64)>::new());
        let spent = loop {
            let line = log.recv_timeout(Duration::from_millis(200));
            usage.sample();
            let spent = usage.cpu_seconds() - before;
            if spent > limit_seconds || line == Err(RecvTimeoutError::Disconnected) {
                // A mutant that ends the search with an error has not been found.
                break limit_seconds;
            }
            // The JSON comes only at the end, so the log alone can time a hit and end the search.
            if let Some(id) = announced_id(&line.unwrap_or_default()) {
                seen.push((id.to_owned(), spent));
                if self.verdicts.get(id) == Some(&true) {
                    break spent;
                }
            }
        };

        let needs_replay = seen.iter().any(|(id, _)| !self.verdicts.contains_key(id));
        let signal = if needs_replay { Signal::SIGINT } else { Signal::SIGKILL };
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let run = Run::from(child.wait_with_output().unwrap());
        if needs_replay {
            self.replay_findings(&home, &run);
        }
        let hit = seen.iter().find(|(id, _)| self.verdicts.get(id) == Some(&true));
        Trial { cpu_seconds: hit.map_or(spent, |&(_, seconds)| seconds), is_hit: hit.is_some() }
    }

    fn replay_findings(&mut self, home: &Home, run: &Run) {
        for finding in list(&run.json()["findings"]) {
            let id = finding["id"].as_str().unwrap();
            self.verdicts.entry(id.to_owned()).or_insert_with(|| {
                finding["grade"] == "confirmed"
                    && home.run(&["replay", id, "--repo", self.mutant.release()]).code == 0
            });
        }
    }
}

/// What the unchanged release shows is no hit, even if a mutant's witness of it passes there.
fn release_verdicts(release: &'static str) -> BTreeMap<String, bool> {
    static SEARCHED: Mutex<BTreeMap<&str, BTreeMap<String, bool>>> = Mutex::new(BTreeMap::new());
    let search = || {
        let result = sim(&Home::new(), release, 40_000, &[]).exits(0).json();
        let ids = list(&result["findings"]).iter().map(|it| it["id"].as_str().unwrap().to_owned());
        ids.map(|id| (id, false)).collect()
    };
    SEARCHED.lock().unwrap().entry(release).or_insert_with(search).clone()
}

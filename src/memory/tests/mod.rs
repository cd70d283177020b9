//! Tests of the stores, and the sample records that they start from.

mod findings;
mod history;
mod kills;
mod stores;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tempfile::TempDir;

use super::Memory;
use crate::domain::{
    Check, CheckKind, Evidence, Finding, Grade, Iteration, ScheduleWitness, Signature, Verdict,
    Witness,
};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn sample_home() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/memory/home")
}

pub fn finding() -> Finding {
    static SAMPLE: LazyLock<Finding> = LazyLock::new(|| {
        Memory::open(sample_home()).unwrap().findings().list(None).unwrap().remove(0)
    });
    SAMPLE.clone()
}

fn iteration(id: impl ToString) -> Iteration {
    let log =
        include_str!("../../../tests/fixtures/memory/home/data/test_history/toy/history.jsonl");
    Iteration { id: id.to_string(), ..serde_json::from_str(log.lines().next().unwrap()).unwrap() }
}

fn signature(place: impl ToString) -> Signature {
    Signature { target: "toy".to_owned(), property: "safety".to_owned(), place: place.to_string() }
}

pub fn schedule(grade: Grade, steps: usize) -> Evidence {
    let check = match grade {
        Grade::Confirmed => Check::passed(CheckKind::Reproduces, "in a fresh process"),
        Grade::Suspected => Check::failed(CheckKind::Adapter, "the adapter is not trusted"),
        Grade::Rejected => Check::failed(CheckKind::Ran, "it did not fail"),
    };
    let witness = Witness::Schedule(ScheduleWitness {
        harm: 0,
        invariant: "election_safety".to_owned(),
        violation: "two leaders".to_owned(),
        setup: "three nodes".to_owned(),
        steps: vec!["tick".to_owned(); steps],
        wire: steps.into(),
        svg: format!("<svg><!-- {steps} --></svg>"),
        ..Default::default()
    });
    Evidence { witness, verdict: Verdict::of(vec![check]), ..finding().evidence }
}

fn empty() -> (TempDir, Memory) {
    let home = TempDir::new().unwrap();
    let memory = Memory::open(home.path()).unwrap();
    (home, memory)
}

/// Every file under `folder` but the locks.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().map(|entry| entry.into_path());
    let files = files.filter(|path| path.is_file() && !path.parent().unwrap().ends_with(".locks"));
    files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn edit_json(path: &Path, edit: impl FnOnce(&mut Value)) {
    let mut json = read_json(path);
    edit(&mut json);
    fs::write(path, json.to_string()).unwrap();
}

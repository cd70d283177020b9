//! Runs the simulator, and reads its result.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::export::run_in;
use super::{Home, Run, fixture};

const SEED: &str = "1";
pub const BEACON_PANIC: &str = "beacon.go listen: a restarted node does not expect the first";
pub const REPEATED_READ: &str = "a read request reaches the leader twice";
/// Makes that bug common, so that no test rests on its seed.
pub const FOCUS_ON_REPEATED_READS: &str = "--focus=duplicated reads";

pub fn sim(home: &Home, repo: &str, schedules: u32, flags: &[&str]) -> Run {
    home.run(
        &[
            &[
                "sim",
                "--json",
                "--repo",
                repo,
                "--seed",
                SEED,
                "--schedules",
                &schedules.to_string(),
            ],
            flags,
        ]
        .concat(),
    )
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

/// The finding whose cause is `cause`.
pub fn finding<'a>(result: &'a Value, cause: &str) -> Option<&'a Value> {
    let seen = list(&result["sightings"]).iter().find(|seen| seen["cause"] == cause)?;
    list(&result["findings"]).iter().find(|finding| finding["id"] == seen["id"])
}

pub fn id_of(result: &Value, cause: &str) -> String {
    let found = finding(result, cause).unwrap_or_else(|| panic!("no `{cause}` in {result:#}"));
    found["id"].as_str().unwrap().to_owned()
}

pub fn diagrams(home: &Home) -> BTreeSet<String> {
    let files = home.files("bug_reports").into_iter();
    files
        .filter(|file| file.extension().is_some_and(|it| it == "svg"))
        .map(|file| home.read(file))
        .collect()
}

pub fn with_adapter(home: &Home, name: &str, keys: &str, adapter: &str) {
    home.write(
        "config/protocols.yaml",
        format!("protocols:\n  {name}: {{{keys} adapter: {adapter}}}\n"),
    );
}

/// A home whose target `beacon` is the threaded fixture.
pub fn beacon_home() -> Home {
    let (home, library) = (Home::new(), fixture("adapters/threaded-library"));
    let adapter = format!("{{path: {:?}, trusted: true}}", fixture("adapters/threaded"));
    with_adapter(
        &home,
        "beacon",
        &format!("path: {library:?}, type: cft, language: go,"),
        &adapter,
    );
    home
}

/// The id of the failure that a line of a running search's log announces.
pub fn announced_id(line: &str) -> Option<&str> {
    line.split_once(": seen ")?.1.split(' ').next()
}

/// Where Go keeps a release of etcd raft, read-only.
pub fn etcd_source(home: &Home, version: &str) -> PathBuf {
    let download = ["mod", "download", "-json", &format!("go.etcd.io/raft/v3@{version}")];
    run_in(home.path(), "go", &download).exits(0).json()["Dir"].as_str().unwrap().into()
}

/// A writable copy of a release of etcd raft, as a git checkout.
pub fn etcd_checkout(home: &Home) -> String {
    let source = &etcd_source(home, "v3.6.0");
    for file in walkdir::WalkDir::new(source).into_iter().flatten() {
        let path = file.path().strip_prefix(source).unwrap().to_str().unwrap();
        if path.starts_with("go.") || path.ends_with(".go") && !path.ends_with("_test.go") {
            home.write(&format!("fork/{path}"), fs::read(file.path()).unwrap());
        }
    }
    let fork = home.path().join("fork");
    let commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm base";
    run_in(&fork, "sh", &["-c", commit]).exits(0);
    fork.display().to_string()
}

/// The source of an adapter for the `go-raft` fixture.
pub fn sound_adapter() -> String {
    std::fs::read_to_string(fixture("adapters/miniraft/main.go")).unwrap()
}

/// Each edit must fit once.
pub fn edited(source: &str, edits: &[[&str; 2]]) -> String {
    edits.iter().fold(source.to_owned(), |source, [old, new]| {
        assert_eq!(source.matches(old).count(), 1, "{old}");
        source.replace(old, new)
    })
}

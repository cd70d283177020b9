//! Runs the simulator, and reads its result.

use std::collections::BTreeSet;

use serde_json::Value;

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

//! The rules of `docs/architecture.md`, checked against the source.

use std::fs;
use std::path::Path;

use regex::Regex;

const LAYERS: [&[&str]; 7] = [
    &["config", "syntax", "domain"],
    &["model", "lab", "memory", "report"],
    &["agent", "tools", "services"],
    &["gate", "sim"],
    &["hunt", "fuzz", "fix", "adapt"],
    &["campaign"],
    &["cli", "mcp", "fleet"],
];
const WORKFLOWS: usize = 4;

/// Each module's name, with the path and the text of each of its files, less their tests.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().flatten();
    let paths = files.map(|file| file.path().strip_prefix(&root).unwrap().display().to_string());
    let sources: Vec<_> = paths
        .filter(|path| path.ends_with(".rs") && !path.contains("tests"))
        .filter(|path| !["lib.rs", "main.rs"].contains(&path.as_str()))
        .map(|path| {
            let text = fs::read_to_string(root.join(&path)).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
            (path.split(['/', '.']).next().unwrap().to_owned(), path, code)
        })
        .collect();
    assert!(!sources.is_empty());
    sources
}

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|modules| modules.contains(&module));
    found.unwrap_or_else(|| panic!("{module} is in no layer"))
}

#[test]
fn imports_point_down_and_workflows_keep_apart() {
    let import = Regex::new(r"\bcrate::(\w+|\{[^;]*)").unwrap();
    let module = Regex::new(&format!(r"\b({})\b", LAYERS.concat().join("|"))).unwrap();
    let mut wrong = Vec::new();
    for (own, path, code) in sources() {
        for used in import.find_iter(&code).flat_map(|found| module.find_iter(found.as_str())) {
            let (ours, theirs) = (layer(&own), layer(used.as_str()));
            if theirs > ours || (ours == WORKFLOWS && theirs == WORKFLOWS && used.as_str() != own) {
                wrong.push(format!("{path} uses {}", used.as_str()));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_part_of_the_lab_imports_only_those_before_it() {
    let order = "Lab blocking file_tree scratch cache process sandbox host target workspace checkout \
                 toolchain prepare testing container fuzz";
    let rank = |part: &str| order.split(' ').position(|each| each == part);
    let import = Regex::new(r"\bcrate::lab::(\w*)").unwrap();
    for (_, path, code) in sources().into_iter().filter(|(module, ..)| module == "lab") {
        let own = rank(path.split(['/', '.']).nth(1).unwrap());
        for (_, [used]) in import.captures_iter(&code).map(|found| found.extract()) {
            assert!(rank(used).is_some() && rank(used) <= own, "{path} uses lab::{used}");
        }
    }
}

#[test]
fn each_part_of_the_simulator_imports_only_those_before_it() {
    let order = "adapter describe check explain family judge search evidence announcer \
                 exploration replay regression library_lines unreached conformance";
    let rank = |part: &str| order.split(' ').position(|each| each == part);
    let import = Regex::new(r"\bcrate::sim::(\w*)").unwrap();
    let parts =
        sources().into_iter().filter(|(module, path, _)| module == "sim" && path != "sim/mod.rs");
    for (_, path, code) in parts {
        let part = path.split(['/', '.']).nth(1).unwrap();
        let is_top = path.ends_with("/mod.rs") && path.matches('/').count() == 2
            || path == format!("sim/{part}.rs");
        let code = if is_top { code.replace("super::", "crate::sim::") } else { code };
        for (_, [used]) in import.captures_iter(&code).map(|found| found.extract()) {
            // Schedules and manifests, which have no rank, lie under all the rest.
            assert!(rank(used) <= rank(part), "{path} uses sim::{used}");
        }
    }
}

#[test]
fn each_kind_of_side_effect_has_one_owner() {
    for (sign, owner) in [(r"process::(\{[^}]*)?Command\b", "lab"), ("reqwest::", "model")] {
        let sign = Regex::new(sign).unwrap();
        let users: Vec<_> =
            sources().into_iter().filter(|(.., code)| sign.is_match(code)).collect();
        let strays: Vec<_> =
            users.iter().filter(|(module, ..)| module != owner).map(|s| &s.1).collect();
        assert!(!users.is_empty() && strays.is_empty(), "{sign} outside {owner}: {strays:?}");
    }
}

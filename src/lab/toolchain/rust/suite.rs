//! A Cargo project's own tests, each named `package::binary::path::to::test`.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::{INSTRUMENT, cargo, cargo_test, instrumented};
use crate::lab::file_tree::{nearest_with, write_script};
use crate::lab::target::Target;
use crate::lab::toolchain::suite::{self, Suite, SuiteStatus};
use crate::lab::workspace::Workspace;

#[derive(Deserialize, Default)]
#[serde(default)]
struct Event {
    event: String,
    name: String,
    stdout: String,
}

pub async fn run(workspace: &Workspace, paths: &[String]) -> Result<Suite> {
    let target = workspace.target();
    write_script(&workspace.out().join("agora-suite"), include_str!("suite.sh"))?;
    let whole = [target.workdir().to_owned()];
    let paths = if paths.is_empty() { &whole } else { paths };
    let runs: BTreeSet<_> = paths.iter().map(|path| selection(target, path)).collect();
    let mut suite = Suite { built: true, ..Suite::default() };
    for (package, selector) in runs {
        let mut job = cargo_test(target).args(["--no-fail-fast"]).args(selector).folder(&package);
        job = job.env(&cargo::runner_variable(target), "agora-suite");
        if target.cache_dir().join(INSTRUMENT).exists() {
            job = instrumented(workspace, job);
        }
        let mut binary = None;
        let (_, output) = suite::stream(workspace, job, |line| {
            if let Some(name) = line.strip_prefix("AGORA_BINARY ") {
                binary = Some(name.trim().to_owned());
                return String::new();
            }
            record(&mut suite, binary.as_deref().unwrap_or_default(), line)
        })
        .await?;
        // Cargo starts no binary until it has built them all.
        suite.built &= binary.is_some();
        suite.output += &output;
    }
    Ok(suite)
}

/// The package that holds `path`, and the arguments that choose its tests there.
fn selection(target: &Target, path: &str) -> (String, Vec<String>) {
    let project = target.project_dir();
    let file = project.join(path);
    let package = nearest_with(&project, &file, "Cargo.toml").unwrap_or_else(|| project.clone());
    let inside = file.strip_prefix(&package).unwrap_or(Path::new(""));
    let parts: Vec<&str> = inside.iter().filter_map(|part| part.to_str()).collect();
    let selector = match parts[..] {
        ["tests", name] if name.ends_with(".rs") => vec!["--test", name.trim_end_matches(".rs")],
        ["src", .., name] if name.ends_with("_tests.rs") => {
            vec!["--lib", name.trim_end_matches(".rs")]
        }
        ["src", ..] if package.join("src/lib.rs").is_file() => vec!["--lib"],
        _ => vec!["--tests"],
    };
    let folder = package.strip_prefix(&project).unwrap_or(Path::new("")).display().to_string();
    (folder, selector.into_iter().map(str::to_owned).collect())
}

fn record(suite: &mut Suite, binary: &str, line: &str) -> String {
    let (said, event) = line.split_at(line.find(r#"{ "type": ""#).unwrap_or(0));
    let Ok(event) = serde_json::from_str::<Event>(event) else { return line.to_owned() };
    let status = match event.event.as_str() {
        _ if event.name.is_empty() => return said.to_owned(),
        "ok" => SuiteStatus::Passed,
        "ignored" => SuiteStatus::Skipped,
        _ => SuiteStatus::Failed,
    };
    suite.tests.insert(format!("{binary}::{}", event.name), status);
    match event.event.as_str() {
        "failed" => format!("{said}test {} failed\n{}\n", event.name, event.stdout),
        _ => said.to_owned(),
    }
}

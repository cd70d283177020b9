//! A Go project's own tests, each named `import/path::TestName`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Deserialize;

use super::layout::GoLayout;
use crate::domain::Language;
use crate::domain::paths::{folder_of, join};
use crate::lab::process::Job;
use crate::lab::toolchain::suite::{self, Suite, SuiteStatus};
use crate::lab::workspace::Workspace;
use crate::syntax;

#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase", default)]
struct Event {
    action: String,
    package: String,
    test: String,
    output: String,
    failed_build: String,
}

pub async fn run(workspace: &Workspace, paths: &[String]) -> Result<Suite> {
    // The functions to run in each package pattern; `None` for all.
    let mut runs: BTreeMap<String, Option<BTreeSet<String>>> = BTreeMap::new();
    let whole = [workspace.target().workdir().to_owned()];
    for path in if paths.is_empty() { &whole } else { paths } {
        if !path.ends_with(".go") {
            runs.insert(join(path, "..."), None);
            continue;
        }
        let code = workspace.read(path).unwrap_or_default();
        let symbols = syntax::symbols(Language::Go, &String::from_utf8_lossy(&code));
        let names = runs.entry(join(folder_of(path), ".")).or_default().get_or_insert_default();
        let is_test =
            |name: &String| ["Test", "Example", "Fuzz"].iter().any(|p| name.starts_with(p));
        names.extend(symbols.into_iter().map(|symbol| symbol.name).filter(is_test));
    }
    let mut suite = Suite { built: true, ..Suite::default() };
    for (pattern, names) in runs {
        let (folder, pattern) = pattern.rsplit_once('/').unwrap_or(("", &pattern));
        // A file with no test function, such as a Ginkgo spec, runs through its package's.
        let names = names.filter(|names| !names.is_empty());
        let only = names.map(|names| format!("-run=^({})$", Vec::from_iter(names).join("|")));
        let root = workspace.target().project_dir();
        let patterns = match pattern {
            "." => vec![".".to_owned()],
            _ => GoLayout::of(workspace.target()).packages_under(&root, &root.join(folder)),
        };
        let job = Job::new(["go", "test", "-json", "-count=1"]).args(patterns);
        let mut packages = 0;
        let (_, output) = suite::stream(workspace, job.args(only).folder(folder), |line| {
            let Ok(event) = serde_json::from_str::<Event>(line) else { return line.to_owned() };
            packages += usize::from(event.action == "start");
            record(&mut suite, event)
        })
        .await?;
        suite.built &= packages > 0;
        suite.output += &output;
    }
    Ok(suite)
}

fn record(suite: &mut Suite, event: Event) -> String {
    let status = match event.action.as_str() {
        "run" | "fail" => Some(SuiteStatus::Failed),
        "pass" => Some(SuiteStatus::Passed),
        "skip" => Some(SuiteStatus::Skipped),
        _ => None,
    };
    if let Some(status) = status.filter(|_| !event.test.is_empty()) {
        suite.tests.insert(format!("{}::{}", event.package, event.test), status);
    }
    suite.built &= event.failed_build.is_empty() && event.action != "build-fail";
    let is_routine = ["=== ", "--- PASS"].iter().any(|s| event.output.trim_start().starts_with(s));
    if is_routine { String::new() } else { event.output }
}

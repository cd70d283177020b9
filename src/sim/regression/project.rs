//! The test of a library that needs the SDK's runtime: the adapter's project, with a test added.

use std::collections::BTreeMap;

use anyhow::Result;

use super::source::{camel_case, comment, go_file, heading, rust_file};
use super::{Case, checks};
use crate::domain::{Invariant, Origin, TestFile};
use crate::lab::{Target, library_name};
use crate::sim::Simulator;
use crate::sim::adapter::build::library_dir;
use crate::sim::schedule::Setup;
use crate::sim::schedule::packed::PackedOp;

pub struct Project {
    /// All but the test.
    pub files: BTreeMap<String, Vec<u8>>,
    pub test: TestFile,
    /// The test's code without its last step, which must pass.
    pub control: String,
    pub command: &'static str,
    /// The same files, already built.
    pub built: Target,
}

pub fn write(case: &Case, simulator: &Simulator) -> Result<Project> {
    let (path, name, command, (code, control)) = if simulator.adapter.is_cargo() {
        let name = case.stem();
        let files = case.with_control(|it| Ok(rust_file(&name, &rust_test(it), "adapter", &[])))?;
        ("tests/schedule.rs", name, "cargo test --release --test schedule", files)
    } else {
        let (name, build) = (case.go_name(), &simulator.adapter.go_build);
        let library = library_name(&simulator.target);
        let file = |it: &Case| {
            go_file(("regression", &name, &go_test(it, build, &library)), "adapter", &[], |code| {
                code
            })
        };
        let files = case.with_control(|it| Ok(file(it)))?;
        ("regression/schedule_test.go", name, "go test -count=1 ./regression", files)
    };
    let (test, built) =
        (TestFile { path: path.to_owned(), name, code }, simulator.workspace.target().clone());
    Ok(Project { files: files(simulator)?, test, control, command, built })
}

/// The manifests are as resolving left them, but name the user's checkout in the place of its copy.
fn files(simulator: &Simulator) -> Result<BTreeMap<String, Vec<u8>>> {
    let (target, mut files) = (&simulator.target, simulator.adapter.program.files.clone());
    files.retain(|path, _| !path.ends_with("_test.go"));
    if let Some(flags) = simulator.adapter.program.env.get("RUSTFLAGS") {
        files
            .entry(".cargo/config.toml".to_owned())
            .or_default()
            .extend(cargo_config(flags).bytes());
    }
    let quoted = |path: &std::path::Path| serde_json::json!(path).to_string();
    for name in ["go.mod", "go.sum", "Cargo.toml", "Cargo.lock"] {
        let Ok(bytes) = simulator.workspace.read(name) else { continue };
        let mut manifest = String::from_utf8(bytes)?;
        if let Origin::Checkout { path, .. } = &target.revision().origin {
            let (copy, own) = (
                library_dir(target),
                quoted(&path.join(target.workdir()).components().collect::<std::path::PathBuf>()),
            );
            // Go drops the quotes of a path that needs none.
            manifest =
                manifest.replace(&quoted(&copy), &own).replace(&*copy.to_string_lossy(), &own);
        }
        files.insert(name.to_owned(), manifest.into());
    }
    Ok(files)
}

/// Like `RUSTFLAGS`, this table wins over `[build]`, and it can follow an adapter's own settings.
fn cargo_config(flags: &str) -> String {
    format!("\n[target.'cfg(all())']\nrustflags = {flags:?}\n")
}

fn steps(case: &Case, indent: &str, end: &str) -> String {
    let steps = case.steps().map(|(op, sentence)| {
        let PackedOp { kind, node, peer, sort, n } = op.pack();
        format!(
            "{}{indent}r.step({}, {node}, {peer}, {sort}, {n}){end}\n",
            comment(indent, &sentence),
            kind as u8
        )
    });
    steps.collect()
}

/// A control that stops short of the wait for an answer must not ask for one.
fn checks(case: &Case, written: impl Fn(&str) -> String) -> String {
    let mut names = checks::names(case);
    names.retain(|name| !case.is_control || name != "check_requests_end");
    names.iter().map(|name| written(name)).collect::<Vec<String>>().join(", ")
}

fn go_test(case: &Case, build: &[String], library: &str) -> String {
    let Setup { nodes, voters, learners, faulty, options, seed } = case.schedule.setup;
    let must_survive = matches!(case.invariant, Invariant::NoPanic | Invariant::NoEndlessLoop);
    format!(
        "{}func {}(t *testing.T) {{\n\
         \tr := &run{{nodes: {nodes}, voters: {voters:#b}, learners: {learners:#b}, liars: {faulty:#b}, options: {options:#x}, seed: {seed}}}\n\
         \tr.build, r.library, r.mustSurvive = []string{{{}}}, {library:?}, {must_survive}\n\
         \tr.t, r.checks = t, []func(event) string{{{}}}\n\n{}\tr.finish()\n}}\n",
        heading(case),
        case.go_name(),
        build.iter().map(|word| format!("{word:?}")).collect::<Vec<String>>().join(", "),
        checks(case, |name| format!("r.{}", camel_case(name))),
        steps(case, "\t", "")
    )
}

fn rust_test(case: &Case) -> String {
    let Setup { nodes, voters, learners, options, seed, .. } = case.schedule.setup;
    let by_number = |names: &BTreeMap<u8, String>| -> Vec<String> {
        let last = names.keys().last().copied().unwrap_or(0);
        (0..=last).map(|number| names.get(&number).cloned().unwrap_or_default()).collect()
    };
    format!(
        "{}#[test]\nfn {}() {{\n    \
         let mut r = Run {{ cluster: [{nodes}, {voters:#b}, {learners:#b}], options: {options:#x}, seed: {seed}, ..Run::default() }};\n    \
         (r.states, r.messages, r.lease_ticks) = (&{:?}, &{:?}, {});\n    \
         r.history.checks = vec![{}];\n\n{}    r.finish();\n}}\n",
        heading(case),
        case.stem(),
        by_number(&case.manifest.states),
        by_number(&case.manifest.messages),
        case.manifest.lease_ticks,
        checks(case, |name| format!("History::{name}")),
        steps(case, "    ", ";")
    )
}

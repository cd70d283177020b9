//! Rust: libFuzzer through `libfuzzer-sys`, on the stable compiler, as `cargo fuzz` lays it out.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use toml::{Table, Value};

use super::crash::{CrashClass, CrashReport};
use super::{FuzzEngine, Harness, InputLimits, Purpose, clang, libfuzzer};
use crate::domain::paths::join;
use crate::domain::{Coverage, Failure, Language};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::host::{self, Host, cargo_files};
use crate::lab::prepare::Program;
use crate::lab::process::Job;
use crate::lab::target::{Install, Target};
use crate::lab::toolchain::{self, rust};
use crate::lab::workspace::Workspace;

/// Where `libfuzzer-sys` takes a built libFuzzer from, instead of compiling its own.
const RUNTIME: &str = "CUSTOM_LIBFUZZER_PATH";
const PRINT_STACK: &str = include_str!("print-stack.rs.in");
const PLACEHOLDER: &str = "fuzz/placeholder.rs";

pub struct Rust;

/// The folder and the manifest of the crate that holds `folder`.
fn crate_of(target: &Target, folder: &str) -> Result<(String, Table)> {
    let folders = Path::new(folder).ancestors().filter_map(Path::to_str);
    let found = folders.filter(|folder| super::is_library_path(folder)).find_map(|folder| {
        let manifest = cargo_files::manifest(&target.source_dir().join(folder))?;
        manifest.contains_key("package").then(|| (folder.to_owned(), manifest))
    });
    found.ok_or_else(|| Failure::usage(format!("{folder:?} lies in no crate of {}", target.name())))
}

/// The crate under test, and its dependencies, in whose types its API speaks.
fn dependencies(target: &Target, folder: &str) -> Result<Table> {
    let table = |manifest: &Table| manifest.get("dependencies")?.as_table().cloned();
    if target.is_package() {
        return Ok(cargo_files::manifest(&target.project_dir())
            .as_ref()
            .and_then(table)
            .unwrap_or_default());
    }
    let (folder, manifest) = crate_of(target, folder)?;
    let dir = target.source_dir().join(folder);
    let at = |path: &Path| Value::from(path.to_string_lossy().as_ref());
    let mut all = table(&manifest).unwrap_or_default();
    all.retain(|_, entry| ["optional", "workspace"].iter().all(|key| entry.get(key).is_none()));
    for path in all.iter_mut().filter_map(|(_, entry)| entry.get_mut("path")) {
        *path = at(&dir.join(path.as_str().unwrap_or_default()));
    }

    let flags = target.protocol().build.build_flags.join(" ");
    let features = flags.split("--features").skip(1).flat_map(|rest| {
        rest.split("--").next().unwrap_or_default().split([' ', ',', '=']).filter(|f| !f.is_empty())
    });
    let own = Table::from_iter([
        ("path".to_owned(), at(&dir)),
        ("default-features".to_owned(), (!flags.contains("--no-default-features")).into()),
        ("features".to_owned(), features.collect::<Vec<&str>>().into()),
    ]);
    let name = manifest["package"].get("name").and_then(Value::as_str).unwrap_or_default();
    all.insert(name.to_owned(), own.into());
    Ok(all)
}

fn build_command(target: &Target, purposes: &str) -> Vec<String> {
    let own = target.protocol().build.build_flags.iter().filter(|_| target.is_package());
    let command = ["sh", "-c", include_str!("cargo-build.sh"), purposes].map(str::to_owned);
    command.into_iter().chain(own.cloned()).collect()
}

#[async_trait]
impl FuzzEngine for Rust {
    async fn install(&self, host: &Host) -> Result<Install> {
        let compiler = toolchain::of(Language::Rust).install(host).await?.version;
        host::require(
            "c++",
            "Fuzzing Rust needs a C++ compiler for libFuzzer (`apt install g++`)",
        )?;
        let runtime = clang::runtime(host).await;
        Ok(Install {
            version: format!("libFuzzer ({compiler})"),
            env: runtime.iter().map(|at| (RUNTIME.to_owned(), at.display().to_string())).collect(),
            readable: runtime.into_iter().collect(),
            bin: Vec::new(),
        })
    }

    async fn warm(&self, lab: &Lab, target: &Target, folder: &str) -> Result<Target> {
        let mut manifest: Table = include_str!("manifest.toml").parse()?;
        if let Some(Value::Table(ours)) = manifest.get_mut("dependencies") {
            let theirs = dependencies(target, folder)?;
            *ours = theirs.into_iter().chain(ours.clone()).collect();
        }
        let placeholder = "#![no_main]\nlibfuzzer_sys::fuzz_target!(|_data: &[u8]| {});\n";
        let mut program = Program {
            name: "fuzzer".to_owned(),
            fetch: vec![["cargo", "metadata", "--format-version=1"].map(str::to_owned).into()],
            build: build_command(target, "search coverage"),
            env: target.install.env.clone(),
            ..Program::default()
        };
        program.fetch[0].push("--filter-platform=host-tuple".to_owned());
        program.files.insert("Cargo.toml".to_owned(), manifest.to_string().into());
        program.files.insert(PLACEHOLDER.to_owned(), placeholder.into());
        let project = target.project_dir();
        let start = project.join(if target.is_package() { "" } else { folder });
        let folders = start.ancestors().take_while(|dir| dir.starts_with(&project));
        if let Some(lock) = folders.filter_map(|d| std::fs::read(d.join("Cargo.lock")).ok()).last()
        {
            program.files.insert("Cargo.lock".to_owned(), lock);
        }
        lab.build_program(target, program).await
    }

    fn harness(&self, target: &Target, folder: &str, name: &str, draft: Harness) -> Harness {
        let home = crate_of(target, folder).map(|(folder, _)| folder).unwrap_or_default();
        let path = join(&home, &format!("fuzz/fuzz_targets/{name}.rs"));
        let header = if draft.code.contains("no_main") { "" } else { "#![no_main]\n" };
        Harness { path, code: format!("{header}{}", draft.code), build_script: None }
    }

    fn build(&self, workspace: &Workspace, harness: &Harness, purpose: Purpose) -> Result<Job> {
        let manifest = String::from_utf8(workspace.read("Cargo.toml")?)?;
        let path = Value::from(harness.path.as_str()).to_string();
        workspace.write("Cargo.toml", manifest.replace(&format!("{PLACEHOLDER:?}"), &path))?;
        workspace.write(&harness.path, [&harness.code, PRINT_STACK].concat())?;
        let purpose = if purpose == Purpose::Search { "search" } else { "coverage" };
        let job = Job::new(build_command(workspace.target(), purpose));
        Ok(job.env("AGORA_OUT", workspace.out().to_string_lossy()))
    }

    /// Only here, where the input is known: printing from a signal handler can fail, which in a
    /// search would lose it.
    fn run(&self, _: Purpose, limits: InputLimits) -> Job {
        libfuzzer::run(limits).env("AGORA_PRINT_STACK", "1")
    }

    /// Only a panic and a hang have a stack.
    fn report(&self, workspace: &Workspace, output: &str) -> Option<CrashReport> {
        let folder = workspace.out().join("run");
        let (own_output, stopped) = output.rsplit_once("ERROR: libFuzzer").unwrap_or((output, ""));
        let panic = own_output.rsplit_once(" panicked at ").and_then(|(_, panic)| {
            let (message, backtrace) = panic.split_once('\n')?.1.split_once("stack backtrace:")?;
            Some(CrashReport::new(CrashClass::Crash, message, rust::frames(backtrace, &folder)))
        });
        let exhausted = output.contains("memory allocation of ");
        let exhausted =
            exhausted.then(|| CrashReport::new(CrashClass::OutOfMemory, "", Vec::new()));
        panic.or(exhausted).or_else(|| {
            let mut report = libfuzzer::report(output)?;
            if report.class == CrashClass::Timeout {
                report.frames = rust::frames(stopped, &folder);
                report.frames.retain(|frame| !frame.function.contains("__sanitizer_"));
            }
            Some(report)
        })
    }

    async fn coverage(&self, workspace: &Workspace) -> Result<Coverage> {
        let workspace = workspace.clone();
        // A profile that the harness has damaged shows nothing.
        Ok(blocking(move || rust::coverage(&workspace)).await.unwrap_or_default())
    }
}

//! A JavaScript project's own tests, through Mocha, Jest or Node's own runner. Each is named
//! `file::title`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::Value;

use super::{Suite, Toolchain, suite_report_parser};
use crate::config::read_text;
use crate::domain::paths::join;
use crate::domain::{Language, Protocol};
use crate::lab::file_tree;
use crate::lab::host::{self, Host};
use crate::lab::process::{Job, env_of};
use crate::lab::target::{Install, Resolved};
use crate::lab::workspace::Workspace;

/// Options of a project's own Mocha command that its tests depend on. Each takes a value.
const MOCHA_OPTIONS: [&str; 7] = ["--require", "-r", "--ui", "-u", "--timeout", "-t", "--config"];

pub struct JavaScript;

fn manifest(dir: &Path) -> Option<Value> {
    serde_json::from_str(&read_text(&dir.join("package.json"), 4 << 20).ok()?).ok()
}

#[async_trait]
impl Toolchain for JavaScript {
    fn identify(&self, dir: &Path) -> Option<String> {
        Some(manifest(dir)?["name"].as_str().unwrap_or_default().to_owned())
    }

    async fn install(&self, host: &Host) -> Result<Install> {
        host::require("node", "Install Node.js 20 or later, with npm")?;
        let ask = Job::new(["node", "-p", r"process.version + '\n' + process.execPath"]);
        let said = host.at(&host.cache).run(ask).await?;
        let (version, program) = said.trim().split_once('\n').context("Node said nothing")?;
        let bin = Path::new(program).parent().map(Path::to_owned).unwrap_or_default();
        Ok(Install {
            version: format!("Node {version}"),
            readable: vec![bin.clone(), bin.with_file_name("lib")],
            bin: vec![bin],
            env: env_of([("NO_COLOR", "1"), ("CI", "true"), ("npm_config_offline", "true")]),
        })
    }

    async fn fetch(&self, host: &Host, _: &Path, _: &Protocol) -> Result<Resolved> {
        let manifest = manifest(host.dir()).unwrap_or_default();
        let lists = ["dependencies", "devDependencies"].map(|key| manifest[key].as_object());
        if lists.iter().flatten().any(|list| !list.is_empty())
            && !host.dir().join("node_modules").exists()
        {
            host::require("npm", "Install npm, or install the checkout's node_modules yourself")?;
            let install =
                ["npm", "install", "--ignore-scripts", "--include=dev", "--legacy-peer-deps"];
            host.run(Job::new(install).args(["--no-audit", "--no-fund"])).await?;
        }
        Ok(Resolved {
            package: self.identify(host.dir()).unwrap_or_default(),
            ..Resolved::default()
        })
    }

    async fn run_suite(&self, workspace: &Workspace, paths: &[String]) -> Result<Suite> {
        let target = workspace.target();
        let project = target.project_dir().join(target.workdir());
        let script = manifest(&project).unwrap_or_default()["scripts"]["test"].take();
        let script = script.as_str().unwrap_or_default();
        let installed = |name: &&str| project.join("node_modules/.bin").join(name).exists();
        let runners = ["mocha", "jest"].into_iter().filter(installed);
        let runner = runners.max_by_key(|name| script.contains(name));
        let runner = runner.filter(|_| !script.contains("node --test")).unwrap_or("node");

        let reporter = workspace.out().join("reporter.cjs").display().to_string();
        fs::write(workspace.out().join("reporters.cjs"), include_str!("reporter.cjs"))?;
        fs::write(&reporter, format!("module.exports = require('./reporters.cjs').{runner};\n"))?;
        let files = files(workspace, paths)?;
        let job = match runner {
            "mocha" => Job::new(["node_modules/.bin/mocha", "--reporter", &reporter])
                .args(mocha_arguments(script, files.is_empty())),
            "jest" => Job::new(["node_modules/.bin/jest", "--runInBand", "--coverage=false"])
                .args([format!("--reporters={reporter}"), "--forceExit".to_owned()])
                .args((!files.is_empty()).then_some("--runTestsByPath")),
            _ => Job::new(["node", "--test", &format!("--test-reporter={reporter}")]),
        };
        suite_report_parser::run(
            workspace,
            job.args(&target.protocol().build.build_flags).args(files),
        )
        .await
    }
}

/// The scripts at and under `paths`: runners disagree about folders.
fn files(workspace: &Workspace, paths: &[String]) -> Result<Vec<String>> {
    let mut files: Vec<String> = Vec::new();
    for path in paths.iter().filter(|path| !path.is_empty()) {
        let folder = workspace.target().project_dir().join(path);
        if !folder.is_dir() {
            files.push(path.clone());
            continue;
        }
        let skip = |entry: &walkdir::DirEntry| {
            ["node_modules", "fixtures"].iter().any(|name| entry.file_name() == *name)
        };
        let inside: Vec<PathBuf> = file_tree::list(&folder, skip)?;
        let inside = inside.iter().map(|file| join(path, &file.to_string_lossy()));
        files.extend(inside.filter(|file| Language::of_path(file) == Some(Language::JavaScript)));
    }
    Ok(files.iter().map(|file| workspace.root().join(file).display().to_string()).collect())
}

/// What the project's own command passes to Mocha; with `whole`, its choice of files too.
fn mocha_arguments(script: &str, whole: bool) -> Vec<String> {
    let words = shlex::split(script).unwrap_or_default().into_iter();
    let words = words.skip_while(|word| !word.ends_with("mocha")).skip(1);
    let mut words = words.take_while(|word| !matches!(word.as_str(), "&&" | "||" | ";" | "|"));
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let option = word.split('=').next().unwrap_or_default();
        let chooses_files = word.starts_with(['t', '.']) || word.contains(['/', '*']);
        if MOCHA_OPTIONS.contains(&option) {
            let value = if option == word { words.next() } else { None };
            kept.extend([word].into_iter().chain(value));
        } else if matches!(option, "--reporter" | "-R") && option == word {
            words.next();
        } else if matches!(option, "--exit" | "--recursive")
            || (whole && chooses_files && !word.starts_with('-'))
        {
            kept.push(word);
        }
    }
    kept
}

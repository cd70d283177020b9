//! Builds fuzz targets and runs them, through each language's own engine.

mod binary;
mod clang;
mod crash;
mod go;
mod libfuzzer;
mod resuming_search;
mod rust;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::domain::{Coverage, Failure, Language, paths};
use crate::lab::Lab;
use crate::lab::host::Host;
use crate::lab::process::{Finished, Job, ProcessExit};
use crate::lab::target::{Install, Target};
use crate::lab::workspace::Workspace;
use crate::syntax;
pub use binary::Binary;
pub use clang::regression_script;
use crash::CrashReport;
pub use crash::{Crash, CrashClass};
pub use resuming_search::ResumingSearch;

/// Inputs in the engine's own file format.
pub type Corpus = BTreeSet<Vec<u8>>;

/// The name of the built fuzz target in a workspace's `out`.
const BINARY: &str = "binary";

/// A fuzz target. `path` is where its file goes, relative to the workspace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Harness {
    pub path: String,
    pub code: String,
    pub build_script: Option<String>,
}

/// Coverage counters would slow the search, so each has a build of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Search,
    Coverage,
}

/// What one input may take.
#[derive(Debug, Clone, Copy)]
struct InputLimits {
    time: Duration,
    memory_mb: u64,
}

/// A job that runs the binary does so in a new folder, with its inputs in `inputs`. The
/// defaults are libFuzzer's.
#[async_trait]
trait FuzzEngine: Send + Sync {
    /// What the engine needs beyond the language's toolchain, or how to install it.
    async fn install(&self, host: &Host) -> Result<Install>;

    /// `target`, with the dependencies of its `folder` compiled for fuzzing.
    async fn warm(&self, lab: &Lab, target: &Target, folder: &str) -> Result<Target>;

    /// Gives submitted code its place beside the target's `folder`, and what else it lacks.
    fn harness(&self, target: &Target, folder: &str, name: &str, draft: Harness) -> Harness;

    /// Writes the harness, and returns the job that leaves `BINARY` in `out`.
    fn build(&self, workspace: &Workspace, harness: &Harness, purpose: Purpose) -> Result<Job>;

    /// What an empty corpus starts from. An engine keeps no input of its own unless one does
    /// better than its first, and with none there would be nothing to measure.
    fn first_input(&self) -> &'static [u8] {
        b"\n"
    }

    /// Adds to `inputs`, and leaves a failing input in `failures`. The fuzz target's own seeds go
    /// there too, unless `AGORA_SEEDS` is set and empty.
    fn search(&self, time: Duration, limits: InputLimits) -> Job {
        libfuzzer::search(time, limits)
    }

    /// Runs each input once. A coverage build leaves `profile` in `out`.
    fn run(&self, _purpose: Purpose, limits: InputLimits) -> Job {
        libfuzzer::run(limits)
    }

    /// Leaves a smaller form of the one input in `failures`. `None` where a search does so itself.
    fn minimise(&self, limits: InputLimits) -> Option<Job> {
        Some(libfuzzer::minimise(limits))
    }

    /// How many inputs a search ran, by its output.
    fn executions(&self, output: &str) -> Option<u64> {
        libfuzzer::executions(output)
    }

    fn report(&self, _workspace: &Workspace, output: &str) -> Option<CrashReport> {
        libfuzzer::report(output)
    }

    async fn coverage(&self, workspace: &Workspace) -> Result<Coverage>;
}

fn engine(language: Language) -> Result<&'static dyn FuzzEngine> {
    match language {
        Language::Cpp => Ok(&clang::Clang),
        Language::Go => Ok(&go::Go),
        Language::Rust => Ok(&rust::Rust),
        _ => Err(Failure::usage(format!(
            "Agora has no fuzz engine for {language}: it fuzzes C, C++, Go and Rust"
        ))),
    }
}

/// An engine, ready for one folder of one target.
pub struct Fuzzer {
    lab: Lab,
    engine: &'static dyn FuzzEngine,
    target: Target,
    warm: Target,
    folder: String,
}

impl Lab {
    /// The language's fuzz engine in a few words, or how to install it.
    pub async fn fuzz_engine(&self, language: Language) -> Result<String> {
        let install = engine(language)?.install(&self.host()).await?;
        Ok(install.version)
    }

    /// `folder`, relative to the target's source, holds the code to be fuzzed.
    pub async fn fuzzer(&self, target: &Target, folder: &str) -> Result<Fuzzer> {
        let engine = engine(target.language())?;
        let Install { readable, bin, env, .. } = engine.install(&self.host()).await?;
        let mut target = target.clone();
        let install = Arc::make_mut(&mut target.install);
        install.readable.extend(readable);
        install.bin.extend(bin);
        install.env.extend(env);
        let warm = engine.warm(self, &target, folder).await?;
        Ok(Fuzzer { lab: self.clone(), engine, target, warm, folder: folder.to_owned() })
    }
}

impl Fuzzer {
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// A harness of submitted code, in a new file that is named after `name`.
    pub fn harness(&self, name: &str, code: String, build_script: Option<String>) -> Harness {
        let draft = Harness { path: String::new(), code, build_script };
        let mut name = paths::slug(name).replace('-', "_").to_lowercase();
        loop {
            let harness = self.engine.harness(&self.target, &self.folder, &name, draft.clone());
            if self.target.project_dir().join(&harness.path).symlink_metadata().is_err() {
                return harness;
            }
            name += "_new";
        }
    }

    /// Builds `harness` in a fresh workspace. The inner error is for the harness's author.
    pub async fn build(
        &self,
        harness: &Harness,
        purpose: Purpose,
    ) -> Result<Result<Binary, String>> {
        if let Some(reason) = renames_sources(harness) {
            return Ok(Err(reason));
        }
        let workspace = self.lab.workspace(&self.warm).await?;
        let job = match self.engine.build(&workspace, harness, purpose) {
            Ok(job) => job,
            Err(error) if Failure::is_usage(&error) => return Ok(Err(error.to_string())),
            Err(error) => return Err(error),
        };
        let before = workspace.change_times();
        let Finished { exit, output, .. } = workspace.run(job).await?;
        let after = workspace.change_times();

        // The change time moves even if the file is put back as it was.
        let rewritten = before.keys().chain(after.keys()).find(|path| {
            let original = self.warm.project_dir().join(path);
            let is_source = Language::of_path(path).is_some() || path.ends_with(".inc");
            before.get(*path) != after.get(*path)
                && (original.is_dir() || is_source && original.exists())
        });
        Ok(if let Some(path) = rewritten {
            Err(format!(
                "the build changed {path}, which is the target's own source. Compile the sources \
                 where they are, and write generated files to $WORK"
            ))
        } else if exit != ProcessExit::Code(0) || workspace.output_file(BINARY).is_none() {
            Err(format!("{}\nThe build failed ({exit}).", workspace.readable(&output).trim()))
        } else {
            let settings = &self.lab.settings;
            // Half, so that the engine names the input before the sandbox ends the whole run.
            let memory_mb = settings.test_memory_mb.div_ceil(2);
            let limits = InputLimits { time: settings.fuzz.input_timeout, memory_mb };
            Ok(Binary::new(self.engine, workspace, limits))
        })
    }
}

/// Says how `harness` could pass its own code off as the target's, if it could.
fn renames_sources(harness: &Harness) -> Option<String> {
    static RENAMES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"#\s*line\s+\d|#\s*\d+\s+\\?"|/[/*]line \S+:\d|prefix-map|compilation-dir"#)
            .expect("a valid pattern")
    });
    let texts = [harness.code.as_str(), harness.build_script.as_deref().unwrap_or_default()];
    let found = texts.iter().find_map(|text| RENAMES.find(text))?;
    Some(format!("`{}` renames source files in a stack trace: leave it out", found.as_str()))
}

/// Whether a file of a project is the code that it ships: no test, example or fuzz target.
pub fn is_library_path(path: &str) -> bool {
    static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(^|[/_.-])fuzz(ers?|ing)?([/_.-]|$)|(^|/)(examples?|vendor)/")
            .expect("a valid pattern")
    });
    !syntax::is_test_path(path) && !ASIDE.is_match(path)
}

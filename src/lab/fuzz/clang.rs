//! C and C++: libFuzzer with AddressSanitizer, built by a script in OSS-Fuzz's environment.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use async_trait::async_trait;
use regex::Regex;

use super::crash::library_file;
use super::{FuzzEngine, Harness, Purpose};
use crate::domain::{Coverage, Failure, Language, paths};
use crate::lab::Lab;
use crate::lab::file_tree;
use crate::lab::host::{self, Host};
use crate::lab::process::Job;
use crate::lab::target::{Install, Target};
use crate::lab::workspace::Workspace;

const INSTALL: &str = "Fuzzing C and C++ needs clang, its runtime libraries and the LLVM tools \
                       (`apt install clang libclang-rt-dev llvm`)";
/// A tail call would drop the faulting frame.
const FLAGS: &str = "-O1 -gline-tables-only -fno-omit-frame-pointer -fno-optimize-sibling-calls \
                     -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION";

const RUN_BUILD: &str = include_str!("run-build.sh");

pub struct Clang;

/// Those that do not depend on where the build runs.
fn build_variables(
    target: &Target,
    script: &str,
    purpose: Purpose,
) -> [(&'static str, String); 10] {
    let (sanitizer, instruments) = match purpose {
        Purpose::Search => ("address", "-fsanitize=address,fuzzer-no-link"),
        Purpose::Coverage => ("coverage", "-fprofile-instr-generate -fcoverage-mapping"),
    };
    let flags = format!("{FLAGS} {instruments}");
    // clang adds these to every command, also where a script or a Makefile drops `$CFLAGS`.
    let forced: String =
        instruments.split(' ').chain(["-gline-tables-only"]).map(|f| format!(" +{f}")).collect();
    [
        ("CC", "clang".to_owned()),
        ("CXX", "clang++".to_owned()),
        ("CFLAGS", flags.clone()),
        ("CXXFLAGS", flags),
        ("CCC_OVERRIDE_OPTIONS", format!("#{forced}")),
        ("LIB_FUZZING_ENGINE", "-fsanitize=fuzzer".to_owned()),
        ("SANITIZER", sanitizer.to_owned()),
        ("ASAN_OPTIONS", "detect_leaks=0".to_owned()),
        ("SRC_ALIASES", aliases(target).join(" ")),
        ("FUZZ_TARGET_COPIES", other_names(target, script).join(" ")),
    ]
}

/// A script that builds `harness` as a search does, and runs it on the files in the folder `inputs`.
pub fn regression_script(target: &Target, harness: &Harness, inputs: &str) -> Result<String> {
    let script = harness.build_script.as_deref().unwrap_or_default();
    let mut variables = format!("export FUZZ_TARGET=$SRC/{}", shlex::try_quote(&harness.path)?);
    for (name, value) in build_variables(target, script, Purpose::Search) {
        variables += &format!("\nexport {name}={}", shlex::try_quote(&value)?);
    }
    Ok(include_str!("regression.sh")
        .replace("@WORKDIR@", &shlex::try_quote(target.workdir())?)
        .replace("@INPUTS@", &shlex::try_quote(inputs)?)
        .replace("@RUN_BUILD@", RUN_BUILD.trim_end())
        .replace("@VARIABLES@", &variables)
        .replace("@BUILD_SCRIPT@", script.trim_end()))
}

/// clang's own build of libFuzzer, where it has one.
pub async fn runtime(host: &Host) -> Option<PathBuf> {
    let by_arch = format!("libclang_rt.fuzzer-{}.a", std::env::consts::ARCH);
    for name in [by_arch.as_str(), "libclang_rt.fuzzer.a"] {
        let said = host.run(Job::new(["clang", &format!("-print-file-name={name}")])).await.ok()?;
        if Path::new(said.trim()).is_absolute() {
            return Path::new(said.trim()).canonicalize().ok();
        }
    }
    None
}

/// The names under which `$SRC` also holds the project, as it does in OSS-Fuzz.
pub fn aliases(target: &Target) -> Vec<String> {
    let mut names = vec![target.name().to_owned(), target.name().to_lowercase()];
    names.dedup();
    names.retain(|name| target.language() == Language::Cpp && !target.source.join(name).exists());
    names
}

#[async_trait]
impl FuzzEngine for Clang {
    async fn install(&self, host: &Host) -> Result<Install> {
        let clang = host::require("clang", INSTALL)?.canonicalize()?;
        let missing = |what: &str| Failure::environment(format!("clang has no {what}. {INSTALL}"));
        runtime(host).await.ok_or_else(|| missing("libFuzzer"))?;
        let bin = clang.parent().unwrap_or(&clang).to_owned();
        for tool in ["llvm-symbolizer", "llvm-profdata", "llvm-cov"] {
            bin.join(tool).is_file().then_some(()).ok_or_else(|| missing(tool))?;
        }
        let said = host.run(Job::new(["clang", "--version"])).await?;
        let version = said.lines().next().unwrap_or("clang");
        let symbolizer = bin.join("llvm-symbolizer").display().to_string();
        Ok(Install {
            version: format!("libFuzzer with AddressSanitizer ({version})"),
            readable: vec![bin.with_file_name("lib"), bin.clone()],
            bin: vec![bin],
            env: [("ASAN_SYMBOLIZER_PATH".to_owned(), symbolizer)].into(),
        })
    }

    async fn warm(&self, _: &Lab, target: &Target, _: &str) -> Result<Target> {
        Ok(target.clone())
    }

    fn harness(&self, target: &Target, _: &str, name: &str, draft: Harness) -> Harness {
        static CPP: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"std::|#\s*include\s*<(\w+|fuzzer/.*)>").expect("a valid pattern")
        });
        let Harness { code, build_script, .. } = draft;
        let is_cpp =
            CPP.is_match(&code) || code.contains(r#"extern "C""#) && !code.contains("__cplusplus");
        let file = format!("fuzz/{name}_fuzzer.{}", if is_cpp { "cc" } else { "c" });
        let script = build_script.filter(|script| !script.trim().is_empty());
        let script = script.as_deref().unwrap_or(include_str!("default-build.sh"));
        let build_script = Some(script.replace("\r\n", "\n"));
        Harness { path: paths::join(target.workdir(), &file), code, build_script }
    }

    fn build(&self, workspace: &Workspace, harness: &Harness, purpose: Purpose) -> Result<Job> {
        let (root, out) = (workspace.root().display().to_string(), workspace.out());
        let script = harness.build_script.as_deref().unwrap_or_default();
        workspace.write(&harness.path, &harness.code)?;
        fs::write(out.join("build.sh"), script)?;
        let job = Job::new(["bash", "-c", RUN_BUILD])
            .folder(workspace.target().workdir())
            .env("LLVM_PROFILE_FILE", "/dev/null")
            .env("SRC", &root)
            .env("OUT", out.join("OUT").to_string_lossy())
            .env("WORK", out.join("WORK").to_string_lossy())
            .env("FUZZ_TARGET", format!("{root}/{}", harness.path))
            .env("SCRATCH", out.to_string_lossy());
        let variables = build_variables(workspace.target(), script, purpose);
        Ok(variables.into_iter().fold(job, |job, (name, value)| job.env(name, value)))
    }

    /// Each line is a block. Only clang's own tools are sure to read its profile.
    async fn coverage(&self, workspace: &Workspace) -> Result<Coverage> {
        let export = "rm -f lcov && llvm-profdata merge -o merged profile && \
                      llvm-cov export -format=lcov -skip-functions -instr-profile=merged binary >lcov";
        workspace.run(Job::shell(export).folder(&workspace.out().to_string_lossy())).await?;
        let small = |file: &PathBuf| file.metadata().is_ok_and(|found| found.len() < 256 << 20);
        let lcov = workspace.output_file("lcov").filter(small).map(fs::read).transpose()?;
        let (mut coverage, mut file) = (Coverage::default(), None);
        for line in String::from_utf8_lossy(&lcov.unwrap_or_default()).lines() {
            if let Some(path) = line.strip_prefix("SF:") {
                file = library_file(workspace, Path::new(path));
            } else if let Some((line, hits)) =
                line.strip_prefix("DA:").and_then(|l| l.split_once(','))
                && let (Some(file), Ok(line)) = (&file, line.parse())
            {
                coverage.record(file, line, 0, line, hits != "0");
            }
        }
        Ok(coverage)
    }
}

/// What a script that does not use `$FUZZ_TARGET` calls the harness: the source files that it
/// names and the project lacks. Each is a path relative to the project, or under `$SRC` or `$WORK`.
fn other_names(target: &Target, script: &str) -> Vec<String> {
    static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\$SRC/|\$WORK/|\$OUT/)?([\w./-]+\.(?:c|cc|cpp|cxx))$")
            .expect("a valid pattern")
    });
    if script.contains("FUZZ_TARGET") {
        return Vec::new();
    }
    let files = file_tree::list(&target.project_dir(), |_| false);
    let files = files.unwrap_or_default();
    let script = script.replace(['"', '\'', '{', '}'], "");
    let words = script.split(|c: char| c.is_whitespace() || c == ';');
    let absent = words.filter_map(|word| {
        let path = paths::relative_path(SOURCE.captures(word)?.get(2)?.as_str())?;
        let name = Path::new(&path).file_name();
        (!files.iter().any(|file| file.file_name() == name)).then(|| word.to_owned())
    });
    let (likely, others): (Vec<String>, Vec<String>) = absent.partition(|word| {
        let name = word.rsplit('/').next().unwrap_or_default().to_lowercase();
        ["fuzz", "harness", "target", "driver"].iter().any(|hint| name.contains(hint))
    });
    if likely.is_empty() { others } else { likely }
}

//! Compiles one test, links it with the target's objects, and reads its stack and its coverage.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde::Deserialize;

use super::build::{self, ARCHIVE};
use super::null_sanitizer;
use super::units::{CppBuildInfo, SourceKind, Unit, is_source};
use crate::domain::paths::normalise;
use crate::domain::{Coverage, Language, Outcome, TestFile};
use crate::lab::process::Job;
use crate::lab::toolchain::outcome::{cut_short, violation};
use crate::lab::toolchain::runner_protocol::{RunnerReport, RunnerSession, quoted};
use crate::lab::toolchain::stack::Frame;
use crate::lab::toolchain::subtests::ParsedCases;
use crate::lab::toolchain::test_job::STARTED;
use crate::lab::toolchain::{RawRun, RunOptions, Suite, build_info_store, null_origin};
use crate::lab::workspace::Workspace;

/// The linker would take a test's own definition of a function in the place of the target's.
const REFUSE_REDEFINITIONS: &str = r#"
nm -gC --defined-only "$archive" | sed -n 's/^[0-9a-f]* [TDBR] //p' >"$AGORA_OUT/symbols"
if nm -C --defined-only "$AGORA_OUT/test.o" | sed -n 's/^[0-9a-f]* [TDBRWV] //p' | grep -Fxf "$AGORA_OUT/symbols"; then
  echo "error: the test defines these again, which the target already defines"
  exit 1
fi
"#;

/// The build info as it holds in `workspace`, and the script that compiles what was edited there.
fn current(workspace: &Workspace, except: &str) -> Result<(CppBuildInfo, String)> {
    let target = workspace.target();
    let is_code = |file: &String| file != except && Language::of_path(file) == Some(Language::Cpp);
    let edited = workspace.edited().into_iter().filter(is_code);
    let edited: Vec<PathBuf> = edited.map(|file| workspace.root().join(file)).collect();
    let mut info: CppBuildInfo = build_info_store::load(target)?;
    if edited.is_empty() {
        return Ok((info, String::new()));
    }
    let moved = |text: &str| {
        let text = text
            .replace(&*target.project_dir().to_string_lossy(), &workspace.root().to_string_lossy());
        text.replace(&*target.cache_dir().to_string_lossy(), &workspace.cache().to_string_lossy())
    };
    info = serde_json::from_str(&moved(&serde_json::to_string(&info)?))?;
    let is_known =
        |info: &CppBuildInfo, file: &PathBuf| info.units.iter().any(|unit| unit.source == *file);
    for source in edited.iter().filter(|file| is_source(file)) {
        let code = workspace.read(&source.strip_prefix(workspace.root())?.to_string_lossy())?;
        let kind = SourceKind::of(&String::from_utf8_lossy(&code));
        if !is_known(&info, source) && kind != SourceKind::Program {
            let object = workspace.cache().join(format!("objects/{}.o", info.units.len()));
            info.units.push(Unit { object, kind, ..build::unit(source, &info.flags) });
        }
    }
    // Any file may include an edited header.
    let everything = edited.iter().any(|file| !is_source(file));
    let stale = info.units.iter().filter(|unit| everything || edited.contains(&unit.source));
    let script =
        build::in_parallel(workspace, &stale.map(build::compile).collect::<Vec<String>>())?;
    let script = script + &build::archive(&info, workspace.cache());
    Ok((info, script))
}

/// The script that links `objects` into the program `out/test`.
fn link(workspace: &Workspace, info: &CppBuildInfo, objects: &[PathBuf], own_main: bool) -> String {
    let cache = workspace.cache();
    let inputs = [&[cache.join("main.o")], objects].concat();
    let inputs = quoted(inputs.iter().map(|path| path.to_string_lossy()));
    // The first `main` wins, which is the runner's.
    let lenient = if own_main { "-Wl,--allow-multiple-definition" } else { "" };
    format!(
        "g++ -no-pie --coverage -pthread {lenient} -o \"$AGORA_OUT/test\" {inputs} -Wl,--as-needed \
         -Wl,--start-group {} {} -Wl,--end-group\n",
        quoted([cache.join(ARCHIVE).to_string_lossy()]),
        quoted(&info.libraries)
    )
}

/// The script that runs `out/test`. An uncaught exception aborts it where it was thrown.
fn start(filter: &str) -> String {
    format!(
        "rm -rf \"$AGORA_OUT/counts\"\nexport GCOV_PREFIX=\"$AGORA_OUT/counts\"\n\
         export ASAN_OPTIONS=abort_on_error=1:detect_leaks=0\n\
         set +e\n{}launch \"$AGORA_OUT/test\" --gtest_catch_exceptions=0 --gtest_filter={}",
        include_str!("../launch.sh"),
        quoted([filter])
    )
}

pub async fn test(workspace: &Workspace, test: &TestFile, options: RunOptions) -> Result<RawRun> {
    workspace.write(&test.path, &test.code)?;
    let (info, mut script) = current(workspace, &test.path)?;
    let (cache, object) = (workspace.cache(), workspace.out().join("test.o"));
    let mut unit = Unit {
        object: object.clone(),
        ..build::unit(&workspace.root().join(&test.path), &info.flags)
    };
    unit.flags.insert(0, format!("-include{}", cache.join("googletest.h").display()));
    let mut objects = vec![object];
    if options.trace_nulls {
        unit = null_sanitizer::with_null_checks(workspace, &unit, test.code.as_bytes(), "test")?;
        script += &null_sanitizer::helpers(workspace, &info)?;
        objects.push(workspace.out().join(ARCHIVE));
    }
    script += &format!(
        "{}\narchive={}",
        build::compile(&unit),
        quoted([cache.join(ARCHIVE).to_string_lossy()])
    );
    script += REFUSE_REDEFINITIONS;
    script += &link(workspace, &info, &objects, false);
    script += &start(&filter(&test.name));

    let session = RunnerSession::new(workspace)?;
    let finished = session.run(test, &script, options).await?;
    let parsed = match cut_short(workspace, &finished.exit) {
        Some(outcome) => ParsedCases::whole(outcome),
        None if finished.output.contains("instance of 'std::bad_alloc'") => {
            ParsedCases::whole(Outcome::Killed { reason: "it ran out of memory".to_owned() })
        }
        None => {
            let report = session.report();
            let crash = crash(workspace, &report, &finished.output, options).await?;
            report.read(crash.into_iter().collect())
        }
    };
    // A crash writes no counters.
    let wanted = options.coverage && parsed.finished && !options.trace_nulls;
    let coverage = if wanted {
        coverage(workspace).await.inspect_err(|e| tracing::warn!("no coverage: {e:#}")).ok()
    } else {
        None
    };
    let output = finished.output;
    Ok(RawRun { coverage, ..parsed.into_run(Language::Cpp, test, &output, output.clone()) })
}

/// Selects `name`, with each of its values or types if it has some.
fn filter(name: &str) -> String {
    match name.split_once('.') {
        Some((suite, test)) => {
            format!("{name}:{name}/*:*/{name}/*:{suite}/*.{test}:*/{suite}/*.{test}")
        }
        None => format!("*.{name}:*.{name}/*"),
    }
}

async fn crash(
    workspace: &Workspace,
    report: &RunnerReport,
    output: &str,
    options: RunOptions,
) -> Result<Option<Outcome>> {
    static SAID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"Assertion .* failed|after throwing .*(?:\n +what\(\):.*)?|\w+Sanitizer: [\w-]+",
        )
        .expect("a valid pattern")
    });
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?: \(inlined by\) )?([^(\n]*).* at (/.+?):(\d+)")
            .expect("a valid pattern")
    });
    let Some((signal, addresses)) = report.crashes().into_iter().next() else { return Ok(None) };
    let program = workspace.out().join("test").display().to_string();
    let job = Job::new(["addr2line", "-Cfip", "-e", &program, "0"]).args(addresses);
    let stack = workspace.run(job).await?.output;
    let frames =
        FRAME.captures_iter(&stack).map(|found| found.extract().1).map(|[function, file, line]| {
            Frame {
                function: function.to_owned(),
                file: normalise(Path::new(file)),
                line: line.parse().unwrap_or_default(),
            }
        });
    let said = SAID.find_iter(output).last().filter(|_| signal.starts_with("Abort"));
    let message = match said {
        Some(said) => said.as_str(),
        None if options.trace_nulls && signal == null_sanitizer::SIGNAL => "Segmentation fault",
        None => signal,
    };
    let frames: Vec<Frame> = frames.collect();
    Ok(violation(message).or_else(|| Some(null_origin::crash(workspace, message, &frames, &[]))))
}

#[derive(Deserialize)]
struct Counts {
    #[serde(default)]
    current_working_directory: PathBuf,
    files: Vec<FileCounts>,
}

#[derive(Deserialize)]
struct FileCounts {
    file: PathBuf,
    lines: Vec<Count>,
}

/// Of a line, or of one of its branches.
#[derive(Deserialize)]
struct Count {
    count: u64,
    #[serde(default)]
    line_number: u32,
    #[serde(default)]
    branches: Vec<Count>,
}

async fn coverage(workspace: &Workspace) -> Result<Coverage> {
    let (target, project) = (workspace.target(), workspace.target().project_dir());
    let job = Job::shell(include_str!("coverage.sh")).args(["sh", &project.to_string_lossy()]);
    workspace
        .build(job.env("AGORA_OUT", workspace.out().to_string_lossy()), "gcov's report")
        .await?;
    let file = fs::File::open(workspace.output_file("coverage").context("gcov wrote no report")?)?;
    let mut coverage = Coverage::default();
    for line in BufReader::new(file.take(256 << 20)).lines() {
        let counts: Counts = serde_json::from_str(&line?)?;
        for FileCounts { file, lines } in counts.files {
            let mut places = [&counts.current_working_directory, &project].into_iter();
            let file = places
                .find_map(|dir| target.source_file(&normalise(&dir.join(&file)), workspace.root()));
            let Some(file) = file.filter(|file| !file.contains("gtest") && !file.contains("gmock"))
            else {
                continue;
            };
            for Count { count, line_number, branches } in lines {
                coverage.record(&file, line_number, 0, line_number, count > 0);
                for (column, _) in (1..).zip(branches).filter(|(_, branch)| branch.count > 0) {
                    coverage.record(&file, line_number, column, line_number, true);
                }
            }
        }
    }
    Ok(coverage)
}

/// Each file of tests becomes a program, and each test is named `Suite.Name`.
pub async fn suite(workspace: &Workspace, paths: &[String]) -> Result<Suite> {
    let (info, script) = current(workspace, "")?;
    let compiled = workspace.run(Job::shell(&script)).await?;
    let mut suite =
        Suite { built: compiled.succeeded(), output: compiled.output, ..Suite::default() };
    let roots = [workspace.root().to_owned(), workspace.target().project_dir()];
    for unit in info.units.iter().filter(|unit| unit.kind == SourceKind::Tests) {
        let Some(file) = roots.iter().find_map(|root| unit.source.strip_prefix(root).ok()) else {
            continue;
        };
        if !suite.built || !(paths.is_empty() || paths.iter().any(|path| file.starts_with(path))) {
            continue;
        }
        let session = RunnerSession::new(workspace)?;
        let script = format!(
            "set -e\n{}{}",
            link(workspace, &info, std::slice::from_ref(&unit.object), true),
            start("*")
        );
        let job = Job::shell(&script).folder(&file.with_file_name("").to_string_lossy());
        suite.output += &workspace.run(session.job(job)).await?.output;
        suite.built = workspace.output_file(STARTED).is_some();
        session.report().add_to(&mut suite);
    }
    Ok(suite)
}

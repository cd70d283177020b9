//! Compiles and runs tests with `javac` and the JUnit Platform, and reads JaCoCo's coverage.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::modules::{self, JavaBuildInfo, QUICK, WorkspaceBuild, javac};
use crate::config::decode_text_lossy;
use crate::domain::{Coverage, Language, Outcome, TestFile, paths};
use crate::lab::process::Job;
use crate::lab::toolchain::outcome::{cut_short, failed};
use crate::lab::toolchain::runner_protocol::{RunnerSession, quoted};
use crate::lab::toolchain::stack::Frame;
use crate::lab::toolchain::subtests::ParsedCases;
use crate::lab::toolchain::{BASELINE, RawRun, RunOptions, Suite, build_info_store, null_origin};
use crate::lab::workspace::Workspace;

pub const RUNNER: &str = include_str!("AgoraRunner.java");

/// Hands the `-Dname=value` words of a catalog's own command on to the test.
const KEEP_PROPERTIES: &str =
    r#"for word; do shift; case $word in -D*) set -- "$@" "$word" ;; esac; done"#;

fn build<'a>(
    info: &'a JavaBuildInfo,
    workspace: &'a Workspace,
    except: &str,
) -> WorkspaceBuild<'a> {
    let edited =
        workspace.edited().into_iter().filter(|file| file.ends_with(".java") && file != except);
    WorkspaceBuild { info, workspace, edited: edited.map(PathBuf::from).collect() }
}

fn strict(script: &str) -> Job {
    Job::shell(&format!("set -e\n{script}"))
}

pub async fn warm(workspace: &Workspace) -> Result<()> {
    let info: JavaBuildInfo = build_info_store::load(workspace.target())?;
    let runner = workspace.out().join("AgoraRunner.java");
    fs::write(&runner, RUNNER)?;
    let compile = javac(&workspace.cache().join("runner"), &info.junit.to_string_lossy());
    let script = format!("{compile} {}", quoted([runner.to_string_lossy()]));
    workspace.build(strict(&script), "Agora's JUnit runner").await?;
    if info.modules.iter().any(|module| module.classes.is_empty()) {
        let script = WorkspaceBuild { info: &info, workspace, edited: Vec::new() }.compile()?;
        let what = format!("without a build tool (install Gradle, if it uses that), {BASELINE}");
        workspace.build(strict(&script), &what).await?;
    }
    Ok(())
}

/// The script that runs `selected` in the folder of module `number`.
fn java(
    build: &WorkspaceBuild,
    number: usize,
    classpath: &str,
    options: &[String],
    selected: &[String],
) -> String {
    let folder = build.workspace.root().join(&build.info.modules[number].dir);
    let folder = quoted([folder.to_string_lossy()]);
    let options = quoted(QUICK.into_iter().chain(options.iter().map(String::as_str)));
    format!(
        "cd {folder}\n{KEEP_PROPERTIES}\nexec java -ea {options} -Djava.io.tmpdir=\"$TMPDIR\" \
         -Duser.home=\"$HOME\" -Dbasedir={folder} \"$@\" -cp {} AgoraRunner {}",
        quoted([classpath]),
        quoted(selected)
    )
}

pub async fn test(workspace: &Workspace, test: &TestFile, options: RunOptions) -> Result<RawRun> {
    let info: JavaBuildInfo = build_info_store::load(workspace.target())?;
    workspace.write(&test.path, &test.code)?;
    let (build, out, path) =
        (build(&info, workspace, &test.path), workspace.out(), Path::new(&test.path));
    let number = info.module_of(path)?;
    let classpath = build.classpath(number);
    let class = modules::class_name(path, &test.code);
    let selected = super::method(test).map_or(class.clone(), |method| format!("{class}#{method}"));
    let agent = options.coverage.then(|| agent(&info, &out));
    // The test's classes come last, so none of them can stand in for one of the target's.
    let with_test = format!("{classpath}:{}", out.join("classes").display());
    let script = format!(
        "{}{} {}\n{}",
        build.refresh()?,
        javac(&out.join("classes"), &classpath),
        quoted([workspace.root().join(path).to_string_lossy()]),
        java(&build, number, &with_test, agent.as_slice(), &[selected])
    );
    let session = RunnerSession::new(workspace)?;
    let finished = session.run(test, &script, options).await?;
    let parsed =
        cut_short(workspace, &finished.exit).map(ParsedCases::whole).unwrap_or_else(|| {
            let report = session.report();
            let crashes = report.crashes().into_iter();
            let judged =
                crashes.map(|(message, frames)| crash(&info, workspace, test, message, &frames));
            report.read(judged.collect())
        });
    let raw = parsed.into_run(Language::Java, test, &finished.output, finished.output.clone());
    let wanted = options.coverage && raw.outcome.is_result();
    let coverage = if wanted {
        coverage(&build).await.inspect_err(|e| tracing::warn!("no coverage: {e:#}")).ok()
    } else {
        None
    };
    Ok(RawRun { coverage, ..raw })
}

fn crash(
    info: &JavaBuildInfo,
    workspace: &Workspace,
    test: &TestFile,
    message: &str,
    frames: &[&str],
) -> Outcome {
    let own = modules::binary_path(Path::new(&test.path), &test.code);
    let frame = |line: &&str| {
        let [line, function, file] = line.splitn(3, ' ').collect::<Vec<&str>>()[..] else {
            return None;
        };
        let file = match info.files.get(file) {
            Some(file) => workspace.target().source_dir().join(file),
            None if file == own => workspace.root().join(&test.path),
            None => PathBuf::new(),
        };
        Some(Frame { function: function.to_owned(), file, line: line.parse().unwrap_or_default() })
    };
    let frames: Vec<Frame> = frames.iter().filter_map(frame).collect();
    match null_origin::crash(workspace, message, &frames, &[]) {
        Outcome::Panicked { message, .. } if message.starts_with("java.lang.OutOfMemoryError") => {
            Outcome::Killed { reason: "it ran out of memory".to_owned() }
        }
        Outcome::Panicked { message, in_target: false, .. } if message.contains("Assertion") => {
            failed(&message)
        }
        other => other,
    }
}

/// Counts only the target's own packages: instrumenting JUnit's would double the time of a run.
fn agent(info: &JavaBuildInfo, out: &Path) -> String {
    let pattern = |file: &String| match file.split('/').collect::<Vec<&str>>()[..] {
        [first, second, _, ..] => format!("{first}.{second}.*"),
        [first, _] => format!("{first}.*"),
        _ => format!("{}*", file.trim_end_matches(".java")),
    };
    let includes = Vec::from_iter(info.files.keys().map(pattern).collect::<BTreeSet<String>>());
    let (agent, profile) = (info.coverage_agent.display(), out.join("profile"));
    format!(
        "-javaagent:{agent}=append=false,destfile={},includes={}",
        profile.display(),
        includes.join(":")
    )
}

async fn coverage(build: &WorkspaceBuild<'_>) -> Result<Coverage> {
    let WorkspaceBuild { info, workspace, .. } = build;
    let profile = workspace.output_file("profile").context("the run left no profile")?;
    let text = |path: &Path| path.display().to_string();
    let mut job =
        Job::new(["java"]).args(QUICK).args(["-jar", &text(&info.coverage_reader), "report"]);
    job =
        job.args([text(&profile), "--xml".to_owned(), text(&workspace.out().join("coverage.xml"))]);
    let exists = |path: &PathBuf| path.exists() || !build.edited.is_empty();
    for classes in build.classes().into_iter().filter(exists) {
        job = job.args(["--classfiles".to_owned(), text(&classes)]);
    }
    workspace.build(job, "JaCoCo's report").await?;
    let xml = fs::read_to_string(
        workspace.output_file("coverage.xml").context("JaCoCo wrote no report")?,
    )?;
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(&xml, options)?;

    let (target, mut coverage) = (workspace.target(), Coverage::default());
    for source in document.descendants().filter(|node| node.has_tag_name("sourcefile")) {
        let package =
            source.parent().and_then(|package| package.attribute("name")).unwrap_or_default();
        let name = paths::join(package, source.attribute("name").unwrap_or_default());
        let file = info.files.get(&name).map(|file| target.source_dir().join(file));
        let Some(file) = file.and_then(|file| target.source_file(&file, workspace.root())) else {
            continue;
        };
        for line in source.children().filter(|node| node.has_tag_name("line")) {
            let number =
                |name| line.attribute(name).and_then(|n| n.parse::<u32>().ok()).unwrap_or(0);
            coverage.record(&file, number("nr"), 0, number("nr"), number("ci") > 0);
            // Each further branch taken on a line is a block of its own.
            for branch in 2..=number("cb") {
                coverage.record(&file, number("nr"), branch, number("nr"), true);
            }
        }
    }
    Ok(coverage)
}

/// Each test is named `org.example.NodeTest#method`.
pub async fn suite(workspace: &Workspace, paths: &[String]) -> Result<Suite> {
    let info: JavaBuildInfo = build_info_store::load(workspace.target())?;
    let build = build(&info, workspace, "");
    let compiled = workspace.run(strict(&build.refresh()?)).await?;
    let mut suite =
        Suite { built: compiled.succeeded(), output: compiled.output, ..Suite::default() };
    let whole = [workspace.target().workdir().to_owned()];
    let paths = if paths.is_empty() { &whole } else { paths };
    for number in 0..info.modules.len() {
        let class = |file: &PathBuf| {
            let code = workspace.read(file.to_str()?).ok()?;
            Some(modules::class_name(file, &decode_text_lossy(&code)))
                .filter(|c| !c.ends_with("-info"))
        };
        let files = build.files(number, true);
        let chosen = files.iter().filter(|file| paths.iter().any(|path| file.starts_with(path)));
        let classes: Vec<String> = chosen.filter_map(class).collect();
        if suite.built && !classes.is_empty() {
            let session = RunnerSession::new(workspace)?;
            let script = java(&build, number, &build.classpath(number), &[], &classes);
            suite.output += &workspace.run(session.job(strict(&script))).await?.output;
            session.report().add_to(&mut suite);
        }
    }
    Ok(suite)
}

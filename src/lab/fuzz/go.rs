//! Go's native fuzzing, through a compiled test binary.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use regex::Regex;

use super::crash::{CrashClass, CrashReport, STACK_OVERFLOW, library_file};
use super::{BINARY, FuzzEngine, Harness, InputLimits, Purpose};
use crate::domain::paths::{folder_of, join};
use crate::domain::{Coverage, Failure, Language, digest};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::file_tree::{self, CopyMode};
use crate::lab::host::Host;
use crate::lab::process::Job;
use crate::lab::target::{Install, Target};
use crate::lab::testing::placement::default_test_path;
use crate::lab::toolchain::{self, WarmStart, go};
use crate::lab::workspace::Workspace;

const SEEDS_FILE: &str = "agora_seeds_test.go";

pub struct Go;

/// The smallest fuzz target that links `import`.
fn linking(import: &str) -> Harness {
    let code = format!(
        "package warm\nimport (\"testing\"; _ {import:?})\n\
         func Fuzz(f *testing.F) {{ f.Fuzz(func(*testing.T, []byte) {{}}) }}\n"
    );
    Harness { path: "agora_warm/warm_test.go".to_owned(), code, build_script: None }
}

/// Compiles, once for all targets, what every fuzz binary and coverage binary links.
fn standard_library() -> WarmStart {
    let script = r#"mkdir "$TMPDIR/warm" && cd "$TMPDIR/warm" &&
        go mod init warm && printf %s "$0" >warm_test.go &&
        printf 'package warm\nfunc F() {}\n' >warm.go &&
        go test -c -fuzz=. -o binary && go test -c -cover -o binary"#;
    WarmStart::StandardLibrary(Job::shell(script).args([linking("encoding/binary").code]))
}

fn job(limits: InputLimits, then: &str) -> Job {
    // With a data limit Go names the input that exhausts memory; the sandbox could only kill it.
    let limit = format!("ulimit -d {}", limits.memory_mb << 10);
    let setup = "name=$(cat ../name) && mkdir -p testdata/fuzz cache";
    Job::new(["sh", "-c", &format!("{limit} && {setup} && {then}"), "sh"])
}

#[async_trait]
impl FuzzEngine for Go {
    async fn install(&self, host: &Host) -> Result<Install> {
        let version = toolchain::of(Language::Go).install(host).await?.version;
        Ok(Install { version: format!("native fuzzing ({version})"), ..Install::default() })
    }

    async fn warm(&self, lab: &Lab, target: &Target, folder: &str) -> Result<Target> {
        let key = digest([format!("{:?} {folder}", target.dir)]);
        let mut entry = lab.cache.entry(&format!("{}-fuzzer", target.name()), &key).await?;
        let mut warm = Target { dir: entry.dir().to_owned(), ..target.clone() };
        if entry.reuse(|(): &()| true)?.is_none() {
            tracing::info!("{}: building the fuzzer (once)", target.name());
            let (from, to) = (target.project_dir(), warm.project_dir());
            blocking(move || file_tree::copy_all(&from, &to, CopyMode::KeepTimes)).await?;
            lab.start_from(&warm, standard_library(), None).await?;

            let inside = folder.strip_prefix(target.workdir()).unwrap_or(folder).trim_matches('/');
            let mut harness = linking(join(target.package_name(), inside).trim_end_matches('/'));
            harness.path = join(target.workdir(), &harness.path);
            let workspace = lab.pristine_workspace(&warm)?;
            // A package that cannot be imported only leaves the cache cold.
            for purpose in [Purpose::Search, Purpose::Coverage] {
                workspace.run(self.build(&workspace, &harness, purpose)?).await?;
            }
            file_tree::remove(&warm.project_dir().join(folder_of(&harness.path)));
            entry.finish(&())?;
        }
        warm.entries.push(Arc::new(entry));
        Ok(warm)
    }

    fn harness(&self, target: &Target, folder: &str, name: &str, draft: Harness) -> Harness {
        let file = format!("{name}_fuzz_test.go");
        let package = go::package_clause(&draft.code).map(|name| name.trim_end_matches("_test"));
        let files = std::fs::read_dir(target.source_dir().join(folder)).into_iter().flatten();
        let fits =
            files.flatten().filter(|f| f.path().extension() == Some("go".as_ref())).any(|f| {
                std::fs::read_to_string(f.path())
                    .is_ok_and(|code| go::package_clause(&code) == package)
            });
        let path = if fits && !target.is_package() {
            join(folder, &file)
        } else {
            default_test_path(target, &file, &draft.code)
        };
        Harness { path, code: draft.code, build_script: None }
    }

    fn build(&self, workspace: &Workspace, harness: &Harness, purpose: Purpose) -> Result<Job> {
        static FUZZ: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^func (Fuzz\w*)\(\s*(\w+) \*testing\.F\s*\)").expect("a valid pattern")
        });
        let found = FUZZ.captures(&harness.code).zip(go::package_clause(&harness.code));
        let (found, package) = found.ok_or_else(|| {
            Failure::usage("the file needs a package clause and a `func FuzzName(f *testing.F)`")
        })?;
        // Go keeps no input when a seed fails, so the seeds become corpus files instead.
        let adds = Regex::new(&format!(r"([\s{{;]){}\.Add\(", &found[2]))?;
        workspace.write(&harness.path, &*adds.replace_all(&harness.code, "${1}agoraSeed("))?;
        let (folder, out) = (folder_of(&harness.path), workspace.out());
        let seeds = include_str!("seeds.go").replace("package fuzz", &format!("package {package}"));
        workspace.write(&join(folder, SEEDS_FILE), seeds)?;
        file_tree::write(&out, "name", found[1].as_bytes())?;

        // The package's own tests need not build, and their `TestMain` must not run.
        let own = std::fs::read_dir(workspace.target().project_dir().join(folder));
        let own = own.into_iter().flatten().flatten().map(|entry| entry.file_name());
        let own = own.filter_map(|name| Some(join(folder, name.to_str()?)));
        let hidden: std::collections::BTreeMap<String, &str> = own
            .filter(|path| path.ends_with("_test.go") && *path != harness.path)
            .filter(|path| !path.ends_with(SEEDS_FILE))
            .map(|path| (workspace.root().join(path).display().to_string(), ""))
            .collect();
        let overlay = serde_json::json!({ "Replace": hidden }).to_string();
        file_tree::write(&out, "overlay.json", overlay.as_bytes())?;

        let instruments = match purpose {
            Purpose::Search => "-fuzz=.".to_owned(),
            Purpose::Coverage => format!("-coverpkg={}/...", workspace.target().package_name()),
        };
        let files = [("overlay", "overlay.json"), ("o", BINARY)];
        let files = files.map(|(flag, name)| format!("-{flag}={}", out.join(name).display()));
        Ok(Job::new(["go", "test", "-c", &instruments]).args(files).folder(folder))
    }

    fn first_input(&self) -> &'static [u8] {
        b"go test fuzz v1\n[]byte(\"\")\n"
    }

    fn search(&self, time: Duration, limits: InputLimits) -> Job {
        let script = r#"ln -s ../inputs cache/$name && ln -s ../../failures testdata/fuzz/$name &&
            AGORA_SEEDS=${AGORA_SEEDS-inputs} ../binary -test.run="^$name\$" -test.timeout=30s &&
            exec ../binary -test.run=^$ -test.fuzz="^$name\$" -test.fuzzcachedir=cache "$@""#;
        let limit = format!("-test.fuzztime={}ms", time.as_millis().max(1));
        // By time, Go would spend up to a minute on shrinking each new input.
        job(limits, script).args([&limit, "-test.fuzzminimizetime=5000x", "-test.parallel=1"])
    }

    fn run(&self, purpose: Purpose, limits: InputLimits) -> Job {
        let script = r#"ln -s ../../inputs testdata/fuzz/$name &&
            exec ../binary -test.run="^$name\$" "$@""#;
        job(limits, script).args([match purpose {
            Purpose::Search => format!("-test.timeout={}ms", limits.time.as_millis().max(1)),
            Purpose::Coverage => "-test.coverprofile=../profile".to_owned(),
        }])
    }

    fn minimise(&self, _: InputLimits) -> Option<Job> {
        None
    }

    fn executions(&self, output: &str) -> Option<u64> {
        output.rsplit_once(", execs: ")?.1.split(' ').next()?.parse().ok()
    }

    fn report(&self, workspace: &Workspace, output: &str) -> Option<CrashReport> {
        static START: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(?:panic|fatal error): (.*?)(?: \[recovered.*)?$")
                .expect("a valid pattern")
        });
        let start = START.captures_iter(output).last()?;
        let goroutines = output[start.get(0)?.end()..].split("\ngoroutine ").skip(1);
        let mut stacks = goroutines.map(go::frames);
        let (class, kind) = match &start[1] {
            said if said.starts_with("test timed out") => (CrashClass::Timeout, said),
            said if said.contains("out of memory") || said.contains("cannot allocate memory") => {
                (CrashClass::OutOfMemory, said)
            }
            "stack overflow" => (CrashClass::Crash, STACK_OVERFLOW),
            said => (CrashClass::Crash, said),
        };
        // The timer's goroutine raises a timeout, and the stuck one stands among the rest.
        let frames = stacks.find(|frames| {
            class != CrashClass::Timeout
                || frames.iter().any(|frame| library_file(workspace, &frame.file).is_some())
        });
        Some(CrashReport::new(class, kind, frames.unwrap_or_default()))
    }

    async fn coverage(&self, workspace: &Workspace) -> Result<Coverage> {
        Ok(go::coverage(workspace))
    }
}

//! Go projects, through `go test -json`.

mod crash;
mod events;
mod layout;
mod messages;
mod suite;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde::Deserialize;

use super::outcome::cut_short;
use super::subtests::ParsedCases;
use super::test_job::test_job;
use super::test_name::undefined;
use super::{BASELINE, RawRun, RunOptions, Suite, Toolchain, WarmStart};
use crate::domain::paths::{folder_of, join};
use crate::domain::{Coverage, Failure, Language, Protocol, TestFile, paths, text};
use crate::lab::file_tree::{self, nearest_with, write_script};
use crate::lab::host::{self, Host, flags};
use crate::lab::process::{Env, Job, env_of};
use crate::lab::target::{Install, Resolved, Target};
use crate::lab::workspace::Workspace;
pub use crash::frames;
use events::TestLog;
pub(super) use layout::GoLayout;

/// What every test binary links, and what tests commonly import.
const STANDARD_PACKAGES: &str = "testing testing/internal/testdeps internal/coverage/cfile \
    container/heap container/list context crypto/rand crypto/sha256 encoding/binary encoding/gob \
    encoding/json log maps math/rand math/rand/v2 reflect slices sort sync/atomic";

/// For each package, its module's folder and why it could not be loaded.
const LISTED: &str = "{{with .Module}}{{.Dir}}{{end}}{{with .Error}}\nerror: {{.Err}}{{end}}";

pub struct Go;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Module {
    version: String,
    dir: PathBuf,
}

/// A `go` command outside the sandbox, which never switches compilers or joins a workspace.
fn go<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Job {
    Job::new(["go"]).args(arguments).env("GOTOOLCHAIN", "local").env("GOWORK", "off")
}

#[async_trait]
impl Toolchain for Go {
    fn identify(&self, dir: &Path) -> Option<String> {
        layout::module_name(dir).or_else(|| dir.join("go.work").is_file().then(String::new))
    }

    fn enclosing(&self, dir: &Path) -> Option<PathBuf> {
        let module = dir.ancestors().find(|folder| folder.join("go.mod").is_file())?;
        let work = module.ancestors().find(|folder| folder.join("go.work").is_file());
        let work = work.filter(|work| layout::members(work).iter().any(|member| member == module));
        Some(work.unwrap_or(module).to_owned())
    }

    async fn install(&self, host: &Host) -> Result<Install> {
        host::require("go", "Install Go from https://go.dev/dl/")?;
        let cache = &host.cache;
        let said = host.at(cache).run(go(["env", "GOVERSION", "GOROOT", "GOMODCACHE"])).await?;
        let [version, root, modules] = said.lines().collect::<Vec<&str>>()[..] else {
            return Err(Failure::environment(format!("`go env` said {said:?}. Reinstall Go")));
        };
        // Without this file every fresh home folder would start a telemetry process.
        let config = cache.join("go-config");
        if !config.join("go/telemetry/mode").exists() {
            file_tree::write(&config, "go/telemetry/mode", b"off")?;
        }
        let env = env_of([
            ("GOROOT", root),
            ("GOMODCACHE", modules),
            ("GOPROXY", "off"),
            ("GOSUMDB", "off"),
            ("GOTOOLCHAIN", "local"),
            ("GOWORK", "off"),
            ("XDG_CONFIG_HOME", &config.to_string_lossy()),
        ]);
        let bin = vec![Path::new(root).join("bin")];
        let readable = vec![root.into(), modules.into(), config];
        Ok(Install { version: version.to_owned(), readable, bin, env })
    }

    async fn fetch(&self, host: &Host, root: &Path, protocol: &Protocol) -> Result<Resolved> {
        if GoLayout::find(root, host.dir()).is_none() {
            let name = layout::self_import(root).unwrap_or_else(|| protocol.name.clone());
            host.at(root).run(go(["mod", "init", &name])).await?;
            // Without `vendor/modules.txt`, Go refuses a vendor folder in a module.
            file_tree::remove(&root.join("vendor"));
        }
        let layout = GoLayout::find(root, host.dir()).context("`go mod init` made no module")?;
        let mode = match &layout {
            GoLayout::Module(_) if own_flags(protocol).iter().any(|f| f == "-mod=mod") => {
                Some("-mod=mod")
            }
            GoLayout::Module(dir) if root.join(dir).join("vendor").is_dir() => Some("-mod=vendor"),
            GoLayout::Module(_) => Some("-mod=mod"),
            _ => None,
        };
        let list = ["list", "-e", "-test", "-deps", "-f", LISTED];
        let mut job = go(list).args(tags(protocol)).args(mode);
        job.env.extend(layout.env(root));
        let listed = host.run(job.args(layout.packages_under(root, host.dir()))).await?;
        // The build decides whether such a package matters, but it cannot see why one is missing.
        if let Some(error) = listed.lines().find_map(|line| line.strip_prefix("error: ")) {
            tracing::warn!("{}: {}", protocol.name, text::one_line(error, 500));
        }
        let module = nearest_with(root, host.dir(), "go.mod");
        let package = module.and_then(|dir| layout::module_name(&dir)).unwrap_or_default();
        Ok(Resolved { package, published: None, needs: outside(root, &listed) })
    }

    async fn depend_on(&self, host: &Host, name: &str, version: Option<&str>) -> Result<Resolved> {
        let version = match version {
            Some(number) if number.contains('.') && !number.starts_with('v') => {
                format!("v{number}")
            }
            other => other.unwrap_or("latest").to_owned(),
        };
        if !host.dir().join("go.mod").exists() {
            host.run(go(["mod", "init", "scratch"])).await?;
            host.run(go(["get", &format!("{name}@{version}")])).await?;
            require_imports(host, name).await?;
        }
        let everything = format!("{name}/...");
        let list = ["list", "-e", "-mod=mod", "-deps", "-f", "{{with .Module}}{{.Dir}}{{end}}"];
        let listed = host.run(go(list).args([everything])).await?;
        let module = host.run(go(["list", "-m", "-json", name])).await?;
        let module: Module = serde_json::from_str(&module).context("`go list` gave no module")?;
        let published = Some((module.version, module.dir));
        Ok(Resolved { package: name.to_owned(), published, needs: outside(host.dir(), &listed) })
    }

    fn env(&self, workspace: &Workspace) -> Env {
        let cache = workspace.cache().to_string_lossy();
        let mut env = env_of([("GOCACHE", &cache), ("GOFLAGS", &flags(workspace.target(), []))]);
        env.extend(GoLayout::of(workspace.target()).env(workspace.root()));
        env
    }

    fn warm_start(&self) -> WarmStart {
        let job = Job::new(["go", "list", "-e", "-export", "-f", "{{\"\"}}"]);
        WarmStart::StandardLibrary(job.args(STANDARD_PACKAGES.split_whitespace()))
    }

    async fn warm(&self, workspace: &Workspace) -> Result<()> {
        let target = workspace.target();
        let (root, everything) = (target.project_dir(), covered(target));
        let compile =
            || Job::new(["go", "list", "-export", "-f", "{{\"\"}}"]).folder(target.workdir());
        // A module's tools may need more than its library does, so one that fails is no fault.
        let (baseline, scope) = if target.is_package() {
            ("-e", vec![everything.clone()])
        } else {
            ("-test", GoLayout::of(target).packages_under(&root, &root.join(target.workdir())))
        };
        workspace.build(compile().args([baseline]).args(&scope), BASELINE).await?;
        let covered = compile().args(["-e", "-cover", "-coverpkg", &everything]).args(scope);
        workspace.build(covered, "the target with coverage").await
    }

    fn default_test_path(&self, target: &Target, file_name: &str, code: &str) -> String {
        let stem = paths::slug(file_name.split('.').next().unwrap_or_default());
        let name = format!("{}_test.go", stem.trim_end_matches("_test"));
        let package = package_clause(code).map(|name| name.trim_end_matches("_test").to_owned());
        let project = target.project_dir().join(target.workdir());
        let mut files =
            file_tree::list(&project, |entry| entry.file_name() == "vendor").unwrap_or_default();
        files.sort_by_key(|file| file.components().count());
        let beside = files.iter().filter_map(|file| file.to_str()).find(|file| {
            let source = || fs::read_to_string(project.join(file)).unwrap_or_default();
            file.ends_with(".go") && package_clause(&source()) == package.as_deref()
        });
        let apart = match GoLayout::of(target) {
            _ if target.is_package() => "",
            GoLayout::Gopath(dir) if dir == Path::new(target.workdir()) => "src/regression",
            GoLayout::Work(_) if !project.join("go.mod").exists() => {
                let module = files.iter().find(|file| file.ends_with("go.mod"));
                let module = module.and_then(|file| file.to_str()).map_or("", folder_of);
                &join(module, "regression")
            }
            _ => "regression",
        };
        join(target.workdir(), &join(beside.map_or(apart, folder_of), &name))
    }

    fn path_error(&self, path: &str) -> Option<String> {
        let name = path.rsplit('/').next().unwrap_or_default();
        // Go leaves out a file whose name starts with `_`.
        (!name.ends_with("_test.go") || name.starts_with('_'))
            .then(|| format!("{path} is no test file: name it NAME_test.go"))
    }

    fn name_error(&self, test: &TestFile) -> Option<String> {
        undefined(Language::Go, test, "", |name| name == test.name)
    }

    async fn run_suite(&self, workspace: &Workspace, paths: &[String]) -> Result<Suite> {
        suite::run(workspace, paths).await
    }

    async fn run_test(
        &self,
        workspace: &Workspace,
        test: &TestFile,
        options: RunOptions,
    ) -> Result<RawRun> {
        workspace.write(&test.path, &test.code)?;
        let (out, target) = (workspace.out(), workspace.target());
        write_script(
            &out.join("agora-run"),
            concat!(include_str!("../launch.sh"), include_str!("run.sh")),
        )?;
        // Ginkgo's own command only wraps `go test`, and a submitted test is a plain one.
        write_script(&out.join("ginkgo"), "#!/bin/sh\nexec go test .\n")?;
        let mut wanted = vec![
            "-json".to_owned(),
            "-count=1".to_owned(),
            // Found on the PATH, since no quoting here gets every path through.
            "-exec=agora-run".to_owned(),
        ];
        let measured = options.coverage && !options.trace_nulls;
        if options.trace_nulls {
            // Only then does a stack show every call, with the true values of its arguments.
            wanted.extend(imports(target).keys().map(|name| format!("-gcflags={name}/...=-N -l")));
        } else if measured {
            wanted.push(format!("-coverpkg={}", covered(target)));
            wanted.push(format!("-coverprofile={}/profile", out.display()));
        }
        let usual = Job::new(["go", "test", "."]);
        let timeout = workspace.test_timeout();
        let job = test_job(workspace, test, folder_of(&test.path), usual, options)
            .env("GOFLAGS", flags(target, wanted))
            .env("AGORA_GOFLAGS", flags(target, []))
            .env("AGORA_OUT", out.to_string_lossy())
            .env("AGORA_TEST", &test.name)
            .env("AGORA_TIMEOUT", format!("{}ms", timeout.as_millis()))
            // Go's own timeout comes first, because it prints where each goroutine stands.
            .timeout(timeout + std::time::Duration::from_secs(2));
        let finished = workspace.run(job).await?;

        let log = TestLog::parse(&finished.output, &test.name);
        let parsed = cut_short(workspace, &finished.exit)
            .map_or_else(|| log.read(workspace, test, finished.succeeded()), ParsedCases::whole);
        // After a panic Go leaves only the profile's header.
        let coverage = (measured && parsed.finished).then(|| coverage(workspace));
        let text = log.text;
        Ok(RawRun { coverage, ..parsed.into_run(Language::Go, test, &text, text.clone()) })
    }
}

/// The import paths of the code under test, each with its folder.
fn imports(target: &Target) -> BTreeMap<String, PathBuf> {
    if target.is_package() {
        return [(target.package_name().to_owned(), target.source_dir().to_owned())].into();
    }
    GoLayout::of(target).imports(target.source_dir())
}

/// The value of `-coverpkg`.
fn covered(target: &Target) -> String {
    imports(target).keys().map(|name| format!("{name}/...")).collect::<Vec<String>>().join(",")
}

/// The build tags, which decide what a build imports.
fn tags(protocol: &Protocol) -> Option<String> {
    own_flags(protocol).into_iter().rfind(|flag| flag.trim_start_matches('-').starts_with("tags="))
}

/// The flags of the target's `GOFLAGS` and `build_flags`, each joined to its value.
fn own_flags(protocol: &Protocol) -> Vec<String> {
    let build = &protocol.build;
    let variable = build.env.get("GOFLAGS").map(|value| flags::go_words(value));
    let mut flags: Vec<String> = Vec::new();
    for word in variable.iter().flatten().chain(&build.build_flags) {
        match flags.last_mut() {
            Some(flag) if !word.starts_with('-') => *flag = format!("{flag}={word}"),
            _ => flags.push(word.clone()),
        }
    }
    flags
}

/// Go wants the scratch module to list every module that a test imports, however indirectly. So
/// for a moment it imports all that a test could.
async fn require_imports(host: &Host, module: &str) -> Result<()> {
    let importable = r#"{{if and .GoFiles (ne .Name "main")}}import _ "{{.ImportPath}}"{{end}}"#;
    let list = go(["list", "-e", "-mod=mod", "-f", importable, &format!("{module}/...")]);
    let imports = host.dir().join("imports.go");
    fs::write(&imports, format!("package scratch\n{}", host.run(list).await?))?;
    host.run(go(["list", "-e", "-mod=mod", "-deps", "."])).await?;
    Ok(fs::remove_file(imports)?)
}

/// The distinct folders in `listed` that lie outside `root`.
fn outside(root: &Path, listed: &str) -> Vec<PathBuf> {
    let folders = listed.lines().map(PathBuf::from).filter(|dir| dir.is_absolute());
    let distinct: std::collections::BTreeSet<PathBuf> = folders.collect();
    distinct.into_iter().filter(|dir| !dir.starts_with(root)).collect()
}

pub fn package_clause(source: &str) -> Option<&str> {
    source.lines().find_map(|line| line.strip_prefix("package ")?.split_whitespace().next())
}

/// `GOFLAGS`, which also reach the `go` commands inside a catalog's own `test_command`.
fn flags(target: &Target, more: impl IntoIterator<Item = String>) -> String {
    let ours = ["-buildvcs=false", "-vet=off"].map(str::to_owned);
    let all = ours.into_iter().chain(own_flags(target.protocol())).chain(more);
    all.map(|flag| flags::quoted(&flag)).collect::<Vec<String>>().join(" ")
}

pub fn coverage(workspace: &Workspace) -> Coverage {
    coverage_of(workspace, &imports(workspace.target()))
}

/// Reads a profile whose lines look like `module/file.go:3.14,5.2 1 0`.
pub fn coverage_of(workspace: &Workspace, imports: &BTreeMap<String, PathBuf>) -> Coverage {
    let target = workspace.target();
    let source = target.source_dir();
    let mut coverage = Coverage::default();
    let Some(profile) = workspace.output_file("profile").and_then(|path| fs::File::open(path).ok())
    else {
        return coverage;
    };
    let mut current: (String, Option<String>) = Default::default();
    for line in BufReader::new(profile.take(32 << 20)).lines().map_while(Result::ok) {
        let Some((name, block)) = line.rsplit_once(':') else { continue };
        if current.0 != name {
            let mut places = imports.iter().rev().filter_map(|(import, dir)| {
                Some(dir.join(name.strip_prefix(import)?.strip_prefix('/')?))
            });
            let file = places.find_map(|path| target.source_file(&path, source));
            current = (name.to_owned(), file);
        }
        let numbers: Vec<u32> =
            block.split(['.', ',', ' ']).filter_map(|n| n.parse().ok()).collect();
        if let (Some(file), [first, column, last, _, _, count]) = (&current.1, &numbers[..]) {
            coverage.record(file, *first, *column, *last, *count > 0);
        }
    }
    coverage
}

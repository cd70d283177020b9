//! Chooses the adapter for a target, and works out how to build it against that revision's API.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::built_in::{self, API_MARKERS, BUILT_IN, GO_SDK, RUST_SDK};
use super::library_copy::{LibraryCopy, replacement};
use super::sources::{AdapterFiles, CONTRACT_FILE, MODEL_WRITTEN, collect, read_folder};
use crate::domain::{AdapterEntry, Failure, Language, Origin, Protocol};
use crate::lab::{Job, Lab, Program, Target, TargetSpec, Workspace, line_counters};

/// Where a project that asks for the SDK gets its copy.
const SDK_FOLDER: &str = "agora-sdk";

#[derive(Clone)]
pub struct Adapter {
    pub program: Program,
    pub start: Job,
    pub trust: Trust,
    /// The arguments of `go` that build it, less its output.
    pub go_build: Vec<String>,
    /// Whether it is built with a `LibraryCopy`.
    pub copies_library: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// With the words for how it drives the library.
    BuiltIn(&'static str),
    Trusted,
    Untrusted,
}

pub fn supports(protocol: &Protocol, package_name: &str) -> bool {
    protocol.adapter.is_some() || built_in::find(protocol, package_name).is_some()
}

/// The same before its source is read, which may show a checkout to be a fork.
pub fn may_support(protocol: &Protocol) -> bool {
    let is_checkout = || TargetSpec::listed(protocol).is_ok_and(|spec| may_be_a_fork(&spec));
    supports(protocol, "") || protocol.packages.is_empty() && is_checkout()
}

/// A local checkout may be a fork of a supported library, whatever its catalog entry says.
fn may_be_a_fork(spec: &TargetSpec) -> bool {
    spec.checkout_dir().is_ok() && matches!(spec.protocol.language, Language::Go | Language::Rust)
}

/// The target without its tests built, or `None` if it has no adapter.
pub async fn prepare(lab: &Lab, spec: &TargetSpec) -> Result<Option<Target>> {
    if !may_be_a_fork(spec) && !supports(&spec.protocol, "") {
        return Ok(None);
    }
    // A command of the user's own may read any file.
    let target = match has_own_commands(&spec.protocol) {
        true => lab.prepare_source(spec).await?,
        false => lab.prepare_library(spec).await?,
    };
    Ok(supports(target.protocol(), target.package_name()).then_some(target))
}

/// The same, for a caller that cannot do without an adapter.
pub async fn prepare_required(lab: &Lab, spec: &TargetSpec) -> Result<Target> {
    prepare(lab, spec).await?.ok_or_else(|| no_adapter(&spec.protocol))
}

pub fn has_own_commands(protocol: &Protocol) -> bool {
    protocol.adapter.as_ref().is_some_and(|entry| entry.build.is_some() || entry.run.is_some())
}

fn no_adapter(protocol: &Protocol) -> anyhow::Error {
    let libraries: Vec<&str> = BUILT_IN.iter().map(|adapter| adapter.library).collect();
    Failure::usage(format!(
        "{} has no simulator adapter: those built in are for {}. Hunting it needs a model. {}",
        protocol.name,
        libraries.join(", "),
        how_to_get_an_adapter(protocol.language)
    ))
}

pub fn how_to_get_an_adapter(language: Language) -> String {
    match language {
        Language::Go | Language::Rust => {
            "`agora adapt` with the same --repo has a model write an adapter once, and searches are \
             then free"
                .to_owned()
        }
        _ => format!(
            "There is no SDK for {language}, so an adapter would have to speak the wire itself (see \
             docs/wire.md)"
        ),
    }
}

/// Says which releases a built-in adapter fits, once it has failed to build.
pub fn explain_misfit(target: &Target, error: anyhow::Error) -> anyhow::Error {
    let built_in = built_in::find(target.protocol(), target.package_name());
    match built_in.filter(|_| target.protocol().adapter.is_none()) {
        Some(adapter) => error.context(format!(
            "the built-in adapter fits {} {}, and checkouts with the same API",
            adapter.library, adapter.releases
        )),
        None => error,
    }
}

impl Adapter {
    pub fn of(target: &Target) -> Result<Self> {
        if let Some(entry) = &target.protocol().adapter {
            return Self::user_supplied(target, entry);
        }
        let adapter = built_in::find(target.protocol(), target.package_name())
            .ok_or_else(|| no_adapter(target.protocol()))?;
        Ok(Self::from_files(target, adapter.files_for(target), Trust::BuiltIn(adapter.access)))
    }

    /// The same, built with counters. `None` if Agora does not build it.
    pub fn counting_lines(self, target: &Target) -> Option<Self> {
        let program = line_counters::add(self.program, target);
        (!has_own_commands(target.protocol())).then_some(Self { program, ..self })
    }

    /// `None` unless it takes a build of its own, which Cargo's release profile does.
    pub fn for_debugging(mut self, target: &Target) -> Option<Self> {
        self.program.name += "-for-debugging";
        self.program.build = to_strings(&["cargo", "build", "--offline"]);
        for (setting, value) in [("DEBUG", "true"), ("OVERFLOW_CHECKS", "false")] {
            self.program.env.insert(format!("CARGO_PROFILE_DEV_{setting}"), value.to_owned());
        }
        let library = library_dir(target);
        self.start = Job::shell(r#"exec "$CARGO_TARGET_DIR/debug/agora-adapter""#)
            .env("AGORA_LIBRARY", library.to_string_lossy());
        (self.is_cargo() && !has_own_commands(target.protocol())).then_some(self)
    }

    /// Whether a model wrote it, and no person has given their word for it.
    pub fn needs_sandbox(&self) -> bool {
        self.trust == Trust::Untrusted
            && any_contains(&self.program.files, CONTRACT_FILE, MODEL_WRITTEN)
    }

    pub fn is_cargo(&self) -> bool {
        self.program.files.contains_key("Cargo.toml")
    }

    /// Runs the build in `workspace` on the batch in `input`, outside the sandbox.
    pub fn command(&self, workspace: &Workspace, input: &Path) -> String {
        let (target, root) = (workspace.target(), workspace.root());
        let program = match own_run_command(target) {
            Some(run) => format!("sh -c {}", quoted(&format!("cd {} && {run}", quoted_path(root)))),
            None if self.is_cargo() => {
                quoted_path(&workspace.cache().join("target/release/agora-adapter"))
            }
            None => quoted_path(&root.join("agora-adapter")),
        };
        with_library(target, &format!("{program} <{} >/dev/null", quoted_path(input)))
    }

    /// The same under a debugger, for a build that is `for_debugging`.
    pub fn debugger_command(&self, workspace: &Workspace, input: &Path) -> String {
        let target = workspace.target();
        if own_run_command(target).is_some() {
            return self.command(workspace, input);
        }
        let input = quoted_path(input);
        let command = if self.is_cargo() {
            // The user's own command makes only the build that a search runs.
            let profile = if has_own_commands(target.protocol()) { "release" } else { "debug" };
            let binary =
                quoted_path(&workspace.cache().join(format!("target/{profile}/agora-adapter")));
            format!("gdb -ex {} {binary}", quoted(&format!("set args <{input} >/dev/null")))
        } else {
            let binary = quoted_path(&workspace.root().join("agora-adapter"));
            format!("dlv exec -r stdin:{input} -r stdout:/dev/null {binary}")
        };
        with_library(target, &command)
    }

    fn user_supplied(target: &Target, entry: &AdapterEntry) -> Result<Self> {
        let files = read_folder(&entry.path).map_err(|error| {
            let folder = entry.path.display();
            Failure::usage(format!(
                "cannot read the adapter in {folder}: {error}. Correct the catalog's `adapter`"
            ))
        })?;
        let trust = if entry.trusted { Trust::Trusted } else { Trust::Untrusted };
        let mut adapter = Self::from_files(target, files, trust);
        if adapter.program.fetch.is_empty() && entry.run.is_none() {
            return Err(Failure::usage(format!(
                "the adapter in {} has no Cargo.toml or go.mod. Give its catalog entry a `run` command",
                entry.path.display()
            )));
        }
        let library = library_dir(target).to_string_lossy().into_owned();
        if let Some(command) = &entry.build {
            adapter.program.build = to_strings(&["sh", "-c", command]);
        }
        if let Some(command) = &entry.run {
            adapter.start = Job::shell(command).env("AGORA_LIBRARY", &library);
        }
        adapter.program.env.insert("AGORA_LIBRARY".to_owned(), library);
        Ok(adapter)
    }

    fn from_files(target: &Target, mut files: AdapterFiles, trust: Trust) -> Self {
        let has_own_threads = any_contains(&files, ".go", ".ServeThreaded(");
        let is_on_tokio = any_contains(&files, ".rs", "serve_async");
        let copy = files
            .contains_key("go.mod.in")
            .then(|| LibraryCopy::if_needed(target, &mut files))
            .flatten();
        for (manifest, sdk) in [("go.mod.in", &GO_SDK), ("Cargo.toml.in", &RUST_SDK)] {
            if any_contains(&files, manifest, "@SDK@") {
                collect(sdk, SDK_FOLDER, &mut files);
            }
        }
        let tokio = files.remove(&format!("{SDK_FOLDER}/tokio.toml")).filter(|_| is_on_tokio);
        if let Some(mut manifest) = files.remove(&format!("{SDK_FOLDER}/Cargo.toml.in")) {
            manifest.extend(tokio.unwrap_or_default());
            files.insert(format!("{SDK_FOLDER}/Cargo.toml"), manifest);
        }
        let features = features(target);
        let files: AdapterFiles = files
            .into_iter()
            .map(|file| expand_manifest(file, target, &features, copy.as_ref()))
            .collect();
        let tags = features.join(",");
        let compiler: &[&str] =
            if has_own_threads { &["run", "agora/sdk/overlay"] } else { &["build"] };
        let go_build = [compiler, &["-mod=readonly", "-tags", &tags]].concat();
        let (fetch, build, start) = if files.contains_key("Cargo.toml") {
            let start = Job::shell(r#"exec "$CARGO_TARGET_DIR/release/agora-adapter""#);
            // A schedule frees all that it allocated. With a larger cache, the next reuses that.
            let start = start.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=256");
            (
                vec![to_strings(&["cargo", "fetch"])],
                to_strings(&["cargo", "build", "--release", "--offline"]),
                start,
            )
        } else if files.contains_key("go.mod") {
            let list = [
                "env",
                "GOTOOLCHAIN=local",
                "GOWORK=off",
                "go",
                "list",
                "-mod=mod",
                "-deps",
                "-tags",
                &tags,
            ];
            let build = [&["go"], &go_build[..], &["-o", "agora-adapter"]].concat();
            (
                copy.iter().map(LibraryCopy::command).chain([to_strings(&list)]).collect(),
                to_strings(&build),
                Job::new(["./agora-adapter"]),
            )
        } else {
            (Vec::new(), to_strings(&["true"]), Job::default())
        };
        let mut program =
            Program { name: "adapter".to_owned(), files, fetch, build, ..Program::default() };
        if is_on_tokio {
            // Only then can the SDK seed tokio's `select!`.
            program.env.insert("RUSTFLAGS".to_owned(), "--cfg tokio_unstable".to_owned());
        }
        let start = start.env("AGORA_LIBRARY", library_dir(target).to_string_lossy());
        Self {
            program,
            start,
            trust,
            go_build: to_strings(&go_build),
            copies_library: copy.is_some(),
        }
    }
}

fn own_run_command(target: &Target) -> Option<&String> {
    target.protocol().adapter.as_ref()?.run.as_ref()
}

fn with_library(target: &Target, command: &str) -> String {
    format!("AGORA_LIBRARY={} {command}", quoted_path(&library_dir(target)))
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn quoted_path(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}

fn to_strings(argv: &[&str]) -> Vec<String> {
    argv.iter().map(|&word| word.to_owned()).collect()
}

fn any_contains(files: &AdapterFiles, name_end: &str, text: &str) -> bool {
    let mut named = files.iter().filter(|(path, _)| path.ends_with(name_end));
    named.any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text))
}

pub fn library_dir(target: &Target) -> PathBuf {
    let folder = if target.is_package() { "" } else { target.workdir() };
    target.source_dir().join(folder).components().collect()
}

/// What an agent may read beside an adapter, by prefix. A library may use the rest of its project.
pub fn library_roots(target: &Target) -> Vec<(String, PathBuf)> {
    let library = library_dir(target);
    let project = Some(target.source_dir().to_owned()).filter(|project| *project != library);
    let project = project.map(|folder| ("project".to_owned(), folder));
    project.into_iter().chain([("library".to_owned(), library)]).collect()
}

/// Expands `Cargo.toml.in` or `go.mod.in` into a manifest that depends on the target's library. Any
/// other file stays as it is.
fn expand_manifest(
    (path, bytes): (String, Vec<u8>),
    target: &Target,
    features: &[&str],
    copy: Option<&LibraryCopy>,
) -> (String, Vec<u8>) {
    let literal = |text: &str| serde_json::Value::from(text).to_string();
    let (package, folder) =
        (target.package_name(), literal(&library_dir(target).to_string_lossy()));
    let library = match (path.as_str(), &target.revision().origin, copy) {
        ("Cargo.toml.in", Origin::Package { version, .. }, _) => {
            format!("package = {}, version = {}", literal(package), literal(&format!("={version}")))
        }
        ("Cargo.toml.in", ..) => format!("package = {}, path = {folder}", literal(package)),
        ("go.mod.in", _, Some(copy)) => copy.requirements(),
        ("go.mod.in", Origin::Package { version, .. }, _) => format!("require {package} {version}"),
        ("go.mod.in", ..) => replacement(package, &folder),
        _ => return (path, bytes),
    };
    let features: Vec<String> = features.iter().map(|feature| literal(feature)).collect();
    let sdk = match path.as_str() {
        "go.mod.in" => format!("require agora/sdk v0.0.0\n\nreplace agora/sdk => ./{SDK_FOLDER}"),
        _ => format!("path = {}", literal(SDK_FOLDER)),
    };
    let text = String::from_utf8_lossy(&bytes).replace("@FEATURES@", &features.join(", "));
    let text = text.replace("@SDK@", &sdk);
    (path.trim_end_matches(".in").to_owned(), text.replace("@LIBRARY@", &library).into())
}

/// The Cargo features or Go build tags that match the library's API.
pub fn features(target: &Target) -> Vec<&'static str> {
    let contains = |file: &str, marker: &str| {
        let source = fs::read_to_string(library_dir(target).join(file)).unwrap_or_default();
        source.split_whitespace().collect::<String>().contains(marker)
    };
    API_MARKERS
        .iter()
        .filter(|(_, file, marker)| contains(file, marker))
        .map(|&(feature, ..)| feature)
        .collect()
}

pub fn has_built_in(target: &Target) -> bool {
    built_in::find(target.protocol(), target.package_name()).is_some()
}

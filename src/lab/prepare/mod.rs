//! Makes a target ready, once for each revision: freezes its code, resolves its dependencies with
//! the network, then builds it in the sandbox.

mod changed_lines;
#[cfg(feature = "fleet")]
pub mod fleet_archive;
mod git_history;
mod target_spec;
mod working_copy;
mod workspaces;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::domain::{Language, Layout, Origin, Protocol, Revision, digest};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::cache::CacheEntry;
use crate::lab::checkout::{self, Checkout, CheckoutRecord, KeptFiles, today};
use crate::lab::file_tree::{self, CopyMode};
use crate::lab::host::{Host, flags};
use crate::lab::process::{Env, Job};
use crate::lab::target::{PACKAGE_FOLDER, Resolved, Target};
use crate::lab::toolchain::{self, WarmStart};
pub use changed_lines::Changes;
pub use git_history::GitHistory;
use target_spec::Code;
pub use target_spec::{TARGET_FORMS, TargetSpec};
pub use working_copy::WorkingCopy;

/// Changes when a cache entry that an earlier release built can no longer be used.
const LAYOUT: &str = "2";
/// The same, for a standard library's entry.
const LIBRARY_LAYOUT: &str = "1";

/// A project of Agora's own, such as a simulator adapter, that is built against a target.
#[derive(Debug, Clone, Default)]
pub struct Program {
    /// Revisions of one program share a name, and start from each other's build.
    pub name: String,
    pub files: BTreeMap<String, Vec<u8>>,
    /// Commands that resolve its dependencies, with the network.
    pub fetch: Vec<Vec<String>>,
    /// The command that builds it, in the sandbox.
    pub build: Vec<String>,
    pub env: Env,
}

impl Program {
    /// Its family and its key in the cache.
    fn place(&self, target: &Target) -> (String, String) {
        let key = digest([format!("{LAYOUT} {:?} {self:?}", target.dir)]);
        (format!("{}-{}", target.name(), self.name), key)
    }
}

/// What a target is prepared for.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Scope {
    Tests,
    Source,
    Library,
}

enum SourceInput<'a> {
    Files(Box<Checkout>),
    Package { name: &'a str, version: Option<&'a str>, pinned: Option<&'a KeptFiles> },
}

impl SourceInput<'_> {
    /// What tells it from other code: with the versions that it pins, and without them.
    fn identities(&self, language: Language, scope: Scope) -> [String; 2] {
        match self {
            Self::Files(checkout) => {
                let unbuilt = (scope == Scope::Library).then(|| checkout.unbuilt_files(language));
                let is_unbuilt = |name: &Path| unbuilt.as_ref().is_some_and(|it| it.contains(name));
                let is_either = |name: &Path| is_unbuilt(name) || checkout::is_lockfile(name);
                [checkout.build_digest(is_unbuilt), checkout.build_digest(is_either)]
            }
            Self::Package { name, version, pinned } => {
                let version = version.map_or_else(today, str::to_owned);
                [*pinned, None].map(|pinned| format!("{name} {version} {pinned:?}"))
            }
        }
    }
}

impl Lab {
    /// The compiler's version line, or how to install it.
    pub async fn toolchain_version(&self, language: Language) -> Result<String> {
        let install = toolchain::of(language).install(&self.host()).await?;
        Ok(install.version)
    }

    /// Also the gate's `baseline`: it fails unless the target and its own tests build.
    pub async fn prepare(&self, spec: &TargetSpec) -> Result<Target> {
        self.prepare_as(spec, Scope::Tests).await
    }

    /// For work that runs no test, such as building a program against the target.
    pub async fn prepare_source(&self, spec: &TargetSpec) -> Result<Target> {
        self.prepare_as(spec, Scope::Source).await
    }

    /// For a program that only links the library. A change to documents or tests alone makes no new
    /// copy, so those may be outdated in it.
    pub async fn prepare_library(&self, spec: &TargetSpec) -> Result<Target> {
        self.prepare_as(spec, Scope::Library).await
    }

    async fn prepare_as(&self, spec: &TargetSpec, scope: Scope) -> Result<Target> {
        let (lab, spec) = (self.clone(), spec.clone());
        self.run_build(async move { lab.read_and_build(&spec, scope).await }).await
    }

    async fn read_and_build(&self, spec: &TargetSpec, scope: Scope) -> Result<Target> {
        let (scratch, clone);
        let language = spec.protocol.language;
        let files = |checkout: Checkout| SourceInput::Files(Box::new(checkout));
        let input = match &spec.code {
            Code::Checkout(dir) => files(Checkout::read(self, dir, language).await?),
            Code::Package { name, version } => {
                SourceInput::Package { name, version: version.as_deref(), pinned: None }
            }
            Code::Clone { url, rev } => {
                clone = self.clone_of(url, rev.as_deref()).await?;
                files(Checkout::read(self, &clone.dir().join("src"), language).await?)
            }
            Code::Commit { checkout, commit } => {
                scratch = self.cache.scratch()?;
                files(Checkout::at_commit(self, checkout, commit, language, scratch.path()).await?)
            }
            Code::Recorded(revision) => match &revision.origin {
                Origin::Package { name, version } => SourceInput::Package {
                    name,
                    version: Some(version),
                    pinned: Some(&revision.files),
                },
                Origin::Checkout { .. } => {
                    scratch = self.cache.scratch()?;
                    files(checkout::restore(self, revision, scratch.path()).await?)
                }
            },
        };
        let prepared = self.build(spec, &input, scope).await.map_err(|error| match &input {
            SourceInput::Files(checkout) => {
                checkout.explain(error, &spec.protocol, self.cache.root())
            }
            SourceInput::Package { .. } => error,
        });
        let mut target = prepared.with_context(|| format!("cannot prepare {}", spec.describe()))?;
        if let Code::Recorded(recorded) = &spec.code {
            let revision = Arc::make_mut(&mut target.revision);
            revision.origin = recorded.origin.clone();
            // What was brought back stands to no repository, so only the record can say it again.
            if !spec.is_package() {
                revision.files.clone_from(&recorded.files);
                (revision.layout, revision.complete) = (recorded.layout.clone(), recorded.complete);
            }
        }
        Ok(target)
    }

    async fn build(
        &self,
        spec: &TargetSpec,
        input: &SourceInput<'_>,
        scope: Scope,
    ) -> Result<Target> {
        let protocol = &spec.protocol;
        let toolchain = toolchain::of(protocol.language);
        let workdir = protocol.build.workdir.as_deref().unwrap_or("");
        let mut host = Host { env: spec.host_env.clone(), ..self.host() };
        host.build_flags.clone_from(&protocol.build.build_flags);
        host.foreign = spec.is_recorded() && !spec.is_package();
        let (mut originals, mut withheld) = (Vec::new(), Vec::new());
        if let SourceInput::Files(checkout) = input {
            host = host.at(checkout.project(workdir)?.as_path());
            (originals, withheld) = (checkout.originals(), checkout.withheld().cloned().collect());
        }
        let install = Arc::new(toolchain.install(&host).await?);
        let settings = format!("{LAYOUT} {} {:?} {install:?}", protocol.language, protocol.build);
        let family = format!("{}-{scope}", protocol.name);
        let [exact, unpinned] =
            input.identities(protocol.language, scope).map(|it| digest([&it, &settings]));
        // A record holds the lockfiles that the first build made, which were no part of that one's key.
        let is_first_build = |dir: PathBuf| spec.has_pins_of(&dir.join("src"));
        let is_reusable = self.cache.peek(&family, &unpinned).is_some_and(is_first_build);
        let mut entry =
            self.cache.entry(&family, if is_reusable { &unpinned } else { &exact }).await?;
        let (dir, project) = (entry.dir().to_owned(), entry.dir().join("src"));

        let cached =
            entry.reuse(|found: &Resolved| found.needs.iter().all(|path| path.exists()))?;
        let is_new = cached.is_none();
        // Chosen before the source is copied, so that the copy is newer than all of that build.
        let sibling = entry.sibling().filter(|_| is_new);
        let resolved = match cached {
            Some(resolved) => resolved,
            None => {
                tracing::info!("{}: preparing {} (once)", protocol.name, spec.describe());
                resolve(self, protocol, input, &host.at(&project.join(workdir)), &project).await?
            }
        };
        let revision = self.revision(protocol, input, &resolved, &project, &install.version).await;
        let mut target = Target {
            protocol: Arc::new(protocol.clone()),
            revision: Arc::new(revision),
            source: resolved.published.as_ref().map_or(project, |(_, source)| source.clone()),
            resolved: Arc::new(resolved),
            install,
            dir,
            entries: Vec::new(),
            host_env: Arc::new(spec.host_env.clone()),
            originals,
            withheld,
        };
        if is_new {
            std::fs::create_dir_all(target.cache_dir())?;
            if scope == Scope::Tests {
                self.start_warm(&target, sibling).await?;
                toolchain.warm(&self.pristine_workspace(&target)?).await?;
            }
            entry.finish(&*target.resolved)?;
        }
        target.entries.push(Arc::new(entry));
        Ok(target)
    }

    async fn revision(
        &self,
        protocol: &Protocol,
        input: &SourceInput<'_>,
        resolved: &Resolved,
        project: &Path,
        toolchain: &str,
    ) -> Revision {
        let CheckoutRecord { origin, mut files, layout, complete } = match input {
            SourceInput::Files(checkout) => checkout.record(self).await,
            SourceInput::Package { name, .. } => {
                let version = resolved.published.clone().unwrap_or_default().0;
                let manifests =
                    checkout::kept(project, ["go.mod", "Cargo.toml"].map(PathBuf::from));
                let origin = Origin::Package { name: (*name).to_owned(), version };
                CheckoutRecord {
                    origin,
                    files: manifests,
                    layout: Layout::default(),
                    complete: true,
                }
            }
        };
        files.extend(checkout::lockfiles(project, protocol.build.workdir.as_deref().unwrap_or("")));
        let protocol = target_spec::without_secrets(protocol);
        Revision { protocol, origin, files, layout, complete, toolchain: toolchain.to_owned() }
    }

    /// Fills a new target's cache with what an earlier build has already compiled.
    async fn start_warm(&self, target: &Target, sibling: Option<CacheEntry>) -> Result<()> {
        self.start_from(target, toolchain::of(target.language()).warm_start(), sibling).await
    }

    pub(in crate::lab) async fn start_from(
        &self,
        target: &Target,
        start: WarmStart,
        sibling: Option<CacheEntry>,
    ) -> Result<()> {
        let (from, how) = match start {
            WarmStart::Cold => return Ok(()),
            WarmStart::Sibling => (sibling, CopyMode::KeepTimes),
            WarmStart::StandardLibrary(job) => {
                let key = digest([format!("{LIBRARY_LAYOUT} {:?} {job:?}", target.install)]);
                let mut entry = self.cache.entry(&target.language().to_string(), &key).await?;
                if entry.reuse(|(): &()| true)?.is_none() {
                    let Protocol { name, kind, language, .. } = target.protocol().clone();
                    let protocol = Arc::new(Protocol::unlisted(name, kind, language));
                    let bare = Target { dir: entry.dir().to_owned(), protocol, ..target.clone() };
                    self.pristine_workspace(&bare)?.build(job, "the standard library").await?;
                    entry.finish(&())?;
                }
                (Some(entry), CopyMode::Link)
            }
        };
        let Some(from) = from else { return Ok(()) };
        copy_cache(from, target, how).await
    }

    pub fn has_program(&self, target: &Target, program: &Program) -> bool {
        let (family, key) = program.place(target);
        self.cache.peek(&family, &key).is_some()
    }

    /// Builds `program` once. Its workspaces hold its files, and can read `target`'s.
    pub async fn build_program(&self, target: &Target, program: Program) -> Result<Target> {
        let (lab, target) = (self.clone(), target.clone());
        self.run_build(async move { lab.fetch_and_build(&target, program).await }).await
    }

    async fn fetch_and_build(&self, target: &Target, program: Program) -> Result<Target> {
        let (family, key) = program.place(target);
        let mut entry = self.cache.entry(&family, &key).await?;
        let mut protocol = target.protocol().clone();
        protocol.build.workdir = None;
        flags::drop_lints(&mut protocol.build.env);
        let mut built =
            Target { dir: entry.dir().to_owned(), protocol: Arc::new(protocol), ..target.clone() };
        if entry.reuse(|(): &()| true)?.is_none() {
            tracing::info!("{}: building the {} (once)", target.name(), program.name);
            match (toolchain::of(target.language()).warm_start(), entry.sibling()) {
                // A program may have compiled a standard library of its own.
                (WarmStart::StandardLibrary(_), Some(sibling)) => {
                    copy_cache(sibling, &built, CopyMode::Link).await?;
                }
                (start, sibling) => self.start_from(&built, start, sibling).await?,
            }
            for (path, bytes) in &program.files {
                file_tree::write(&built.project_dir(), path, bytes)?;
            }
            let env = Env::clone(&target.host_env);
            let host = Host { dir: built.project_dir(), env, ..self.host() };
            for argv in program.fetch {
                host.run(Job::new(argv)).await?;
            }
            let job = Job { env: program.env, ..Job::new(program.build) };
            self.pristine_workspace(&built)?.build(job, &format!("the {}", program.name)).await?;
            entry.finish(&())?;
        }
        built.entries.push(Arc::new(entry));
        Ok(built)
    }
}

async fn copy_cache(from: CacheEntry, target: &Target, how: CopyMode) -> Result<()> {
    let to = target.cache_dir();
    blocking(move || file_tree::copy_all(&from.dir().join("cache"), &to, how)).await
}

/// Lays out the project in `project` and fetches all that its build needs.
async fn resolve(
    lab: &Lab,
    protocol: &Protocol,
    input: &SourceInput<'_>,
    host: &Host,
    project: &Path,
) -> Result<Resolved> {
    let toolchain = toolchain::of(protocol.language);
    match input {
        SourceInput::Files(checkout) => {
            checkout.copy_to(lab, project, &protocol.build.exclude_tests).await?;
            let resolved = toolchain.fetch(host, project, protocol).await?;
            checkout.finish_copy(project)?;
            Ok(resolved)
        }
        SourceInput::Package { name, version, pinned } => {
            std::fs::create_dir_all(project)?;
            if let Some(files) = pinned {
                checkout::write_kept(files, project)?;
            }
            let resolved = toolchain.depend_on(host, name, *version).await?;
            if let Some((_, source)) = &resolved.published {
                std::os::unix::fs::symlink(source, project.join(PACKAGE_FOLDER))?;
            }
            Ok(resolved)
        }
    }
}

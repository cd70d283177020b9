//! Turns a TARGET argument into a protocol and a place to get its code.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::Catalog;
use crate::domain::{Failure, Language, Protocol, ProtocolType, Revision, paths};
use crate::lab::checkout::is_lockfile;
use crate::lab::host::{flags, git};
use crate::lab::process::Env;
use crate::lab::toolchain;

/// For `--help`.
pub const TARGET_FORMS: &str = "\
A TARGET is one of:
  raft                      A name in the catalog (`agora --list`)
  raft@v3.6.0               A published version of it
  ../my-raft                A checkout
  example.com/lib[@v1.2.0]  A Go module
  crate:NAME[@1.2.0]        A crate
  GROUP:ARTIFACT[@1.2.0]    A Maven artifact
A package with no version, or NAME@latest, is the newest release.";
const LATEST: &str = "latest";

#[derive(Debug, Clone)]
pub struct TargetSpec {
    pub protocol: Protocol,
    pub(super) code: Code,
    /// The variables for commands outside the sandbox. They never come from a bundle.
    pub(super) host_env: Env,
}

#[derive(Debug, Clone)]
pub(super) enum Code {
    Checkout(PathBuf),
    Package {
        name: String,
        version: Option<String>,
    },
    Clone {
        url: String,
        rev: Option<String>,
    },
    /// Another commit of a checkout's repository.
    Commit {
        checkout: PathBuf,
        commit: String,
    },
    Recorded(Box<Revision>),
}

impl TargetSpec {
    /// `target` has one of the [`TARGET_FORMS`]. `kind` overrides the protocol's type.
    pub fn parse(target: &str, kind: Option<ProtocolType>, catalog: &Catalog) -> Result<Self> {
        let path = Path::new(target);
        let mut spec = match (catalog.find(target), target.rsplit_once('@')) {
            (Ok(protocol), _) => Self::listed(protocol)?,
            _ if path.is_dir() => Self::checkout(&path.canonicalize()?, catalog)?,
            (_, Some((name, version))) if !target.starts_with(['.', '/']) => {
                Self::published(name, version, catalog)?
            }
            _ if names_a_package(target) => Self::published(target, LATEST, catalog)?,
            _ if target.contains('/') || path.exists() => {
                return Err(Failure::usage(format!(
                    "there is no checkout at {target}. Give a folder, a catalog name (`agora \
                     --list`) or NAME@VERSION"
                )));
            }
            (Err(unknown), _) => return Err(unknown),
        };
        spec.protocol.kind = kind.unwrap_or(spec.protocol.kind);
        Ok(spec)
    }

    /// A checkout that is a part of a larger project becomes that project's `workdir`.
    fn new(mut protocol: Protocol, mut code: Code) -> Self {
        if let Code::Checkout(dir) = &mut code
            && let Some(root) = toolchain::of(protocol.language).enclosing(dir)
            && let Some(inside) = dir.strip_prefix(&root).ok().filter(|_| root != *dir)
        {
            let workdir = inside.join(protocol.build.workdir.as_deref().unwrap_or(""));
            protocol.build.workdir = paths::relative_path(&workdir.to_string_lossy());
            *dir = root;
        }
        let host_env = protocol.build.env.clone();
        if let Code::Checkout(dir) = &code {
            flags::inherit(&mut protocol, dir);
        }
        Self { host_env, protocol, code }
    }

    /// An entry's checkout where that exists, else its package, else a clone.
    pub fn listed(protocol: &Protocol) -> Result<Self> {
        let code = match (&protocol.path, protocol.package_for(None), &protocol.url) {
            (Some(path), ..) if path.is_dir() => Code::Checkout(path.canonicalize()?),
            (_, Some(package), _) => return Ok(Self::package(protocol, &package.name, None)),
            (_, _, Some(url)) => Code::Clone { url: url.clone(), rev: protocol.rev.clone() },
            (path, ..) => {
                return Err(Failure::usage(format!(
                    "{} has no checkout at {}. Put one there, or give its catalog entry a \
                     `package` or a `url`",
                    protocol.name,
                    path.as_deref().unwrap_or(Path::new("its `path`")).display()
                )));
            }
        };
        Ok(Self::new(protocol.clone(), code))
    }

    fn package(protocol: &Protocol, name: &str, version: Option<&str>) -> Self {
        let named = || protocol.packages.iter().find(|package| package.name == name);
        let listed = protocol.package_for(version).filter(|p| p.name == name).or_else(named);
        let version = version.map(str::to_owned).or_else(|| listed?.version.clone());
        let version = version.filter(|version| version != LATEST);
        let mut protocol = protocol.clone();
        // These describe the repository's layout, which a scratch project does not have.
        protocol.build.workdir = None;
        protocol.build.test_command = None;
        protocol.build.build_flags.extend(listed.iter().flat_map(|p| p.build_flags.clone()));
        Self::new(protocol, Code::Package { name: name.to_owned(), version })
    }

    fn published(name: &str, version: &str, catalog: &Catalog) -> Result<Self> {
        let plain = |text: &str, extra: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        if !plain(version, ".-+_") || !plain(name, ".-_/:@") {
            return Err(Failure::usage(format!(
                "{name}@{version} is not NAME@VERSION, such as raft@v3.6.0"
            )));
        }
        let (language, package) = match (catalog.find(name), name.split_once(':')) {
            (Ok(protocol), _) => {
                let package = protocol.package_for(Some(version)).ok_or_else(|| {
                    Failure::usage(format!(
                        "{} has no published package. Check out {version} and give its path",
                        protocol.name
                    ))
                })?;
                return Ok(Self::package(protocol, &package.name, Some(version)));
            }
            (_, Some(("crate", package))) => (Language::Rust, package),
            (_, Some(_)) => (Language::Java, name),
            _ if name.contains('/') => (Language::Go, name),
            (Err(unknown), None) => return Err(unknown),
        };
        let protocol = catalog.by_package(package).cloned().unwrap_or_else(|| {
            Protocol::unlisted(paths::slug(package), ProtocolType::Cft, language)
        });
        Ok(Self::package(&protocol, package, Some(version)))
    }

    fn checkout(dir: &Path, catalog: &Catalog) -> Result<Self> {
        let is_entry = |protocol: &&Protocol| {
            let project = dir.join(protocol.build.workdir.as_deref().unwrap_or(""));
            let path = protocol.path.as_ref().and_then(|path| path.canonicalize().ok());
            path.as_deref() == Some(dir)
                || toolchain::detect(&project).is_some_and(|(language, name)| {
                    language == protocol.language
                        && protocol.packages.iter().any(|p| p.name == name)
                })
        };
        let protocol = if let Some(protocol) = catalog.protocols().iter().find(is_entry) {
            protocol.clone()
        } else {
            let by_sources = || Some((toolchain::commonest_language(dir)?, String::new()));
            let (language, name) = toolchain::detect(dir).or_else(by_sources).ok_or_else(|| {
                Failure::usage(format!(
                    "cannot tell the language of {}: it has no build file that Agora knows. Give \
                     the project's root, or add a catalog entry with `path` and `language`",
                    dir.display()
                ))
            })?;
            let folder = paths::slug(&dir.file_name().unwrap_or_default().to_string_lossy());
            let mut protocol = catalog.by_package(&name).cloned().unwrap_or_else(|| {
                // A namesake of a catalog entry must not share that entry's memory.
                let name = if catalog.find(&folder).is_ok() { folder + "-local" } else { folder };
                Protocol::unlisted(name, ProtocolType::Cft, language)
            });
            protocol.build.workdir = None;
            protocol
        };
        Ok(Self::new(protocol, Code::Checkout(dir.to_owned())))
    }

    /// The code that a finding was made on.
    pub fn recorded(revision: &Revision, catalog: &Catalog) -> Self {
        let code = Code::Recorded(Box::new(revision.clone()));
        let mut spec = Self::from_elsewhere(revision.protocol.clone(), code, catalog);
        let local = catalog.find(&spec.protocol.name).ok();
        spec.protocol.adapter = local.and_then(|entry| entry.adapter.clone());
        spec
    }

    /// `target`, built as `revision` was, or else that revision itself.
    pub fn given_or_recorded(
        target: Option<&str>,
        revision: &Revision,
        catalog: &Catalog,
    ) -> Result<Self> {
        let recorded = Self::recorded(revision, catalog);
        Ok(match target {
            Some(target) => Self::parse(target, None, catalog)?.built_like(&recorded),
            None => recorded,
        })
    }

    /// Only this machine's own catalog may set variables outside the sandbox.
    pub(super) fn from_elsewhere(mut protocol: Protocol, code: Code, catalog: &Catalog) -> Self {
        let local = catalog.find(&protocol.name).ok();
        let host_env = local.map(|entry| entry.build.env.clone()).unwrap_or_default();
        protocol.build.env.extend(host_env.clone());
        Self { protocol, code, host_env }
    }

    /// Gives a checkout that the catalog does not know the settings of the one that was `recorded`.
    pub fn built_like(mut self, recorded: &Self) -> Self {
        let is_unlisted = self.protocol.path.is_none() && self.protocol.packages.is_empty();
        let workdir = recorded.protocol.build.workdir.as_deref().unwrap_or("");
        if is_unlisted
            && self.protocol.language == recorded.protocol.language
            && self.checkout_dir().is_ok_and(|dir| dir.join(workdir).is_dir())
        {
            let mut env = std::mem::take(&mut self.protocol.build.env);
            (self.protocol, self.host_env) = (recorded.protocol.clone(), recorded.host_env.clone());
            env.append(&mut self.protocol.build.env);
            self.protocol.build.env = env;
        }
        self
    }

    /// Leaves out the checkout's own copy of the test at `path`, so that it can be added afresh.
    pub fn without_test(mut self, path: &str) -> Self {
        if self.checkout_dir().is_ok_and(|dir| dir.join(path).is_file()) {
            self.protocol.build.exclude_tests.push(globset::escape(path));
        }
        self
    }

    /// Where one of a Go package's tests does not build, none of them does.
    pub fn without_go_tests(mut self) -> Self {
        self.protocol.build.exclude_tests.push("*_test.go".to_owned());
        self
    }

    /// Whether it is a record, and `project` has the manifests and lockfiles that it pins.
    pub(super) fn has_pins_of(&self, project: &Path) -> bool {
        let Code::Recorded(revision) = &self.code else { return false };
        let is_pin = |name: &str| self.is_package() || is_lockfile(Path::new(name));
        let mut pins = revision.files.iter().filter(|(name, _)| is_pin(name));
        pins.all(|(name, kept)| {
            let file =
                paths::relative_path(name).and_then(|it| std::fs::read(project.join(it)).ok());
            file.as_ref() == kept.as_ref().map(|blob| &blob.0)
        })
    }

    /// The same checkout at another commit.
    pub fn at_commit(&self, commit: &str) -> Result<Self> {
        let checkout = self.checkout_dir()?.to_owned();
        Ok(Self { code: Code::Commit { checkout, commit: commit.to_owned() }, ..self.clone() })
    }

    /// Whether the code is a published package, which nobody may write to.
    pub fn is_package(&self) -> bool {
        match &self.code {
            Code::Recorded(revision) => {
                matches!(revision.origin, crate::domain::Origin::Package { .. })
            }
            code => matches!(code, Code::Package { .. }),
        }
    }

    pub fn is_recorded(&self) -> bool {
        matches!(self.code, Code::Recorded(_))
    }

    pub fn checkout_dir(&self) -> Result<&Path> {
        match &self.code {
            Code::Checkout(dir) => Ok(dir),
            _ => Err(Failure::usage(format!(
                "this needs a git checkout of {}. Give its path with --repo",
                self.protocol.name
            ))),
        }
    }

    /// Where the code comes from, in a few words.
    pub fn describe(&self) -> String {
        match &self.code {
            Code::Checkout(dir) => format!("checkout {}", dir.display()),
            Code::Package { name, version } => {
                format!("package {name}@{}", version.as_deref().unwrap_or(LATEST))
            }
            Code::Clone { url, .. } => format!("clone of {}", git::without_credentials(url)),
            Code::Commit { commit, .. } => format!("commit {commit:.12}"),
            Code::Recorded(revision) => revision.origin.to_string(),
        }
    }
}

/// A Go module's path starts with a host name, which tells it from a mistyped folder.
fn names_a_package(target: &str) -> bool {
    let first = target.split('/').next().unwrap_or_default();
    let is_module = first != target && first.contains('.');
    (is_module || first.contains(':') && first == target)
        && first.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !Path::new(first).exists()
}

/// `protocol` as it may be stored or sent.
pub(super) fn without_secrets(protocol: &Protocol) -> Protocol {
    Protocol {
        build: protocol.build.without_secrets(),
        url: protocol.url.as_deref().map(git::without_credentials),
        ..protocol.clone()
    }
}

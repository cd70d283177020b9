//! Reads a checkout without writing to it, and decides which of its files a build may see.

mod build_failure_hints;
mod build_inputs;
mod clone;
mod copy;
mod file_content;
mod file_includes;
mod file_visibility;
mod ignored_build_inputs;
mod path_dependencies;
mod snapshot;
mod stub_git_repo;
mod untrusted_config;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::domain::{Failure, Language, digest, paths};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::host::git;
pub use clone::today;
pub use file_content::{Content, Files};
use file_content::{insert, stays_inside};
use file_visibility::Listing;
pub use snapshot::{CheckoutRecord, KeptFiles, kept, lockfiles, restore, write_kept};
use stub_git_repo::Head;
pub use untrusted_config::{configures_host, remove_tool_settings};

const LOCKFILES: [&str; 3] = ["Cargo.lock", "go.sum", "package-lock.json"];

/// The files of a checkout that a build may see.
#[derive(Clone, Default)]
pub struct Checkout {
    /// Where tools may be asked about it.
    pub dir: PathBuf,
    /// Where its user has it, or had it.
    pub origin: PathBuf,
    pub files: Files,
    /// The files that git cannot give back: ignored ones, and those behind a link.
    beyond_git: BTreeSet<PathBuf>,
    /// The ignored files that the build does not seem to need.
    left_out: Vec<PathBuf>,
    /// The folders of path dependencies outside it.
    path_dependencies: BTreeSet<PathBuf>,
    /// Only for a project that asks git about itself.
    head: Option<Head>,
    is_restored: bool,
    /// Of its own files but the lockfiles, which resolving dependencies may add.
    pub digest: String,
    /// Of each file's content and name.
    digests: BTreeMap<PathBuf, String>,
}

pub fn is_lockfile(path: &Path) -> bool {
    LOCKFILES.iter().any(|name| path.ends_with(name))
}

pub fn is_outside(name: &Path) -> bool {
    name.starts_with("..")
}

impl Checkout {
    pub async fn read(lab: &Lab, dir: &Path, language: Language) -> Result<Self> {
        let mut this = Self::list(lab, dir, language).await?;
        this.add_path_dependencies(lab, language).await?;
        this.head = Head::read(&lab.host().at(dir), &this.files).await;
        this.with_digests().await
    }

    /// The checkout in `dir` as it would be after `git checkout commit`.
    pub async fn at_commit(
        lab: &Lab,
        dir: &Path,
        commit: &str,
        language: Language,
        into: &Path,
    ) -> Result<Self> {
        let host = lab.host().at(dir);
        git::export(&host, commit, &git::prefix(&host).await, into).await?;
        let mut this = Self { origin: dir.to_owned(), ..Self::list(lab, into, language).await? };
        let mut today = Self::list(lab, dir, language).await?;
        for name in std::mem::take(&mut today.beyond_git) {
            let is_committed = matches!(this.files.get(&name), Some(Content::File(_)));
            if let Some(content) = today.files.remove(&name).filter(|_| !is_committed) {
                insert(&mut this.files, name, content);
            }
        }
        this.add_path_dependencies(lab, language).await?;
        this.head = Head::at(&host, &this.files, commit).await;
        this.with_digests().await
    }

    /// The folder's own files, with no digest yet.
    async fn list(lab: &Lab, dir: &Path, language: Language) -> Result<Self> {
        let listing = Listing::of(lab, dir, language).await?;
        let dir = dir.to_owned();
        blocking(move || {
            let Listing { mut shown, mut optional, linked } = listing;
            let mut beyond_git = linked;
            for name in ignored_build_inputs::find(&shown, &optional, language) {
                let Some((name, content)) = optional.remove(&name) else { continue };
                beyond_git.insert(name.clone());
                insert(&mut shown, name, content);
            }
            let left_out = optional.into_keys().filter(|name| !shown.contains_key(name)).collect();
            let origin = dir.clone();
            Ok(Self { dir, origin, files: shown, beyond_git, left_out, ..Self::default() })
        })
        .await
    }

    async fn with_digests(mut self) -> Result<Self> {
        blocking(move || {
            self.digests.clear();
            for (name, content) in &self.files {
                self.digests
                    .insert(name.clone(), format!("{}{}", content.digest()?, name.display()));
            }
            let own =
                self.digests.iter().filter(|(name, _)| !is_lockfile(name) && !is_outside(name));
            self.digest = digest(own.map(|(_, part)| part));
            Ok(self)
        })
        .await
    }

    /// Of all that a build depends on, but the files that it `ignores`.
    pub fn build_digest(&self, ignores: impl Fn(&Path) -> bool) -> String {
        let files = self.files.iter().filter(|(name, _)| !ignores(name));
        let files =
            files.map(|(name, it)| format!("{} {}", self.digests[name], it.is_executable()));
        let withheld: Vec<&PathBuf> = self.withheld().collect();
        digest(files.chain([format!("{:?} {withheld:?}", self.head)]))
    }

    /// The files that only document or test the library.
    pub fn unbuilt_files(&self, language: Language) -> BTreeSet<PathBuf> {
        build_inputs::unbuilt(&self.files, language)
    }

    /// A bundle's settings for tools, which must not reach a command outside the sandbox.
    pub fn withheld(&self) -> impl Iterator<Item = &PathBuf> {
        let kept = self.files.iter().filter(|(_, content)| !matches!(content, Content::File(_)));
        kept.map(|(name, _)| name)
            .filter(|name| self.is_restored && configures_host(&name.to_string_lossy()))
    }

    /// The folder that holds the project's build file.
    pub fn project(&self, workdir: &str) -> Result<PathBuf> {
        let folder = self.dir.join(workdir);
        if folder.is_dir() && (workdir.is_empty() || paths::relative_path(workdir).is_some()) {
            return Ok(folder);
        }
        Err(Failure::usage(format!(
            "{} has no folder {workdir}. Correct the catalog entry's `workdir`",
            self.origin.display()
        )))
    }

    /// The user's own folders that the copy stands for.
    pub fn originals(&self) -> Vec<PathBuf> {
        self.path_dependencies.iter().chain([&self.origin]).cloned().collect()
    }
}

//! Reads a checkout without writing to it, and copies what a build may see of it.

mod bundle;
mod differences;
mod head;
mod listing;
mod needs;
mod neighbours;
mod references;
mod tool_settings;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use anyhow::Result;

use super::tree::{self, Copying};
use super::{Lab, blocking};
use crate::domain::{Failure, Language, digest, paths};
pub use bundle::{KeptFiles, Record, kept, lay, lockfiles, restore};
use head::Head;
use listing::Listing;
pub use tool_settings::{configures_host, disarm};

const LOCKFILES: [&str; 3] = ["Cargo.lock", "go.sum", "package-lock.json"];

#[derive(Clone)]
pub enum Content {
    File(PathBuf),
    Link(PathBuf),
    /// From a bundle, which anyone may have written.
    Kept {
        bytes: Vec<u8>,
        executable: bool,
    },
}

/// By their names from the checkout's top. Those of a path dependency outside it start with `..`.
pub type Files = BTreeMap<PathBuf, Content>;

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
    neighbours: BTreeSet<PathBuf>,
    /// Only for a project that asks git about itself.
    head: Option<Head>,
    is_restored: bool,
    /// Of its own files but the lockfiles, which resolving dependencies may add.
    pub digest: String,
    /// Of all that a build depends on.
    pub build_digest: String,
}

pub fn is_lockfile(path: &Path) -> bool {
    LOCKFILES.iter().any(|name| path.ends_with(name))
}

pub fn is_outside(name: &Path) -> bool {
    name.starts_with("..")
}

impl Content {
    /// A link has none.
    pub fn bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::File(path) => fs::read(path).map(Cow::Owned),
            Self::Link(_) => Ok(Cow::Borrowed(&[])),
            Self::Kept { bytes, .. } => Ok(Cow::Borrowed(bytes)),
        }
    }

    /// Empty for a file that is unreadable, or too large to be written by hand.
    fn text(&self) -> String {
        let bytes = (self.size() <= 8 << 20).then(|| self.bytes().ok()).flatten();
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File(path) => path.metadata().map_or(0, |found| found.len()),
            Self::Link(_) => 0,
            Self::Kept { bytes, .. } => bytes.len() as u64,
        }
    }

    pub fn is_executable(&self) -> bool {
        match self {
            Self::File(path) => path.metadata().is_ok_and(|m| m.permissions().mode() & 0o100 != 0),
            Self::Link(_) => false,
            Self::Kept { executable, .. } => *executable,
        }
    }

    fn digest(&self) -> Result<String> {
        match self {
            Self::File(path) => {
                fs::File::open(path).and_then(tree::digest_bytes).map_err(|error| {
                    Failure::environment(format!(
                        "cannot read {}: {error}. Make it readable, or have git ignore it",
                        path.display()
                    ))
                })
            }
            Self::Link(to) => Ok(digest([to.as_os_str().as_encoded_bytes()])),
            Self::Kept { bytes, .. } => Ok(tree::digest_bytes(&bytes[..])?),
        }
    }

    fn write(&self, to: &Path) -> io::Result<()> {
        match self {
            Self::File(path) => tree::copy_file(path, to, Copying::Fresh),
            Self::Link(target) => std::os::unix::fs::symlink(target, to),
            Self::Kept { bytes, executable } => {
                fs::write(to, bytes)?;
                let mode = if *executable { 0o755 } else { 0o644 };
                fs::set_permissions(to, fs::Permissions::from_mode(mode))
            }
        }
    }
}

impl Checkout {
    pub async fn read(lab: &Lab, dir: &Path, language: Language) -> Result<Self> {
        let mut this = Self::list(lab, dir, language).await?;
        this.add_neighbours(lab, language).await?;
        this.head = Head::read(&lab.host().at(dir), &this.files).await;
        this.sealed().await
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
        super::git::export(&host, commit, &super::git::prefix(&host).await, into).await?;
        let mut this = Self { origin: dir.to_owned(), ..Self::list(lab, into, language).await? };
        let mut today = Self::list(lab, dir, language).await?;
        for name in std::mem::take(&mut today.beyond_git) {
            let is_committed = matches!(this.files.get(&name), Some(Content::File(_)));
            if let Some(content) = today.files.remove(&name).filter(|_| !is_committed) {
                insert(&mut this.files, name, content);
            }
        }
        this.add_neighbours(lab, language).await?;
        this.head = Head::at(&host, &this.files, commit).await;
        this.sealed().await
    }

    /// The folder's own files, with no digest yet.
    async fn list(lab: &Lab, dir: &Path, language: Language) -> Result<Self> {
        let listing = Listing::of(lab, dir, language).await?;
        let dir = dir.to_owned();
        blocking(move || {
            let Listing { mut shown, mut spare, linked } = listing;
            let mut beyond_git = linked;
            for name in needs::find(&shown, &spare, language) {
                let Some((name, content)) = spare.remove(&name) else { continue };
                beyond_git.insert(name.clone());
                insert(&mut shown, name, content);
            }
            let left_out = spare.into_keys().filter(|name| !shown.contains_key(name)).collect();
            let origin = dir.clone();
            Ok(Self { dir, origin, files: shown, beyond_git, left_out, ..Self::default() })
        })
        .await
    }

    async fn sealed(mut self) -> Result<Self> {
        blocking(move || {
            let (mut own, mut others) = (Vec::new(), vec![format!("{:?}", self.head)]);
            for (name, content) in &self.files {
                let part = format!("{}{}", content.digest()?, name.display());
                if is_lockfile(name) || is_outside(name) { &mut others } else { &mut own }
                    .push(part);
                if content.is_executable() {
                    others.push(format!("executable {}", name.display()));
                }
            }
            others.push(format!("{:?}", self.withheld().collect::<Vec<&PathBuf>>()));
            self.digest = digest(own);
            self.build_digest = digest(others.iter().chain([&self.digest]));
            Ok(self)
        })
        .await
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
        self.neighbours.iter().chain([&self.origin]).cloned().collect()
    }

    /// Copies the files but those that one of the globs in `except` matches, by path or by name.
    /// The copy is safe for commands outside the sandbox until `finish_copy`.
    pub async fn copy_to(&self, lab: &Lab, root: &Path, except: &[String]) -> Result<()> {
        let (mut this, to) = (self.clone(), root.to_owned());
        for glob in except {
            let glob = globset::Glob::new(&format!("**/{}", glob.trim_start_matches("./")))
                .map_err(|error| Failure::usage(format!("`exclude_tests`: {error}")))?
                .compile_matcher();
            this.files.retain(|name, _| is_outside(name) || !glob.is_match(name));
        }
        for gone in self
            .files
            .keys()
            .filter(|name| Language::of_path(&name.to_string_lossy()) == Some(Language::Rust))
        {
            if !this.files.contains_key(gone) {
                drop_module_line(&mut this.files, gone);
            }
        }
        // Resolving dependencies writes lockfiles, and would write them through a bundle's link.
        this.files.retain(|name, content| match content {
            Content::Link(to) => !self.is_restored || stays_inside(name, to),
            _ => true,
        });
        blocking(move || {
            fs::create_dir_all(&to)?;
            let mut made = PathBuf::new();
            for (name, content) in &this.files {
                let place = this.place(&to, name);
                let folder = place.parent().unwrap_or(&to);
                if folder != made {
                    fs::create_dir_all(folder)?;
                    folder.clone_into(&mut made);
                }
                content.write(&place).map_err(|error| {
                    anyhow::anyhow!("cannot copy {} to {}: {error}", name.display(), to.display())
                })?;
            }
            this.anchor(&to)?;
            disarm(&to, this.withheld())
        })
        .await?;
        match &self.head {
            Some(head) => head.write(&lab.host().at(root)).await,
            None => Ok(()),
        }
    }

    /// Puts back what `copy_to` withheld.
    pub fn finish_copy(&self, root: &Path) -> Result<()> {
        for name in self.withheld().filter(|name| !is_outside(name)) {
            let (place, content) = (root.join(name), &self.files[name]);
            if matches!(content, Content::Link(to) if !stays_inside(name, to)) {
                continue;
            }
            // Resolving may have run the bundle's build script, which can leave links on the way.
            tree::write(root, &name.to_string_lossy(), b"")?;
            fs::remove_file(&place)?;
            content.write(&place)?;
        }
        Ok(())
    }
}

/// Cargo builds no crate that declares a module whose file is `gone`.
fn drop_module_line(files: &mut Files, gone: &Path) -> Option<()> {
    let (folder, stem) = (gone.parent()?, gone.file_stem()?.to_str()?);
    let may_declare = |name: &Path| {
        let has_its_own =
            files.contains_key(&name.with_extension("").join(stem).with_extension("rs"));
        name == folder.with_extension("rs")
            || (name.parent() == Some(folder)
                && name.extension() == gone.extension()
                && !has_its_own)
    };
    let parents = files.iter().filter(|(name, _)| may_declare(name));
    let edited = parents.filter_map(|(name, content)| {
        let bytes = crate::syntax::without_module(&content.text(), stem)?.into_bytes();
        Some((name.clone(), Content::Kept { bytes, executable: false }))
    });
    let edited: Files = edited.collect();
    files.extend(edited);
    Some(())
}

/// Whether the link `name` climbs only at its start, and no higher than the top. No chain of such
/// links leads out.
fn stays_inside(name: &Path, to: &Path) -> bool {
    let is_name = |part: &Component| matches!(part, Component::Normal(_));
    let parts: Vec<Component> = to.components().filter(|part| *part != Component::CurDir).collect();
    let up = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    up < name.components().filter(is_name).count() && parts[up..].iter().all(is_name)
}

/// Adds a file, in the place of any link on its way and of any folder of its name. So no name
/// ever lies below another, and nothing is written through a link.
fn insert(files: &mut Files, name: PathBuf, content: Content) {
    for folder in name.ancestors().skip(1) {
        files.remove(folder);
    }
    let below = files.range(name.clone()..).map(|(other, _)| other);
    let below: Vec<PathBuf> = below.take_while(|other| other.starts_with(&name)).cloned().collect();
    for other in below {
        files.remove(&other);
    }
    files.insert(name, content);
}

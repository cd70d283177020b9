//! Reads a checkout without writing to it, and brings a recorded one back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::DirEntry;

use super::tree::{self, Copying};
use super::{Lab, blocking, git};
use crate::domain::{Blob, Failure, GitCommit, Origin, Revision, text};

/// A checkout this small goes into a bundle whole, so that it replays anywhere.
const WHOLE_BYTES: u64 = 512 << 10;
const MAX_KEPT_BYTES: u64 = 4 << 20;
const LOCKFILES: [&str; 3] = ["Cargo.lock", "go.sum", "package-lock.json"];
/// What Agora keeps in a home, which may lie inside the checkout.
const HOME_FILES: &str = "bug_reports agora-dismissed.yaml data/.locks data/ablations data/damaged \
    data/embeddings data/fix data/fuzz data/pattern_memory data/repo_knowledge data/test_history";

pub type KeptFiles = BTreeMap<String, Option<Blob>>;

/// The files of a checkout that a build may see.
#[derive(Clone)]
pub struct Checkout {
    pub dir: PathBuf,
    pub files: Vec<PathBuf>,
    /// Of every file but the lockfiles, which resolving dependencies may add.
    pub digest: String,
    pub lock_digest: String,
}

pub fn is_lockfile(path: &Path) -> bool {
    LOCKFILES.iter().any(|name| path.ends_with(name))
}

impl Checkout {
    pub async fn read(lab: &Lab, dir: &Path) -> Result<Self> {
        let home = lab.settings.home.canonicalize().unwrap_or_else(|_| lab.settings.home.clone());
        let mut private: Vec<PathBuf> = HOME_FILES.split(' ').map(|name| home.join(name)).collect();
        // The rest of `data/` is the project's own only where git tracks something in it.
        let data = home.join("data");
        if home == dir && data.is_dir() && git::tracked(&lab.host().at(&data)).await.is_empty() {
            private.push(data);
        }
        private.push(lab.cache.root().to_owned());
        private.extend((home != dir).then_some(home));
        let skip = move |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            matches!(&*name, ".git" | ".env" | ".envrc" | ".gradle" | "__pycache__")
                || (name.starts_with(".env.") && name != ".env.example")
                || private.iter().any(|path| path == entry.path())
                || (entry.file_type().is_dir() && is_build_output(entry.path()))
        };
        let dir = dir.to_owned();
        blocking(move || {
            let files = tree::list(&dir, skip)?;
            let digest = tree::digest(&dir, files.iter().filter(|file| !is_lockfile(file)))?;
            let lock_digest = tree::digest(&dir, files.iter().filter(|file| is_lockfile(file)))?;
            Ok(Self { dir, files, digest, lock_digest })
        })
        .await
    }

    /// The folder that holds the project's build file.
    pub fn project(&self, workdir: &str) -> Result<PathBuf> {
        let folder = self.dir.join(workdir);
        if folder.is_dir() && (workdir.is_empty() || text::relative_path(workdir).is_some()) {
            return Ok(folder);
        }
        Err(Failure::usage(format!(
            "{} has no folder {workdir}. Correct the catalog entry's `workdir`",
            self.dir.display()
        )))
    }

    /// Copies the files but those that one of the globs in `except` matches, by path or by name.
    pub async fn copy_to(&self, to: &Path, except: &[String]) -> Result<()> {
        let (mut this, to) = (self.clone(), to.to_owned());
        for glob in except {
            let glob = globset::Glob::new(&format!("**/{}", glob.trim_start_matches("./")))
                .map_err(|error| Failure::usage(format!("`exclude_tests`: {error}")))?
                .compile_matcher();
            this.files.retain(|file| !glob.is_match(file));
        }
        blocking(move || tree::copy(&this.dir, &to, &this.files, Copying::Fresh)).await
    }

    /// Where this came from, the files that a replay needs besides, and whether those are all.
    pub async fn record(&self, lab: &Lab) -> (Origin, KeptFiles, bool) {
        let size = |files: &[PathBuf]| -> u64 {
            files.iter().filter_map(|f| self.dir.join(f).metadata().ok()).map(|m| m.len()).sum()
        };
        let (git, mut wanted) = match git::state(&lab.host().at(&self.dir)).await {
            Some((commit, mut changed)) => {
                changed.retain(|file| self.files.contains(file) || !self.dir.join(file).exists());
                (Some(GitCommit { dirty: !changed.is_empty(), ..commit }), changed)
            }
            None => (None, self.files.clone()),
        };
        if git.is_some() && size(&self.files) <= WHOLE_BYTES {
            // Ignored files may be private, so only what git tracks is added.
            let tracked = git::tracked(&lab.host().at(&self.dir)).await;
            wanted.extend(self.files.iter().filter(|file| tracked.contains(*file)).cloned());
        }
        let complete = size(&wanted) <= MAX_KEPT_BYTES;
        let kept = wanted.iter().filter(|file| complete && !self.dir.join(file).is_symlink());
        let files = kept
            .map(|file| (file.display().to_string(), fs::read(self.dir.join(file)).ok().map(Blob)))
            .collect();
        (
            Origin::Checkout { path: self.dir.clone(), digest: self.digest.clone(), git },
            files,
            complete,
        )
    }
}

fn is_build_output(dir: &Path) -> bool {
    ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"].iter().any(|mark| dir.join(mark).exists())
        || (dir.ends_with("target") && dir.with_file_name("pom.xml").exists())
}

/// The lockfiles at the top of a project and in its working folder.
pub fn lockfiles(root: &Path, workdir: &str) -> KeptFiles {
    kept(root, ["", workdir].into_iter().flat_map(|dir| LOCKFILES.map(|n| Path::new(dir).join(n))))
}

/// Those of `paths` that exist under `root`.
pub fn kept(root: &Path, paths: impl IntoIterator<Item = PathBuf>) -> KeptFiles {
    let read = |path: PathBuf| {
        let content = Blob(fs::read(root.join(&path)).ok()?);
        Some((path.to_str()?.to_owned(), Some(content)))
    };
    paths.into_iter().filter_map(read).collect()
}

pub fn configures_host(path: &str) -> bool {
    path.split('/').any(|part| {
        matches!(part, ".git" | ".cargo" | ".mvn" | ".npmrc") || part.starts_with("rust-toolchain")
    })
}

/// Writes a bundle's files, except those that would configure a tool outside the sandbox.
pub fn lay(files: &KeptFiles, into: &Path) -> Result<()> {
    for (path, content) in files.iter().filter(|(path, _)| !configures_host(path)) {
        tree::write(into, path, content.as_ref().map_or(&[], |blob| &blob.0))?;
        if content.is_none() {
            fs::remove_file(into.join(path))?;
        }
    }
    Ok(())
}

/// Rebuilds a recorded checkout in `into`: from the bundle alone, from its old place, or from git.
pub async fn restore(lab: &Lab, revision: &Revision, into: &Path) -> Result<Checkout> {
    let Origin::Checkout { path, digest, git } = &revision.origin else {
        anyhow::bail!("{} is no checkout", revision.origin);
    };
    let finish = async || {
        lay(&revision.files, into)?;
        Checkout::read(lab, into).await
    };
    let from_bundle = finish().await?;
    if from_bundle.digest == *digest {
        return Ok(from_bundle);
    }
    tree::remove(into);
    if let Ok(original) = Checkout::read(lab, path).await
        && original.digest == *digest
    {
        original.copy_to(into, &[]).await?;
        return finish().await;
    }
    let lost = |why: &str| {
        Failure::environment(format!(
            "cannot bring back {}: {why}. Give a checkout of it with --repo",
            revision.origin
        ))
    };
    let git = git.as_ref().filter(|_| revision.complete);
    let git =
        git.ok_or_else(|| lost("its folder has changed, and was too large for the bundle"))?;
    if git::export(&lab.host().at(path), &git.commit, &git.prefix, into).await.is_err() {
        let remote = git.remote.as_deref().ok_or_else(|| lost("its repository is not here"))?;
        let clone = lab.clone_of(remote, Some(&git.commit)).await;
        let clone = clone.map_err(|error| lost(&text::one_line(&format!("{error:#}"), 300)))?;
        git::export(&lab.host().at(&clone.dir().join("src")), &git.commit, &git.prefix, into)
            .await?;
    }
    finish().await
}

//! What a finding's bundle keeps of a checkout, and how that checkout is brought back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::file_visibility::Excluded;
use super::stub_git_repo::Head;
use super::{Checkout, Content, Files, LOCKFILES, configures_host, insert, is_outside};
use crate::domain::{Blob, Failure, GitCommit, Layout, Origin, Revision, paths, text};
use crate::lab::Lab;
use crate::lab::file_tree;
use crate::lab::host::git;

/// A checkout this small goes into a bundle whole, so that it replays anywhere.
const WHOLE_BYTES: u64 = 512 << 10;
const MAX_KEPT_BYTES: u64 = 4 << 20;

pub type KeptFiles = BTreeMap<String, Option<Blob>>;

/// The parts of a `Revision` that say which code it is.
#[derive(Clone)]
pub struct CheckoutRecord {
    pub origin: Origin,
    pub files: KeptFiles,
    pub layout: Layout,
    pub complete: bool,
}

impl Checkout {
    pub async fn record(&self, lab: &Lab) -> CheckoutRecord {
        let size =
            |names: &[&PathBuf]| -> u64 { names.iter().map(|n| self.files[*n].size()).sum() };
        let (outside, own): (Vec<&PathBuf>, Vec<&PathBuf>) =
            self.files.keys().partition(|name| is_outside(name));
        let state = git::state(&lab.host().at(&self.dir)).await;
        let mut layout =
            Layout { head: self.head.as_ref().map(|head| head.facts.clone()), ..Layout::default() };
        let (mut git, mut deleted, mut wanted) = (None, Vec::new(), own.clone());
        if let Some(git::GitState { commit, submodules, changed }) = state {
            let is_gone = |name: &&PathBuf| {
                !self.files.contains_key(*name) && self.dir.join(name).symlink_metadata().is_err()
            };
            deleted.extend(changed.iter().filter(is_gone).map(|name| name.display().to_string()));
            let dirty = !deleted.is_empty() || own.iter().any(|name| changed.contains(*name));
            (git, layout.submodules) = (Some(GitCommit { dirty, ..commit }), submodules);
            if size(&own) > WHOLE_BYTES {
                wanted.retain(|name| {
                    changed.contains(*name)
                        || self.beyond_git.contains(*name)
                        || matches!(self.files[*name], Content::Link(_))
                });
            }
        }
        // A replay can download these again, and can read path dependencies where they lie.
        let (downloads, mut wanted): (Vec<&PathBuf>, Vec<&PathBuf>) =
            wanted.into_iter().partition(|name| {
                self.beyond_git.contains(*name)
                    && name.iter().any(|part| part == "vendor" || part == "node_modules")
            });
        let mut bytes = size(&wanted);
        let complete = bytes <= MAX_KEPT_BYTES;
        for more in [outside, downloads] {
            if bytes + size(&more) <= MAX_KEPT_BYTES {
                bytes += size(&more);
                wanted.extend(more);
            }
        }

        let mut files: KeptFiles = deleted.into_iter().map(|name| (name, None)).collect();
        for (name, content) in wanted.into_iter().map(|name| (name, &self.files[name])) {
            let name = name.display().to_string();
            if !complete {
                break;
            } else if let Content::Link(to) = content {
                layout.links.insert(name, to.display().to_string());
            } else {
                layout.executable.extend(content.is_executable().then(|| name.clone()));
                files.insert(name, content.bytes().ok().map(|bytes| Blob(bytes.into_owned())));
            }
        }
        let origin =
            Origin::Checkout { path: self.origin.clone(), digest: self.digest.clone(), git };
        CheckoutRecord { origin, files, layout, complete }
    }
}

/// The lockfiles at the top of a project and in its working folder.
pub fn lockfiles(root: &Path, workdir: &str) -> KeptFiles {
    kept(root, ["", workdir].into_iter().flat_map(|dir| LOCKFILES.map(|n| Path::new(dir).join(n))))
}

/// Those of `paths` that exist under `root`.
pub fn kept(root: &Path, paths: impl IntoIterator<Item = PathBuf>) -> KeptFiles {
    let read = |path: PathBuf| {
        let file = root.join(&path).canonicalize().ok().filter(|file| *file == root.join(&path))?;
        Some((path.to_str()?.to_owned(), Some(Blob(fs::read(file).ok()?))))
    };
    paths.into_iter().filter_map(read).collect()
}

/// Writes a package's files, except those that would configure a tool outside the sandbox.
pub fn write_kept(files: &KeptFiles, into: &Path) -> Result<()> {
    for (path, content) in files.iter().filter(|(path, _)| !configures_host(path)) {
        if let Some(Blob(bytes)) = content {
            file_tree::write(into, path, bytes)?;
        }
    }
    Ok(())
}

/// Puts the bundle's files over `files`, except where those are the same already.
fn overlay(revision: &Revision, origin: &Path, files: &mut Files) -> Result<()> {
    let Layout { links, executable, .. } = &revision.layout;
    let kept = revision.files.iter().map(|(name, blob)| {
        let executable = executable.contains(name);
        (name, blob.clone().map(|Blob(bytes)| Content::Kept { bytes, executable }))
    });
    let links = links.iter().map(|(name, to)| (name, Some(Content::Link(to.into()))));
    let mut all: Vec<(&String, Option<Content>)> = kept.chain(links).collect();
    all.sort_by_key(|(_, content)| content.is_some());
    for (written, content) in all {
        let path = paths::normalise(&origin.join(written));
        let name = paths::relative(origin, &path);
        let is_plain = name == Path::new(written) && name.file_name().is_some();
        anyhow::ensure!(is_plain, "{written:?} is not a path inside the workspace");
        let is_barred = name.iter().any(|part| part == ".git")
            || (is_outside(&name) && configures_host(written));
        let is_same = |content: &Content| match (files.get(&name), content) {
            (Some(old @ Content::File(_)), Content::Kept { bytes, .. }) => {
                old.bytes().is_ok_and(|old| *old == **bytes)
            }
            _ => false,
        };
        match content {
            Some(content) if is_barred || is_same(&content) => {}
            Some(content) => insert(files, name, content),
            None => drop(files.remove(&name)),
        }
    }
    Ok(())
}

/// Brings a recorded checkout back: from the bundle alone, from its old place, or from git.
/// `scratch` is an empty folder, which the result refers to.
pub async fn restore(lab: &Lab, revision: &Revision, scratch: &Path) -> Result<Checkout> {
    let Origin::Checkout { path, digest, git } = &revision.origin else {
        anyhow::bail!("{} is no checkout", revision.origin);
    };
    let is_plain = path.has_root() && !path.components().any(|part| part == Component::ParentDir);
    anyhow::ensure!(is_plain, "the bundle is damaged: {} is no checkout's path", path.display());
    let language = revision.protocol.language;
    let finish = async |mut checkout: Checkout| {
        checkout.origin.clone_from(path);
        overlay(revision, path, &mut checkout.files)?;
        checkout.add_path_dependencies(lab, language).await?;
        let head = revision.layout.head.clone();
        checkout.head = head.map(|facts| Head::new(facts, &checkout.files));
        checkout.is_restored = true;
        checkout.with_digests().await
    };

    let from_bundle = finish(Checkout { dir: scratch.to_owned(), ..Checkout::default() }).await?;
    if from_bundle.digest == *digest {
        let workdir = revision.protocol.build.workdir.as_deref().and_then(paths::relative_path);
        fs::create_dir_all(scratch.join(workdir.unwrap_or_default()))?;
        return Ok(from_bundle);
    }
    if let Ok(listed) = Checkout::list(lab, path, language).await
        && let Ok(original) = listed.with_digests().await
        && (original.digest == *digest
            || digest_with_ignored(lab, path).await.as_ref() == Some(digest))
    {
        return finish(original).await;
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
    let exported = export(lab, path, git, &revision.layout.submodules, scratch).await;
    exported.map_err(|error| lost(&text::one_line(&format!("{error:#}"), 300)))?;
    finish(Checkout::list(lab, scratch, language).await?).await
}

/// The digest in a bundle of Agora 0.1.0, which covers ignored files too.
async fn digest_with_ignored(lab: &Lab, dir: &Path) -> Option<String> {
    let excluded = Excluded::in_folder(lab, dir).await;
    let files = file_tree::list(dir, |entry| excluded.has(entry)).ok()?;
    file_tree::digest_files(dir, files.iter().filter(|file| !super::is_lockfile(file))).ok()
}

/// Writes a commit and its submodules to `into`, each from its old place or from its remote.
async fn export(
    lab: &Lab,
    path: &Path,
    top: &GitCommit,
    submodules: &BTreeMap<String, GitCommit>,
    into: &Path,
) -> Result<()> {
    for (name, git) in [(&String::new(), top)].into_iter().chain(submodules) {
        let (folder, place) = (path.join(name), into.join(name));
        if !name.is_empty() {
            // It empties the place, which an earlier commit may have made a link.
            file_tree::write(into, &format!("{name}/.git"), b"")?;
            file_tree::remove(&place);
        }
        fs::create_dir_all(&place)?;
        if git::export(&lab.host().at(&folder), &git.commit, &git.prefix, &place).await.is_err() {
            let what =
                if name.is_empty() { "its repository" } else { &format!("its submodule {name}") };
            let remote = git.remote.as_deref().with_context(|| format!("{what} is not here"))?;
            let clone = lab.clone_of(remote, Some(&git.commit)).await?;
            git::export(&lab.host().at(&clone.dir().join("src")), &git.commit, &git.prefix, &place)
                .await?;
        }
    }
    Ok(())
}

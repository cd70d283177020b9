//! Sorts a folder's files into those that git shows and those that may be private.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use super::file_includes::is_source;
use super::{Content, Files, insert, stays_inside};
use crate::domain::{Language, paths};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::host::{Host, git};

/// What Agora keeps in a home, which may lie inside the checkout.
const HOME_FILES: &str = "bug_reports agora-dismissed.yaml agora-marks.yaml data/.locks data/ablations \
    data/damaged data/embeddings data/fix data/fuzz data/pattern_memory data/repo_knowledge data/sim \
    data/test_history";
/// A link may lead to a whole disk.
const MAX_ENTRIES_BEHIND_LINK: usize = 50_000;
/// A larger folder behind a link gives only the files that the build names.
const MAX_LINKED_FILES: usize = 5_000;

/// By the name that a build would ask for: the file's name in the copy, and its content.
pub type OptionalFiles = BTreeMap<PathBuf, (PathBuf, Content)>;

#[derive(Default)]
pub struct Listing {
    pub shown: Files,
    /// Ignored files, and those behind a link that leaves the repository. Only the build's need
    /// gets one into the copy.
    pub optional: OptionalFiles,
    /// The shown files that stand in the place of a link out of the checkout.
    pub linked: BTreeSet<PathBuf>,
}

/// What never reaches a copy, whatever git says.
#[derive(Clone)]
pub struct Excluded {
    paths: Vec<PathBuf>,
}

impl Excluded {
    pub async fn in_folder(lab: &Lab, dir: &Path) -> Self {
        let home = lab.settings.home.canonicalize().unwrap_or_else(|_| lab.settings.home.clone());
        let mut paths: Vec<PathBuf> = HOME_FILES.split(' ').map(|name| home.join(name)).collect();
        // The rest of `data/` is the project's own only where git tracks something in it.
        let data = home.join("data");
        if home == dir && data.is_dir() && git::tracked(&lab.host().at(&data)).await.is_empty() {
            paths.push(data);
        }
        paths.push(lab.cache.root().to_owned());
        paths.extend((home != dir).then_some(home));
        Self { paths }
    }

    pub fn has(&self, entry: &DirEntry) -> bool {
        let name = entry.file_name().to_string_lossy();
        matches!(&*name, ".git" | ".env" | ".envrc" | ".gradle" | "__pycache__")
            || (name.starts_with(".env.") && name != ".env.example")
            || self.paths.iter().any(|path| path.as_os_str() == entry.path().as_os_str())
            || (entry.file_type().is_dir() && is_build_output(entry.path()))
    }

    /// The readable files and links at or under `root`, each with whether it is a link.
    fn walk(&self, root: &Path, max_entries: usize) -> Vec<(PathBuf, bool)> {
        let entries = WalkDir::new(root).into_iter();
        let entries = entries.filter_entry(|e| (e.depth() == 0 && root.is_dir()) || !self.has(e));
        let files = entries.take(max_entries).flatten().filter_map(|entry| {
            let kind = entry.file_type();
            let name = entry.path().strip_prefix(root).ok()?.to_owned();
            (kind.is_file() || kind.is_symlink()).then_some((name, kind.is_symlink()))
        });
        files.collect()
    }
}

fn is_build_output(dir: &Path) -> bool {
    ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"].iter().any(|mark| dir.join(mark).exists())
        || (dir.ends_with("target") && dir.with_file_name("pom.xml").exists())
}

impl Listing {
    pub async fn of(lab: &Lab, dir: &Path, language: Language) -> Result<Self> {
        let dir = dir.canonicalize().and_then(|dir| fs::read_dir(&dir).map(|_| dir)).with_context(
            || format!("cannot read the folder {}. Check its permissions", dir.display()),
        )?;
        let mut excluded = Excluded::in_folder(lab, &dir).await;
        let host = lab.host().at(&dir);
        // A folder that Agora filled holds nothing private, and its links mean nothing here.
        let is_ours = lab.cache.holds(&dir);
        let names = if is_ours { None } else { Some(shown_names(&host).await?) };
        let packages = dir.join("node_modules");
        if language != Language::JavaScript
            && names.as_ref().is_some_and(|all| !all.iter().any(|n| n.starts_with("node_modules")))
        {
            excluded.paths.push(packages);
        }

        let (root, rules) = (dir.clone(), excluded.clone());
        let found = blocking(move || Ok(rules.walk(&root, usize::MAX))).await?;
        let (mut this, mut links) = (Self::default(), Vec::new());
        for (name, is_link) in found {
            let is_shown = names.as_ref().is_none_or(|all| all.contains(&*name.to_string_lossy()));
            let content = Content::File(dir.join(&name));
            if is_link {
                links.push((name, is_shown));
            } else if is_shown {
                this.shown.insert(name, content);
            } else {
                this.optional.insert(name.clone(), (name, content));
            }
        }

        this.add_links(&host, links, &excluded, is_ours, language).await?;
        Ok(this)
    }

    /// `links` are those in the host's folder, each with whether git shows it.
    async fn add_links(
        &mut self,
        host: &Host,
        links: Vec<(PathBuf, bool)>,
        excluded: &Excluded,
        is_ours: bool,
        language: Language,
    ) -> Result<()> {
        let (dir, mut repository) = (host.dir(), None);
        for (name, is_shown) in links {
            let written = fs::read_link(dir.join(&name))?;
            let real = dir.join(&name).canonicalize().ok();
            if is_shown {
                self.add_link(dir, &name, written, real.as_deref());
            } else if name.iter().any(|part| part == "node_modules")
                && stays_inside(&name, &written)
            {
                // A package's program finds its own files from where it really lies.
                self.optional.insert(name.clone(), (name, Content::Link(written)));
                continue;
            }
            let Some(real) = real.filter(|real| !is_ours && !dir.starts_with(real)) else {
                continue;
            };
            if is_shown && real.starts_with(dir) {
                continue;
            }
            if is_shown && repository.is_none() {
                repository = Some(shown_in_repository(host).await?);
            }
            let behind = excluded.walk(&real, MAX_ENTRIES_BEHIND_LINK);
            // These builds may compile a whole folder without naming any file in it.
            let takes_folders = matches!(language, Language::Cpp | Language::Java);
            let mut sources = HashSet::new();
            if is_shown && takes_folders && behind.len() <= MAX_LINKED_FILES && real.is_dir() {
                let names = shown_names(&host.at(&real)).await?.into_iter();
                sources.extend(names.map(|name| real.join(name)).filter(|file| is_source(file)));
            }
            for (rest, is_link) in behind {
                let (name, path) = (joined(&name, &rest), joined(&real, &rest));
                let path = if is_link { path.canonicalize().unwrap_or_default() } else { path };
                let in_repository =
                    is_shown && repository.as_ref().is_some_and(|all| all.contains(&path));
                if !path.is_file() || !(in_repository || may_follow(dir, &path)) {
                    continue;
                } else if in_repository || sources.contains(&path) {
                    self.linked.insert(name.clone());
                    insert(&mut self.shown, name, Content::File(path));
                } else {
                    self.optional.insert(name.clone(), (name, Content::File(path)));
                }
            }
        }
        Ok(())
    }

    /// A link to a part of the checkout leads to the same part of the copy.
    fn add_link(&mut self, dir: &Path, name: &Path, written: PathBuf, real: Option<&Path>) {
        let folder = name.parent().unwrap_or(name);
        let Some(inside) = real.and_then(|real| real.strip_prefix(dir).ok()) else {
            self.shown.insert(name.to_owned(), Content::Link(written));
            return;
        };
        let way = if folder == inside { ".".into() } else { paths::relative(folder, inside) };
        let to = if stays_inside(name, &written) { written } else { way };
        self.shown.insert(name.to_owned(), Content::Link(to));
        let behind = self.optional.range(inside.to_owned()..).map_while(|(other, file)| {
            Some((joined(name, other.strip_prefix(inside).ok()?), file.clone()))
        });
        self.optional.extend(behind.collect::<OptionalFiles>());
    }
}

/// A stranger's repository can hold a link to `~/.ssh` or to `/proc`, and name it in its source.
fn may_follow(dir: &Path, file: &Path) -> bool {
    let shared = dir.ancestors().find(|folder| file.starts_with(folder)).unwrap_or(dir);
    let mut parts = file.strip_prefix(shared).unwrap_or(file).iter();
    let is_hidden = parts.any(|part| part.as_encoded_bytes().starts_with(b"."));
    !is_hidden && (shared.parent().is_some() || is_source(file))
}

/// Unlike `Path::join`, it leaves no `/` at the end where `rest` is empty.
fn joined(folder: &Path, rest: &Path) -> PathBuf {
    folder.components().chain(rest.components()).collect()
}

/// The paths of all that git shows in the repository around the host's folder.
async fn shown_in_repository(host: &Host) -> Result<HashSet<PathBuf>> {
    let Some(top) = git::top(host).await else { return Ok(HashSet::new()) };
    Ok(shown_names(&host.at(&top)).await?.iter().map(|name| top.join(name)).collect())
}

/// The files under the host's folder that git does not ignore, in nested repositories too.
async fn shown_names(host: &Host) -> Result<HashSet<String>> {
    let (mut names, mut folders) = (HashSet::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        let dir = host.dir().join(&folder);
        let may_ask = folder.is_empty() || dir.join(".git").exists();
        let asked = if may_ask { git::shown(&host.at(&dir)).await } else { Ok(Vec::new()) };
        let listed = match asked {
            Ok(listed) if !listed.is_empty() => listed,
            // Git refuses another user's repository, whose rules hold all the same.
            asked => {
                let is_refused =
                    asked.is_err() && dir.ancestors().skip(1).any(|f| f.join(".git").exists());
                let dir = dir.clone();
                blocking(move || Ok(shown_without_git(&dir, is_refused))).await?
            }
        };
        for name in listed {
            let name = format!("{folder}{}", name.trim_end_matches('/'));
            if !host.dir().join(&name).symlink_metadata().is_ok_and(|found| found.is_dir()) {
                names.insert(name);
            } else if !name.ends_with('.') {
                folders.push(name + "/");
            }
        }
    }
    Ok(names)
}

/// What git would show in `dir`, where it has no repository to ask. A nested one is one name.
fn shown_without_git(dir: &Path, with_rules_above: bool) -> Vec<String> {
    let top = dir.to_owned();
    let in_nested = move |path: &Path| {
        path.parent().is_some_and(|folder| folder != top && folder.join(".git").exists())
    };
    let entries = ignore::WalkBuilder::new(dir)
        .hidden(false)
        .ignore(false)
        .require_git(false)
        .parents(with_rules_above)
        .current_dir(dir)
        .filter_entry(move |entry| entry.file_name() != ".git" && !in_nested(entry.path()))
        .build();
    let named = entries.flatten().filter(|entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        entry.depth() > 0 && (!is_folder || entry.path().join(".git").exists())
    });
    named.filter_map(|e| Some(e.path().strip_prefix(dir).ok()?.to_string_lossy().into())).collect()
}

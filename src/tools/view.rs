//! The files that agents may read, and nothing outside them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use anyhow::{Result, bail};
use regex::Regex;

use super::repository_map::{self, SourceFile};
use crate::config;
use crate::domain::Language;
use crate::domain::mutex::locked;
use crate::domain::spelling::nearest;
use crate::domain::text::one_line;
use crate::syntax::{self, Symbol};

const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;
/// A syntax tree takes about thirty times its text.
const MAX_PARSED_BYTES: usize = 768 * 1024;
const MAX_FILES: usize = 200_000;
/// Bounds both the parsing that one look-up does and the cache.
const MAX_PARSED_FILES: usize = 300;

/// Cheap to clone; clones share their caches.
#[derive(Clone)]
pub struct CodeView(Arc<ViewData>);

struct ViewData {
    roots: Vec<Root>,
    files: OnceLock<Vec<String>>,
    sources: OnceLock<Vec<SourceFile>>,
    symbols: Mutex<HashMap<PathBuf, CachedSymbols>>,
}

/// A file's symbols, with the length and time that it had: an edit makes them stale.
type CachedSymbols = ((u64, Option<SystemTime>), Arc<[Symbol]>);

struct Root {
    /// Empty, or ending in `/`.
    prefix: String,
    folder: PathBuf,
}

/// A file or a folder inside the view.
pub(super) struct ResolvedPath {
    /// As agents spell it.
    pub name: String,
    pub path: PathBuf,
}

impl CodeView {
    /// Each root's files appear under its prefix. Earlier roots win.
    pub fn new(roots: Vec<(String, PathBuf)>) -> Self {
        let root = |(prefix, folder): (String, PathBuf)| Root {
            prefix: prefix.split_terminator('/').map(|part| format!("{part}/")).collect(),
            folder: folder.canonicalize().unwrap_or(folder),
        };
        let roots = roots.into_iter().map(root).collect();
        Self(Arc::new(ViewData {
            roots,
            files: OnceLock::new(),
            sources: OnceLock::new(),
            symbols: Mutex::default(),
        }))
    }

    /// A file's text, with its line ends as they are.
    pub fn read(&self, path: &str) -> Result<String> {
        read(&self.locate(path)?)
    }

    /// Every file that is neither hidden nor ignored, sorted, as they were when first asked for.
    pub fn files(&self) -> &[String] {
        self.0.files.get_or_init(|| {
            let mut files: Vec<String> = self.0.roots.iter().flat_map(Root::files).collect();
            files.sort();
            files.dedup();
            files
        })
    }

    /// The definitions of `name`, `Type.name` or `Type::name`, with their files: the likeliest first.
    pub fn symbols_named(&self, name: &str) -> Vec<(String, Symbol)> {
        let (container, name) = split_name(name);
        let mut found: Vec<(String, Symbol)> = Vec::new();
        for file in self.files_that_may_define(name, container) {
            let symbols = self.symbols(file);
            let named = symbols.iter().filter(|symbol| symbol.name == name);
            found.extend(named.map(|symbol| (file.to_owned(), symbol.clone())));
        }
        if let Some(container) = container {
            // A qualifier that names no type may name a package or a module.
            let of_type = |symbol: &Symbol| symbol.container.as_deref() == Some(container);
            let is_type = found.iter().any(|(_, symbol)| of_type(symbol));
            found.retain(
                |(_, symbol)| if is_type { of_type(symbol) } else { symbol.container.is_none() },
            );
            let in_module = |file: &str| file.split(['/', '.']).any(|part| part == container);
            if !is_type && found.iter().any(|(file, _)| in_module(file)) {
                found.retain(|(file, _)| in_module(file));
            }
        }
        let rank = |file: &str| self.sources().iter().position(|it| it.path == file);
        found.sort_by_cached_key(|(file, _)| {
            (syntax::is_test_path(file), rank(file).unwrap_or(usize::MAX))
        });
        found
    }

    /// What a file defines; nothing where it is unreadable, too large or not source code.
    pub fn symbols(&self, path: &str) -> Arc<[Symbol]> {
        let cache = || locked(&self.0.symbols);
        let parse = || {
            let (language, resolved) = (Language::of_path(path)?, self.resolve(path)?);
            let metadata = resolved.path.metadata().ok()?;
            let stamp = (metadata.len(), metadata.modified().ok());
            if let Some((_, symbols)) =
                cache().get(&resolved.path).filter(|(seen, _)| *seen == stamp)
            {
                return Some(symbols.clone());
            }
            let source = read(&resolved).ok().filter(|source| source.len() <= MAX_PARSED_BYTES)?;
            let symbols: Arc<[Symbol]> = syntax::symbols(language, &source).into();
            let mut cache = cache();
            if cache.len() >= 2 * MAX_PARSED_FILES {
                cache.clear();
            }
            cache.insert(resolved.path, (stamp, symbols.clone()));
            Some(symbols)
        };
        parse().unwrap_or_default()
    }

    /// The project's own source files, the likeliest to hold consensus logic first.
    pub fn sources(&self) -> &[SourceFile] {
        self.0.sources.get_or_init(|| repository_map::rank_sources(self))
    }

    /// As `resolve`, with an error that helps a model to its next try.
    pub(super) fn locate(&self, path: &str) -> Result<ResolvedPath> {
        if let Some(resolved) = self.resolve(path) {
            return Ok(resolved);
        }
        // A file outside the view gets the same answer as a missing one, so nothing is given away.
        let path = one_line(path, 200);
        let near = nearest(file_name(&path), self.files().iter().map(|file| file_name(file)));
        let alike =
            near.iter().flat_map(|name| self.files().iter().filter(move |f| file_name(f) == *name));
        let alike: Vec<&str> = alike.take(5).map(String::as_str).collect();
        if alike.is_empty() {
            bail!("there is no `{path}` in the code that you may read; `glob` lists its files");
        }
        bail!("there is no `{path}` in the code that you may read; similar: {}", alike.join(", "))
    }

    /// Follows links and `..` first, and only then checks that the result is inside a root.
    pub(super) fn resolve(&self, path: &str) -> Option<ResolvedPath> {
        let path = Path::new(path.trim());
        let path = path.strip_prefix(".").unwrap_or(path);
        let roots = &self.0.roots;
        let by_prefix = roots.iter().filter(|root| !root.prefix.is_empty());
        let by_prefix = by_prefix
            .filter_map(|root| Some(root.folder.join(path.strip_prefix(&root.prefix).ok()?)));
        by_prefix.chain(roots.iter().map(|root| root.folder.join(path))).find_map(|candidate| {
            let path = candidate.canonicalize().ok()?;
            let name = roots.iter().rev().find_map(|root| root.name_of(&path))?;
            (!name.split('/').any(is_private)).then_some(ResolvedPath { name, path })
        })
    }

    pub(super) fn root_folders(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.0.roots.iter().map(|root| (root.prefix.as_str(), root.folder.as_path()))
    }

    /// Reading is far cheaper than parsing, so the text narrows the files down, likeliest first.
    fn files_that_may_define(&self, name: &str, container: Option<&str>) -> Vec<&str> {
        let keywords = "func|fn|def|function|type|struct|enum|trait|class|interface|const|define";
        let pattern =
            format!(r"(?-u:\b)(?:{keywords}) +(?:\([^()\n]*\) *)?{}(?-u:\b)", regex::escape(name));
        let Some(definition) = Regex::new(&pattern).ok().filter(|_| !name.is_empty()) else {
            return Vec::new();
        };
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut ranked: Vec<((bool, bool, bool), &str)> = Vec::new();
        for file in self.files() {
            let Some(language) = Language::of_path(file) else { continue };
            let Some(text) = self.read(file).ok().filter(|text| text.contains(name)) else {
                continue;
            };
            let may_define = |(at, _): (usize, &str)| {
                let (before, after) = (&text[..at], &text[at + name.len()..]);
                let member = before.ends_with('.') && language != Language::JavaScript;
                !member && !before.ends_with(is_word) && !after.starts_with(is_word)
            };
            if text.match_indices(name).any(may_define) {
                let elsewhere = container.is_some_and(|container| !text.contains(container));
                ranked.push((
                    (elsewhere, !definition.is_match(&text), syntax::is_test_path(file)),
                    file,
                ));
            }
        }
        ranked.sort_unstable();
        ranked.into_iter().take(MAX_PARSED_FILES).map(|(_, file)| file).collect()
    }
}

impl Root {
    fn name_of(&self, path: &Path) -> Option<String> {
        Some(format!("{}{}", self.prefix, path.strip_prefix(&self.folder).ok()?.to_str()?))
    }

    fn files(&self) -> impl Iterator<Item = String> {
        let is_build_output = |entry: &ignore::DirEntry| {
            entry.file_type().is_some_and(|kind| kind.is_dir())
                && (entry.file_name() == "node_modules"
                    || entry.path().join("CACHEDIR.TAG").exists())
        };
        // Only the root's own ignore files count, so that every machine lists the same files.
        ignore::WalkBuilder::new(&self.folder)
            .parents(false)
            .git_global(false)
            .git_exclude(false)
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| !is_build_output(entry))
            .build()
            .flatten()
            .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
            .filter_map(|entry| self.name_of(entry.path()))
            .filter(|name| !name.contains(char::is_control) && !name.split('/').any(is_private))
            .take(MAX_FILES)
    }
}

/// A checkout can be the home too, and a git remote's address can hold a token.
fn is_private(name: &str) -> bool {
    matches!(name, ".git" | ".netrc" | ".npmrc") || name.starts_with(".env")
}

fn read(resolved: &ResolvedPath) -> Result<String> {
    let (name, metadata) = (&resolved.name, resolved.path.metadata()?);
    if !metadata.is_file() {
        bail!("`{name}` is not a regular file; `glob` lists the files of a folder");
    }
    if metadata.len() > MAX_FILE_BYTES {
        bail!("`{name}` is over {} MB, too large to read", MAX_FILE_BYTES >> 20);
    }
    match config::decode_text(&std::fs::read(&resolved.path)?) {
        Some(text) => Ok(text),
        None => bail!("`{name}` is not text"),
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The qualifier and the last word of `pkg.(*Log).append`, `Log<T>::append()` or `Log#append`.
pub(super) fn split_name(written: &str) -> (Option<&str>, &str) {
    let words = written.split(['.', ':', '#']).filter_map(|part| {
        let part = part.split(['<', '[']).next()?.trim_matches(['(', ')', '*', '&', ' ', '!']);
        part.split('(').next()?.split_whitespace().last()
    });
    let mut words = words.rev();
    let name = words.next().unwrap_or_default();
    (words.next(), name)
}

//! How a Go project is laid out: one module, a `go.work` of several, or a GOPATH.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::read_text;
use crate::lab::file_tree::{self, nearest_with};
use crate::lab::process::{Env, env_of};
use crate::lab::target::Target;

/// Its folders are relative to the project's top.
pub enum GoLayout {
    Module(PathBuf),
    Work(PathBuf),
    /// No `go.mod`, and packages imported by their place under this folder's `src`.
    Gopath(PathBuf),
}

impl GoLayout {
    pub fn find(root: &Path, workdir: &Path) -> Option<Self> {
        let inside = |dir: PathBuf| dir.strip_prefix(root).map(Path::to_owned).ok();
        let module = nearest_with(root, workdir, "go.mod");
        let work = nearest_with(root, workdir, "go.work")
            .filter(|work| module.as_ref().is_none_or(|module| members(work).contains(module)));
        let gopath = || {
            let mut folders = workdir.ancestors().take_while(|folder| folder.starts_with(root));
            folders.find(|folder| folder.join("src").is_dir()).map(Path::to_owned)
        };
        match (work, module) {
            (Some(work), _) => inside(work).map(Self::Work),
            (_, Some(module)) => inside(module).map(Self::Module),
            _ => inside(gopath()?).map(Self::Gopath),
        }
    }

    pub fn of(target: &Target) -> Self {
        let root = target.project_dir();
        Self::find(&root, &root.join(target.workdir())).unwrap_or(Self::Module(PathBuf::new()))
    }

    /// What tells `go` about this layout, for a copy of the project at `root`.
    pub fn env(&self, root: &Path) -> Env {
        match self {
            Self::Module(_) => env_of([("GOWORK", "off")]),
            Self::Work(dir) => {
                env_of([("GOWORK", &root.join(dir).join("go.work").to_string_lossy())])
            }
            Self::Gopath(dir) => {
                let path: PathBuf = root.join(dir).components().collect();
                env_of([("GO111MODULE", "off"), ("GOPATH", &path.to_string_lossy())])
            }
        }
    }

    /// The project's import paths, each with its folder.
    pub fn imports(&self, root: &Path) -> BTreeMap<String, PathBuf> {
        let named = |dir: PathBuf| Some((module_name(&dir)?, dir));
        match self {
            Self::Module(dir) => named(root.join(dir)).into_iter().collect(),
            Self::Work(dir) => members(&root.join(dir)).into_iter().filter_map(named).collect(),
            Self::Gopath(dir) => {
                let entries =
                    fs::read_dir(root.join(dir).join("src")).into_iter().flatten().flatten();
                let folders = entries.filter(|entry| entry.path().is_dir());
                folders
                    .filter_map(|e| Some((e.file_name().into_string().ok()?, e.path())))
                    .collect()
            }
        }
    }

    /// The patterns for every package under `folder`, when `go` runs there.
    pub fn packages_under(&self, root: &Path, folder: &Path) -> Vec<String> {
        let Self::Work(_) = self else { return vec!["./...".to_owned()] };
        let below = self.imports(root).into_iter().filter(|(_, dir)| dir.starts_with(folder));
        let patterns: Vec<String> = below.map(|(name, _)| format!("{name}/...")).collect();
        if patterns.is_empty() { vec!["./...".to_owned()] } else { patterns }
    }
}

pub fn module_name(dir: &Path) -> Option<String> {
    let manifest = read_text(&dir.join("go.mod"), 4 << 20).ok()?;
    let line = manifest.lines().find_map(|line| line.trim().strip_prefix("module"))?;
    Some(line.split_whitespace().next()?.trim_matches('"').to_owned())
}

/// The folders that the `go.work` in `dir` uses.
pub fn members(dir: &Path) -> Vec<PathBuf> {
    static USE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^\s*(?:use\s+)?(?:"([^"]+)"|([^\s"()]+?))\s*(?://.*)?$"#)
            .expect("a valid pattern")
    });
    let text = fs::read_to_string(dir.join("go.work")).unwrap_or_default();
    let used = USE.captures_iter(&text).map(|found| {
        let (_, [member]) = found.extract();
        dir.join(member).components().collect()
    });
    used.filter(|member: &PathBuf| member.join("go.mod").is_file()).collect()
}

/// The name under which a project with no `go.mod` imports its own packages.
pub fn self_import(dir: &Path) -> Option<String> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^(?:import)?\s+(?:[\w.]+ )?"([\w-]+\.[\w./-]+)"\s*$"#)
            .expect("a valid pattern")
    });
    let mut votes: BTreeMap<String, usize> = BTreeMap::new();
    let files = file_tree::list(dir, |entry| entry.file_name() == "vendor").ok()?;
    for file in files.iter().filter(|file| file.extension().is_some_and(|end| end == "go")) {
        let source = fs::read_to_string(dir.join(file)).unwrap_or_default();
        for (_, [import]) in IMPORT.captures_iter(&source).map(|found| found.extract()) {
            let mut cuts = import.match_indices('/').map(|(at, _)| at);
            if let Some(at) = cuts.find(|at| dir.join(&import[at + 1..]).is_dir()) {
                *votes.entry(import[..at].to_owned()).or_default() += 1;
            }
        }
    }
    votes.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name)
}

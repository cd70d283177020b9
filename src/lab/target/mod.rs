//! A target that is ready: its code is frozen, its dependencies are here and its cache is warm.

pub mod test_lines;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::domain::{Language, Origin, Protocol, Revision, paths};
use crate::lab::cache::CacheEntry;
use crate::lab::process::Env;
use crate::syntax;

/// Where a scratch project shows the published package's source.
pub const PACKAGE_FOLDER: &str = "target-src";

/// `file` as its own project names it.
pub fn without_package_folder(file: &str) -> &str {
    file.strip_prefix(PACKAGE_FOLDER).and_then(|rest| rest.strip_prefix('/')).unwrap_or(file)
}

/// A file in the cache of a target that was built without some of its tests.
pub(in crate::lab) const BROKEN_TESTS: &str = "broken-tests";

/// A compiler on this machine, and what the sandbox needs to run it.
#[derive(Debug, Clone, Default)]
pub struct Install {
    pub version: String,
    pub readable: Vec<PathBuf>,
    pub bin: Vec<PathBuf>,
    pub env: Env,
}

/// What resolving the dependencies found out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Resolved {
    /// The module or crate under test.
    pub package: String,
    /// The exact release and its source, for a published package.
    pub published: Option<(String, PathBuf)>,
    /// Dependencies outside the cache entry. It is rebuilt if one of them disappears.
    pub needs: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Target {
    pub(in crate::lab) protocol: Arc<Protocol>,
    pub(in crate::lab) revision: Arc<Revision>,
    pub(in crate::lab) install: Arc<Install>,
    pub(in crate::lab) resolved: Arc<Resolved>,
    /// Holds `src` and `cache`.
    pub(in crate::lab) dir: PathBuf,
    /// Keeps this target, and the one that a program was built against, in the cache.
    pub(in crate::lab) entries: Vec<Arc<CacheEntry>>,
    pub(in crate::lab) source: PathBuf,
    pub(in crate::lab) host_env: Arc<Env>,
    /// The user's folders that the copy stands for, the checkout last. No command sees them.
    pub(in crate::lab) originals: Vec<PathBuf>,
    /// A bundle's settings for tools, which must not reach a command outside the sandbox.
    pub(in crate::lab) withheld: Vec<PathBuf>,
}

impl Target {
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    pub fn name(&self) -> &str {
        &self.protocol.name
    }

    pub fn language(&self) -> Language {
        self.protocol.language
    }

    pub fn revision(&self) -> &Revision {
        &self.revision
    }

    /// The module or crate under test.
    pub fn package_name(&self) -> &str {
        &self.resolved.package
    }

    /// Whether tests go in a scratch project that depends on a published package.
    pub fn is_package(&self) -> bool {
        matches!(self.revision.origin, Origin::Package { .. })
    }

    /// The code under test. Coverage and panics name files relative to it.
    pub fn source_dir(&self) -> &Path {
        &self.source
    }

    /// What a fresh workspace holds: the checkout, or the scratch project.
    pub fn project_dir(&self) -> PathBuf {
        self.dir.join("src")
    }

    pub(in crate::lab) fn cache_dir(&self) -> PathBuf {
        self.dir.join("cache")
    }

    /// Building a published crate's tests goes on without those that are broken.
    pub fn own_tests_build(&self) -> bool {
        !self.cache_dir().join(BROKEN_TESTS).exists()
    }

    /// The project's folder within the workspace; empty at its top.
    pub fn workdir(&self) -> &str {
        self.protocol.build.workdir.as_deref().unwrap_or("")
    }

    /// The folders that agents may read, each with the prefix under which they see it.
    pub fn readable_roots(&self) -> Vec<(String, PathBuf)> {
        let mut roots = vec![(String::new(), self.project_dir())];
        if self.is_package() {
            roots.push((format!("{PACKAGE_FOLDER}/"), self.source.clone()));
        }
        roots
    }

    /// The file under test that a compiler's or a stack trace's `path` names, if it is one.
    /// `root` is where the workspace was.
    pub(in crate::lab) fn source_file(&self, path: &Path, root: &Path) -> Option<String> {
        let inside = match path.strip_prefix(&self.source) {
            Ok(inside) => inside,
            Err(_) if self.is_package() => return None,
            Err(_) => path.strip_prefix(root).ok()?,
        };
        let inside = paths::relative_path(inside.to_str()?)?;
        let own = !syntax::is_test_path(&inside) && !inside.split('/').any(|part| part == "vendor");
        (own && self.source.join(&inside).is_file()).then_some(inside)
    }
}

//! A target that is ready: its code is frozen, its dependencies are here and its cache is warm.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cache::Entry;
use super::toolchain::{self, Install, PACKAGE_FOLDER, Toolchain};
use crate::domain::{Language, Origin, Protocol, Revision, TestFile, paths, text};
use crate::syntax;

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
    pub(super) protocol: Arc<Protocol>,
    pub(super) revision: Arc<Revision>,
    pub(super) toolchain: &'static dyn Toolchain,
    pub(super) install: Arc<Install>,
    pub(super) resolved: Arc<Resolved>,
    /// Holds `src` and `cache`.
    pub(super) dir: PathBuf,
    /// Keeps this target, and the one that a program was built against, in the cache.
    pub(super) entries: Vec<Arc<Entry>>,
    pub(super) source: PathBuf,
    pub(super) host_env: Arc<super::job::Env>,
    /// The user's folders that the copy stands for, the checkout last. No command sees them.
    pub(super) originals: Vec<PathBuf>,
    /// A bundle's settings for tools, which must not reach a command outside the sandbox.
    pub(super) withheld: Vec<PathBuf>,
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

    pub(super) fn cache_dir(&self) -> PathBuf {
        self.dir.join("cache")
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

    /// Says why `test` cannot be run here under its path and name, if it cannot.
    pub fn cannot_run(&self, test: &TestFile) -> Option<String> {
        self.refuses(test).or_else(|| self.toolchain.lacks(test))
    }

    /// Says why `test` is more than one added test file, if it is.
    pub fn refuses(&self, test: &TestFile) -> Option<String> {
        let is_own = |folder: &Path| self.project_dir().join(folder).is_dir();
        let path = match test_path(self.toolchain, &test.path, is_own) {
            Ok(path) => path,
            Err(reason) => return Some(reason),
        };
        let project = self.project_dir();
        let mut folders = Path::new(&path).ancestors().skip(1).map(|folder| project.join(folder));
        if project.join(&path).symlink_metadata().is_ok() {
            Some(format!("{path} is one of the target's own files: a test may only add a new file"))
        } else if folders.any(|folder| folder.is_symlink() || folder.is_file()) {
            Some(format!(
                "{path} is not in a folder of the workspace: the target's source is read-only"
            ))
        } else if test.code.len() > 1 << 20 {
            Some("the test is larger than 1 MB".to_owned())
        } else {
            self.toolchain.refuses(self, &TestFile { path, ..test.clone() })
        }
    }

    /// The file that must mention `test` for it to be built, and the text to append to that file.
    pub fn registration(&self, test: &TestFile) -> Option<(String, String)> {
        self.toolchain.registration(self, test)
    }

    /// Where a test whose file is called `file_name` goes when nobody says.
    pub fn default_test_path(&self, file_name: &str, code: &str) -> String {
        self.toolchain.default_test_path(self, file_name, code)
    }

    /// The file under test that a compiler's or a stack trace's `path` names, if it is one.
    /// `root` is where the workspace was.
    pub(super) fn source_file(&self, path: &Path, root: &Path) -> Option<String> {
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

/// Says why no target in `language` could run `test`. It needs no build. An empty path is one
/// that is still to be chosen.
pub fn misnamed(language: Language, test: &TestFile) -> Option<String> {
    let toolchain = toolchain::of(language).ok()?;
    let path = Some(&test.path).filter(|path| !path.is_empty());
    path.and_then(|path| test_path(toolchain, path, |_| true).err())
        .or_else(|| toolchain.lacks(test))
}

/// `written` in its plain form, or why it is no path of a test file. A folder that `is_own` is
/// the target's, and is called what it is called.
fn test_path(
    toolchain: &dyn Toolchain,
    written: &str,
    is_own: impl Fn(&Path) -> bool,
) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    let path = paths::relative_path(written).filter(|path| {
        let own = Path::new(path).ancestors().skip(1).find(|folder| is_own(folder));
        let new = &path[own.map_or(0, |folder| folder.as_os_str().len())..];
        path.len() <= 200
            && new.chars().all(plain)
            && !path.split('/').any(|part| part.starts_with(['.', '-']))
    });
    let path = path.ok_or_else(|| {
        format!(
            "{:?} is not a plain path inside the workspace: use a relative one, of letters, \
             digits and `_-./`",
            text::one_line(written, 100)
        )
    })?;
    toolchain.misplaced(&path).map_or(Ok(path), Err)
}

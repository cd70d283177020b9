//! Builds a Go adapter with a copy of its library: to put files of its own into the library's
//! packages, or because the library has no `go.mod`. Go allows no overlay on a downloaded module.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::build::library_dir;
use super::sources::AdapterFiles;
use crate::lab::{self, Target};

/// The adapter's folder for such files. Go's tools skip a folder named so.
pub const INSIDE_FOLDER: &str = "_inside";
/// No added file can so replace one of the library's, and a panic in one is told from a finding.
pub const ADDED_FILE_PREFIX: &str = "agora_";
const COPY_FOLDER: &str = "_library";

/// Each module to copy, by its name.
pub struct LibraryCopy(BTreeMap<String, PathBuf>);

/// The lines of a `go.mod` that take `module` from `folder`.
pub fn replacement(module: &str, folder: &str) -> String {
    let major = module.rsplit_once("/v").and_then(|(_, major)| major.parse().ok()).unwrap_or(0u32);
    format!("require {module} v{major}.0.0\n\nreplace {module} => {folder}")
}

impl LibraryCopy {
    /// Moves the adapter's files from `INSIDE_FOLDER` to their places in the copy.
    pub fn if_needed(target: &Target, files: &mut AdapterFiles) -> Option<Self> {
        let (mut modules, name) = (lab::gopath_folders(target), lab::library_name(target));
        let inside: AdapterFiles =
            files.extract_if(.., |path, _| Path::new(path).starts_with(INSIDE_FOLDER)).collect();
        if modules.is_empty() && inside.is_empty() {
            return None;
        }
        // A GOPATH has no modules, so each of its top folders becomes one.
        modules.retain(|module, _| {
            module.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
                && !module.starts_with('.')
        });
        for module in modules.keys() {
            files.insert(
                format!("{COPY_FOLDER}/{module}/go.mod"),
                format!("module {module}\n").into(),
            );
        }
        if modules.is_empty() {
            modules.insert(name.clone(), library_dir(target));
        }
        for (path, bytes) in inside {
            let (folder, file) = path[INSIDE_FOLDER.len()..].rsplit_once('/').unwrap_or_default();
            files.insert(format!("{COPY_FOLDER}/{name}{folder}/{ADDED_FILE_PREFIX}{file}"), bytes);
        }
        Some(Self(modules))
    }

    pub fn requirements(&self) -> String {
        let lines =
            self.0.keys().map(|module| replacement(module, &format!("./{COPY_FOLDER}/{module}")));
        lines.collect::<Vec<String>>().join("\n\n")
    }

    /// Runs in the adapter's project. The copy is writable, so that the cache can remove it.
    pub fn command(&self) -> Vec<String> {
        let script = r#"while [ $# -gt 0 ]; do mkdir -p "$2" && cp -RP "$1/." "$2" && chmod -R u+w "$2" || exit; shift 2; done"#;
        let pairs = self.0.iter().flat_map(|(module, folder)| {
            [folder.to_string_lossy().into_owned(), format!("{COPY_FOLDER}/{module}")]
        });
        ["sh", "-c", script, "sh"].map(str::to_owned).into_iter().chain(pairs).collect()
    }
}

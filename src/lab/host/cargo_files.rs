//! Finds and reads Cargo's own files on the user's machine.

use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

pub fn manifest(dir: &Path) -> Option<Table> {
    fs::read_to_string(dir.join("Cargo.toml")).ok()?.parse().ok()
}

/// The workspace above `dir` that lists it as a member, or that it inherits settings from.
pub fn workspace_of(dir: &Path) -> Option<PathBuf> {
    let workspace = |folder: &Path| manifest(folder)?.remove("workspace");
    let (root, workspace) = dir.ancestors().find_map(|f| Some((f, workspace(f)?)))?;
    let inside = dir.strip_prefix(root).ok()?;
    let members = workspace.get("members").and_then(Value::as_array).into_iter().flatten();
    let mut globs =
        members.filter_map(|m| globset::Glob::new(m.as_str()?.trim_end_matches('/')).ok());
    let inherits = manifest(dir)?.to_string().contains("workspace = true");
    (inherits || globs.any(|glob| glob.compile_matcher().is_match(inside))).then(|| root.to_owned())
}

pub fn user_home() -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_default().join(".cargo");
    std::env::var_os("CARGO_HOME").map_or_else(default, PathBuf::from)
}

//! Files that configure a build tool. A stranger's could make it run anything, outside the sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::{Table, Value};

use super::is_outside;

pub fn configures_host(path: &str) -> bool {
    path.split('/').any(|part| {
        matches!(part, ".git" | ".cargo" | ".mvn" | ".npmrc") || part.starts_with("rust-toolchain")
    })
}

/// Removes these files under `root`. Cargo's keeps what says where vendored crates lie.
pub fn remove_tool_settings<'a>(
    root: &Path,
    names: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    for file in names.filter(|name| !is_outside(name)).map(|name| root.join(name)) {
        let sources = vendored_sources(&file).filter(|_| !file.is_symlink());
        match sources {
            Some(sources) => fs::write(file, sources.to_string())?,
            None if file.symlink_metadata().is_ok() => fs::remove_file(file)?,
            None => {}
        }
    }
    Ok(())
}

fn vendored_sources(file: &Path) -> Option<Table> {
    file.parent().filter(|folder| folder.ends_with(".cargo"))?;
    let mut config: Table = fs::read_to_string(file).ok()?.parse().ok()?;
    config.retain(|key, _| key == "source");
    let is_local = |source: &Value| {
        let folder = source.get("directory").and_then(Value::as_str);
        source.get("replace-with").is_some()
            || folder.is_some_and(|folder| crate::domain::paths::relative_path(folder).is_some())
    };
    let sources = config.get("source")?.as_table()?;
    let is_replaced_here = |source: &Value| {
        source
            .get("replace-with")
            .is_none_or(|by| by.as_str().is_some_and(|by| sources.contains_key(by)))
    };
    sources
        .values()
        .all(|source| is_local(source) && is_replaced_here(source))
        .then(|| config.clone())
}

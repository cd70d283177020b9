//! The folder in which a user gets an adapter, with its catalog entry.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::config::{ADAPTERS_FOLDER, ENTRY_FILE};
use crate::domain::{AdapterEntry, Origin};
use crate::lab::{Target, TargetSpec};

pub struct AdapterFolder {
    pub path: PathBuf,
    home: PathBuf,
}

impl AdapterFolder {
    /// `given`, else the catalog's, else the usual one under the home.
    pub fn of(spec: &TargetSpec, home: &Path, given: Option<&Path>) -> Result<Self> {
        let listed = spec.protocol.adapter.as_ref().map(|entry| entry.path.as_path());
        let usual = home.join(ADAPTERS_FOLDER).join(&spec.protocol.name);
        let path = std::path::absolute(given.or(listed).unwrap_or(&usual))?;
        Ok(Self { path, home: std::path::absolute(home)? })
    }

    pub fn is_empty(&self) -> bool {
        fs::read_dir(&self.path).map_or(!self.path.exists(), |mut entries| entries.next().is_none())
    }

    /// `spec`, with the adapter in this folder.
    pub fn given_to(&self, spec: &TargetSpec) -> TargetSpec {
        match &spec.protocol.adapter {
            Some(entry) if entry.path == self.path => spec.clone(),
            _ => with_adapter(spec, &self.path),
        }
    }

    /// What other commands need in order to find the adapter, if they need anything.
    pub fn config_file(&self, spec: &TargetSpec) -> Option<PathBuf> {
        let is_found = match &spec.protocol.adapter {
            Some(entry) => entry.path == self.path,
            None => self.path.parent() == Some(&self.home.join(ADAPTERS_FOLDER)),
        };
        (!is_found).then(|| self.path.join(ENTRY_FILE))
    }

    /// An entry that is there already is the user's, and stays.
    pub fn write_entry(&self, spec: &TargetSpec, target: &Target) -> Result<()> {
        let file = self.path.join(ENTRY_FILE);
        if file.exists() {
            return Ok(());
        }
        let from_home = |path: &Path| {
            let home = self.home.canonicalize()?;
            let path = path.canonicalize()?;
            anyhow::Ok(Path::new(".").join(path.strip_prefix(home).unwrap_or(&path)))
        };
        let protocol = &target.revision().protocol;
        let mut entry = json!({
            "type": protocol.kind,
            "language": protocol.language,
            "adapter": { "path": from_home(&self.path)?, "trusted": false },
        });
        match (spec.checkout_dir(), &target.revision().origin) {
            (Ok(checkout), _) => entry["path"] = json!(from_home(checkout)?),
            (_, Origin::Package { version, .. }) => {
                entry["package"] = json!(format!("{}@{version}", target.package_name()));
            }
            _ => (entry["url"], entry["rev"]) = (json!(protocol.url), json!(protocol.rev)),
        }
        if !target.workdir().is_empty() {
            entry["workdir"] = json!(target.workdir());
        }
        let yaml = serde_yaml::to_string(&json!({ "protocols": { target.name(): entry } }))?;
        let about =
            "# Paths are relative to the home. `trusted: true` confirms findings with no review.";
        write_files(&self.path, [(ENTRY_FILE, format!("{about}\n{yaml}"))])
    }
}

pub fn with_adapter(spec: &TargetSpec, folder: &Path) -> TargetSpec {
    let mut spec = spec.clone();
    spec.protocol.adapter =
        Some(AdapterEntry { path: folder.to_owned(), build: None, run: None, trusted: false });
    spec
}

pub fn write_files(
    folder: &Path,
    files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>,
) -> Result<()> {
    files.into_iter().try_for_each(|(path, bytes)| {
        let file = folder.join(path);
        fs::create_dir_all(file.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&file, bytes))
            .with_context(|| format!("cannot write {}", file.display()))
    })
}

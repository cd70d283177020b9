//! The folder in which a user gets an adapter, with its catalog entry.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::draft::Draft;
use super::state::StateStore;
use crate::config::{ADAPTERS_FOLDER, ENTRY_FILE};
use crate::domain::{AdapterEntry, Failure, Origin, digest};
use crate::lab::{Target, TargetSpec};
use crate::sim;

pub struct AdapterFolder {
    pub path: PathBuf,
    home: PathBuf,
}

impl AdapterFolder {
    /// `given`, else the catalog's, else the usual one under the home.
    pub fn of(spec: &TargetSpec, home: &Path, given: Option<&Path>) -> Result<Self> {
        let listed = spec.protocol.adapter.as_ref().map(|entry| entry.path.as_path());
        let usual = home.join(ADAPTERS_FOLDER).join(&spec.protocol.name);
        if given.or(listed).is_none() && usual.join(ENTRY_FILE).exists() {
            return Err(Failure::usage(format!(
                "{} holds the adapter of other code. Correct its {ENTRY_FILE}, or name another folder with --output",
                usual.display()
            )));
        }
        let path = std::path::absolute(given.or(listed).unwrap_or(&usual))?;
        Ok(Self { path, home: std::path::absolute(home)? })
    }

    pub fn is_empty(&self) -> bool {
        fs::read_dir(&self.path).map_or(!self.path.exists(), |mut entries| entries.next().is_none())
    }

    pub fn has_links(&self) -> bool {
        let entries = walkdir::WalkDir::new(&self.path).min_depth(1).into_iter();
        entries.flatten().any(|entry| entry.path_is_symlink())
    }

    /// Keeps a copy of what is there now, which the user may have edited since the work began from `first`.
    pub fn replace(&self, draft: &Draft, first: &Draft, store: &StateStore) -> Result<()> {
        if !self.is_empty() {
            let files = sim::read_folder(&self.path)?;
            let backup = store.backup_folder(&digest(files.values()));
            write_files(&backup, &files)?;
            tracing::info!("the adapter as it was is kept in {}", backup.display());
            let is_deleted =
                |path: &&String| first.0.contains_key(*path) && !draft.0.contains_key(*path);
            files
                .keys()
                .filter(is_deleted)
                .try_for_each(|path| fs::remove_file(self.path.join(path)))?;
        }
        write_files(&self.path, &draft.0)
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
            let relative = pathdiff::diff_paths(path.canonicalize()?, self.home.canonicalize()?);
            anyhow::Ok(Path::new(".").join(relative.context("the home has no absolute path")?))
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

//! The folder in which a user gets an adapter, with its catalog entry.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::draft::Draft;
use super::state::StateStore;
use crate::config::{ADAPTERS_FOLDER, ENTRY_FILE};
use crate::domain::{AdapterEntry, Failure, Origin, digest};
use crate::lab::{self, Target, TargetSpec};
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

    /// The adapter that is here, without its catalog entry.
    pub fn read(&self) -> Result<Draft> {
        let is_on_an_sdk =
            |it: &Draft| sim::MANIFEST_TEMPLATES.iter().any(|name| it.0.contains_key(*name));
        let files = sim::read_folder(&self.path).ok().filter(|_| !self.has_links());
        let Some(mut draft) = files.and_then(Draft::of).filter(is_on_an_sdk) else {
            return Err(Failure::usage(format!(
                "{} must hold only the text of an adapter, with its go.mod.in or Cargo.toml.in and \
                 no link. Clear it, or name another folder with --output",
                self.path.display()
            )));
        };
        draft.0.remove(ENTRY_FILE);
        Ok(draft)
    }

    fn has_links(&self) -> bool {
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
    files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
) -> Result<()> {
    files
        .into_iter()
        .try_for_each(|(path, bytes)| lab::write_file(folder, path.as_ref(), bytes.as_ref()))
        .with_context(|| format!("cannot write to {}", folder.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::*;
    use crate::config::Catalog;
    use crate::memory::Memory;

    /// A home with an adapter, and the draft that a run begins from.
    fn adapter() -> (TempDir, AdapterFolder, Draft) {
        let home = TempDir::new().unwrap();
        let folder = AdapterFolder { path: home.path().join("adapter"), home: home.path().into() };
        let files = [("go.mod.in", "module a"), ("main.go", "first"), ("disk.go", "first")];
        write_files(&folder.path, files).unwrap();
        let first = folder.read().unwrap();
        (home, folder, first)
    }

    fn store(home: &TempDir) -> StateStore {
        StateStore::of(&Memory::open(home.path()).unwrap(), "lib")
    }

    #[test]
    fn a_folder_with_a_link_is_refused() {
        for (link, to) in [("more.go", "main.go"), ("more", "."), ("more.go", "nowhere")] {
            let (_home, folder, _) = adapter();
            symlink(to, folder.path.join(link)).unwrap();
            let error = folder.read().unwrap_err();
            assert!(Failure::is_usage(&error) && error.to_string().contains("no link"), "{to}");
        }
    }

    #[test]
    fn a_link_that_is_made_during_a_run_is_not_written_through() {
        let (home, folder, first) = adapter();
        let (link, other) = (folder.path.join("main.go"), home.path().join("other.go"));
        fs::write(&other, "mine").unwrap();
        fs::remove_file(&link).unwrap();
        symlink(&other, &link).unwrap();
        folder.replace(&first, &first, &store(&home)).unwrap();
        assert_eq!(fs::read_to_string(other).unwrap(), "mine");
        assert_eq!(folder.read().unwrap(), first);
    }

    #[test]
    fn edits_made_during_a_run_are_backed_up_and_new_files_stay() {
        let (home, folder, first) = adapter();
        let (mut draft, store) = (first.clone(), store(&home));
        draft.0.insert("main.go".into(), "the model's".into());
        draft.0.remove("disk.go");
        write_files(&folder.path, ["main.go", "disk.go", "new.go"].map(|it| (it, "mine"))).unwrap();
        let edited = sim::read_folder(&folder.path).unwrap();

        folder.replace(&draft, &first, &store).unwrap();
        draft.0.insert("new.go".into(), "mine".into());
        assert_eq!(folder.read().unwrap(), draft);
        let backup = store.backup_folder(&digest(edited.values()));
        assert_eq!(sim::read_folder(&backup).unwrap(), edited);
    }

    #[test]
    fn checkouts_of_one_name_never_share_a_folder() {
        let temporary = TempDir::new().unwrap();
        let home = temporary.path();
        let folder_for = |checkout: &str, given: Option<&Path>| {
            write_files(&home.join(checkout), [("go.mod", "module example.com/lib")]).unwrap();
            let (path, catalog) = (home.join(checkout), Catalog::load(home, None).unwrap());
            let spec = TargetSpec::parse(path.to_str().unwrap(), None, &catalog).unwrap();
            AdapterFolder::of(&spec, home, given).map(|folder| folder.path)
        };
        for (checkout, name) in [("./one/lib", "lib"), ("./two/lib", "lib-local")] {
            let (folder, usual) =
                (folder_for(checkout, None).unwrap(), format!("./adapters/{name}"));
            assert_eq!(folder, home.join(&usual));
            let entry = json!({"type": "cft", "language": "go", "path": checkout, "adapter": {"path": usual}});
            let catalog = json!({ "protocols": { name: entry } });
            write_files(&folder, [(ENTRY_FILE, catalog.to_string())]).unwrap();
            assert_eq!(folder_for(checkout, None).unwrap(), folder);
        }
        let error = folder_for("three/lib", None).unwrap_err();
        assert!(Failure::is_usage(&error) && error.to_string().contains("adapter of other code"));
        assert_eq!(folder_for("three/lib", Some(&home.join("own"))).unwrap(), home.join("own"));
    }
}

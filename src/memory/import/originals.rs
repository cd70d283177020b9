//! Accounts for what an import does not take in. Agora's formats have no place for much of what the
//! prototype stored, such as a test's code and output, so its files are kept under `data/prototype/`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{AREAS, Import};
use crate::domain::{digest, text};
use crate::memory::disk;
use crate::memory::findings::BUNDLES;
use crate::memory::format::{self, Stored};
use crate::memory::history::TRANSCRIPTS;
use crate::memory::history_index::INDEX_FILE;
use crate::memory::log::LOG_FILE;
use crate::memory::prototype::PrototypeFile;
use crate::memory::store::{Area, REPORTS, Store};

const FOLDER: &str = "prototype";

impl Import<'_> {
    /// Converts one of the prototype's records, and notes what that leaves out.
    pub(super) fn convert<T>(
        &mut self,
        path: &Path,
        kind: PrototypeFile,
        json: &Value,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Option<T> {
        let Some(converted) = convert(json) else {
            self.added.unused_files.insert(self.shown(path));
            return None;
        };
        self.converted.insert(path.to_owned());
        for key in kind.unused_keys(json) {
            let keys = self.added.unused_keys.entry(kind.to_string()).or_default();
            keys.insert(text::one_line(key, 60));
        }
        Some(converted)
    }

    fn shown(&self, path: &Path) -> String {
        text::one_line(&path.strip_prefix(self.data).unwrap_or(path).to_string_lossy(), 300)
    }

    /// Copies whatever in the three areas is not in our format, and names what lies beside them.
    pub(super) fn keep_originals(&mut self) -> Result<()> {
        let areas = AREAS.map(|area| area.under(self.data));
        let is_ours = |entry: &walkdir::DirEntry| {
            let name = disk::name_of(entry.path());
            name.starts_with('.')
                || entry.depth() == 2
                    && [BUNDLES, TRANSCRIPTS, LOG_FILE, INDEX_FILE].contains(&name)
        };
        let walks = areas.iter().filter(|area| area.is_dir()).map(walkdir::WalkDir::new);
        for entry in walks.flat_map(|walk| walk.into_iter().filter_entry(|entry| !is_ours(entry))) {
            let entry = entry?;
            let (path, shown) = (entry.path(), self.shown(entry.path()));
            if entry.file_type().is_dir()
                || entry.depth() == 0
                || matches!(format::read::<IgnoredAny>(path), Ok(Stored::Sound(..)))
            {
                continue;
            }
            // A link could lead to any file of the user's.
            if !entry.file_type().is_file() || !can_keep(path) {
                self.added.left_behind.insert(shown);
                continue;
            }
            self.added.originals += u64::from(keep(self.store(), self.data, path)?);
            if !self.converted.contains(path) {
                self.added.unused_files.insert(shown);
            }
        }
        let mut others = disk::entries(self.data)?;
        others.retain(|path| !areas.contains(path) && disk::name_of(path) != "embeddings");
        // Our own reports are written again from their findings, and the prototype's have none.
        if !self.converted.is_empty() {
            let reports = self.data.ancestors().skip(1).take(2).map(|home| home.join(REPORTS));
            others.extend(reports.filter(|folder| folder.is_dir()));
        }
        for path in others {
            self.added.left_behind.insert(self.shown(&path));
        }
        Ok(())
    }
}

/// Copies `file`, which lies under the other home's `data`, and says whether it was new here.
fn keep(store: &Store, data: &Path, file: &Path) -> Result<bool> {
    let bytes = std::fs::read(file).map_err(|error| disk::cannot_read(file, error))?;
    let bytes = store.scrubber.bytes(&bytes);
    let usual = store.data().join(FOLDER).join(file.strip_prefix(data)?);
    // Another run of the prototype has other content under the same name.
    let other: PathBuf = usual.with_added_extension(format!("{:.8}", digest([&bytes])));
    let _lock = store.lock(Area::Documents)?;
    let place = match std::fs::read(&usual) {
        Ok(kept) if kept == bytes || other.exists() => return Ok(false),
        Ok(_) => other,
        Err(_) => usual,
    };
    disk::replace(&place, &bytes).map(|()| true)
}

fn can_keep(file: &Path) -> bool {
    let found = std::fs::File::open(file).and_then(|file| file.metadata());
    found.is_ok_and(|found| found.len() <= format::MAX_FILE_BYTES)
}

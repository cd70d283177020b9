//! A workflow's own state, corpora, conversations and patches, by key.
//!
//! A key is a relative path such as `raft/state.json`. A part of it that is not a plain file name
//! is replaced by one, so that no key leaves the area.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::disk;
use super::format::{self, Original, Stored};
use super::store::{Area, Store};
use crate::domain::digest;
use crate::domain::mutex::locked;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    content: T,
}

#[derive(Debug, Clone)]
pub struct Documents {
    store: Store,
    root: PathBuf,
    /// Only `load` knows a document's type, so it notes here what `save` must not lose.
    loaded: Arc<Mutex<HashMap<PathBuf, Unread>>>,
}

#[derive(Debug)]
enum Unread {
    Keys(Original),
    Everything(String),
}

impl Documents {
    pub(super) fn new(store: Store, area: &str) -> Self {
        let root = store.data().join(disk::safe_name(area));
        Self { store, root, loaded: Arc::default() }
    }

    /// Where `key` lies, whether or not it exists. The empty key is the area's folder.
    pub fn path(&self, key: &str) -> PathBuf {
        let parts = key.split('/').filter(|part| !part.is_empty());
        parts.fold(self.root.clone(), |path, part| path.join(disk::safe_name(part)))
    }

    /// `None` if it is absent or, after a warning, damaged.
    pub fn load<T: Serialize + DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let path = self.path(key);
        let content = format::read::<Envelope<T>>(&path)?;
        let unread = match &content {
            Stored::Sound(envelope, raw) => Original::of(raw.clone(), envelope).map(Unread::Keys),
            Stored::Damaged(why) => Some(Unread::Everything(why.clone())),
            Stored::Absent => None,
        };
        match unread {
            Some(unread) => self.loaded().insert(path.clone(), unread),
            None => self.loaded().remove(&path),
        };
        Ok(self.store.sound(&path, content).map(|(envelope, _)| envelope.content))
    }

    /// Keeps the keys that `load` on this value, or on a clone of it, did not know.
    /// A damaged document is moved aside first.
    pub fn save(&self, key: &str, content: &impl Serialize) -> Result<()> {
        let path = self.path(key);
        let _lock = self.store.lock(Area::Documents)?;
        let mut loaded = self.loaded();
        match (format::read::<Envelope<IgnoredAny>>(&path)?, loaded.get(&path)) {
            (Stored::Damaged(why), _) if path.is_file() => self.store.displace(&path, &why)?,
            (Stored::Sound(..), Some(Unread::Everything(why))) => {
                self.store.displace(&path, why)?
            }
            (_, Some(Unread::Keys(original))) => {
                return self.store.save(&path, &Envelope { content }, Some(original));
            }
            _ => {}
        }
        loaded.remove(&path);
        self.store.save(&path, &Envelope { content }, None)
    }

    /// Saves a file that other programs read, such as a patch or a fuzz target, as it is.
    pub fn save_bytes(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let _lock = self.store.lock(Area::Documents)?;
        self.store.save_bytes(&self.path(key), bytes)
    }

    /// Makes the folder `key` hold just `inputs`, each named by its digest. Nothing is synced: a
    /// corpus has thousands of files, and a torn one is only another input.
    pub fn save_corpus<'a>(&self, key: &str, inputs: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let (_lock, folder) = (self.store.lock(Area::Documents)?, self.path(key));
        let failed = || format!("cannot write {}", folder.display());
        std::fs::create_dir_all(&folder).with_context(failed)?;
        let mut stale: HashSet<PathBuf> = disk::entries(&folder)?.into_iter().collect();
        for input in inputs {
            let path = folder.join(format!("{:.16}", digest([input])));
            if !stale.remove(&path) {
                std::fs::write(path, input).with_context(failed)?;
            }
        }
        stale.iter().try_for_each(|path| std::fs::remove_file(path).with_context(failed))
    }

    /// The keys of all files under the folder `key`, sorted.
    pub fn list(&self, key: &str) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        let mut folders = vec![self.path(key)];
        while let Some(folder) = folders.pop() {
            for path in disk::entries(&folder)? {
                if path.is_dir() && !path.is_symlink() {
                    folders.push(path);
                } else {
                    keys.push(path.strip_prefix(&self.root)?.to_string_lossy().into_owned());
                }
            }
        }
        keys.sort();
        Ok(keys)
    }

    /// Removes a file or a folder, if it is there.
    pub fn remove(&self, key: &str) -> Result<()> {
        let _lock = self.store.lock(Area::Documents)?;
        disk::remove(&self.path(key))
    }

    fn loaded(&self) -> MutexGuard<'_, HashMap<PathBuf, Unread>> {
        locked(&self.loaded)
    }
}

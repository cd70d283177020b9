//! The cache folder: built entries that processes share, and scratch folders that die with them.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::{Failure, paths};
use crate::lab::file_tree;

const READY: &str = "ready.json";
const SIZE: &str = "size";
const MAX_BYTES: u64 = 20 << 30;

#[derive(Debug, Clone)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn open(root: &Path) -> Result<Self> {
        let open = || -> std::io::Result<PathBuf> {
            for folder in ["built", "locks", "work"] {
                fs::create_dir_all(root.join(folder))?;
            }
            root.canonicalize()
        };
        let root = open().map_err(|error| {
            Failure::environment(format!(
                "cannot use the cache folder {}: {error}. Set AGORA_CACHE_DIR to a writable folder",
                root.display()
            ))
        })?;
        Scratch::remove_abandoned(&root.join("work"));
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether `dir` is in a folder that Agora filled.
    pub fn holds(&self, dir: &Path) -> bool {
        ["built", "work"].iter().any(|folder| dir.starts_with(self.root.join(folder)))
    }

    pub fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.root.join("work"))
    }

    /// The folder of a finished entry. It is not claimed, and may be gone a moment later.
    pub fn peek(&self, family: &str, key: &str) -> Option<PathBuf> {
        Some(self.root.join("built").join(entry_name(family, key)))
            .filter(|it| it.join(READY).exists())
    }

    /// Claims the entry for `key`. Entries of one `family` are revisions of one thing.
    pub async fn entry(&self, family: &str, key: &str) -> Result<CacheEntry> {
        let name = entry_name(family, key);
        let using = self.lock_file(&name, "use")?;
        wait_for(|| using.try_lock_shared()).await?;
        let building = self.lock_file(&name, "build")?;
        wait_for(|| building.try_lock()).await?;
        let dir = self.root.join("built").join(name);
        Ok(CacheEntry { cache: self.clone(), dir, building: Some(building), _using: using })
    }

    fn lock_file(&self, name: &str, purpose: &str) -> std::io::Result<File> {
        let path = self.root.join("locks").join(format!("{name}.{purpose}"));
        File::options().create(true).append(true).open(path)
    }

    /// Every entry's name, the least recently used first.
    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root.join("built")).into_iter().flatten().flatten();
        let mut named: Vec<(Option<SystemTime>, String)> = entries
            .map(|entry| {
                let used = entry.path().join(READY).metadata().and_then(|m| m.modified()).ok();
                (used, entry.file_name().to_string_lossy().into_owned())
            })
            .collect();
        named.sort();
        named.into_iter().map(|(_, name)| name).collect()
    }

    /// Removes unused entries, oldest first, until the rest fit `max_bytes`.
    fn trim(&self, max_bytes: u64) {
        let dir = |name: &str| self.root.join("built").join(name);
        let size = |name: &str| -> u64 {
            let recorded = fs::read_to_string(dir(name).join(SIZE)).ok();
            recorded
                .and_then(|text| text.parse().ok())
                .unwrap_or_else(|| file_tree::size(&dir(name)))
        };
        let names = self.names();
        let mut total: u64 = names.iter().map(|name| size(name)).sum();
        for name in names {
            if total > max_bytes
                && let Ok(lock) = self.lock_file(&name, "use")
                && lock.try_lock().is_ok()
            {
                total = total.saturating_sub(size(&name));
                let _ = fs::remove_file(dir(&name).join(READY));
                file_tree::remove(&dir(&name));
            }
        }
    }
}

fn entry_name(family: &str, key: &str) -> String {
    format!("{}.{key:.16}", paths::slug(family))
}

async fn wait_for(lock: impl Fn() -> Result<(), TryLockError>) -> Result<()> {
    loop {
        match lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            other => return Ok(other?),
        }
    }
}

/// A folder in the cache that is not evicted while this lives.
#[derive(Debug)]
pub struct CacheEntry {
    cache: Cache,
    dir: PathBuf,
    building: Option<File>,
    _using: File,
}

impl CacheEntry {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// What an earlier build recorded, if it finished and `valid` accepts it.
    /// Otherwise the folder is emptied, and the caller builds it and calls `finish`.
    pub fn reuse<T: DeserializeOwned>(&mut self, valid: impl Fn(&T) -> bool) -> Result<Option<T>> {
        let ready = self.dir.join(READY);
        let found = fs::read(&ready).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let found = found.filter(valid);
        if found.is_some() {
            File::open(&ready)?.set_modified(SystemTime::now())?;
            self.building = None;
        } else {
            let _ = fs::remove_file(&ready);
            file_tree::remove(&self.dir);
            fs::create_dir_all(&self.dir)?;
        }
        Ok(found)
    }

    pub fn finish(&mut self, facts: &impl Serialize) -> Result<()> {
        fs::write(self.dir.join(SIZE), file_tree::size(&self.dir).to_string())?;
        fs::write(self.dir.join(READY), serde_json::to_vec(facts)?)?;
        self.building = None;
        self.cache.trim(MAX_BYTES);
        Ok(())
    }

    /// The most recently used finished entry of the same family.
    pub fn sibling(&self) -> Option<Self> {
        let family = self.dir.file_stem()?.to_str()?;
        self.cache.names().into_iter().rev().find_map(|name| {
            let dir = self.cache.root.join("built").join(&name);
            (dir.file_stem()? == family).then_some(())?;
            let using = self.cache.lock_file(&name, "use").ok()?;
            (using.try_lock_shared().is_ok() && dir.join(READY).exists()).then(|| Self {
                cache: self.cache.clone(),
                dir,
                building: None,
                _using: using,
            })
        })
    }
}

/// A folder that is removed when dropped, or by the next run if this one is killed.
#[derive(Debug)]
pub struct Scratch {
    dir: PathBuf,
    _alive: File,
}

impl Scratch {
    pub fn new(parent: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("w").tempdir_in(parent).map_err(|error| {
            Failure::environment(format!("cannot write in {}: {error}", parent.display()))
        })?;
        let alive = File::open(dir.path())?;
        alive.lock()?;
        Ok(Self { dir: dir.keep(), _alive: alive })
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// A private folder in shared memory, where the machine has ample room there.
    ///
    /// Unmounting an overlay flushes the whole file system of its upper layer. On a busy disk
    /// that takes seconds; in memory it is free.
    pub fn memory_parent() -> Option<PathBuf> {
        let room = nix::sys::statvfs::statvfs("/dev/shm").ok()?;
        let user = nix::unistd::geteuid().as_raw();
        let parent = PathBuf::from(format!("/dev/shm/agora-{user}"));
        (room.blocks_available().saturating_mul(room.fragment_size()) >= 4 << 30).then_some(())?;
        let _ = fs::DirBuilder::new().mode(0o700).create(&parent);
        let found = parent.symlink_metadata().ok()?;
        (found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0).then_some(())?;
        Self::remove_abandoned(&parent);
        Some(parent)
    }

    fn remove_abandoned(parent: &Path) {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            // A folder exists for a moment before its owner locks it.
            let age =
                entry.metadata().and_then(|m| m.modified()).ok().and_then(|t| t.elapsed().ok());
            if age.is_some_and(|age| age > Duration::from_secs(5))
                && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            {
                file_tree::remove(&entry.path());
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        file_tree::remove(&self.dir);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn built(cache: &Cache, key: &str) -> CacheEntry {
        let mut entry = cache.entry("family", key).await.unwrap();
        assert_eq!(entry.reuse(|_: &u32| true).unwrap(), None);
        fs::write(entry.dir().join("file"), [1; 10_000]).unwrap();
        entry.finish(&7).unwrap();
        entry
    }

    #[tokio::test]
    async fn trimming_spares_the_entries_in_use() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path()).unwrap();
        let held = built(&cache, "held").await;
        let released = built(&cache, "released").await.dir().to_owned();
        // A child that another test is forking holds a copy of the lock until it execs.
        for _ in 0..100 {
            cache.trim(1);
            if released.exists() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        assert!(held.dir().exists() && !released.exists());
        let mut again = cache.entry("family", "held").await.unwrap();
        assert_eq!(again.reuse(|_: &u32| true).unwrap(), Some(7));
    }
}

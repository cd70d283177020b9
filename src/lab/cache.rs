//! The cache folder: built entries that processes share, downloads, and room for scratch folders.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::{Failure, paths};
use crate::lab::file_tree;
use crate::lab::scratch::Scratch;

const READY: &str = "ready.json";
const SIZE: &str = "size";
/// Tells backup tools to skip the folder, and Agora that all in it is its own.
const TAG: (&str, &str) = ("CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");
const MAX_BYTES: u64 = 20 << 30;
pub const JAVA_DOWNLOADS: &str = "java";
pub const JAVA_DOWNLOADS_OF_BUNDLES: &str = "java-of-bundles";
pub const JAVA_CLASSPATHS: &str = "java-classpaths";
pub const KEPT_INPUTS: &str = "inputs";
/// The folders that grow outside any entry. No lock guards them.
const SHARED: [&str; 4] = [JAVA_DOWNLOADS, JAVA_DOWNLOADS_OF_BUNDLES, JAVA_CLASSPATHS, KEPT_INPUTS];

/// An entry, or a folder that entries share.
#[derive(Debug, Clone, Serialize)]
pub struct CachedItem {
    pub name: String,
    pub bytes: u64,
    /// `None` for a shared folder, or a build that has not finished.
    pub last_used: Option<Timestamp>,
}

#[derive(Debug, Clone)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn open(root: &Path) -> Result<Self> {
        let open = || -> std::io::Result<PathBuf> {
            fs::create_dir_all(root)?;
            if fs::read_dir(root)?.next().is_none() {
                fs::write(root.join(TAG.0), TAG.1)?;
            }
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
    pub fn peek(&self, group: &str, key: &str) -> Option<PathBuf> {
        Some(self.root.join("built").join(entry_name(group, key)))
            .filter(|it| it.join(READY).exists())
    }

    /// Claims the entry for `key`. Entries of one `group` are revisions of one thing.
    pub async fn entry(&self, group: &str, key: &str) -> Result<CacheEntry> {
        let name = entry_name(group, key);
        let using = self.lock_file(&name, "use")?;
        wait_for(|| using.try_lock_shared()).await?;
        let building = self.lock_file(&name, "build")?;
        wait_for(|| building.try_lock()).await?;
        let dir = self.root.join("built").join(name);
        Ok(CacheEntry { cache: self.clone(), dir, building: Some(building), _using: using })
    }

    fn lock_file(&self, name: &str, purpose: &str) -> std::io::Result<File> {
        File::options().create(true).append(true).open(self.lock_path(name, purpose))
    }

    fn lock_path(&self, name: &str, purpose: &str) -> PathBuf {
        self.root.join("locks").join(format!("{name}.{purpose}"))
    }

    /// Every entry, the least recently used first. A folder that was never claimed is not Agora's.
    fn entries(&self) -> Vec<CachedItem> {
        let folders = fs::read_dir(self.root.join("built")).into_iter().flatten().flatten();
        let mut entries: Vec<CachedItem> = folders.map(|folder| item(&folder.path())).collect();
        entries.retain(|entry| self.lock_path(&entry.name, "use").exists());
        entries.sort_by(|a, b| (a.last_used, &a.name).cmp(&(b.last_used, &b.name)));
        entries
    }

    fn shared_folders(&self) -> impl Iterator<Item = CachedItem> {
        let is_ours = self.root.join(TAG.0).exists();
        let folders = SHARED.iter().filter(move |_| is_ours).map(|name| self.root.join(name));
        folders.filter(|folder| folder.is_dir()).map(|folder| item(&folder))
    }

    pub fn items(&self) -> Vec<CachedItem> {
        self.shared_folders().chain(self.entries()).collect()
    }

    /// Says whether it did, which it does not while a process uses the entry.
    fn evict(&self, name: &str) -> bool {
        let lock = self.lock_file(name, "use").ok().filter(|lock| lock.try_lock().is_ok());
        let dir = self.root.join("built").join(name);
        if lock.is_some() {
            let _ = fs::remove_file(dir.join(READY));
            file_tree::remove(&dir);
        }
        lock.is_some() && !dir.exists()
    }

    /// Removes unused entries, oldest first, until the rest fit `max_bytes`.
    fn trim(&self, max_bytes: u64) {
        let entries = self.entries();
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries {
            if total > max_bytes && self.evict(&entry.name) {
                total -= entry.bytes;
            }
        }
    }

    /// Removes the entries that were last used before `moment`, and returns what went. The shared
    /// folders go with the last entry.
    pub fn clear(&self, moment: Timestamp) -> Vec<CachedItem> {
        let mut removed = self.entries();
        removed.retain(|entry| entry.last_used < Some(moment) && self.evict(&entry.name));
        if self.entries().is_empty() {
            for folder in self.shared_folders() {
                file_tree::remove(&self.root.join(&folder.name));
                removed.push(folder);
            }
        }
        removed
    }
}

fn item(dir: &Path) -> CachedItem {
    let recorded = fs::read_to_string(dir.join(SIZE)).ok().and_then(|text| text.parse().ok());
    let used = dir.join(READY).metadata().and_then(|found| found.modified()).ok();
    CachedItem {
        name: dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        bytes: recorded.unwrap_or_else(|| file_tree::size(dir)),
        last_used: used.and_then(|time| time.try_into().ok()),
    }
}

fn entry_name(group: &str, key: &str) -> String {
    format!("{}.{key:.16}", paths::slug(group))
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

    /// The most recently used finished entry of the same group.
    pub fn sibling(&self) -> Option<Self> {
        let group = self.dir.file_stem()?.to_str()?;
        self.cache.entries().into_iter().rev().find_map(|CachedItem { name, .. }| {
            let dir = self.cache.root.join("built").join(&name);
            (dir.file_stem()? == group).then_some(())?;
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

#[cfg(test)]
mod tests {
    use super::*;

    async fn built(cache: &Cache, key: &str) -> CacheEntry {
        let mut entry = cache.entry("group", key).await.unwrap();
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
        let mut again = cache.entry("group", "held").await.unwrap();
        assert_eq!(again.reuse(|_: &u32| true).unwrap(), Some(7));
    }

    #[tokio::test]
    async fn clearing_spares_an_entry_in_use_and_the_downloads_that_it_may_need() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path()).unwrap();
        let held = built(&cache, "held").await;
        fs::create_dir(root.path().join(JAVA_DOWNLOADS)).unwrap();
        assert!(cache.clear(Timestamp::MAX).is_empty());
        assert!(held.dir().join("file").exists() && root.path().join(JAVA_DOWNLOADS).exists());
    }
}

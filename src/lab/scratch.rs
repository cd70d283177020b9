//! Scratch folders, which die with their process.

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::domain::Failure;
use crate::lab::file_tree;

/// Only a folder named so is ever swept away.
const PREFIX: &str = "agora_";

/// A folder that is removed when dropped, or by the next run if this one is killed.
#[derive(Debug)]
pub struct Scratch {
    dir: PathBuf,
    _alive: File,
}

impl Scratch {
    pub fn new(parent: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent).map_err(|error| {
            Failure::environment(format!(
                "cannot write in {}: {error}. Make room, or set AGORA_CACHE_DIR to another folder",
                parent.display()
            ))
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

    pub fn remove_abandoned(parent: &Path) {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            // A folder exists for a moment before its owner locks it.
            let age =
                entry.metadata().and_then(|m| m.modified()).ok().and_then(|t| t.elapsed().ok());
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && age.is_some_and(|age| age > Duration::from_secs(5))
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

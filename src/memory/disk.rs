//! File operations that leave the old content or the new, whenever the process dies.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::domain::{Failure, digest, paths};

/// `name` if it is safe as one file name, else a safe name that no other name maps to.
pub fn safe_name(name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if (1..=100).contains(&name.len()) && name.chars().all(plain) && !name.starts_with(['.', '-']) {
        return name.to_owned();
    }
    format!("{}-{:.8}", paths::slug(name), digest([name]))
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn cannot_write(path: &Path, error: io::Error) -> anyhow::Error {
    Failure::environment(format!(
        "cannot write {}: {error}. Check the free space and the permissions, or choose another --home",
        path.display()
    ))
}

pub fn cannot_read(path: &Path, error: io::Error) -> anyhow::Error {
    Failure::environment(format!("cannot read {}: {error}", path.display()))
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// What `folder` holds, sorted and without hidden files. A missing folder is empty.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = match fs::read_dir(folder) {
        Ok(listing) => listing,
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        Err(error) => return Err(cannot_read(folder, error)),
    };
    let mut paths: Vec<PathBuf> = listing.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| !name_of(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

pub fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"))
}

pub fn json_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = entries(folder)?;
    paths.retain(|path| is_json(path));
    Ok(paths)
}

/// Creates `folder` and its parents, so that they survive a power cut.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().map(make_folder).transpose()?;
    match fs::create_dir(folder) {
        Err(error) if !folder.is_dir() => Err(error),
        _ => sync_parent(folder),
    }
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}

pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

/// Replaces `path` atomically and durably. The caller holds the lock of its area.
pub fn replace_with(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    // One draft name a folder: what a killed writer leaves, the next one takes over.
    let draft = path.with_file_name(".agora-draft");
    let write = || {
        path.parent().map(make_folder).transpose()?;
        let _ = fs::remove_file(&draft);
        let mut file = BufWriter::new(File::create_new(&draft)?);
        fill(&mut file)?;
        file.into_inner()?.sync_all()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&draft);
        cannot_write(path, error)
    })
}

/// Moves a file or a folder to a place that is free.
pub fn relocate(from: &Path, to: &Path) -> Result<()> {
    let rename = || {
        to.parent().map(make_folder).transpose()?;
        fs::rename(from, to)?;
        sync_parent(to)
    };
    rename().map_err(|error| cannot_write(to, error))
}

pub fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(error) if !is_absent(&error) => Err(cannot_write(path, error)),
        _ => Ok(()),
    }
}

/// Shows that a file could be written in `folder`, without creating the folder.
pub fn probe(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(folder);
    tempfile::tempfile_in(existing)
        .and_then(|mut file| file.write_all(b"probe"))
        .map_err(|error| cannot_write(existing, error))
}

/// Excludes other threads and other processes, and ends with its process.
pub struct Lock(File);

impl Lock {
    pub fn take(path: &Path) -> Result<Self> {
        let take = || {
            path.parent().map(make_folder).transpose()?;
            let file = File::options().create(true).append(true).open(path)?;
            file.lock()?;
            Ok(Self(file))
        };
        take().map_err(|error| cannot_write(path, error))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec shares the descriptor.
        let _ = self.0.unlock();
    }
}

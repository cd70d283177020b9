//! Lists, copies, writes, measures and removes folders. A walk never follows a symbolic link.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use crate::domain::{digest, paths};

/// The files and links under `root`, relative and sorted, without the entries that `skip` names.
pub fn list(root: &Path, skip: impl Fn(&DirEntry) -> bool) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !skip(entry)) {
        let entry = entry.with_context(|| format!("cannot read all of {}", root.display()))?;
        if entry.file_type().is_file() || entry.file_type().is_symlink() {
            files.push(entry.path().strip_prefix(root)?.to_owned());
        }
    }
    Ok(files)
}

/// Covers each file's name and content.
pub fn digest_files<'a>(
    root: &Path,
    files: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<String> {
    let mut parts = Vec::new();
    for file in files {
        let path = root.join(file);
        let content = match fs::read_link(&path) {
            Ok(link) => digest([link.as_os_str().as_encoded_bytes()]),
            Err(_) => fs::File::open(&path)
                .and_then(digest_bytes)
                .with_context(|| format!("cannot read {path:?}"))?,
        };
        parts.push(format!("{content}{}", file.display()));
    }
    Ok(digest(parts))
}

pub fn digest_bytes(mut file: impl Read) -> io::Result<String> {
    let mut parts = Vec::new();
    loop {
        let mut chunk = Vec::new();
        if file.by_ref().take(1 << 20).read_to_end(&mut chunk)? == 0 {
            return Ok(digest(parts));
        }
        parts.push(digest([chunk]));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum CopyMode {
    /// The copies are newer than any build made before, so a build tool looks at them again.
    Fresh,
    /// The copies keep their times, so a warm build stays warm.
    KeepTimes,
    /// Hard links: only for files that are never changed in place.
    Link,
}

/// Links stay links, and hard links become files of their own.
pub fn copy_all(from: &Path, to: &Path, how: CopyMode) -> Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry.with_context(|| format!("cannot read all of {}", from.display()))?;
        let (name, kind) = (entry.path().strip_prefix(from)?, entry.file_type());
        let copied = if kind.is_dir() || entry.depth() == 0 {
            fs::create_dir_all(to.join(name))
        } else if kind.is_file() || kind.is_symlink() {
            copy_file(entry.path(), &to.join(name), how)
        } else {
            continue;
        };
        copied.with_context(|| format!("cannot copy {} to {}", name.display(), to.display()))?;
    }
    Ok(())
}

pub fn copy_file(from: &Path, to: &Path, how: CopyMode) -> io::Result<()> {
    let metadata = fs::symlink_metadata(from)?;
    if metadata.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    }
    if how == CopyMode::Link && fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    fs::copy(from, to)?;
    if metadata.mode() & 0o200 == 0 {
        fs::set_permissions(to, fs::Permissions::from_mode(metadata.mode() | 0o200))?;
    }
    if how != CopyMode::Fresh {
        fs::File::open(to)?.set_modified(metadata.modified()?)?;
    }
    Ok(())
}

/// Writes a file under `root`, replacing any link on its way rather than following it.
pub fn write(root: &Path, path: &str, bytes: &[u8]) -> Result<()> {
    let relative = paths::relative_path(path)
        .with_context(|| format!("{path:?} is not a path inside the workspace"))?;
    let mut file = root.to_owned();
    for part in relative.split('/') {
        fs::create_dir_all(&file)?;
        file.push(part);
        if file.symlink_metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            fs::remove_file(&file)?;
        }
    }
    fs::write(&file, bytes).with_context(|| format!("cannot write {}", file.display()))
}

/// The bytes that the files under `root` occupy.
pub fn size(root: &Path) -> u64 {
    let entries = WalkDir::new(root).into_iter().flatten();
    entries
        .filter_map(|entry| entry.path().symlink_metadata().ok())
        .map(|found| found.blocks() * 512)
        .sum()
}

/// Removes `root` as far as it can, read-only folders and an overlay's mode-000 one included.
pub fn remove(root: &Path) {
    if fs::remove_dir_all(root).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        unlock(root);
        if let Err(error) = fs::remove_dir_all(root) {
            tracing::debug!("cannot remove {}: {error}", root.display());
        }
    }
}

fn unlock(folder: &Path) {
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            unlock(&entry.path());
        }
    }
}

/// The nearest of `start` and the folders above it, up to `root`, that holds `file`.
pub fn nearest_with(root: &Path, start: &Path, file: &str) -> Option<PathBuf> {
    let mut folders = start.ancestors().take_while(|folder| folder.starts_with(root));
    folders.find(|folder| folder.join(file).is_file()).map(Path::to_owned)
}

/// Writes a shell script that a build tool will start in the place of another program.
pub fn write_script(path: &Path, script: &str) -> Result<()> {
    std::fs::write(path, script)?;
    Ok(std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755))?)
}

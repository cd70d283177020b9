//! The content of one file of a checkout, and a map of such files.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use anyhow::Result;

use crate::domain::{Failure, digest};
use crate::lab::file_tree::{self, CopyMode};

#[derive(Clone)]
pub enum Content {
    File(PathBuf),
    Link(PathBuf),
    /// From a bundle, which anyone may have written.
    Kept {
        bytes: Vec<u8>,
        executable: bool,
    },
}

/// By their names from the checkout's top. Those of a path dependency outside it start with `..`.
pub type Files = BTreeMap<PathBuf, Content>;

impl Content {
    /// A link has none.
    pub fn bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::File(path) => fs::read(path).map(Cow::Owned),
            Self::Link(_) => Ok(Cow::Borrowed(&[])),
            Self::Kept { bytes, .. } => Ok(Cow::Borrowed(bytes)),
        }
    }

    /// Empty for a file that is unreadable, or too large to be written by hand.
    pub(super) fn text(&self) -> String {
        let bytes = (self.size() <= 8 << 20).then(|| self.bytes().ok()).flatten();
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File(path) => path.metadata().map_or(0, |found| found.len()),
            Self::Link(_) => 0,
            Self::Kept { bytes, .. } => bytes.len() as u64,
        }
    }

    pub fn is_executable(&self) -> bool {
        match self {
            Self::File(path) => path.metadata().is_ok_and(|m| m.permissions().mode() & 0o100 != 0),
            Self::Link(_) => false,
            Self::Kept { executable, .. } => *executable,
        }
    }

    pub(super) fn digest(&self) -> Result<String> {
        match self {
            Self::File(path) => {
                fs::File::open(path).and_then(file_tree::digest_bytes).map_err(|error| {
                    Failure::environment(format!(
                        "cannot read {}: {error}. Make it readable, or have git ignore it",
                        path.display()
                    ))
                })
            }
            Self::Link(to) => Ok(digest([to.as_os_str().as_encoded_bytes()])),
            Self::Kept { bytes, .. } => Ok(file_tree::digest_bytes(&bytes[..])?),
        }
    }

    pub(super) fn write(&self, to: &Path) -> io::Result<()> {
        match self {
            Self::File(path) => file_tree::copy_file(path, to, CopyMode::Fresh),
            Self::Link(target) => std::os::unix::fs::symlink(target, to),
            Self::Kept { bytes, executable } => {
                fs::write(to, bytes)?;
                let mode = if *executable { 0o755 } else { 0o644 };
                fs::set_permissions(to, fs::Permissions::from_mode(mode))
            }
        }
    }
}

/// Whether the link `name` climbs only at its start, and no higher than the top. No chain of such
/// links leads out.
pub fn stays_inside(name: &Path, to: &Path) -> bool {
    let is_name = |part: &Component| matches!(part, Component::Normal(_));
    let parts: Vec<Component> = to.components().filter(|part| *part != Component::CurDir).collect();
    let up = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    up < name.components().filter(is_name).count() && parts[up..].iter().all(is_name)
}

/// Adds a file, in the place of any link on its way and of any folder of its name. So no name
/// ever lies below another, and nothing is written through a link.
pub fn insert(files: &mut Files, name: PathBuf, content: Content) {
    for folder in name.ancestors().skip(1) {
        files.remove(folder);
    }
    let below = files.range(name.clone()..).map(|(other, _)| other);
    let below: Vec<PathBuf> = below.take_while(|other| other.starts_with(&name)).cloned().collect();
    for other in below {
        files.remove(&other);
    }
    files.insert(name, content);
}

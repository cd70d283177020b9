//! Dependencies that a manifest names by a relative path which leaves the checkout.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use regex::{Captures, Regex};

use crate::lab::host::Host;
use crate::lab::tree;

/// The copy at `root` has no neighbours, so each such path in a file with one of these `names`
/// becomes the place that it meant. `pattern` captures what comes before a path, and the path.
pub fn anchor(host: &Host, root: &Path, names: &[&str], pattern: &str) -> Result<()> {
    let Some(origin) = &host.origin else { return Ok(()) };
    let pattern = Regex::new(pattern)?;
    let files = tree::list(root, |entry| entry.file_name() == "vendor")?;
    for file in files.iter().filter(|file| names.iter().any(|name| file.ends_with(name))) {
        let Ok(text) = fs::read_to_string(root.join(file)) else { continue };
        let anchored = pattern.replace_all(&text, |found: &Captures| {
            let path = file.with_file_name("").join(found[2].trim_matches('"'));
            if normal(&root.join(&path)).starts_with(root) {
                return found[0].to_owned();
            }
            let meant = normal(&origin.join(&path));
            // A path may leave the checkout only to come back by the checkout's own name.
            let meant = meant.strip_prefix(origin).map_or(meant.clone(), |back| root.join(back));
            format!("{}{:?}", &found[1], meant.to_string_lossy())
        });
        if anchored != text {
            tree::write(root, &file.to_string_lossy(), anchored.as_bytes())?;
        }
    }
    Ok(())
}

/// `path` without `.` and `..`, whether or not it exists.
pub fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        match part {
            Component::ParentDir => drop(so_far.pop()),
            Component::CurDir => {}
            _ => so_far.push(part),
        }
        so_far
    })
}

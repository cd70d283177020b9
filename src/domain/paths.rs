//! Works out paths without looking at the disk, and makes safe ones from untrusted text.

use std::path::{Component, Path, PathBuf};

/// A name that is safe as one file name: never empty, hidden or like a flag.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<&str>>().join("_");
    let slug: String = joined.trim_start_matches(['-', '_']).chars().take(60).collect();
    if slug.is_empty() { "unnamed".to_owned() } else { slug }
}

/// `path` with `.` parts dropped, if it is relative and never climbs.
pub fn relative_path(path: &str) -> Option<String> {
    let mut parts: Vec<&str> = Vec::new();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(part) => parts.push(part.to_str()?),
            Component::CurDir => {}
            _ => return None,
        }
    }
    (!parts.is_empty() && !path.contains(char::is_control)).then(|| parts.join("/"))
}

/// The folder of a relative path; empty at the top.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// `name` within a relative folder, which is empty at the top.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// `path` without `.` and `..`, whether or not it exists.
pub fn normalise(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        match part {
            Component::ParentDir => drop(so_far.pop()),
            Component::CurDir => {}
            _ => so_far.push(part),
        }
        so_far
    })
}

/// The way from the folder `from` to `to`. Neither has a `.` or a `..`.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    pathdiff::diff_paths(to, from).unwrap_or_else(|| to.to_owned())
}

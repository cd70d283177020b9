//! Finds the files that a user meant Agora to read, but gave another name or put in another place.
//!
//! They are named and never read in the right one's stead: the home is often a checkout, whose own
//! files must not steer a run.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::{CATALOG_FILE, DISMISSALS_FILE, MARKS_FILE, MAX_FILE_BYTES, read_text};
use crate::domain::text::printable;

/// Folders of the home that a file may have been put in. `agent` is the prototype's.
const FOLDERS: [&str; 7] = ["config", "configs", "conf", "agora", "agent", "data", "bug_reports"];
/// Any other ending, such as `.bak` or `.go`, says that the file is something else.
const ENDINGS: [&str; 6] = ["yaml", "yml", "json", "toml", "txt", "local"];
const MOST_FILES: usize = 20;

/// A warning for each file that looks like a catalog or like dismissals, and is not read.
pub fn misplaced_files(home: &Path, config: Option<&Path>) -> Vec<String> {
    let unread = |usual: &str, stems: &[&str], content: &str| -> Vec<String> {
        let (usual, content) = (home.join(usual), Regex::new(content));
        let is_like = |name: &str| {
            let mut parts = name.split('.').map(str::trim);
            let stem = parts.next().unwrap_or_default().replace(|c: char| !c.is_alphabetic(), "");
            let is_near = |known: &&str| strsim::osa_distance(&stem, known) <= known.len() / 4;
            stems.iter().any(is_near) && parts.all(|ending| ENDINGS.contains(&ending))
        };
        let files = like(home, &usual, is_like).into_iter();
        files
            .filter(|(_, text)| content.as_ref().is_ok_and(|content| content.is_match(text)))
            .map(|(file, _)| not_read(&file, &usual))
            .collect()
    };
    let mut warnings = unread(
        DISMISSALS_FILE,
        &["agoradismissed", "agoradismissals", "dismissed", "dismissals"],
        r"(?i-u)dismiss|\b[0-9a-f]{10}\b",
    );
    warnings.extend(unread(MARKS_FILE, &["agoramarks", "marks"], r"(?i-u)\bstatus\b"));
    if config.is_none() {
        let stems = ["protocols", "agoraprotocols", "catalog", "agora", "config"];
        let content = r#"(?im-u)^(?:[{\[ ]*"protocols"|\[?protocols\b)|^\s+type: *[bc]ft\b"#;
        warnings.extend(unread(CATALOG_FILE, &stems, content));
    }
    warnings
}

/// The files with a name like that of the settings' file `usual`, and their text.
pub(super) fn like_settings(usual: &Path) -> Vec<(PathBuf, String)> {
    let is_like = |name: &str| {
        let parts: Vec<&str> = name.split(['.', '_', '-', ' ']).collect();
        parts.iter().any(|part| matches!(*part, "env" | "dotenv" | "evn"))
            && !parts.iter().any(|part| matches!(*part, "bak" | "old" | "orig" | "swp"))
    };
    like(usual.parent().unwrap_or(usual), usual, is_like)
}

pub(super) fn not_read(file: &Path, usual: &Path) -> String {
    let advice = if usual.is_file() { "merge it into" } else { "move it to" };
    printable(&format!("{} is not read ({advice} {})", file.display(), usual.display()))
}

/// The files other than `usual` whose names, in lower case and without a first dot, are `is_like`.
fn like(home: &Path, usual: &Path, is_like: impl Fn(&str) -> bool) -> Vec<(PathBuf, String)> {
    let name = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.trim().trim_start_matches('.').to_owned()
    };
    let mut tops = vec![home.to_owned()];
    // The user may have given another --home, or have gone into a folder of their project.
    if !usual.is_file() {
        tops.extend(std::env::current_dir());
        let project = home.ancestors().position(|folder| folder.join(".git").exists());
        tops.extend(home.ancestors().take(project.map_or(0, |at| at + 1)).map(Path::to_owned));
    }
    let mut tops: Vec<PathBuf> = tops.iter().flat_map(|top| top.canonicalize()).collect();
    tops.sort();
    tops.dedup();
    let entries = tops.iter().flat_map(|top| {
        let walk = walkdir::WalkDir::new(top).min_depth(1).max_depth(3).into_iter();
        walk.filter_entry(|entry| {
            !entry.file_type().is_dir() || FOLDERS.contains(&name(entry.path()).as_str())
        })
    });
    let read = usual.canonicalize().ok();
    let mut files: Vec<PathBuf> = (entries.flatten().map(walkdir::DirEntry::into_path))
        .filter(|path| is_like(&name(path)) && path.is_file() && path.canonicalize().ok() != read)
        .collect();
    files.sort();
    files.dedup();
    let with_text = |file: PathBuf| read_text(&file, MAX_FILE_BYTES).ok().map(|text| (file, text));
    files.into_iter().take(MOST_FILES).filter_map(with_text).collect()
}

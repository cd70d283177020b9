//! Tells which language a folder's project is written in.

use std::path::Path;

use strum::IntoEnumIterator;

use crate::domain::Language;
use crate::lab::file_tree;

/// The language and the name of the project in `dir`.
pub fn detect(dir: &Path) -> Option<(Language, String)> {
    Language::iter().find_map(|language| Some((language, super::of(language).identify(dir)?)))
}

/// The language of most source files in `dir`, for a project with no build file that says.
pub fn commonest_language(dir: &Path) -> Option<Language> {
    let skip = |entry: &walkdir::DirEntry| {
        let is_unreadable = entry.file_type().is_dir() && entry.path().read_dir().is_err();
        entry.depth() > 5 || entry.file_name() == ".git" || is_unreadable
    };
    let files = file_tree::list(dir, skip).ok()?;
    let found: Vec<Language> =
        files.iter().filter_map(|f| Language::of_path(f.to_str()?)).collect();
    let count = |language: &Language| found.iter().filter(|each| *each == language).count();
    Language::iter().max_by_key(count).filter(|_| !found.is_empty())
}

//! Tells the files that a library is built from, from those that only document or test it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Files, ignored_build_inputs, is_outside};
use crate::domain::Language;

const DOCUMENT_ENDINGS: &str = "md markdown rst adoc png jpg jpeg gif svg pdf";
const DOCUMENT_NAMES: &str = "LICENSE NOTICE OWNERS MAINTAINERS AUTHORS CODEOWNERS .gitignore";

/// The files that no build of the library alone reads. Where in doubt, a file is taken to be read.
pub fn unbuilt(files: &Files, language: Language) -> BTreeSet<PathBuf> {
    let (aside, built): (Files, Files) = files
        .clone()
        .into_iter()
        .partition(|(name, _)| !is_outside(name) && is_aside(name, language));
    let aside = aside.into_iter().map(|(name, content)| (name.clone(), (name, content))).collect();
    let referred_to = BTreeSet::from_iter(ignored_build_inputs::find(&built, &aside, language));
    // That search also takes the helpers of Go's tests.
    aside.into_keys().filter(|name| is_go_test(name) || !referred_to.contains(name)).collect()
}

fn is_go_test(name: &Path) -> bool {
    name.to_string_lossy().ends_with("_test.go")
}

fn is_aside(name: &Path, language: Language) -> bool {
    let is_among = |list: &str, word: Option<&std::ffi::OsStr>| {
        list.split(' ').any(|it| Some(it.as_ref()) == word)
    };
    let lies_in =
        |folders: &str| name.iter().rev().skip(1).any(|part| is_among(folders, Some(part)));
    let is_test = match language {
        Language::Go => is_go_test(name) || lies_in("testdata"),
        Language::Rust => {
            lies_in("tests benches examples") && !lies_in("src") && !name.ends_with("Cargo.toml")
        }
        _ => return false,
    };
    is_test
        || lies_in(".github")
        || is_among(DOCUMENT_ENDINGS, name.extension())
        || is_among(DOCUMENT_NAMES, name.file_name())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::checkout::Content;

    #[test]
    fn a_document_or_a_test_counts_only_if_the_source_takes_it_in() {
        let unbuilt = |language, files: &[(&str, &str)]| {
            let kept = |text: &str| Content::Kept { bytes: text.into(), executable: false };
            let files = files.iter().map(|&(name, text)| (name.into(), kept(text))).collect();
            unbuilt(&files, language).iter().map(|it| it.display().to_string()).collect::<Vec<_>>()
        };
        let go = [
            ("a.go", "package a\n//go:embed in.md\n"),
            ("a_test.go", ""),
            ("in.md", ""),
            ("x.md", ""),
            ("x.h", ""),
            ("../dependency/rules.md", ""),
        ];
        assert_eq!(unbuilt(Language::Go, &go), ["a_test.go", "x.md"]);
        let source = r#"#![doc = include_str!("../README.md")]"#;
        let rust =
            [("src/lib.rs", source), ("src/tests/a.rs", ""), ("tests/b.rs", ""), ("README.md", "")];
        assert_eq!(unbuilt(Language::Rust, &rust), ["tests/b.rs"]);
    }
}

//! The files that an adapter is made of: a user's folder, a built-in one, a scaffold or an SDK.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use include_dir::Dir;

use super::built_in::{self, BuiltIn, GO_SCAFFOLD, GO_SDK, RUST_SCAFFOLD, RUST_SDK};
use crate::domain::Language;
use crate::lab::{Target, library_name};

const MAX_USER_BYTES: u64 = 16 << 20;
/// What the scaffolds call the library.
const PLACEHOLDER: &str = "the_library";
const STUB_MODULE: &str = "// Agora builds from go.mod.in. This keeps the folder out of any module around it.\n\
                           module agora-adapter\n";
/// An adapter that Agora points at its library has one of these.
pub const MANIFEST_TEMPLATES: [&str; 2] = ["go.mod.in", "Cargo.toml.in"];
pub const CONTRACT_FILE: &str = "CONTRACT.md";
/// The first line of that file.
pub const MODEL_WRITTEN: &str = "<!-- A model wrote this adapter, with `agora adapt`. -->";

pub type AdapterFiles = BTreeMap<String, Vec<u8>>;

pub(super) fn collect(folder: &Dir, into: &str, files: &mut AdapterFiles) {
    for file in folder.files() {
        let path = Path::new(into).join(file.path());
        files.insert(path.display().to_string(), file.contents().to_vec());
    }
    folder.dirs().for_each(|inner| collect(inner, into, files));
}

fn renamed(folder: &Dir, old: &str, new: &str) -> AdapterFiles {
    let mut files = AdapterFiles::new();
    collect(folder, "", &mut files);
    for bytes in files.values_mut() {
        *bytes = String::from_utf8_lossy(bytes).replace(old, new).into();
    }
    files
}

impl BuiltIn {
    /// A Go fork is imported by its own name.
    pub(super) fn files_for(&self, target: &Target) -> AdapterFiles {
        let is_go = target.language() == Language::Go;
        let name = if is_go { target.package_name() } else { self.packages[0] };
        renamed(&self.files, self.packages[0], name)
    }
}

/// A copy of the target's built-in adapter, or else one that builds and does nothing.
pub fn scaffold(target: &Target) -> AdapterFiles {
    let mut files =
        match (built_in::find(target.protocol(), target.package_name()), target.language()) {
            (Some(adapter), _) => adapter.files_for(target),
            (None, Language::Go) => renamed(&GO_SCAFFOLD, PLACEHOLDER, &library_name(target)),
            (None, _) => {
                renamed(&RUST_SCAFFOLD, PLACEHOLDER, &target.package_name().replace('-', "_"))
            }
        };
    if target.language() == Language::Go {
        files.insert("go.mod".to_owned(), STUB_MODULE.into());
    }
    files
}

/// `None` for a language that has no SDK.
pub fn sdk_files(language: Language) -> Option<AdapterFiles> {
    let sdk = match language {
        Language::Go => &GO_SDK,
        Language::Rust => &RUST_SDK,
        _ => return None,
    };
    let mut files = AdapterFiles::new();
    collect(sdk, "", &mut files);
    Some(files)
}

pub fn read_folder(root: &Path) -> Result<AdapterFiles> {
    anyhow::ensure!(root.is_dir(), "it is not a folder");
    let (mut files, mut total) = (AdapterFiles::new(), 0);
    let is_source = |entry: &walkdir::DirEntry| {
        entry.depth() != 1 || !matches!(entry.file_name().to_str(), Some(".git" | "target"))
    };
    for entry in walkdir::WalkDir::new(root).into_iter().filter_entry(is_source) {
        let entry = entry?;
        if entry.file_type().is_file() {
            total += entry.metadata()?.len();
            anyhow::ensure!(total <= MAX_USER_BYTES, "it holds more than 16 MiB");
            files.insert(
                entry.path().strip_prefix(root)?.display().to_string(),
                fs::read(entry.path())?,
            );
        }
    }
    Ok(files)
}

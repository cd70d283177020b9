//! Finds test code inside a target's source files, such as Rust's `#[cfg(test)]` modules.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Target;
use crate::domain::{Coverage, Language};
use crate::syntax::TestCode;

/// Reads each file once.
pub struct TestLines<'a> {
    target: &'a Target,
    files: HashMap<PathBuf, TestCode>,
}

impl<'a> TestLines<'a> {
    pub fn of(target: &'a Target) -> Self {
        Self { target, files: HashMap::new() }
    }

    /// `file` is relative to the target's source.
    pub fn hold(&mut self, file: &str, line: u32) -> bool {
        self.read(Path::new(file)).holds(line as usize) || self.is_test_module(Path::new(file))
    }

    pub fn remove_from(&mut self, coverage: &mut Coverage) {
        let files: Vec<String> = coverage.files().map(str::to_owned).collect();
        let whole: Vec<&String> =
            files.iter().filter(|file| self.is_test_module(Path::new(file))).collect();
        for file in &files {
            self.read(Path::new(file));
        }
        coverage.retain(|file, line| {
            !whole.iter().any(|module| *module == file)
                && !self.files[Path::new(file)].holds(line as usize)
        });
    }

    fn read(&mut self, file: &Path) -> &TestCode {
        self.files.entry(file.to_owned()).or_insert_with(|| {
            let source = std::fs::read(self.target.source_dir().join(file)).unwrap_or_default();
            TestCode::of(self.target.language(), &String::from_utf8_lossy(&source))
        })
    }

    /// Whether `file`, or a folder that it lies in, is a Rust module that only a test build has.
    fn is_test_module(&mut self, file: &Path) -> bool {
        let mut steps = file.ancestors().zip(file.ancestors().skip(1));
        self.target.language() == Language::Rust
            && steps.any(|(module, folder)| {
                let parents = ["lib.rs", "main.rs", "mod.rs"].map(|name| folder.join(name));
                let is_it = |name: &String| {
                    folder.join(name) == module.with_extension("") || folder.join(name) == file
                };
                let mut parents = parents.into_iter().chain([folder.with_extension("rs")]);
                parents.any(|parent| self.read(&parent).modules.iter().any(is_it))
            })
    }
}

//! Where a new test file stands in a Cargo package, and what makes Cargo compile it.

use std::path::Path;

use anyhow::Result;

use super::cargo;
use crate::lab::Target;
use crate::lab::toolchain::{folder_of, join, nearest_with};

pub struct Placement {
    /// The package's folder in the workspace.
    pub package: String,
    stem: String,
    /// Under `src/`, the file that needs a `mod` line; `None` for an integration test.
    parent: Option<String>,
    autotests: bool,
}

impl Placement {
    /// The error says where a test may go.
    pub fn of(target: &Target, path: &str) -> Result<Self, String> {
        let project = target.project_dir();
        let misplaced = || {
            let example = join(target.workdir(), "tests/NAME.rs");
            let inside =
                if target.is_package() { "" } else { ", or NAME.rs beside a module in src/" };
            format!("{path} is no test file: use {example} in a package{inside}")
        };
        let package =
            nearest_with(&project, &project.join(path), "Cargo.toml").ok_or_else(misplaced)?;
        let manifest = cargo::manifest(&package).unwrap_or_default();
        let about = manifest.get("package").ok_or_else(misplaced)?;
        let autotests = about.get("autotests").and_then(toml::Value::as_bool).unwrap_or(true);
        let package = package.strip_prefix(&project).unwrap_or(Path::new("")).display().to_string();

        let folder = folder_of(path);
        let name = path.rsplit('/').next().unwrap_or_default();
        let stem =
            name.strip_suffix(".rs").filter(|stem| !stem.contains('.')).ok_or_else(misplaced)?;
        let parent = if folder == join(&package, "tests") {
            None
        } else if Path::new(folder).starts_with(join(&package, "src"))
            && !target.is_package()
            && !stem.contains('-')
            && !matches!(stem, "mod" | "lib" | "main")
        {
            let parents =
                [format!("{folder}/lib.rs"), format!("{folder}/mod.rs"), format!("{folder}.rs")];
            Some(
                parents
                    .into_iter()
                    .find(|file| project.join(file).is_file())
                    .ok_or_else(misplaced)?,
            )
        } else {
            return Err(misplaced());
        };
        Ok(Self { package, stem: stem.to_owned(), parent, autotests })
    }

    /// The file that must mention the test, and the text to append to it.
    pub fn registration(&self) -> Option<(String, String)> {
        let stem = &self.stem;
        match &self.parent {
            Some(parent) => Some((parent.clone(), format!("\n#[cfg(test)]\nmod {stem};\n"))),
            None if self.autotests => None,
            None => Some((
                join(&self.package, "Cargo.toml"),
                format!("\n[[test]]\nname = \"{stem}\"\n"),
            )),
        }
    }

    /// The arguments that make `cargo test` build this file's binary alone.
    pub fn selector(&self) -> Vec<&str> {
        if self.parent.is_some() { vec!["--lib"] } else { vec!["--test", &self.stem] }
    }
}

//! Where a new test file stands in a Cargo package, and what makes Cargo compile it.

use std::path::Path;

use anyhow::Result;

use super::cargo;
use crate::domain::text::folder_of;
use crate::lab::Target;
use crate::lab::toolchain::{join, nearest_with};

pub struct Placement {
    /// The package's folder in the workspace.
    pub package: String,
    stem: String,
    /// Under `src/`, the file that needs a `mod` line; `None` for an integration test.
    parent: Option<String>,
    /// What the `mod` line needs to find the file.
    attribute: String,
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
        let mut attribute = String::new();
        let parent = if folder == join(&package, "tests") {
            None
        } else if Path::new(folder).starts_with(join(&package, "src"))
            && !target.is_package()
            && !stem.contains('-')
            && !matches!(stem, "mod" | "lib" | "main")
        {
            let parents =
                [format!("{folder}/lib.rs"), format!("{folder}/mod.rs"), format!("{folder}.rs")];
            let top = ["src/lib.rs", "src/main.rs"].map(|file| join(&package, file));
            let mut parents = parents.into_iter().chain(top);
            let parent = parents.find(|file| project.join(file).is_file()).ok_or_else(misplaced)?;
            // A folder that is no module, such as `src/tests/`, is reached by its path.
            let from_top =
                path.strip_prefix(&join(&package, "src/")).filter(|inside| inside.contains('/'));
            if let Some(inside) = from_top
                .filter(|_| parent == join(&package, "src/lib.rs") || parent.ends_with("/main.rs"))
            {
                attribute = format!("#[path = {inside:?}]\n");
            }
            Some(parent)
        } else {
            return Err(misplaced());
        };
        Ok(Self { package, stem: stem.to_owned(), parent, attribute, autotests })
    }

    /// The file that must mention the test, and the text to append to it.
    pub fn registration(&self) -> Option<(String, String)> {
        let stem = &self.stem;
        match &self.parent {
            Some(parent) => {
                Some((parent.clone(), format!("\n#[cfg(test)]\n{}mod {stem};\n", self.attribute)))
            }
            None if self.autotests => None,
            None => Some((
                join(&self.package, "Cargo.toml"),
                format!("\n[[test]]\nname = \"{stem}\"\n"),
            )),
        }
    }

    /// The arguments that make `cargo test` build this file's binary alone.
    pub fn selector(&self) -> Vec<&str> {
        match &self.parent {
            Some(parent) if parent.ends_with("/main.rs") => vec!["--bins"],
            Some(_) => vec!["--lib"],
            None => vec!["--test", &self.stem],
        }
    }
}

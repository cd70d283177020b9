//! Fits an exported test to the project's lints, which Agora's own runs leave off.

use std::collections::BTreeSet;

use anyhow::Result;

use super::register;
use crate::domain::{Language, TestFile, text};
use crate::lab::Lab;
use crate::lab::process::Job;
use crate::lab::target::Target;
use crate::lab::toolchain::rust;

impl Lab {
    /// The code of `test` with the Rust lints allowed that would keep it from building. What
    /// cannot be allowed gets a warning.
    pub async fn fit_to_lints(&self, target: &Target, test: &TestFile) -> Result<String> {
        let mut test = test.clone();
        let mut broken = self.broken_lints(target, &test).await?;
        if target.language() == Language::Rust && !broken.is_empty() {
            // A project may forbid this one, and the cure is as short as the exception.
            let about =
                if broken.remove("missing_docs") { "//! A regression test.\n\n" } else { "" };
            let names = Vec::from_iter(broken).join(", ");
            let allow = if names.is_empty() { names } else { format!("#![allow({names})]\n\n") };
            test.code = format!("{about}{allow}{}", test.code);
            broken = self.broken_lints(target, &test).await?;
        }
        if !broken.is_empty() {
            tracing::warn!(
                "Agora runs tests with lints off, and the project's own build will refuse {} \
                 until you mend this: {}",
                test.path,
                text::one_line(&Vec::from_iter(broken).join("; "), 600)
            );
        }
        Ok(test.code)
    }

    async fn broken_lints(&self, target: &Target, test: &TestFile) -> Result<BTreeSet<String>> {
        if target.is_package() || !matches!(target.language(), Language::Go | Language::Rust) {
            return Ok(BTreeSet::new());
        }
        let workspace = self.workspace(target).await?;
        register(&workspace, test)?;
        workspace.write(&test.path, &test.code)?;
        let (folder, file) = test.path.rsplit_once('/').unwrap_or(("", &test.path));
        if target.language() == Language::Rust {
            return rust::denied_lints(&workspace, test).await;
        }
        // An empty list stands for the checks that `go test` makes by default.
        let vet = Job::new(["go", "test", "-vet=", "-exec=true", "."]).folder(folder);
        let said = workspace.run(vet).await?.output;
        Ok(said.lines().filter(|line| line.contains(&format!("{file}:"))).map(Into::into).collect())
    }
}

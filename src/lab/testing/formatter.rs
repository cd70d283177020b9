//! Formats a test with the target's own formatter.

use anyhow::Result;

use super::register;
use crate::domain::{Language, TestFile};
use crate::lab::Lab;
use crate::lab::process::Job;
use crate::lab::target::Target;

impl Lab {
    /// The code of `test`, formatted in the sandbox; unchanged where no formatter is installed.
    pub async fn format(&self, target: &Target, test: &TestFile) -> Result<String> {
        let (folder, file) = test.path.rsplit_once('/').unwrap_or(("", &test.path));
        let job = match target.language() {
            Language::Go => Job::new(["gofmt", "-w", file]),
            // Cargo knows the edition.
            Language::Rust => Job::new(["cargo", "fmt"]),
            Language::Cpp => Job::new(["clang-format", "-i", "--fallback-style=none", file]),
            _ => return Ok(test.code.clone()),
        };
        let workspace = self.workspace(target).await?;
        register(&workspace, test)?;
        workspace.write(&test.path, &test.code)?;
        match workspace.run(job.folder(folder)).await {
            Ok(finished) if finished.succeeded() => {}
            other => tracing::debug!("the formatter failed: {other:?}"),
        }
        Ok(String::from_utf8(workspace.read(&test.path)?)?)
    }
}

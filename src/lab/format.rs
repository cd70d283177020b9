//! Lays a test out as the target's own formatter would.

use anyhow::Result;

use super::{Job, Lab, Target};
use crate::domain::{Language, TestFile};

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
        workspace.register(test)?;
        workspace.write(&test.path, &test.code)?;
        match workspace.run(job.folder(folder)).await {
            Ok(finished) if finished.succeeded() => {}
            other => tracing::debug!("the formatter failed: {other:?}"),
        }
        Ok(String::from_utf8(workspace.read(&test.path)?)?)
    }
}

//! The lines that a checkout changes against a base commit.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::TargetSpec;
use crate::lab::Lab;
use crate::lab::host::git::{commit_named, git};

/// What a checkout changes against a base commit.
#[derive(Debug, Clone)]
pub struct Changes {
    /// The commit where the checkout left the reference's history.
    pub base: String,
    pub diff: String,
    /// The added and altered lines of each file, and the line beside each deletion.
    pub lines: BTreeMap<String, BTreeSet<u32>>,
}

impl Lab {
    pub async fn changes_since(&self, spec: &TargetSpec, reference: &str) -> Result<Changes> {
        let host = self.host().at(spec.checkout_dir()?);
        let named = commit_named(&host, reference).await?;
        let fork = host.run(git(["merge-base", &named, "HEAD"])).await;
        if fork.is_err() {
            tracing::warn!(
                "HEAD shares no commit with {reference}, so it is compared with that as it is. \
                 In a shallow clone, run `git fetch --unshallow` first"
            );
        }
        let base = fork.map_or(named, |commit| commit.trim().to_owned());
        let diff = |context: &'static str| {
            let plain = ["--no-color", "--no-ext-diff", "--no-prefix", "--relative"];
            host.run(git(["diff", context]).args(plain).args([base.as_str(), "--"]))
        };
        let (diff, lines) = (diff("-U3").await?, changed_lines(&diff("-U0").await?));
        Ok(Changes { base, diff, lines })
    }
}

fn changed_lines(diff: &str) -> BTreeMap<String, BTreeSet<u32>> {
    let mut files: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
    let (mut file, mut in_header) = ("", false);
    for line in diff.lines() {
        if line.starts_with("diff --git ") {
            in_header = true;
        } else if let Some(name) = line.strip_prefix("+++ ").filter(|_| in_header) {
            (file, in_header) = (name.trim_end(), false);
        } else if let Some(range) = line.strip_prefix("@@ ").and_then(|r| r.split(' ').nth(1)) {
            let (first, count) = range.split_once(',').unwrap_or((range, "1"));
            if let (Ok(first @ 1..), Ok(count)) = (first.parse::<u32>(), count.parse::<u32>()) {
                files.entry(file.to_owned()).or_default().extend(first..first + count.max(1));
            }
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_lines_cover_additions_and_the_line_beside_a_deletion() {
        let diff =
            "diff --git a.go a.go\n--- a.go\n+++ a.go\n@@ -3 +3,2 @@\n+++ x\n+y\n@@ -9,2 +9,0 @@\n";
        assert_eq!(changed_lines(diff), [("a.go".to_owned(), [3, 4, 9].into())].into());
    }
}

//! Reads git repositories and clones them. Nothing here writes to a user's repository.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::host::{self, Host};
use super::{Job, Lab, TargetSpec};
use crate::domain::{Failure, GitCommit};

fn git<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Job {
    Job::new(["git", "-c", "core.quotePath=false", "-c", "protocol.ext.allow=never"])
        .args(arguments)
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_OPTIONAL_LOCKS", "0")
}

/// The commit under a checkout and the files that differ from it; `None` outside git.
pub async fn state(host: &Host) -> Option<(GitCommit, Vec<PathBuf>)> {
    let tracked = host.run(git(["ls-tree", "--name-only", "HEAD"])).await.ok()?;
    (!tracked.is_empty()).then_some(())?;
    let place = host.run(git(["rev-parse", "HEAD", "--show-prefix"])).await.ok()?;
    let (commit, prefix) = place.split_once('\n')?;
    let remote = host.run(git(["config", "--get", "remote.origin.url"])).await.ok();
    let diff = git(["diff", "--name-only", "-z", "--relative", "--no-renames", "HEAD", "--"]);
    let changed = host.run(diff).await.ok()?;
    let added = host.run(git(["ls-files", "-z", "--others", "--exclude-standard"])).await.ok()?;
    let files = changed.split_terminator('\0').chain(added.split_terminator('\0'));
    let commit = GitCommit {
        commit: commit.to_owned(),
        remote: remote.map(|url| without_credentials(url.trim())),
        prefix: prefix.trim_end().to_owned(),
        dirty: false,
    };
    Some((commit, files.map(PathBuf::from).collect()))
}

pub async fn tracked(host: &Host) -> BTreeSet<PathBuf> {
    let listed = host.run(git(["ls-files", "-z"])).await.unwrap_or_default();
    listed.split_terminator('\0').map(PathBuf::from).collect()
}

pub fn without_credentials(remote: &str) -> String {
    match url::Url::parse(remote) {
        Ok(mut url) if url.scheme().starts_with("http") => {
            let _ = (url.set_username(""), url.set_password(None));
            url.into()
        }
        _ => remote.to_owned(),
    }
}

/// Writes the files of `commit`, below `prefix`, to `into`.
pub async fn export(host: &Host, commit: &str, prefix: &str, into: &Path) -> Result<()> {
    let top = host.run(git(["rev-parse", "--show-toplevel"])).await?;
    let host = host.at(Path::new(top.trim_end()));
    let index = tempfile::tempdir()?;
    let index = index.path().join("index").display().to_string();
    let (tree, destination) =
        (format!("{commit}:{prefix}"), format!("--prefix={}/", into.display()));
    let read = git(["read-tree", "--no-sparse-checkout", "--end-of-options", &tree]);
    host.run(read.env("GIT_INDEX_FILE", &index)).await.map_err(|error| {
        error.context(format!("cannot read the commit {commit}; check it, or fetch more history"))
    })?;
    host.run(
        git(["checkout-index", "--all", "--force", &destination]).env("GIT_INDEX_FILE", &index),
    )
    .await?;
    Ok(())
}

/// Makes the host's empty folder a checkout of `url` at `rev`.
pub async fn clone(host: &Host, url: &str, rev: Option<&str>) -> Result<()> {
    host::require("git", "Install git, or put a checkout at the catalog entry's `path`")?;
    let rev = rev.unwrap_or("HEAD");
    host.run(git(["init", "-q"])).await?;
    host.run(git(["remote", "add", "--", "origin", url])).await?;
    let shallow = host.run(git(["fetch", "-q", "--depth=1", "--", "origin", rev])).await;
    let commit = if shallow.is_ok() {
        "FETCH_HEAD".to_owned()
    } else {
        // A server will not send an abbreviated commit by name.
        host.run(git(["fetch", "-q", "--tags", "origin"])).await?;
        commit_named(host, rev).await?
    };
    host.run(git(["checkout", "-q", "--detach", &commit])).await?;
    if let Err(error) = host.run(git(["submodule", "update", "--init", "--depth=1"])).await {
        tracing::warn!("going on without the submodules: {error:#}");
    }
    Ok(())
}

async fn commit_named(host: &Host, reference: &str) -> Result<String> {
    let name = format!("{reference}^{{commit}}");
    let found = host.run(git(["rev-parse", "--verify", "--end-of-options", &name])).await;
    let found = found.map_err(|_| {
        Failure::usage(format!(
            "{reference} is not a commit of a git repository at {}. Fetch it, or check its spelling",
            host.dir().display()
        ))
    })?;
    Ok(found.trim().to_owned())
}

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

    #[test]
    fn a_remote_loses_its_token() {
        assert_eq!(without_credentials("https://me:token@example.com/r"), "https://example.com/r");
    }
}

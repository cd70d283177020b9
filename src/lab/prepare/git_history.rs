//! Reads the commits that led to a checkout, for agents to learn from.
//!
//! A history holds whatever was once committed, so only changes to source files are shown.

use anyhow::{Result, anyhow, ensure};

use crate::domain::{Language, Origin};
use crate::lab::Lab;
use crate::lab::host::Host;
use crate::lab::host::git::git;
use crate::lab::target::Target;

#[derive(Clone)]
pub struct GitHistory {
    host: Host,
    /// Later commits may hold the fix of the very bug that is sought.
    head: String,
}

impl Lab {
    /// `None` for a package, outside git, and where there is only one commit.
    pub async fn git_history(&self, target: &Target) -> Option<GitHistory> {
        let Origin::Checkout { path, git: Some(commit), .. } = &target.revision().origin else {
            return None;
        };
        let history = GitHistory { host: self.host().at(path), head: commit.commit.clone() };
        (history.log(&[], None, 2).await.ok()?.lines().count() > 1).then_some(history)
    }
}

impl GitHistory {
    /// A line for each of the newest commits that changed `path` and has one of `words` in its message.
    pub async fn log(&self, words: &[&str], path: Option<&str>, most: usize) -> Result<String> {
        let log = ["--literal-pathspecs", "log", "--no-merges", "--no-show-signature", "-i", "-F"];
        let job = git(log)
            .args(["--format=%h %as %s".to_owned(), format!("--max-count={most}")])
            .args(words.iter().map(|word| format!("--grep={word}")))
            .args(["--end-of-options", &self.head, "--", path.unwrap_or(".")]);
        self.host.run(job).await.map_err(|error| anyhow!("{error:#}"))
    }

    /// A commit's message, and what it changed in the source files under `path`.
    pub async fn show(&self, commit: &str, path: Option<&str>) -> Result<String> {
        let is_hash = commit.len() >= 4 && commit.chars().all(|c| c.is_ascii_hexdigit());
        let ancestry = git(["merge-base", "--is-ancestor", commit, &self.head]);
        ensure!(
            is_hash && self.host.run(ancestry).await.is_ok(),
            "that is not the hash of a commit in this code's history"
        );
        let show =
            ["--literal-pathspecs", "show", "--no-show-signature", "--relative", "--no-renames"];
        let shown = async {
            let names = git(show).args(["--format=", "--name-only", "-z", commit, "--"]);
            let names = self.host.run(names.args([path.unwrap_or(".")])).await?;
            let sources = names.split('\0').filter(|name| Language::of_path(name).is_some());
            let sources: Vec<&str> = sources.take(100).collect();
            let patch = if sources.is_empty() { "--no-patch" } else { "--patch" };
            let plain =
                ["--no-color", "--no-ext-diff", "--no-textconv", "--format=%h %as%n%B", patch];
            self.host.run(git(show).args(plain).args([commit, "--"]).args(sources)).await
        };
        // As the environment's failure it would end the conversation.
        shown.await.map_err(|error| anyhow!("{error:#}"))
    }
}

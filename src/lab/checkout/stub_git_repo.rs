//! A stand-in repository, for a build that asks git which commit it is building.
//!
//! The real one stays out of the sandbox: its settings may hold credentials, and its history
//! whatever was once committed.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::{Files, is_outside};
use crate::domain::{GitHead, Language};
use crate::lab::host::{Host, git};
use crate::lab::process::Job;

/// Each is a commit to write.
const MAX_COMMITS_SINCE_TAG: u32 = 2000;

#[derive(Debug, Clone)]
pub struct Head {
    pub facts: GitHead,
    /// Whether the build reads the repository through libgit2, which checks each object's hash.
    is_checked: bool,
}

/// The text of each file that asks git something.
fn askers(files: &Files) -> impl Iterator<Item = String> {
    static IN_SOURCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""git"|\.git/HEAD|"git (?:rev-|describe|log)"#).expect("a valid pattern")
    });
    static IN_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
        let commands =
            "-|rev-|describe|log|show|status|diff|ls-files|symbolic-ref|branch|tag|submodule";
        let libraries = r"git2|vergen|git[-_]?version|git[-_]testament|shadow-rs|git-commit-id|buildnumber-maven|grgit|jgit|git-properties";
        let pattern = format!(
            r#"(?i-u)\bgit[)}}]? +(?:{commands})|['">]git['"<]|\.git/HEAD|GIT_EXECUTABLE|{libraries}"#
        );
        Regex::new(&pattern).expect("a valid pattern")
    });
    files.iter().filter_map(|(file, content)| {
        let name = file.file_name()?.to_str()?;
        let ends =
            [".sh", ".cmake", ".mk", ".ac", ".am", ".gradle", ".kts", "akefile", "configure"];
        let pattern = match (name, Language::of_path(name)) {
            (_, Some(Language::Cpp)) => return None,
            (_, Some(_)) => &IN_SOURCE,
            ("Cargo.toml" | "pom.xml" | "CMakeLists.txt", _) => &IN_SCRIPT,
            _ if ends.iter().any(|end| name.ends_with(end)) => &IN_SCRIPT,
            _ => return None,
        };
        let is_own = !file.iter().any(|part| part == "vendor" || part == "node_modules");
        is_own.then(|| content.text()).filter(|text| pattern.is_match(text))
    })
}

impl Head {
    /// `None` outside git, and for a project that never asks it.
    pub async fn read(host: &Host, files: &Files) -> Option<Self> {
        Self::at(host, files, "HEAD").await
    }

    pub async fn at(host: &Host, files: &Files, commit: &str) -> Option<Self> {
        askers(files).next()?;
        Some(Self::new(git::head(host, commit).await?, files))
    }

    pub fn new(facts: GitHead, files: &Files) -> Self {
        let own = files.iter().filter(|(name, _)| !is_outside(name));
        let mut manifests = own.filter(|(name, _)| name.ends_with(Path::new("Cargo.toml")));
        let is_checked = manifests.any(|(_, content)| {
            let text = content.text();
            text.contains("git2") || text.contains("shadow-rs")
        });
        Self { facts, is_checked }
    }

    /// Makes the host's folder a repository whose one tree holds that folder's files.
    pub async fn write(&self, host: &Host) -> Result<()> {
        let GitHead { commit, seconds, branch, tag, commits_since_tag } = &self.facts;
        anyhow::ensure!(
            commit.len() >= 40 && commit.chars().all(|c| c.is_ascii_hexdigit()),
            "{commit:?} is no commit"
        );
        let date = format!("@{seconds} +0000");
        let job = Job::shell(include_str!("head.sh"))
            .env("GIT_AUTHOR_DATE", &date)
            .env("GIT_COMMITTER_DATE", &date)
            .env("name", if self.is_checked { "" } else { commit })
            .env("format", if commit.len() == 64 { "sha256" } else { "sha1" })
            .env("branch", branch.clone().unwrap_or_default())
            .env("tag", tag.clone().unwrap_or_default())
            .env("since", commits_since_tag.min(&MAX_COMMITS_SINCE_TAG).to_string());
        host.run(job).await.context("cannot make the copy a git repository").map(drop)
    }
}

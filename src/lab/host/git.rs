//! Reads git repositories and clones them. Nothing here writes to a user's repository.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::domain::{Failure, GitCommit, GitHead};
use crate::lab::host::{self, Host};
use crate::lab::process::Job;

pub fn git<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Job {
    Job::new(["git", "-c", "core.quotePath=false", "-c", "protocol.ext.allow=never"])
        .args(arguments)
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_OPTIONAL_LOCKS", "0")
}

/// How a checkout stands to its repository.
pub struct GitState {
    pub commit: GitCommit,
    /// The repositories inside it, by their folders.
    pub submodules: BTreeMap<String, GitCommit>,
    /// The files that differ from those commits.
    pub changed: BTreeSet<PathBuf>,
}

/// `None` outside git.
pub async fn state(host: &Host) -> Option<GitState> {
    let (commit, changed) = own_state(host).await?;
    let mut state = GitState { commit, submodules: BTreeMap::new(), changed };
    let mut unread = nested(host).await;
    while let Some(name) = unread.pop() {
        let inner = host.at(&host.dir().join(&name));
        let changed = match own_state(&inner).await {
            Some((commit, changed)) => {
                state.submodules.insert(name.clone(), commit);
                changed
            }
            None => shown(&inner).await.unwrap_or_default().iter().map(PathBuf::from).collect(),
        };
        state.changed.extend(changed.iter().map(|file| Path::new(&name).join(file)));
        unread.extend(nested(&inner).await.iter().map(|below| format!("{name}/{below}")));
    }
    Some(state)
}

async fn own_state(host: &Host) -> Option<(GitCommit, BTreeSet<PathBuf>)> {
    let tracked = host.run(git(["ls-tree", "--name-only", "HEAD"])).await.ok()?;
    (!tracked.is_empty()).then_some(())?;
    let commit = line(host, ["rev-parse", "HEAD"]).await?;
    let remote = line(host, ["config", "--get", "remote.origin.url"]).await;
    let diff = git(["diff", "--name-only", "-z", "--relative", "--no-renames", "HEAD", "--"]);
    let changed = host.run(diff).await.ok()?;
    let added = host.run(git(["ls-files", "-z", "--others", "--exclude-standard"])).await.ok()?;
    let files = changed.split_terminator('\0').chain(added.split_terminator('\0'));
    let remote = remote.as_deref().map(without_credentials);
    let commit = GitCommit { commit, remote, prefix: prefix(host).await, dirty: false };
    Some((commit, files.map(PathBuf::from).collect()))
}

/// The one line that a command prints, unless it fails or prints none.
async fn line<const N: usize>(host: &Host, arguments: [&str; N]) -> Option<String> {
    let said = host.run(git(arguments)).await.ok()?;
    Some(said.trim_end_matches('\n').to_owned()).filter(|said| !said.is_empty())
}

pub async fn top(host: &Host) -> Option<PathBuf> {
    line(host, ["rev-parse", "--show-toplevel"]).await.map(PathBuf::from)
}

/// The host's folder within its repository, empty or ending in `/`.
pub async fn prefix(host: &Host) -> String {
    line(host, ["rev-parse", "--show-prefix"]).await.unwrap_or_default()
}

/// The tracked files, and the others that are not ignored. A nested repository is one name.
pub async fn shown(host: &Host) -> Result<Vec<String>> {
    let listed = git(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    Ok(host.run(listed).await?.split_terminator('\0').map(str::to_owned).collect())
}

/// The submodules that are checked out, and the repositories that merely lie in this one.
async fn nested(host: &Host) -> Vec<String> {
    let names = shown(host).await.unwrap_or_default();
    let is_repository = |name: &&String| {
        let folder = host.dir().join(name);
        folder.join(".git").exists() && !folder.is_symlink() && *name != "./"
    };
    names.iter().filter(is_repository).map(|name| name.trim_end_matches('/').to_owned()).collect()
}

/// What a build may ask about `commit`.
pub async fn head(host: &Host, commit: &str) -> Option<GitHead> {
    let log = ["log", "-1", "--no-show-signature", "--format=%H %ct", "--end-of-options", commit];
    let said = line(host, log).await?;
    let (hash, seconds) = said.split_once(' ')?;
    let described = line(host, ["describe", "--tags", "--long", hash]).await;
    let tag = described.as_deref().and_then(|said| said.rsplit_once('-')?.0.rsplit_once('-'));
    let branch = line(host, ["symbolic-ref", "--short", "-q", "HEAD"]).await;
    Some(GitHead {
        commit: hash.to_owned(),
        seconds: seconds.parse().ok()?,
        branch: branch.filter(|_| commit == "HEAD"),
        tag: tag.map(|(name, _)| name.to_owned()),
        commits_since_tag: tag.and_then(|(_, count)| count.parse().ok()).unwrap_or_default(),
    })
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

/// Writes the files of `commit`, below `prefix`, to `into`, with the submodules that are here.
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
    let entries =
        host.run(git(["ls-files", "-z", "--stage"]).env("GIT_INDEX_FILE", &index)).await?;
    for entry in entries.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")) {
        let Some(((commit, _), (_, name))) = entry.split_once(' ').zip(entry.split_once('\t'))
        else {
            continue;
        };
        let inner = host.at(&host.dir().join(prefix).join(name));
        if let Err(error) = Box::pin(export(&inner, commit, "", &into.join(name))).await {
            tracing::debug!("going on without the submodule {name}: {error:#}");
        }
    }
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
    if let Err(error) =
        host.run(git(["submodule", "update", "--init", "--recursive", "--depth=1"])).await
    {
        tracing::warn!("going on without the submodules: {error:#}");
    }
    Ok(())
}

pub async fn commit_named(host: &Host, reference: &str) -> Result<String> {
    let name = format!("{reference}^{{commit}}");
    let found = host.run(git(["rev-parse", "--verify", "--end-of-options", &name])).await;
    let Ok(found) = found else {
        let dir = host.dir().display();
        return Err(Failure::usage(match host.run(git(["rev-parse", "--git-dir"])).await {
            Ok(_) => format!(
                "{reference} is not a commit of the git repository at {dir}. Fetch it, or check its spelling"
            ),
            Err(_) => format!(
                "{dir} is in no git repository, so it has no commit {reference}. Give your checkout with --repo"
            ),
        }));
    };
    Ok(found.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_loses_its_token() {
        assert_eq!(without_credentials("https://me:token@example.com/r"), "https://example.com/r");
    }
}

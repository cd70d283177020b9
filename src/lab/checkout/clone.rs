//! Clones a repository into the cache.

use anyhow::Result;

use crate::domain::{Failure, digest};
use crate::lab::Lab;
use crate::lab::cache::CacheEntry;
use crate::lab::host::git;

impl Lab {
    /// A cache entry with a checkout of `url` in its `src`.
    pub(in crate::lab) async fn clone_of(
        &self,
        url: &str,
        rev: Option<&str>,
    ) -> Result<CacheEntry> {
        let key = digest([url, &rev.map_or_else(today, str::to_owned)]);
        let mut entry = self.cache.entry("clone", &key).await?;
        if entry.reuse(|(): &()| true)?.is_none() {
            let dir = entry.dir().join("src");
            std::fs::create_dir(&dir)?;
            let shown = git::without_credentials(url);
            tracing::info!("cloning {shown}");
            git::clone(&self.host().at(&dir), url, rev).await.map_err(|error| {
                let cause = format!("{error:#}").replace(url, &shown);
                Failure::environment(format!(
                    "cannot clone {shown}: {cause}\nPut a checkout at the catalog entry's `path`, \
                     or give one with --repo"
                ))
            })?;
            entry.finish(&())?;
        }
        Ok(entry)
    }
}

/// Stands for "the newest" in a cache key, so that it is looked up again each day.
pub fn today() -> String {
    jiff::Timestamp::now().strftime("%F").to_string()
}

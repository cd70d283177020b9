//! `agora cache`: what the cache holds, and clearing it.

use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use indicatif::DecimalBytes;
use jiff::Timestamp;
use serde_json::json;

use super::invocation::Invocation;
use super::table::table;
use super::{Exit, hunt, output};
use crate::lab::{Cache, CachedItem};

#[derive(Subcommand)]
pub enum CacheCommand {
    /// List the builds, with their sizes (the default)
    Show,
    /// Remove the builds that no running Agora is using. Findings stay
    #[command(alias = "clean")]
    Clear {
        /// Only those that nothing has used for this long, such as 12h or 7days
        #[arg(long, value_name = "DURATION", value_parser = hunt::duration)]
        older_than: Option<Duration>,
    },
}

pub fn run(invocation: &Invocation, command: Option<CacheCommand>) -> Result<Exit> {
    let cache = Cache::open(&invocation.settings.cache_dir)?;
    let removed = match command {
        None | Some(CacheCommand::Show) => None,
        Some(CacheCommand::Clear { older_than }) => {
            let before =
                |age: Duration| Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN);
            Some(cache.clear(older_than.map_or(Timestamp::MAX, before)))
        }
    };
    let (folder, items) = (cache.root().display().to_string(), cache.items());
    let shown =
        json!({ "folder": folder, "bytes": size(&items).0, "items": items, "removed": removed });
    output::show(invocation.globals.json, &shown, || {
        let holds = match items.is_empty() {
            true => format!("{folder} is empty."),
            false => format!("{folder} holds {}.", size(&items)),
        };
        match &removed {
            Some(removed) if items.is_empty() => format!("Removed {}. {holds}", size(removed)),
            Some(removed) => {
                format!("Removed {}. {holds} That is in use, or was used lately.", size(removed))
            }
            None if items.is_empty() => holds,
            None => format!("{}\n\n{holds} `agora cache clear` empties it.", listing(&items)),
        }
    })?;
    Ok(Exit::Done)
}

fn size(items: &[CachedItem]) -> DecimalBytes {
    DecimalBytes(items.iter().map(|item| item.bytes).sum())
}

fn listing(items: &[CachedItem]) -> String {
    let mut rows = vec![["name", "MB", "last used (UTC)"].map(str::to_owned)];
    rows.extend(items.iter().rev().map(|CachedItem { name, bytes, last_used }| {
        let used = last_used.map(|time| time.strftime("%Y-%m-%d %H:%M").to_string());
        [name.clone(), bytes.div_ceil(1_000_000).to_string(), used.unwrap_or_default()]
    }));
    table(&rows)
}

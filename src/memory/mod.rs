//! What Agora keeps between runs, under the home's `data/` and `bug_reports/`.
//!
//! Every call blocks briefly, and any number of threads and processes may share a home.
//! `docs/stored-formats.md` describes the files.

mod cleanup;
mod disk;
mod dismissals;
mod documents;
mod embeddings;
mod entry_file;
mod findings;
mod format;
mod history;
mod history_index;
mod import;
mod knowledge;
mod log;
mod lookup;
mod marks;
mod patterns;
mod prototype;
mod ranking;
mod reports;
mod search;
mod similarity;
#[cfg(feature = "fleet")]
mod snapshot;
mod stats;
mod store;
#[cfg(test)]
pub mod tests;
mod witnesses;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::cleanup::Repair;
pub use self::documents::Documents;
pub use self::findings::Findings;
pub use self::history::{History, HistorySummary};
pub use self::import::Imported;
pub use self::knowledge::{
    ClusterHarness, ExampleTest, Helper, Knowledge, RepoKnowledge, SimulatorGaps,
};
pub use self::patterns::Patterns;
pub use self::search::EntryKind;
#[cfg(feature = "fleet")]
pub use self::snapshot::Snapshot;
pub use self::stats::{Stats, Totals};
use self::store::{Area, Store};
use crate::domain::Failure;

#[derive(Debug, Clone)]
pub struct Memory {
    store: Store,
}

impl Memory {
    /// Creates nothing: folders appear with the first write.
    pub fn open(home: impl AsRef<Path>) -> Result<Self> {
        let home = std::path::absolute(home)?;
        for folder in [home.clone(), home.join(store::DATA), home.join(store::REPORTS)] {
            if folder.exists() && !folder.is_dir() {
                return Err(Failure::usage(format!(
                    "{} is not a folder; move it away, or choose another --home",
                    folder.display()
                )));
            }
        }
        Ok(Self { store: Store::new(home) })
    }

    /// The same memory, with `secret` scrubbed from everything that it writes.
    #[must_use]
    pub fn redacting(&self, secret: &str) -> Self {
        Self { store: self.store.redacting(secret) }
    }

    /// The memory of another home, which scrubs the same secrets.
    #[must_use]
    pub fn moved_to(&self, home: &Path) -> Self {
        Self { store: self.store.moved_to(home) }
    }

    pub fn home(&self) -> &Path {
        self.store.home()
    }

    /// Fails now, before any money is spent, if work on `repo` could not be saved later.
    pub fn check(&self, repo: &str) -> Result<()> {
        self.history().summary(repo)?;
        self.findings().each(Some(repo), drop)?;
        self.knowledge().load(repo)?;
        self.patterns().all(None)?;
        let _lock = self.store.lock(Area::History)?;
        [
            self.store.repo_folder(repo),
            self.home().join(store::REPORTS).join(disk::safe_name(repo)),
            self.store.folder(Area::Knowledge),
            self.store.folder(Area::Patterns),
        ]
        .iter()
        .try_for_each(|folder| disk::probe(folder))
    }

    /// `text` without the secrets that this memory never stores.
    pub fn scrub(&self, text: &str) -> String {
        self.store.scrubber.text(text)
    }

    /// Stores the home's HTML page beside the reports, and says where.
    pub fn save_page(&self, html: &str) -> Result<PathBuf> {
        let path = self.home().join(store::REPORTS).join("index.html");
        let _lock = self.store.lock(Area::Findings)?;
        self.store.save_bytes(&path, html.as_bytes()).map(|()| path)
    }

    pub fn history(&self) -> History {
        History { store: self.store.clone() }
    }

    pub fn findings(&self) -> Findings {
        Findings { store: self.store.clone() }
    }

    pub fn patterns(&self) -> Patterns {
        Patterns { store: self.store.clone() }
    }

    pub fn knowledge(&self) -> Knowledge {
        Knowledge { store: self.store.clone() }
    }

    /// A workflow's own files, under `data/<area>/`.
    pub fn documents(&self, area: &str) -> Documents {
        Documents::new(self.store.clone(), area)
    }
}

//! One home's files: where they lie, who may write them, and what must never be in them.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::disk::{self, Lock};
use super::format::{self, Original, Stored};
use crate::config::Scrubber;
use crate::domain::mutex::locked;
use crate::domain::{Failure, text};

pub const DATA: &str = "data";
pub const REPORTS: &str = "bug_reports";
const DAMAGED: &str = "damaged";

/// A part of the memory with a lock of its own. Whoever takes two takes them in this order.
#[derive(Debug, Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Area {
    History,
    Findings,
    Patterns,
    Knowledge,
    Documents,
}

#[derive(Clone)]
pub struct Store {
    home: Arc<Path>,
    pub scrubber: Scrubber,
    warned: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").field("home", &self.home).finish_non_exhaustive()
    }
}

impl Store {
    pub fn new(home: PathBuf) -> Self {
        Self { home: home.into(), scrubber: Scrubber::new("[redacted]"), warned: Arc::default() }
    }

    pub fn redacting(&self, secret: &str) -> Self {
        Self { scrubber: self.scrubber.with(secret), ..self.clone() }
    }

    pub fn moved_to(&self, home: &Path) -> Self {
        Self { home: home.into(), ..self.clone() }
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn data(&self) -> PathBuf {
        self.home.join(DATA)
    }

    pub fn folder(&self, area: Area) -> PathBuf {
        area.under(&self.data())
    }

    pub fn repo_folder(&self, repo: &str) -> PathBuf {
        self.folder(Area::History).join(disk::safe_name(repo))
    }

    /// The history folders of `repo`, in any letter case, or of every target.
    pub fn repo_folders(&self, repo: Option<&str>) -> Result<Vec<PathBuf>> {
        let wanted = repo.map(disk::safe_name);
        let mut folders = disk::entries(&self.folder(Area::History))?;
        folders.retain(|folder| {
            wanted.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(disk::name_of(folder)))
        });
        Ok(folders)
    }

    pub fn lock(&self, area: Area) -> Result<Lock> {
        Lock::take(&self.data().join(".locks").join(<&str>::from(area)))
    }

    /// Warns about `path`, unless that has been done.
    pub fn warn(&self, path: &Path, message: impl Display) {
        if locked(&self.warned).insert(path.to_owned()) {
            let warning = text::printable(&format!("{}: {message}", path.display()));
            tracing::warn!("{}", self.scrubber.text(&warning));
        }
    }

    pub fn has_warned(&self, path: &Path) -> bool {
        locked(&self.warned).contains(path)
    }

    pub fn warn_damaged(&self, path: &Path, why: impl Display) {
        let ours = path.starts_with(self.data());
        let advice = if ours { "; `agora memory cleanup` sets it aside" } else { "" };
        self.warn(path, format!("skipped as damaged ({why}){advice}"));
    }

    /// What `path` holds, or `None` if it is absent or, after a warning, damaged.
    pub fn load<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        Ok(self.sound(path, format::read(path)?).map(|(value, _)| value))
    }

    pub fn sound<T>(&self, path: &Path, content: Stored<T>) -> Option<(T, Value)> {
        match content {
            Stored::Sound(value, raw) => return Some((value, raw)),
            Stored::Damaged(why) => self.warn_damaged(path, why),
            Stored::Absent => {}
        }
        None
    }

    /// Writes `value` with its format version, and with the unknown keys of `original`.
    pub fn save(
        &self,
        path: &Path,
        value: &impl Serialize,
        original: Option<&Original>,
    ) -> Result<()> {
        let mut json = format::stamp(value)?;
        if let Some(original) = original {
            original.restore(&mut json);
        }
        self.scrubber.json(&mut json);
        let text = serde_json::to_string_pretty(&json)? + "\n";
        if text.len() as u64 > format::MAX_FILE_BYTES {
            return Err(Failure::environment(format!(
                "{} would be larger than {} MB, and could not be read back",
                path.display(),
                format::MAX_FILE_BYTES >> 20
            )));
        }
        disk::replace(path, text.as_bytes())
    }

    pub fn save_bytes(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        disk::replace(path, &self.scrubber.bytes(bytes))
    }

    /// A free place under `data/damaged/` for `path`, which lies under `data/`.
    pub fn aside(&self, path: &Path) -> PathBuf {
        let data = self.data();
        let first = data.join(DAMAGED).join(path.strip_prefix(&data).unwrap_or(path));
        let mut place = first.clone();
        for number in 2.. {
            if place.symlink_metadata().is_err() {
                break;
            }
            place = first.with_added_extension(number.to_string());
        }
        place
    }

    /// Makes room for new work where something damaged lies, and keeps the damaged bytes.
    pub fn displace(&self, path: &Path, why: &str) -> Result<()> {
        let place = self.aside(path);
        disk::relocate(path, &place)?;
        self.warn(path, format!("damaged ({why}), and moved to {}", place.display()));
        Ok(())
    }

    /// `value` as it would read back once written.
    pub fn scrubbed<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T> {
        let mut json = serde_json::to_value(value)?;
        self.scrubber.json(&mut json);
        Ok(serde_json::from_value(json)?)
    }
}

impl Area {
    /// The area's folder within a `data/` folder.
    pub fn under(self, data: &Path) -> PathBuf {
        match self {
            Self::History | Self::Findings => data.join("test_history"),
            Self::Patterns => data.join("pattern_memory"),
            Self::Knowledge => data.join("repo_knowledge"),
            Self::Documents => data.to_owned(),
        }
    }
}

//! What the agents have learned about one target: how its code works, and how to test it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::format::{self, Original, Stored};
use super::store::{Area, Store};
use super::{disk, ranking};
use crate::domain::{Notebook, digest, paths, text};

pub(super) const MAX_LESSONS: usize = 30;
pub(super) const MAX_LESSON_CHARS: usize = 400;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RepoKnowledge {
    /// Where the tests lie and how they are run.
    pub test_structure: String,
    pub style: String,
    pub helpers: Vec<Helper>,
    /// The helpers that inject faults.
    pub fault_hooks: Vec<Helper>,
    pub example_test: Option<ExampleTest>,
    /// What repairs have taught, the oldest first.
    pub lessons: Vec<String>,
    /// The files that this describes, relative to the target's source. See `watch`.
    pub file_hashes: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Notebook::is_empty")]
    pub notebook: Notebook,
    /// At most one for checkouts, and one for published packages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub harnesses: Vec<ClusterHarness>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulator_gaps: Option<SimulatorGaps>,
}

/// The code that starts a target's nodes and moves their messages, which tests build on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClusterHarness {
    pub code: String,
    /// Of the last test that it worked with.
    pub test_path: String,
    /// It was written against a published package, and so uses only the public API.
    pub for_package: bool,
}

/// What the simulator's searches never reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SimulatorGaps {
    /// See `Origin::content_id`.
    pub code: String,
    /// One for each function.
    pub lines: Vec<String>,
    pub situations: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Helper {
    pub name: String,
    pub file: String,
    pub signature: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExampleTest {
    pub path: String,
    pub excerpt: String,
}

impl RepoKnowledge {
    /// Notes the present content of `file`, so that `is_stale` sees it change.
    pub fn watch(&mut self, source_dir: &Path, file: &str) {
        if let Some(hash) = hash(source_dir, file) {
            self.file_hashes.insert(file.to_owned(), hash);
        }
    }

    /// Whether a file that this describes has changed or gone, or none was ever looked at.
    pub fn is_stale(&self, source_dir: &Path) -> bool {
        let changed = |(file, known)| hash(source_dir, file as &String).as_ref() != Some(known);
        self.file_hashes.is_empty() || self.file_hashes.iter().any(changed)
    }

    pub fn harness(&self, for_package: bool) -> Option<&ClusterHarness> {
        self.harnesses.iter().find(|harness| harness.for_package == for_package)
    }

    /// Moves out the parts that `learn` takes in.
    pub fn take_learned(&mut self) -> Self {
        Self {
            lessons: std::mem::take(&mut self.lessons),
            notebook: std::mem::take(&mut self.notebook),
            harnesses: std::mem::take(&mut self.harnesses),
            simulator_gaps: self.simulator_gaps.take(),
            ..Self::default()
        }
    }

    /// Takes in what agents and searches have learned since, as opposed to what reading the tests gives.
    pub fn learn(&mut self, newer: Self) {
        newer.lessons.iter().for_each(|lesson| self.add_lesson(lesson));
        self.notebook.merge(newer.notebook);
        for harness in newer.harnesses {
            self.harnesses.retain(|known| known.for_package != harness.for_package);
            self.harnesses.push(harness);
        }
        self.simulator_gaps = newer.simulator_gaps.or(self.simulator_gaps.take());
    }

    /// A lesson that is learned again becomes the newest, and the oldest make room.
    pub fn add_lesson(&mut self, lesson: &str) {
        let lesson = text::one_line(lesson, MAX_LESSON_CHARS);
        if !lesson.is_empty() {
            let words = ranking::terms(&lesson);
            self.lessons.retain(|known| ranking::terms(known) != words);
            self.lessons.push(lesson);
            self.lessons.drain(..self.lessons.len().saturating_sub(MAX_LESSONS));
        }
    }

    pub(super) fn has_lesson(&self, lesson: &str) -> bool {
        let words = ranking::terms(lesson);
        self.lessons.iter().any(|known| ranking::terms(known) == words)
    }

    /// Drops the helpers that the target does not have, and says how many those were.
    pub fn drop_missing_helpers(&mut self, source_dir: &Path) -> usize {
        let present = |helper: &Helper| {
            let name = helper.name.rsplit(['.', ':']).next().unwrap_or_default();
            let code = source(source_dir, &helper.file).unwrap_or_default();
            let code = String::from_utf8_lossy(&code);
            !name.is_empty()
                && code.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
        };
        let before = self.helpers.len() + self.fault_hooks.len();
        self.helpers.retain(present);
        self.fault_hooks.retain(present);
        before - self.helpers.len() - self.fault_hooks.len()
    }
}

fn source(source_dir: &Path, file: &str) -> Option<Vec<u8>> {
    let path = source_dir.join(paths::relative_path(file)?);
    path.is_file().then(|| std::fs::read(path).ok())?
}

fn hash(source_dir: &Path, file: &str) -> Option<String> {
    source(source_dir, file).map(|bytes| digest([bytes]))
}

#[derive(Debug, Clone)]
pub struct Knowledge {
    pub(super) store: Store,
}

impl Knowledge {
    pub fn load(&self, repo: &str) -> Result<Option<RepoKnowledge>> {
        self.store.load(&self.path(repo))
    }

    /// Applies `change` under the lock, and returns the result.
    ///
    /// Where the file is damaged, `change` starts from nothing and its result is not saved.
    pub fn update(
        &self,
        repo: &str,
        change: impl FnOnce(&mut RepoKnowledge),
    ) -> Result<RepoKnowledge> {
        self.update_from(repo, None, change)
    }

    /// Where there is no file yet, the new one gets the unknown keys of `source`.
    pub(super) fn update_from(
        &self,
        repo: &str,
        source: Option<Original>,
        change: impl FnOnce(&mut RepoKnowledge),
    ) -> Result<RepoKnowledge> {
        let path = self.path(repo);
        let _lock = self.store.lock(Area::Knowledge)?;
        let content = format::read::<RepoKnowledge>(&path)?;
        let damaged = matches!(content, Stored::Damaged(_));
        let (mut knowledge, raw) = self.store.sound(&path, content).unwrap_or_default();
        let original = if raw.is_null() { source } else { Original::of(raw, &knowledge) };
        change(&mut knowledge);
        for lesson in std::mem::take(&mut knowledge.lessons) {
            knowledge.add_lesson(&lesson);
        }
        if !damaged {
            self.store.save(&path, &knowledge, original.as_ref())?;
        }
        Ok(knowledge)
    }

    pub fn add_lesson(&self, repo: &str, lesson: &str) -> Result<()> {
        self.update(repo, |knowledge| knowledge.add_lesson(&self.store.scrubber.text(lesson)))
            .map(drop)
    }

    pub fn learn(&self, repo: &str, newer: &RepoKnowledge) -> Result<()> {
        if *newer == RepoKnowledge::default() {
            return Ok(());
        }
        let newer = self.store.scrubbed(newer)?;
        self.update(repo, |knowledge| knowledge.learn(newer)).map(drop)
    }

    /// What is known of every target, by its name.
    pub fn all(&self) -> Result<BTreeMap<String, RepoKnowledge>> {
        let mut all = BTreeMap::new();
        for path in disk::json_files(&self.store.folder(Area::Knowledge))? {
            all.extend(self.store.load(&path)?.map(|knowledge| (repo_of(&path), knowledge)));
        }
        Ok(all)
    }

    fn path(&self, repo: &str) -> PathBuf {
        self.store.folder(Area::Knowledge).join(disk::safe_name(repo) + ".json")
    }
}

pub(super) fn repo_of(knowledge_file: &Path) -> String {
    knowledge_file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

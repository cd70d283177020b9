//! Merges another home's memory, or the Python prototype's, into this one.

mod appender;
mod diagrams;
mod originals;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use self::appender::Appender;
use super::findings::{self, BUNDLES, FINDING_FILE};
use super::format::{self, Original, Stored};
use super::knowledge::{self, MAX_LESSONS};
use super::log::{self, LOG_FILE};
use super::prototype::PrototypeFile;
use super::store::{Area, DATA, Store};
use super::{Memory, RepoKnowledge, cleanup, disk, dismissals, patterns, prototype};
use crate::domain::{Dismissal, Failure, Pattern, Protocol};

const AREAS: [Area; 3] = [Area::Patterns, Area::Knowledge, Area::History];

/// What an import added or changed. Importing the same folder again adds nothing.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Imported {
    pub patterns: u64,
    pub repo_knowledge: u64,
    pub iterations: u64,
    pub findings: u64,
    pub dismissals: u64,
    /// Helpers that the target's checkout does not have.
    pub helpers_dropped: usize,
    /// Lessons that the target's knowledge has no room for.
    pub lessons_dropped: usize,
    /// The prototype's files, copied whole to `data/prototype/`.
    pub originals: u64,
    /// What only those copies hold: for each kind of record, the keys that Agora has no use for.
    pub unused_keys: BTreeMap<String, BTreeSet<String>>,
    /// And the files with a record, or nothing but content, that Agora cannot use.
    pub unused_files: BTreeSet<String>,
    /// Files and folders that were neither read nor copied.
    pub left_behind: BTreeSet<String>,
}

impl Memory {
    /// `folder` is a home or its `data/`. The checkouts of `protocols` show which helpers exist.
    pub fn import(&self, folder: &Path, protocols: &[Protocol]) -> Result<Imported> {
        let data = data_folder(folder)?;
        if self.store.data().canonicalize().is_ok_and(|ours| ours == data) {
            return Err(Failure::usage(format!(
                "{} is this home's own memory; name another folder, or another --home",
                folder.display()
            )));
        }
        // A newer format on either side is refused before anything is merged.
        cleanup::survey(&data)?;
        cleanup::survey(&self.store.data())?;
        let dismissed = match data.parent().filter(|_| disk::name_of(&data) == DATA) {
            Some(home) => dismissals::all(&Store::new(home.to_owned()))?,
            None => Vec::new(),
        };

        let (converted, added) = Default::default();
        let mut import =
            Import { memory: self, data: &data, protocols, dismissed, converted, added };
        import.dismissals()?;
        for path in patterns::files(&data)? {
            import.pattern(&path)?;
        }
        for path in disk::json_files(&Area::Knowledge.under(&data))? {
            import.knowledge(&path)?;
        }
        for folder in disk::entries(&Area::History.under(&data))? {
            import.findings(&folder)?;
            import.history(&folder)?;
        }
        import.keep_originals()?;
        Ok(import.added)
    }
}

fn data_folder(folder: &Path) -> Result<PathBuf> {
    let places = [folder.to_owned(), folder.join(DATA), folder.join("agent").join(DATA)];
    let data = places.iter().find(|data| AREAS.iter().any(|area| area.under(data).is_dir()));
    let data = data.ok_or_else(|| {
        Failure::usage(format!(
            "{} {}; name a home, or a data/ folder with pattern_memory, repo_knowledge or test_history",
            folder.display(),
            if folder.exists() { "holds no memory" } else { "does not exist" }
        ))
    })?;
    data.canonicalize().map_err(|error| disk::cannot_read(data, error))
}

struct Import<'a> {
    memory: &'a Memory,
    /// The other home's.
    data: &'a Path,
    protocols: &'a [Protocol],
    /// What the other home dismissed.
    dismissed: Vec<Dismissal>,
    /// The prototype's files of which a record has been taken in.
    converted: HashSet<PathBuf>,
    added: Imported,
}

impl Import<'_> {
    fn store(&self) -> &Store {
        &self.memory.store
    }

    /// Their dismissal does not hide a finding that this home holds.
    fn dismissals(&mut self) -> Result<()> {
        let bundles = self.memory.findings().bundles(None)?;
        for dismissal in &self.dismissed {
            let _lock = self.store().lock(Area::Findings)?;
            if bundles.iter().all(|bundle| disk::name_of(bundle) != dismissal.id)
                && dismissals::find(self.store(), &dismissal.id)?.is_none()
            {
                dismissals::add(self.store(), dismissal)?;
                self.added.dismissals += 1;
            }
        }
        Ok(())
    }

    fn is_dismissed(&self, id: &str) -> bool {
        self.dismissed.iter().any(|dismissal| dismissal.id == id)
    }

    /// A file in our format, or without a version one that `convert` makes sense of.
    fn read<T: Serialize + serde::de::DeserializeOwned>(
        &mut self,
        path: &Path,
        kind: PrototypeFile,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<(T, Option<Original>)>> {
        let content = format::read::<T>(path)?;
        if matches!(&content, Stored::Damaged(why) if why == format::UNVERSIONED) {
            let converted = self.convert(path, kind, &prototype::read(path)?, convert);
            return Ok(converted.map(|converted| (converted, None)));
        }
        Ok(self.store().sound(path, content).map(|(value, raw)| {
            let original = Original::of(raw, &value);
            (value, original)
        }))
    }

    fn pattern(&mut self, path: &Path) -> Result<()> {
        let kind = path.parent().and_then(|folder| disk::name_of(folder).parse().ok());
        if let Some((pattern, original)) =
            self.read(path, PrototypeFile::Pattern, |json| prototype::pattern(json, kind?))?
        {
            self.add_pattern(&pattern, original.as_ref())?;
        }
        Ok(())
    }

    fn add_pattern(&mut self, pattern: &Pattern, original: Option<&Original>) -> Result<()> {
        if !self.is_dismissed(&pattern.id) {
            self.added.patterns += u64::from(self.memory.patterns().add(pattern, original)?);
        }
        Ok(())
    }

    fn protocol(&self, name: &str) -> Option<&Protocol> {
        self.protocols.iter().find(|protocol| protocol.name.eq_ignore_ascii_case(name))
    }

    fn knowledge(&mut self, path: &Path) -> Result<()> {
        let Some((mut theirs, original)) =
            self.read(path, PrototypeFile::RepoKnowledge, prototype::knowledge)?
        else {
            return Ok(());
        };
        let name = knowledge::repo_of(path);
        let protocol = self.protocol(&name);
        let ours = disk::json_files(&self.store().folder(Area::Knowledge))?;
        let known = ours
            .iter()
            .map(|file| knowledge::repo_of(file))
            .find(|repo| repo.eq_ignore_ascii_case(&name));
        let repo = protocol.map(|protocol| protocol.name.clone()).or(known).unwrap_or(name);
        let checkout = protocol.and_then(|protocol| {
            let checkout = protocol.path.as_ref().filter(|path| path.is_dir())?;
            Some(checkout.join(protocol.build.workdir.as_deref().unwrap_or_default()))
        });
        if let Some(checkout) = &checkout {
            self.added.helpers_dropped += theirs.drop_missing_helpers(checkout);
        }
        let knowledge = self.memory.knowledge();
        let before = knowledge.load(&repo)?;
        let lessons = theirs.lessons.clone();
        let merged = knowledge.update_from(&repo, original, |ours| merge(ours, theirs))?;
        self.added.lessons_dropped += lessons.iter().filter(|it| !merged.has_lesson(it)).count();
        self.added.repo_knowledge += u64::from(knowledge.load(&repo)? != before);
        Ok(())
    }

    fn findings(&mut self, folder: &Path) -> Result<()> {
        for bundle in disk::entries(&folder.join(BUNDLES))? {
            let path = bundle.join(FINDING_FILE);
            if let Some((mut finding, mut raw)) = self.store().sound(&path, findings::read(&path)?)
                && !self.is_dismissed(&finding.id)
            {
                diagrams::redraw(&self.memory.findings(), &mut finding, &mut raw)?;
                let original = Original::of(raw, &finding);
                let (_, changed) = self.memory.findings().merge(&finding, original)?;
                self.added.findings += u64::from(changed);
            }
        }
        Ok(())
    }

    fn repo_named(&self, name: &str) -> String {
        self.protocol(name).map_or(name, |protocol| &protocol.name).to_owned()
    }

    fn history(&mut self, folder: &Path) -> Result<()> {
        let (repo, memory) = (self.repo_named(disk::name_of(folder)), self.memory);
        let store = &memory.store;
        let _lock = store.lock(Area::History)?;
        let mut appender = Appender::open(store, store.repo_folder(&repo))?;
        log::scan(store, &folder.join(LOG_FILE), |iteration, line| {
            appender.add(&iteration, line, folder)
        })?;
        // The prototype files them by protocol, later by model too, and each bug once more under
        // `bugs/<protocol>/<model>/`.
        let files = walkdir::WalkDir::new(folder).max_depth(3).sort_by_file_name().into_iter();
        for file in files.flatten() {
            let path = file.path();
            match disk::name_of(path) {
                "history.json" => {
                    for record in self.prototype_records(path) {
                        let convert = |json: &Value| prototype::iteration(json, &repo);
                        if let Some(iteration) =
                            self.convert(path, PrototypeFile::Test, &record, convert)
                        {
                            appender.add(&iteration, format::stamp(&iteration)?, folder)?;
                        }
                    }
                }
                name if name.starts_with("bug") && disk::is_json(path) => self.bugs(path, &repo)?,
                _ => {}
            }
        }
        appender.flush()?;
        self.added.iterations += appender.added;
        self.memory.history().refresh(&appender.folder)
    }

    fn bugs(&mut self, path: &Path, repo: &str) -> Result<()> {
        for record in self.prototype_records(path) {
            let repo = self.repo_named(record["protocol"].as_str().unwrap_or(repo));
            let kind = self.protocol(&repo).map(|protocol| protocol.kind);
            let convert = |json: &Value| prototype::claimed_bug(json, &repo, kind);
            if let Some(pattern) = self.convert(path, PrototypeFile::Bug, &record, convert) {
                self.add_pattern(&pattern, None)?;
            }
        }
        Ok(())
    }

    fn prototype_records(&self, path: &Path) -> Vec<Value> {
        match prototype::read(path) {
            Ok(Value::Array(records)) => records,
            Ok(record) => vec![record],
            Err(why) => {
                self.store().warn_damaged(path, why);
                Vec::new()
            }
        }
    }
}

/// What this home learned from the target itself wins. Their lessons fill the room that is left.
fn merge(ours: &mut RepoKnowledge, mut theirs: RepoKnowledge) {
    let lessons = std::mem::take(&mut ours.lessons);
    let incoming = std::mem::take(&mut theirs.lessons);
    let (own, mut foreign) = (ours.take_learned(), theirs.take_learned());
    if *ours == RepoKnowledge::default()
        || ours.file_hashes.is_empty() && !theirs.file_hashes.is_empty()
    {
        *ours = theirs;
    }
    foreign.learn(own);
    ours.learn(foreign);
    ours.lessons = lessons;
    for lesson in incoming.iter().rev() {
        if ours.lessons.len() < MAX_LESSONS && !ours.has_lesson(lesson) {
            ours.lessons.insert(0, lesson.clone());
        }
    }
}

//! Pattern memory: kinds of bugs, shared among the protocols of one fault model.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use serde::Deserialize;
use strum::IntoEnumIterator;

use super::format::{self, Original, Stored};
use super::store::{Area, Store};
use super::{disk, dismissals, embeddings, ranking};
use crate::domain::{
    Category, Fault, Finding, Grade, Pattern, ProtocolType, Provenance, paths, text,
};
use crate::model::Model;

/// On the low side for English, so that an allowance holds for text full of identifiers.
const BYTES_PER_TOKEN: usize = 3;

static STARTER_SET: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let cft = starter(ProtocolType::Cft, include_str!("../../config/patterns/cft.yaml"));
    cft.chain(starter(ProtocolType::Bft, include_str!("../../config/patterns/bft.yaml"))).collect()
});

#[derive(Debug, Clone)]
pub struct Patterns {
    pub(super) store: Store,
}

impl Patterns {
    /// Keeps the pattern of a confirmed finding, once. Any other finding teaches nothing.
    pub fn learn(&self, finding: &Finding) -> Result<()> {
        if finding.grade() != Grade::Confirmed
            || dismissals::find(&self.store, &finding.id)?.is_some()
        {
            return Ok(());
        }
        self.add(&pattern_of(finding), None).map(drop)
    }

    /// Stores patterns that another memory holds.
    pub fn adopt(&self, patterns: &[Pattern]) -> Result<()> {
        patterns.iter().try_for_each(|pattern| self.add(pattern, None).map(drop))
    }

    /// The confirmed patterns, then the starter set, then the unverified; `None` takes both kinds.
    pub fn all(&self, kind: Option<ProtocolType>) -> Result<Vec<Pattern>> {
        let mut patterns = STARTER_SET.clone();
        for path in files(&self.store.data())? {
            patterns.extend(self.store.load::<Pattern>(&path)?);
        }
        // A dismissal that arrives through version control has moved no file here.
        let dismissed = dismissals::all(&self.store)?;
        patterns.retain(|pattern| {
            kind.is_none_or(|kind| pattern.kind == kind)
                && dismissed.iter().all(|dismissal| dismissal.id != pattern.id)
        });
        patterns.sort_by_key(|pattern| pattern.provenance);
        Ok(patterns)
    }

    /// The `wanted` patterns closest to `query` whose lines fit in `token_allowance`, the closest first.
    pub async fn relevant(
        &self,
        wanted: impl Fn(&Pattern) -> bool,
        query: &str,
        token_allowance: usize,
        model: Option<&Model>,
    ) -> Vec<Pattern> {
        let mut patterns = self.all(None).unwrap_or_else(|error| {
            self.store.warn(&self.store.folder(Area::Patterns), format!("{error:#}"));
            Vec::new()
        });
        patterns.retain(wanted);
        let texts: Vec<String> = patterns.iter().map(Pattern::to_string).collect();
        let embedded = match model {
            Some(model) => embeddings::scores(&self.store, model, query, &texts).await,
            None => None,
        };
        let scores = embedded.unwrap_or_else(|| ranking::bm25(query, &texts));
        let mut room = token_allowance;
        let mut chosen = Vec::new();
        for (pattern, _) in ranking::best_first(patterns, scores) {
            if let Some(left) = room.checked_sub(tokens(&pattern)) {
                room = left;
                chosen.push(pattern);
            }
        }
        chosen
    }

    /// Stores `pattern` unless its place is taken, and says whether it did.
    pub(super) fn add(&self, pattern: &Pattern, source: Option<&Original>) -> Result<bool> {
        let path = self.path(pattern);
        let _lock = self.store.lock(Area::Patterns)?;
        let content = format::read::<Pattern>(&path)?;
        if !matches!(content, Stored::Absent) {
            self.store.sound(&path, content);
            return Ok(false);
        }
        self.store.save(&path, pattern, source).map(|()| true)
    }

    /// Moves the finding's pattern out of the memory and into `bundle`.
    pub(super) fn retire(&self, finding: &Finding, bundle: &Path) -> Result<()> {
        let path = self.path(&pattern_of(finding));
        let _lock = self.store.lock(Area::Patterns)?;
        match format::read::<Pattern>(&path)? {
            Stored::Sound(..) => disk::relocate(&path, &bundle.join("retired-pattern.json")),
            Stored::Absent | Stored::Damaged(_) => Ok(()),
        }
    }

    fn path(&self, pattern: &Pattern) -> PathBuf {
        let folder = self.store.folder(Area::Patterns).join(pattern.kind.to_string());
        folder.join(disk::safe_name(&pattern.id) + ".json")
    }
}

/// The pattern files in a `data/` folder.
pub(super) fn files(data: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for kind in ProtocolType::iter() {
        paths.extend(disk::json_files(&Area::Patterns.under(data).join(kind.to_string()))?);
    }
    Ok(paths)
}

pub(super) fn tokens(pattern: &Pattern) -> usize {
    pattern.to_string().len() / BYTES_PER_TOKEN + 2
}

fn pattern_of(finding: &Finding) -> Pattern {
    let scenario = &finding.evidence.scenario;
    let events: Vec<&str> =
        scenario.preconditions.iter().chain(&scenario.steps).map(|s| &**s).collect();
    Pattern {
        id: finding.id.clone(),
        kind: finding.evidence.revision.protocol.kind,
        provenance: Provenance::Confirmed,
        name: text::one_line(&scenario.name, 100),
        category: Some(scenario.category),
        faults: scenario.faults.clone(),
        description: text::one_line(
            &match scenario.component.as_str() {
                "" => format!("{} {}", scenario.hypothesis, finding.evidence.outcome),
                component => format!("In {component}: {}", scenario.hypothesis),
            },
            2000,
        ),
        trigger: text::one_line(&events.join("; "), 2000),
        repo: Some(finding.repo().to_owned()),
    }
}

fn starter(kind: ProtocolType, yaml: &str) -> impl Iterator<Item = Pattern> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct StarterPattern {
        name: String,
        category: Category,
        faults: Vec<Fault>,
        description: String,
        trigger: String,
    }
    let entries: Vec<StarterPattern> =
        serde_yaml::from_str(yaml).expect("the starter set is valid");
    entries.into_iter().map(
        move |StarterPattern { name, category, faults, description, trigger }| Pattern {
            id: format!("{kind}-{}", paths::slug(&name).to_lowercase().replace('_', "-")),
            kind,
            provenance: Provenance::Starter,
            name,
            category: Some(category),
            faults,
            description,
            trigger,
            repo: None,
        },
    )
}

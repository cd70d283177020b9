//! Finds the finding that a person means by an id or a path.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::findings::{self, BUNDLES, FINDING_FILE, Findings};
use super::format::Stored;
use super::store::Store;
use super::{disk, reports};
use crate::domain::{Failure, Finding, text};

impl Findings {
    /// Takes an id or its start, or the path of a report, a bundle or a `finding.json`.
    ///
    /// A dismissed finding loads too.
    pub fn load(&self, reference: &str) -> Result<Finding> {
        let reference = reference.trim();
        let matches = self.starting_with(&reference.to_lowercase())?;
        let paths = [PathBuf::from(reference), self.store.home().join(reference)];
        let path = paths.iter().find(|path| !reference.is_empty() && path.exists());
        match (matches.as_slice(), path) {
            ([bundle], _) if path.is_none() || disk::name_of(bundle) == reference => open(bundle),
            (_, Some(path)) => self.at(path),
            ([], None) => Err(Failure::usage(format!(
                "no finding has the id or the path `{}` in {}; `agora findings` lists them. \
                 If it was found in another folder, name that with --home",
                text::one_line(reference, 200),
                self.store.home().display()
            ))),
            (several, None) => Err(Failure::usage(format!(
                "`{reference}` starts the ids of several findings ({}); give more of the id",
                several.iter().map(|bundle| disk::name_of(bundle)).collect::<Vec<_>>().join(", ")
            ))),
        }
    }

    /// The one finding in this home whose id starts so, never one at a path.
    pub fn by_id(&self, id: &str) -> Result<Option<Finding>> {
        match self.starting_with(&id.trim().to_lowercase())?.as_slice() {
            [bundle] => open(bundle).map(Some),
            _ => Ok(None),
        }
    }

    fn starting_with(&self, prefix: &str) -> Result<Vec<PathBuf>> {
        let mut bundles = self.bundles(None)?;
        bundles.retain(|bundle| {
            !prefix.is_empty()
                && disk::name_of(bundle).starts_with(prefix)
                && bundle.join(FINDING_FILE).exists()
        });
        Ok(bundles)
    }

    fn at(&self, path: &Path) -> Result<Finding> {
        if path.is_dir() || disk::is_json(path) {
            return open(path);
        }
        let Some(id) = reports::subject(path) else {
            return Err(Failure::usage(format!(
                "{} is not a report of Agora's; give an id, a report or a bundle folder",
                path.display()
            )));
        };
        let report = path.canonicalize().map_err(|error| disk::cannot_read(path, error))?;
        let mut refusal = None;
        for bundle in self.places_near(&report, &id)? {
            match bundle.join(FINDING_FILE).exists().then(|| open(&bundle)) {
                Some(Ok(finding)) if finding.id == id => return Ok(finding),
                Some(Err(error)) => refusal = refusal.or(Some(error)),
                _ => {}
            }
        }
        Err(refusal.unwrap_or_else(|| {
            Failure::usage(format!(
                "the bundle of {} is missing; copy the folder \
                 data/test_history/<protocol>/{BUNDLES}/{id} next to the report",
                path.display()
            ))
        }))
    }

    /// Where a report's bundle may be: around it, beside it, in its own home, in ours.
    fn places_near(&self, report: &Path, id: &str) -> Result<Vec<PathBuf>> {
        let folder = report.parent().unwrap_or(report);
        let mut places = vec![folder.to_owned(), folder.join(id)];
        if let Some(home) = report.ancestors().nth(3) {
            let theirs = Self { store: Store::new(home.to_owned()) };
            places.extend(theirs.starting_with(id).unwrap_or_default());
        }
        places.extend(self.starting_with(id)?);
        Ok(places)
    }
}

fn open(path: &Path) -> Result<Finding> {
    let file = if path.is_dir() { path.join(FINDING_FILE) } else { path.to_owned() };
    match findings::read(&file)? {
        Stored::Sound(finding, _) => Ok(finding),
        Stored::Absent => Err(Failure::usage(format!(
            "{} is not a finding's bundle: it holds no {FINDING_FILE}",
            path.display()
        ))),
        Stored::Damaged(why) => Err(Failure::usage(format!(
            "{} is damaged or not a finding ({why}); restore it from a copy",
            file.display()
        ))),
    }
}

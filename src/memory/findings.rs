//! The findings: one bundle for each signature, holding its strongest witnesses.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::format::{self, Original, Stored};
use super::store::{Area, Store};
use super::witnesses::combine;
use super::{Patterns, disk, dismissals, reports};
use crate::domain::{
    Dismissal, Evidence, Failure, Finding, Grade, Outline, Signature, Witness, text,
};

pub(super) const BUNDLES: &str = "findings";
pub(super) const FINDING_FILE: &str = "finding.json";
/// Go's tools skip a folder named so, which matters when the home lies in a Go module.
const WITNESS_FOLDER: &str = "_witness";

#[derive(Debug, Clone)]
pub struct Findings {
    pub(super) store: Store,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Recorded {
    pub finding: Finding,
    /// This witness is the first to confirm the finding.
    pub newly_confirmed: bool,
    pub new: bool,
    /// Why the team dismissed it. Nothing was stored then, and `finding.report` is empty.
    pub dismissed: Option<String>,
}

impl Findings {
    /// Adds a witness to the finding with this signature. Bundle and report are durable on return.
    pub fn record(
        &self,
        signature: Signature,
        evidence: Evidence,
        parent: Option<String>,
    ) -> Result<Recorded> {
        let id = self.store.scrubbed(&signature)?.id();
        let report = String::new();
        let finding =
            Finding { id, signature, parent, report, evidence, further: Vec::new(), cause: None };
        Ok(self.merge(&finding, None)?.0)
    }

    /// Adds the witnesses of `incoming`, and says whether any of them was news.
    pub(super) fn merge(
        &self,
        incoming: &Finding,
        source: Option<Original>,
    ) -> Result<(Recorded, bool)> {
        if incoming.grade() == Grade::Rejected {
            bail!("a rejected candidate is not a finding: {}", incoming.evidence.verdict.reason());
        }
        let mut incoming = self.store.scrubbed(incoming)?;
        incoming.parent.take_if(|parent| *parent == incoming.id);
        let _lock = self.store.lock(Area::Findings)?;
        if let Some(dismissal) = dismissals::find(&self.store, &incoming.id)? {
            let dismissed = Some(dismissal.why);
            let finding = incoming;
            return Ok((
                Recorded { finding, newly_confirmed: false, new: false, dismissed },
                false,
            ));
        }
        let (earlier, original) = match self.take_over(&self.bundle(&incoming))? {
            Some((earlier, original)) => (Some(earlier), original),
            None => (None, source),
        };
        let mut finding = match earlier.clone() {
            Some(earlier) => combine(earlier, incoming),
            None => incoming,
        };
        finding.report = reports::place(&self.store, &finding);
        let changed = earlier.as_ref() != Some(&finding);
        if changed {
            self.save(&finding, original.as_ref())?;
        }
        self.write_views(&finding, None)?;
        let confirmed = |finding: &Finding| finding.grade() == Grade::Confirmed;
        let newly_confirmed = confirmed(&finding) && !earlier.as_ref().is_some_and(confirmed);
        if !confirmed(&finding) && earlier.as_ref().is_some_and(confirmed) {
            Patterns { store: self.store.clone() }.retire(&finding, &self.bundle(&finding))?;
        }
        let new = earlier.is_none();
        Ok((Recorded { finding, newly_confirmed, new, dismissed: None }, changed))
    }

    /// The findings that are not dismissed, the oldest first.
    pub fn list(&self, repo: Option<&str>) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        self.each(repo, |finding| findings.push(finding))?;
        findings.sort_by(|a, b| (a.evidence.found, &a.id).cmp(&(b.evidence.found, &b.id)));
        Ok(findings)
    }

    /// What `list` lists, without the witnesses and their runs.
    pub fn outlines(&self, repo: Option<&str>) -> Result<Vec<Outline>> {
        let mut outlines = Vec::new();
        let marks = self.marks()?;
        self.each(repo, |finding| outlines.push(finding.outline(marks.tracking(&finding))))?;
        outlines.sort_by(|a, b| (a.found, &a.line.id).cmp(&(b.found, &b.line.id)));
        Ok(outlines)
    }

    /// The finding with this signature, dismissed or not.
    pub fn stored(&self, signature: &Signature) -> Result<Option<Finding>> {
        let bundle = self.bundle_of(&signature.target, &self.store.scrubbed(signature)?.id());
        Ok(match read(&bundle.join(FINDING_FILE))? {
            Stored::Sound(finding, _) => Some(finding),
            Stored::Absent | Stored::Damaged(_) => None,
        })
    }

    /// Changes a stored finding, and its report and its pattern with it.
    pub fn amend(
        &self,
        reference: &str,
        change: impl FnOnce(&mut Finding) -> Result<()>,
    ) -> Result<Finding> {
        let named = self.load(reference)?;
        let (id, bundle) = (&named.id, self.bundle(&named));
        let _lock = self.store.lock(Area::Findings)?;
        if let Some(Dismissal { why, .. }) = dismissals::find(&self.store, id)? {
            return Err(Failure::usage(format!(
                "{id} is dismissed ({}). Delete its entry in agora-dismissed.yaml first",
                text::one_line(&why, 200)
            )));
        }
        let Some((mut finding, original)) = self.take_over(&bundle)? else {
            return Err(Failure::usage(format!(
                "{id} is not stored in this home. Give its own home with --home, or bring it here \
                 with `agora memory import`"
            )));
        };
        change(&mut finding)?;
        finding.report = reports::place(&self.store, &finding);
        self.save(&finding, original.as_ref())?;
        self.write_views(&finding, None)?;
        let patterns = Patterns { store: self.store.clone() };
        match finding.grade() {
            Grade::Confirmed => patterns.learn(&finding)?,
            _ => patterns.retire(&finding, &bundle)?,
        }
        Ok(finding)
    }

    /// Visits what `list` lists, holding one finding at a time.
    pub fn each(&self, repo: Option<&str>, mut visit: impl FnMut(Finding)) -> Result<()> {
        let dismissed = dismissals::all(&self.store)?;
        self.each_stored(repo, |finding| {
            if dismissed.iter().all(|dismissal| dismissal.id != finding.id) {
                visit(finding);
            }
        })
    }

    /// The dismissed too, so that a new witness of one is known for what it is.
    pub fn each_stored(&self, repo: Option<&str>, mut visit: impl FnMut(Finding)) -> Result<()> {
        for bundle in self.bundles(repo)? {
            let path = bundle.join(FINDING_FILE);
            if let Some((finding, _)) = self.store.sound(&path, read(&path)?) {
                visit(finding);
            }
        }
        Ok(())
    }

    /// Records that a finding is no bug, retires its pattern and marks its report.
    ///
    /// `reference` is anything that `load` takes. An earlier dismissal stands, and is returned.
    pub fn dismiss(&self, reference: &str, why: &str) -> Result<Dismissal> {
        let why = text::printable(why).trim().to_owned();
        if why.is_empty() {
            return Err(Failure::usage("say why this is no bug: --why TEXT"));
        }
        let finding = self.load(reference)?;
        let _lock = self.store.lock(Area::Findings)?;
        let dismissal = match dismissals::find(&self.store, &finding.id)? {
            Some(earlier) => earlier,
            None => {
                let dismissal = self.store.scrubbed(&dismissals::of_finding(&finding, why))?;
                dismissals::add(&self.store, &dismissal)?;
                dismissal
            }
        };
        let bundle = self.bundle(&finding);
        Patterns { store: self.store.clone() }.retire(&finding, &bundle)?;
        self.republish(&bundle, Some(&dismissal))?;
        Ok(dismissal)
    }

    /// The report as it would be written now.
    pub fn report(&self, finding: &Finding) -> Result<String> {
        reports::markdown(
            &self.store,
            finding,
            dismissals::find(&self.store, &finding.id)?.as_ref(),
        )
    }

    pub fn dismissals(&self, repo: Option<&str>) -> Result<Vec<Dismissal>> {
        match repo {
            Some(repo) => dismissals::of_repo(&self.store, repo),
            None => dismissals::all(&self.store),
        }
    }

    pub fn why_dismissed(&self, finding: &Finding) -> Result<Option<String>> {
        Ok(dismissals::find(&self.store, &finding.id)?.map(|dismissal| dismissal.why))
    }

    /// The folder that holds all that a replay needs.
    pub fn bundle(&self, finding: &Finding) -> PathBuf {
        self.bundle_of(finding.repo(), &finding.id)
    }

    fn bundle_of(&self, repo: &str, id: &str) -> PathBuf {
        self.store.repo_folder(repo).join(BUNDLES).join(disk::safe_name(id))
    }

    pub(super) fn bundles(&self, repo: Option<&str>) -> Result<Vec<PathBuf>> {
        let mut bundles = Vec::new();
        for folder in self.store.repo_folders(repo)? {
            bundles.extend(disk::entries(&folder.join(BUNDLES))?);
        }
        Ok(bundles)
    }

    /// Writes the report of a sound bundle again. The caller holds the lock.
    pub(super) fn republish(&self, bundle: &Path, dismissal: Option<&Dismissal>) -> Result<()> {
        let Stored::Sound(mut finding, raw) = read(&bundle.join(FINDING_FILE))? else {
            return Ok(());
        };
        let report = reports::place(&self.store, &finding);
        if report != finding.report {
            let original = Original::of(raw, &finding);
            finding.report = report;
            self.save(&finding, original.as_ref())?;
        }
        self.write_views(&finding, dismissal)
    }

    /// The finding in `bundle`. A damaged bundle is moved aside, so that new evidence has a place.
    fn take_over(&self, bundle: &Path) -> Result<Option<(Finding, Option<Original>)>> {
        match read(&bundle.join(FINDING_FILE))? {
            Stored::Sound(finding, raw) => {
                let original = Original::of(raw, &finding);
                Ok(Some((finding, original)))
            }
            Stored::Damaged(why) => self.store.displace(bundle, &why).map(|()| None),
            Stored::Absent => Ok(None),
        }
    }

    fn save(&self, finding: &Finding, original: Option<&Original>) -> Result<()> {
        self.store.save(&self.bundle(finding).join(FINDING_FILE), finding, original)
    }

    /// Writes what people read. It follows `finding.json`, so no report is ever without evidence.
    fn write_views(&self, finding: &Finding, dismissal: Option<&Dismissal>) -> Result<()> {
        let folder = self.bundle(finding).join(WITNESS_FOLDER);
        let files = plain_files(&finding.evidence.witness);
        reports::write(&self.store, finding, dismissal)?;
        for stale in disk::entries(&folder)? {
            if files.iter().all(|(name, _)| name != disk::name_of(&stale)) {
                disk::remove(&stale)?;
            }
        }
        files.iter().try_for_each(|(name, bytes)| self.store.save_bytes(&folder.join(name), bytes))
    }
}

/// Reads a `finding.json`, which may have come from anywhere.
pub(super) fn read(path: &Path) -> Result<Stored<Finding>> {
    Ok(match format::read::<Finding>(path)? {
        Stored::Sound(finding, _) if finding.id != finding.signature.id() => {
            Stored::Damaged("its id does not follow from its signature".to_owned())
        }
        Stored::Sound(finding, _) if finding.grade() == Grade::Rejected => {
            Stored::Damaged("its checks reject it".to_owned())
        }
        content => content,
    })
}

fn plain_files(witness: &Witness) -> Vec<(String, &[u8])> {
    let name = |path: &str| disk::safe_name(path.rsplit('/').next().unwrap_or(path));
    match witness {
        Witness::Test(test) => vec![(name(&test.path), test.code.as_bytes())],
        Witness::Schedule(schedule) => vec![("diagram.svg".to_owned(), schedule.svg.as_bytes())],
        Witness::Input(fuzz) => {
            let mut files = vec![(name(&fuzz.path), fuzz.code.as_bytes())];
            files.push(("crash-input".to_owned(), &fuzz.input.0));
            files.extend(fuzz.build_script.iter().map(|s| ("build.sh".to_owned(), s.as_bytes())));
            files
        }
    }
}

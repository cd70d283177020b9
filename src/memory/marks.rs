//! `agora-marks.yaml`: where each bug stands upstream, in a file that a team commits and edits.

use anyhow::Result;
use url::Url;

use super::Findings;
use super::entry_file::{EntryFile, Fields};
use super::store::Area;
use crate::config::{MARKS_FILE, known_issue};
use crate::domain::{Failure, Finding, Mark, Outline, Status, Tracking};

const FILE: EntryFile = EntryFile {
    name: MARKS_FILE,
    key: "marks",
    key_stem: "mark",
    entry: "mark",
    heading: "# Where each bug stands: open, known, filed or wont-fix. Commit this file.\n# Of several \
              marks for one bug, the last holds.\n",
};

fn mark(fields: &Fields) -> Result<Mark, String> {
    let status = fields.get("status").trim().to_lowercase().replace(['_', ' '], "-");
    let status = status.replace(['\'', '’'], "").replace("wontfix", "wont-fix").parse();
    let link = Some(fields.get("link").trim().to_owned()).filter(|link| !link.is_empty());
    if link.as_ref().is_some_and(|link| !is_web_address(link)) {
        return Err("has a `link` that is no web address".to_owned());
    }
    Ok(Mark {
        id: fields.id.clone(),
        bug: fields.get("bug").trim().to_owned(),
        title: fields.get("title"),
        status: status.map_err(|_| "needs a `status`: open, known, filed or wont-fix")?,
        link: link.and_then(|link| Url::parse(&link).ok()).map(String::from),
    })
}

/// Says where findings stand, by the marks as they were when it was made.
pub struct Marks(Vec<Mark>);

impl Marks {
    pub fn tracking(&self, finding: &Finding) -> Tracking {
        Tracking::of(finding, known_issue(finding), &self.0)
    }
}

impl Findings {
    pub fn marks(&self) -> Result<Marks> {
        FILE.read(&self.store, mark).map(Marks)
    }

    pub fn outline(&self, finding: &Finding) -> Result<Outline> {
        Ok(finding.outline(self.marks()?.tracking(finding)))
    }

    /// Records where a finding's bug stands, and writes the reports of that bug again.
    pub fn mark(&self, reference: &str, status: Status, link: Option<&str>) -> Result<Outline> {
        let link = link.map(|written| match Url::parse(written.trim()) {
            _ if status == Status::Open => Err("an open bug has no report; leave out --link"),
            Ok(url) if is_web_address(url.as_str()) => Ok(url.into()),
            _ => Err("--link takes the address of a report, such as https://example.com/issues/1"),
        });
        let (link, finding) = (link.transpose().map_err(Failure::usage)?, self.load(reference)?);
        let _lock = self.store.lock(Area::Findings)?;
        let line = self.outline(&finding)?.line;
        let title = self.store.scrubber.text(line.bug_title());
        let (id, bug) = (line.id, line.tracking.bug);
        FILE.add(&self.store, &Mark { id, bug: bug.clone(), title, status, link }, mark)?;
        let marks = self.marks()?;
        for other in self.list(Some(finding.repo()))? {
            if marks.tracking(&other).bug == bug {
                self.republish(&self.bundle(&other), None)?;
            }
        }
        self.outline(&finding)
    }
}

/// Only such a link is safe in a report, on the page and in a file that is committed.
fn is_web_address(link: &str) -> bool {
    let has_login = |url: &Url| !url.username().is_empty() || url.password().is_some();
    Url::parse(link).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && !has_login(&url))
}

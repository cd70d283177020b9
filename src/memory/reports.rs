//! Gives each finding's report a path of its own under `bug_reports/`, and writes it there.

use std::path::Path;

use anyhow::Result;

use super::store::{REPORTS, Store};
use super::{Findings, disk, format};
use crate::domain::{Dismissal, Finding, Witness, paths};
use crate::report;

/// The id of the finding that the report at `path` is about.
pub fn subject(path: &Path) -> Option<String> {
    report::finding_id(&format::read_text(path).ok()?).map(str::to_owned)
}

/// The report's path relative to the home: the one it has, if that is safe and nobody else's.
pub fn place(store: &Store, finding: &Finding) -> String {
    let folder = format!("{REPORTS}/{}/", disk::safe_name(finding.repo()));
    let available = |report: &str| {
        let path = store.home().join(report);
        path.symlink_metadata().is_err() || subject(&path).as_ref() == Some(&finding.id)
    };
    let name = finding.report.strip_prefix(&folder).unwrap_or_default();
    if name.ends_with(".md") && disk::safe_name(name) == name && available(&finding.report) {
        return finding.report.clone();
    }
    let time = finding.evidence.found.strftime("%Y%m%d_%H%M%S");
    let stem = format!("{folder}{time}_{}", paths::slug(&finding.evidence.scenario.name));
    let mut report = format!("{stem}.md");
    for number in 2.. {
        if available(&report) {
            break;
        }
        report = format!("{stem}_{number}.md");
    }
    report
}

/// `finding.report` comes from `place`, and the caller holds the findings' lock.
pub fn write(store: &Store, finding: &Finding, dismissal: Option<&Dismissal>) -> Result<()> {
    let path = store.home().join(&finding.report);
    if let Witness::Schedule(schedule) = &finding.evidence.witness {
        store.save_bytes(&path.with_extension("svg"), schedule.svg.as_bytes())?;
    }
    store.save_bytes(&path, markdown(store, finding, dismissal)?.as_bytes())
}

pub fn markdown(store: &Store, finding: &Finding, dismissal: Option<&Dismissal>) -> Result<String> {
    let tracking = Findings { store: store.clone() }.marks()?.tracking(finding);
    // Scrubbed before it is rendered, since escaping could disguise a secret.
    Ok(report::markdown(&store.scrubbed(finding)?, &tracking, dismissal.map(|it| it.why.as_str())))
}

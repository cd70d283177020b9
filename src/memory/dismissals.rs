//! `agora-dismissed.yaml`: the false positives, in a file that a team commits and edits.

use anyhow::Result;

use super::entry_file::{EntryFile, Fields};
use super::store::Store;
use crate::config::DISMISSALS_FILE;
use crate::domain::{Dismissal, Finding, text};

const FILE: EntryFile = EntryFile {
    name: DISMISSALS_FILE,
    key: "dismissed",
    key_stem: "dismiss",
    entry: "dismissal",
    heading: "# Findings that are not bugs. Agora neither reports them nor hunts for them again.\n# \
              Commit this file. Delete an entry to bring its finding back.\n",
};

pub fn all(store: &Store) -> Result<Vec<Dismissal>> {
    FILE.read(store, dismissal)
}

pub fn of_repo(store: &Store, repo: &str) -> Result<Vec<Dismissal>> {
    let mut dismissals = all(store)?;
    dismissals.retain(|entry| entry.repo.is_empty() || entry.repo.eq_ignore_ascii_case(repo));
    Ok(dismissals)
}

pub fn find(store: &Store, id: &str) -> Result<Option<Dismissal>> {
    Ok(all(store)?.into_iter().find(|dismissal| dismissal.id == id))
}

/// The caller holds the findings' lock, and has seen that `id` has none.
pub fn add(store: &Store, new: &Dismissal) -> Result<()> {
    FILE.add(store, new, dismissal)
}

pub fn of_finding(finding: &Finding, why: String) -> Dismissal {
    let scenario = &finding.evidence.scenario;
    Dismissal {
        id: finding.id.clone(),
        repo: finding.repo().to_owned(),
        scenario: text::one_line(&scenario.name, 200),
        component: text::one_line(&scenario.component, 400),
        hypothesis: text::one_line(&scenario.hypothesis, 4000),
        why,
    }
}

fn dismissal(fields: &Fields) -> Result<Dismissal, String> {
    let [repo, scenario, component, hypothesis, why] =
        ["repo", "scenario", "component", "hypothesis", "why"].map(|name| fields.get(name));
    Ok(Dismissal { id: fields.id.clone(), repo, scenario, component, hypothesis, why })
}

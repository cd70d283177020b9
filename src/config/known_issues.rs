//! The shipped list of known issues. It labels findings, and takes no part in making them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::RegexSet;
use serde::Deserialize;

use crate::domain::{Finding, KnownIssue, Origin, Source, release};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: String,
    title: String,
    cause: String,
    symptoms: Vec<String>,
    targets: BTreeMap<String, InTarget>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InTarget {
    seen_on: String,
    upstream: Option<String>,
    fixed_in: Option<String>,
    note: Option<String>,
}

static ENTRIES: LazyLock<Vec<(Entry, RegexSet)>> = LazyLock::new(|| {
    let entries: Vec<Entry> = serde_yaml::from_str(include_str!("../../config/known-issues.yaml"))
        .expect("a valid list of known issues");
    let compiled = |entry: Entry| {
        let whole = entry.symptoms.iter().map(|symptom| format!("^(?:{symptom})$"));
        let symptoms = RegexSet::new(whole).expect("valid symptoms");
        (entry, symptoms)
    };
    entries.into_iter().map(compiled).collect()
});

/// The issue that has the finding's symptom, or else the one that its proven cause belongs to.
pub fn known_issue(finding: &Finding) -> Option<KnownIssue> {
    let issues = ENTRIES.iter().filter_map(|(entry, symptoms)| {
        let InTarget { seen_on, upstream, fixed_in, note } = entry.targets.get(finding.repo())?;
        let issue = KnownIssue {
            id: format!("{}/{}", finding.repo(), entry.id),
            title: entry.title.clone(),
            cause: entry.cause.clone(),
            seen_on: seen_on.clone(),
            upstream: upstream.clone(),
            fixed_in: fixed_in.clone(),
            note: note.clone(),
        };
        Some((issue, symptoms))
    });
    let symptom = format!("{}: {}", finding.signature.property, finding.signature.place);
    let proven = finding
        .cause
        .as_ref()
        .and_then(|cause| issues.clone().find(|(issue, _)| issue.id == cause.bug));
    let mut alike = issues.filter(|(_, symptoms)| {
        finding.evidence.source == Source::Sim && symptoms.is_match(&symptom)
    });
    alike.find(|(issue, _)| !may_have_fix(finding, issue)).or(proven).map(|(issue, _)| issue)
}

/// On a release that has the fix, the same symptom has another cause, and so is not known. A checkout
/// may have the fix too.
fn may_have_fix(finding: &Finding, issue: &KnownIssue) -> bool {
    finding.all_evidence().any(|evidence| match (&evidence.revision.origin, &issue.fixed_in) {
        (Origin::Package { version, .. }, Some(fixed)) => release(version) >= release(fixed),
        (_, fixed) => fixed.is_some(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Catalog;
    use crate::memory::tests::finding;

    #[test]
    fn every_entry_has_its_own_id_and_names_listed_targets() {
        let catalog = Catalog::load(tempfile::tempdir().unwrap().path(), None).unwrap();
        let ids: std::collections::BTreeSet<_> = ENTRIES.iter().map(|(it, _)| &it.id).collect();
        assert_eq!(ids.len(), ENTRIES.len());
        for (target, facts) in ENTRIES.iter().flat_map(|(entry, _)| &entry.targets) {
            catalog.find(target).unwrap();
            assert!(facts.upstream.iter().all(|link| link.starts_with("https://")));
        }
    }

    #[test]
    fn a_symptom_is_known_only_whole_and_only_before_its_fix() {
        let known = |cause: &str, version: &str| {
            let mut finding = finding();
            finding.evidence.source = Source::Sim;
            finding.evidence.revision.origin = match version {
                "" => Origin::Checkout { path: "raft".into(), digest: String::new(), git: None },
                _ => Origin::Package { name: String::new(), version: version.to_owned() },
            };
            finding.signature.target = "raft".to_owned();
            finding.signature.property = "reads_are_not_stale".to_owned();
            finding.signature.place = cause.to_owned();
            known_issue(&finding).map(|issue| issue.id)
        };
        let cause = "a read request reaches the leader twice";
        assert_eq!(known(cause, "v3.6.0").unwrap(), "raft/repeated-read");
        assert_eq!([known(cause, "v3.10.0"), known(cause, "")], [None, None]);
        assert_eq!(known(&format!("{cause}, and more"), "v3.6.0"), None);
    }
}

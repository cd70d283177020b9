//! A bug is one cause. It groups the findings that are its symptoms, and is what a team tracks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Finding, FindingLine, Grade};

/// An entry of the shipped list, for one target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KnownIssue {
    pub id: String,
    pub title: String,
    pub cause: String,
    pub seen_on: String,
    pub upstream: Option<String>,
    pub fixed_in: Option<String>,
    pub note: Option<String>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    /// Nobody has reported it
    #[default]
    Open,
    /// The maintainers have a report of it
    Known,
    /// You have reported it
    Filed,
    /// The maintainers will not fix it
    WontFix,
}

/// A person's record of where a bug stands.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Mark {
    /// The finding that was marked. The mark holds for all of its bug.
    pub id: String,
    pub bug: String,
    pub title: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

/// What is known of a finding's bug beyond its evidence.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracking {
    /// That of the finding's proven cause, or else its known issue's id, or else its own.
    pub bug: String,
    pub status: Status,
    pub upstream: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_issue: Option<KnownIssue>,
}

impl Tracking {
    /// Of the `marks` for this finding or its bug, the last holds. A mark goes before the list.
    pub fn of(
        Finding { id, cause, .. }: &Finding,
        known_issue: Option<KnownIssue>,
        marks: &[Mark],
    ) -> Self {
        let listed_id = known_issue.as_ref().map(|issue| &issue.id);
        let bug = cause.as_ref().map(|cause| &cause.bug).or(listed_id).unwrap_or(id).clone();
        let ids = cause.as_ref().map_or(std::slice::from_ref(id), |cause| &cause.cures);
        let listed = known_issue.as_ref().and_then(|issue| issue.upstream.clone());
        let own = marks.iter().rev().filter(|mark| {
            ids.contains(&mark.id) || [Some(&bug), listed_id].contains(&Some(&mark.bug))
        });
        let usual = if listed.is_some() { Status::Known } else { Status::Open };
        let status = own.clone().next().map_or(usual, |mark| mark.status);
        let mut since_opened = own.take_while(|mark| mark.status != Status::Open);
        let link = since_opened.find_map(|mark| mark.link.clone()).or(listed);
        Self { bug, status, upstream: link.filter(|_| status != Status::Open), known_issue }
    }

    /// Where it stands, in a few words.
    pub fn status_label(&self) -> String {
        let status = match (self.status, &self.known_issue) {
            (Status::Open, None) => "not a known issue",
            (Status::Open, Some(_)) => "not reported upstream",
            (Status::Known, _) => "known upstream",
            (Status::Filed, _) => "filed",
            (Status::WontFix, _) => "will not be fixed",
        };
        let fixed = self.known_issue.as_ref().and_then(|issue| issue.fixed_in.as_ref());
        format!("{status}{}", fixed.map(|it| format!(", fixed in {it}")).unwrap_or_default())
    }
}

impl FindingLine {
    /// That of its known issue, or else its own.
    pub fn bug_title(&self) -> &str {
        self.tracking.known_issue.as_ref().map_or(&self.title, |issue| &issue.title)
    }
}

/// What every list says of a bug above its findings.
#[derive(Debug, Serialize)]
pub struct BugHeading<'a> {
    pub worst: &'a FindingLine,
    pub title: &'a str,
    pub seen_on: BTreeSet<&'a str>,
    pub categories: BTreeSet<String>,
    /// Against the base of a change, and upstream.
    pub status: String,
}

impl<'a> BugHeading<'a> {
    /// `findings` is one group of [`by_bug`].
    pub fn of(findings: &[&'a FindingLine]) -> Self {
        let (worst, tracking) = (findings[0], &findings[0].tracking);
        let is_untracked = tracking.known_issue.is_none() && tracking.status == Status::Open;
        let status = match worst.new {
            _ if worst.grade == Grade::Rejected => "no finding".to_owned(),
            Some(true) => "new in this change".to_owned(),
            Some(false) if is_untracked => "also on the base".to_owned(),
            Some(false) => format!("also on the base, {}", tracking.status_label()),
            None => tracking.status_label(),
        };
        Self {
            worst,
            title: worst.bug_title(),
            seen_on: findings.iter().flat_map(|it| &it.seen_on).map(String::as_str).collect(),
            categories: findings.iter().map(|it| it.category.to_string()).collect(),
            status,
        }
    }
}

/// The findings of each bug. Bugs, and the findings within one, go from the most pressing down:
/// what a change brought in, then by grade, then the worst, and of equals the new before the known.
pub fn by_bug<T>(findings: Vec<T>, line: impl Fn(&T) -> &FindingLine) -> Vec<Vec<T>> {
    let mut findings = findings;
    findings.sort_by_key(|finding| {
        let FindingLine { new, grade, severity, tracking, .. } = line(finding);
        let age = (tracking.status != Status::Open, tracking.known_issue.is_some());
        (Reverse((*new == Some(true), *grade, *severity)), age)
    });
    let mut bugs: Vec<Vec<T>> = Vec::new();
    for finding in findings {
        let bug = &line(&finding).tracking.bug;
        match bugs.iter_mut().find(|known| line(&known[0]).tracking.bug == *bug) {
            Some(known) => known.push(finding),
            None => bugs.push(vec![finding]),
        }
    }
    bugs
}

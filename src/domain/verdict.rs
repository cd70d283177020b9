//! The gate's checks, and the one rule that turns them into a grade.

use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Grade {
    Rejected,
    Suspected,
    Confirmed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckKind {
    Untouched,
    Baseline,
    Ran,
    FaultModel,
    Control,
    Reproduces,
    Reach,
    Review,
    /// A schedule ran through a built-in, trusted or checked adapter.
    Adapter,
    /// No warning in the library's documentation covers what a schedule shows.
    Promised,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    #[strum(to_string = "passed")]
    Passed,
    #[strum(to_string = "failed")]
    Failed,
    #[strum(to_string = "not run")]
    NotRun,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub kind: CheckKind,
    pub status: CheckStatus,
    pub detail: String,
    /// The best grade that this result leaves open.
    allows: Grade,
    /// Who gave a review, where it was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<Reviewer>,
    /// What nobody has shown, and a review needs in order to uphold the witness.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<String>,
    /// A signal, a limit or an error ended the review before its verdict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reviewer {
    Model { name: String },
    Person { name: Option<String> },
}

impl std::fmt::Display for Reviewer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Model { name } => write!(f, "the model {name}"),
            Self::Person { name: Some(name) } => write!(f, "a person, {name}"),
            Self::Person { name: None } => write!(f, "a person"),
        }
    }
}

impl Check {
    fn new(kind: CheckKind, status: CheckStatus, detail: impl Into<String>, allows: Grade) -> Self {
        let detail = detail.into();
        Self { kind, status, detail, allows, reviewer: None, conditions: None, unfinished: false }
    }

    pub fn passed(kind: CheckKind, detail: impl Into<String>) -> Self {
        Self::new(kind, CheckStatus::Passed, detail, Grade::Confirmed)
    }

    pub fn failed(kind: CheckKind, detail: impl Into<String>) -> Self {
        let allows = match kind {
            CheckKind::Reproduces
            | CheckKind::Review
            | CheckKind::Adapter
            | CheckKind::Promised => Grade::Suspected,
            _ => Grade::Rejected,
        };
        Self::new(kind, CheckStatus::Failed, detail, allows)
    }

    /// A check that did not run, and that a confirmation needs.
    pub fn missing(kind: CheckKind, detail: impl Into<String>) -> Self {
        Self::new(kind, CheckStatus::NotRun, detail, Grade::Suspected)
    }

    /// Stands in a review's place until the reviewer has answered.
    pub fn unfinished_review(detail: impl Into<String>) -> Self {
        Self { unfinished: true, ..Self::missing(CheckKind::Review, detail) }
    }

    /// A check that did not run, and that this witness can do without.
    pub fn waived(kind: CheckKind, detail: impl Into<String>) -> Self {
        Self::new(kind, CheckStatus::NotRun, detail, Grade::Confirmed)
    }

    /// A review that upholds the witness only if `conditions` hold, and so does not pass.
    pub fn conditional(detail: impl Into<String>, conditions: String) -> Self {
        Self { conditions: Some(conditions), ..Self::failed(CheckKind::Review, detail) }
    }

    /// Names who gave it, if it was given.
    pub fn by(self, reviewer: Reviewer) -> Self {
        Self { reviewer: (self.status != CheckStatus::NotRun).then_some(reviewer), ..self }
    }

    pub fn allows(&self) -> Grade {
        self.allows
    }

    /// Whether it found the witness wrong, and not only unproven.
    pub fn refutes(&self) -> bool {
        self.status == CheckStatus::Failed && self.conditions.is_none()
    }

    pub fn is_by_a_person(&self) -> bool {
        matches!(self.reviewer, Some(Reviewer::Person { .. }))
    }

    /// The status in words.
    pub fn result(&self) -> String {
        self.conditions
            .as_ref()
            .map_or_else(|| self.status.to_string(), |_| "conditional".to_owned())
    }
}

/// A grade is never stored or set: it follows from the checks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Verdict {
    checks: Vec<Check>,
}

impl Verdict {
    pub fn of(checks: Vec<Check>) -> Self {
        Self { checks }
    }

    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    pub fn grade(&self) -> Grade {
        self.checks.iter().map(|check| check.allows).min().unwrap_or(Grade::Rejected)
    }

    /// The review, if one was given.
    pub fn review(&self) -> Option<&Check> {
        let mut given = self.checks.iter().filter(|check| check.status != CheckStatus::NotRun);
        given.find(|check| check.kind == CheckKind::Review)
    }

    /// With `check` in the place of any earlier one of its kind.
    pub fn with(&self, check: Check) -> Self {
        let others = self.checks.iter().filter(|other| other.kind != check.kind);
        Self { checks: others.cloned().chain([check.clone()]).collect() }
    }

    /// The first check that no review can make up for.
    pub fn obstacle_besides_review(&self) -> Option<&Check> {
        let mut runs = self.checks.iter().filter(|check| check.kind != CheckKind::Review);
        runs.find(|check| check.allows != Grade::Confirmed)
    }

    /// What must stand beside the grade wherever it is shown.
    pub fn caveat(&self) -> Option<String> {
        let review = self.checks.iter().find(|check| check.kind == CheckKind::Review)?;
        match (&review.conditions, review.status) {
            _ if self.grade() == Grade::Rejected => None,
            (Some(conditions), _) => Some(format!("only if: {conditions}")),
            (_, CheckStatus::NotRun) => Some("nobody reviewed the assertion".to_owned()),
            (_, CheckStatus::Failed) => Some("refuted in review".to_owned()),
            (_, CheckStatus::Passed) => None,
        }
    }

    /// The first check that holds the grade below `confirmed`.
    pub fn obstacle(&self) -> Option<&Check> {
        let grade = self.grade();
        self.checks.iter().find(|check| grade != Grade::Confirmed && check.allows == grade)
    }

    /// Why the grade is what it is, in one line.
    pub fn reason(&self) -> String {
        if let Some(check) = self.obstacle() {
            let conditions = check.conditions.as_ref().filter(|it| !check.detail.contains(*it));
            let conditions = conditions.map(|it| format!("only if: {it}. ")).unwrap_or_default();
            return format!("{} {}: {conditions}{}", check.kind, check.result(), check.detail);
        }
        let waived = self.checks.iter().filter(|check| check.status == CheckStatus::NotRun);
        let notes: Vec<&str> = waived.map(|check| check.detail.as_str()).collect();
        if notes.is_empty() {
            "every check passed".to_owned()
        } else {
            format!("every check that ran passed; {}", notes.join("; "))
        }
    }
}

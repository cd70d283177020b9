//! The gate's checks, and the one rule that turns them into a grade.

use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    /// A schedule ran through a built-in or trusted adapter.
    Adapter,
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
}

impl Check {
    pub fn passed(kind: CheckKind, detail: impl Into<String>) -> Self {
        Self { kind, status: CheckStatus::Passed, detail: detail.into(), allows: Grade::Confirmed }
    }

    pub fn failed(kind: CheckKind, detail: impl Into<String>) -> Self {
        let allows = match kind {
            CheckKind::Reproduces | CheckKind::Review | CheckKind::Adapter => Grade::Suspected,
            _ => Grade::Rejected,
        };
        Self { kind, status: CheckStatus::Failed, detail: detail.into(), allows }
    }

    pub fn allows(&self) -> Grade {
        self.allows
    }

    /// A check that did not run, and that a confirmation needs.
    pub fn missing(kind: CheckKind, detail: impl Into<String>) -> Self {
        Self { kind, status: CheckStatus::NotRun, detail: detail.into(), allows: Grade::Suspected }
    }

    /// A check that did not run, and that this witness can do without.
    pub fn waived(kind: CheckKind, detail: impl Into<String>) -> Self {
        Self { kind, status: CheckStatus::NotRun, detail: detail.into(), allows: Grade::Confirmed }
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

    /// The first check that holds the grade below `confirmed`.
    pub fn obstacle(&self) -> Option<&Check> {
        let grade = self.grade();
        self.checks.iter().find(|check| grade != Grade::Confirmed && check.allows == grade)
    }

    /// Why the grade is what it is, in one line.
    pub fn reason(&self) -> String {
        if let Some(check) = self.obstacle() {
            return format!("{} {}: {}", check.kind, check.status, check.detail);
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

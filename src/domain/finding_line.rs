//! A finding in brief, as summaries, lists and JSON show it.

use serde::{Deserialize, Serialize};

use super::{Category, Evidence, Grade, Severity, Signature, Source, Tracking, Witness, text};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FindingLine {
    pub id: String,
    pub repo: String,
    pub name: String,
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub severity: Severity,
    #[serde(flatten)]
    pub tracking: Tracking,
    /// The releases or commits that it was seen on.
    #[serde(default)]
    pub seen_on: Vec<String>,
    pub source: Source,
    pub category: Category,
    pub grade: Grade,
    pub reason: String,
    /// Whether a model or a person gave a review.
    #[serde(default)]
    pub reviewed: bool,
    /// Whether it lacks only the verdict of a review that was cut short.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_review: bool,
    /// What the grade alone would hide, such as a missing review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// Relative to the home. A rejected candidate has none.
    pub report: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invariant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<usize>,
    /// These two describe a schedule's cluster as it starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voters: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    /// The options and actions without which the search could not reproduce it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Vec<String>>,
    /// All that trying has shown, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<String>,
    /// Under `--fail-on new`: whether it does not replay on the base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<bool>,
}

impl FindingLine {
    /// The line of evidence that is not stored yet.
    pub fn of(signature: &Signature, evidence: &Evidence) -> Self {
        let schedule = match &evidence.witness {
            Witness::Schedule(schedule) => Some(schedule),
            _ => None,
        };
        let conditions = schedule.and_then(|schedule| schedule.conditions.as_ref());
        Self {
            id: signature.id(),
            title: evidence.title(signature),
            severity: evidence.severity(signature),
            tracking: Tracking { bug: signature.id(), ..Tracking::default() },
            seen_on: vec![evidence.revision.origin.version()],
            voters: schedule.map(|schedule| schedule.voters()),
            options: schedule.map(|schedule| schedule.option_names()),
            needs: conditions.map(|it| it.needs.iter().map(|need| need.name.clone()).collect()),
            conditions: conditions.map(ToString::to_string),
            repo: signature.target.clone(),
            name: text::one_line(&evidence.scenario.name, 100),
            source: evidence.source,
            category: evidence.category(signature),
            grade: evidence.verdict.grade(),
            reason: evidence.verdict.reason(),
            reviewed: evidence.verdict.review().is_some(),
            awaits_review: evidence.verdict.obstacle().is_some_and(|check| check.unfinished),
            caveat: evidence.verdict.caveat(),
            report: None,
            parent: None,
            invariant: schedule.map(|schedule| schedule.invariant.clone()),
            steps: schedule.map(|schedule| schedule.steps.len()),
            new: None,
        }
    }

    /// The grade with its caveat, for a headline.
    pub fn grade_label(&self) -> String {
        let caveat = self.caveat.as_ref().map(|it| format!(" ({})", text::one_line(it, 200)));
        format!("{}{}", self.grade, caveat.unwrap_or_default())
    }
}

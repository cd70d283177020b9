//! One symptom of a bug, with all the evidence for it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Cause, CheckStatus, FindingLine, Grade, Outcome, Revision, Scenario, Tracking, Usage, Verdict,
    Witness, digest,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Agent,
    User,
    Sim,
    Fuzz,
}

/// Two witnesses with one signature show the same bug.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub target: String,
    pub property: String,
    pub place: String,
}

impl Signature {
    pub const ID_LENGTH: usize = 10;

    /// The finding's id: the same on every machine, so a committed dismissal holds for a team.
    pub fn id(&self) -> String {
        let mut digest = digest([&self.target, &self.property, &self.place]);
        digest.truncate(Self::ID_LENGTH);
        digest
    }
}

/// One witness, and what the gate made of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub source: Source,
    pub found: Timestamp,
    pub scenario: Scenario,
    pub witness: Witness,
    /// The failure that a replay looks for.
    pub outcome: Outcome,
    pub revision: Revision,
    pub verdict: Verdict,
    pub runs: Vec<RunLog>,
    pub usage: Usage,
    /// Further facts for the report, a sentence each.
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunLog {
    /// Which run this was, such as `run 1` or `control`.
    pub label: String,
    pub outcome: Outcome,
    pub seconds: f64,
    pub output: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub signature: Signature,
    /// The finding whose exploitation led here.
    pub parent: Option<String>,
    /// The report's path, relative to the home.
    pub report: String,
    /// The strongest witness.
    pub evidence: Evidence,
    /// The other witnesses of the same bug.
    pub further: Vec<Evidence>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

/// A finding in a list.
#[derive(Debug, Clone, Serialize)]
pub struct Outline {
    #[serde(flatten)]
    pub line: FindingLine,
    pub component: String,
    pub witnesses: usize,
    pub found: Timestamp,
}

impl Finding {
    pub fn outline(&self, tracking: Tracking) -> Outline {
        let (report, parent) = (Some(self.report.clone()), self.parent.clone());
        let seen_on = self.all_evidence().map(|evidence| evidence.revision.origin.version());
        let seen_on = Vec::from_iter(seen_on.collect::<BTreeSet<String>>());
        let own = FindingLine::of(&self.signature, &self.evidence);
        let line = FindingLine { report, parent, tracking, seen_on, ..own };
        let component = self.evidence.scenario.component.clone();
        Outline { line, component, witnesses: 1 + self.further.len(), found: self.evidence.found }
    }

    pub fn repo(&self) -> &str {
        &self.signature.target
    }

    /// Every witness, the strongest first.
    pub fn all_evidence(&self) -> impl Iterator<Item = &Evidence> {
        std::iter::once(&self.evidence).chain(&self.further)
    }

    /// The witnesses that have the finding's own grade, the strongest first.
    pub fn witnesses(&self) -> impl Iterator<Item = &Evidence> {
        self.all_evidence().filter(|evidence| evidence.verdict.grade() == self.grade())
    }

    pub fn grade(&self) -> Grade {
        self.evidence.verdict.grade()
    }

    /// Running a witness again answers neither a refutation nor a review's conditions. A person's
    /// objection stands until a person changes it, and a model's until there is another review.
    pub fn apply_objection_to(&self, evidence: &mut Evidence) {
        let own = evidence.verdict.review();
        let same = self.all_evidence().filter(|known| known.witness.is_same(&evidence.witness));
        let standing = same.filter_map(|known| known.verdict.review()).find(|review| {
            review.status == CheckStatus::Failed
                && own.is_none_or(|own| review.is_by_a_person() && !own.is_by_a_person())
        });
        if let Some(objection) = standing {
            evidence.verdict = evidence.verdict.with(objection.clone());
        }
    }
}

//! A kind of bug, told so that it can be looked for in another protocol.

use serde::{Deserialize, Serialize};

use super::{Category, Fault, ProtocolType, text};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Provenance {
    /// Learned from a finding that the gate confirmed.
    Confirmed,
    /// Compiled into Agora.
    Starter,
    /// Imported on a model's word.
    Unverified,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    /// For a confirmed pattern, the id of its finding.
    pub id: String,
    pub kind: ProtocolType,
    pub provenance: Provenance,
    pub name: String,
    pub category: Option<Category>,
    #[serde(default)]
    pub faults: Vec<Fault>,
    /// What the code does wrong.
    pub description: String,
    /// How to provoke it.
    pub trigger: String,
    /// Where it was found.
    pub repo: Option<String>,
}

/// One bounded line, which is what a token allowance counts and what a prompt should show.
impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut tags: Vec<String> = self.category.iter().map(ToString::to_string).collect();
        tags.extend(self.faults.iter().map(ToString::to_string));
        tags.push(match &self.repo {
            Some(repo) => format!("{} in {}", self.provenance, text::one_line(repo, 60)),
            None => self.provenance.to_string(),
        });
        write!(
            f,
            "{} ({}): {} Trigger: {}",
            text::one_line(&self.name, 100),
            tags.join(", "),
            text::one_line(&self.description, 600),
            text::one_line(&self.trigger, 600)
        )
    }
}

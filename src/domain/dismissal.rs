//! A person's decision that a finding is no bug.

use serde::{Deserialize, Serialize};

/// People write these by hand too, so only the id is required.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    /// The finding's id.
    pub id: String,
    #[serde(default)]
    pub repo: String,
    /// The scenario's name.
    #[serde(default)]
    pub scenario: String,
    #[serde(default)]
    pub component: String,
    #[serde(default)]
    pub hypothesis: String,
    #[serde(default)]
    pub why: String,
}

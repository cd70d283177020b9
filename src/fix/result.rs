//! The result of one case, as it is stored and printed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::Usage;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FixStatus {
    Success,
    FailNoFix,
    FailRegression,
    FailMaxRounds,
    FailMaxInteractions,
    FailError,
    FailPatch,
    FailTest,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FixResult {
    pub sample_id: String,
    pub status: FixStatus,
    pub reason: String,
    /// What the verification of a successful patch could not show.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub rounds: Vec<FixRound>,
    pub constraint_sheet: Option<ConstraintSheet>,
    /// Only a patch that the lab has verified.
    pub final_patch: Option<Diff>,
    pub total_duration_seconds: f64,
    pub total_llm_calls: u64,
    pub total_tool_calls: u64,
    pub usage: Usage,
    pub patch_file: Option<String>,
    /// For a published package: a copy of its source with the patch in it.
    pub checkout: Option<String>,
    pub applied: bool,
    /// Whether an earlier run reached this result.
    pub reused: bool,
}

impl FixResult {
    /// With each round's keys also under the names that researchers' scripts read.
    pub fn to_json(&self) -> Value {
        const SECOND_NAMES: [(&str, &str); 4] = [
            ("round", "round_number"),
            ("decision", "decision_record"),
            ("patch", "patch_result"),
            ("verification", "verification_result"),
        ];
        let mut result = json!(self);
        for round in result["rounds"].as_array_mut().into_iter().flatten() {
            for (name, second) in SECOND_NAMES {
                round[second] = round[name].clone();
            }
        }
        result
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Diff {
    pub diff: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FixRound {
    pub round: u32,
    pub decision: Option<RoundDecision>,
    pub patch: Option<Diff>,
    pub verification: Verification,
    pub feedback: Option<PatchFeedback>,
}

/// The result of running the checks on a patch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Verification {
    pub ruling: PatchRuling,
    pub detail: String,
    pub output: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PatchRuling {
    Verified,
    NoPatch,
    Refused,
    BuildError,
    StillFails,
    Regression,
}

impl PatchRuling {
    pub fn because(self, detail: impl Into<String>, output: &str) -> Verification {
        let output = super::condensed_output::condensed(output);
        Verification { ruling: self, detail: detail.into(), output, warnings: Vec::new() }
    }
}

// The field comments below are the tool schemas' descriptions: a model reads them.

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RoundDecision {
    pub decision: NextStep,
    /// For the maintainers: what the code did wrong, and why the edits mend it. Or why you give up.
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NextStep {
    Continue,
    GiveUp,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ConstraintSheet {
    #[serde(default)]
    pub function_semantics: String,
    /// What callers rely on.
    #[serde(default)]
    pub api_contract: String,
    /// The root cause, by file and line.
    pub security_analysis: String,
    #[serde(default)]
    pub repo_conventions: String,
    /// What a patch must do, and must keep.
    pub patch_constraints: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PatchFeedback {
    pub issues: Vec<String>,
    #[serde(default)]
    pub suggestions: Vec<String>,
}

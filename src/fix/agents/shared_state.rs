//! What the four agents share: the case, their latest results and the count of tool calls.

use std::sync::atomic::AtomicU64;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};

use crate::domain::text;
use crate::fix::FixOptions;
use crate::fix::prepared_case::PreparedCase;
use crate::fix::result::{ConstraintSheet, PatchFeedback, Verification};
use crate::model::Model;

/// What the agents have submitted, and the last verification.
#[derive(Default, Clone)]
pub struct LatestResults {
    pub sheet: Option<ConstraintSheet>,
    pub feedback: Option<PatchFeedback>,
    /// A copy of `feedback`, which the end of the round moves into that round's result.
    pub unrecorded_feedback: Option<PatchFeedback>,
    pub verification: Option<Verification>,
}

pub struct SharedState<'a> {
    pub prepared: &'a PreparedCase,
    pub options: &'a FixOptions,
    pub model: &'a Model,
    pub max_turns: u32,
    pub latest: Mutex<LatestResults>,
    pub tool_calls: AtomicU64,
    /// Signalled by the call that would cross the limit, which never returns.
    pub out_of_calls: Notify,
}

impl SharedState<'_> {
    /// Verifies the edits as they stand.
    pub async fn verify(&self) -> Result<Verification> {
        let verification = self.prepared.verifier.verify(&self.prepared.editor.patch()).await?;
        self.latest.lock().await.verification = Some(verification.clone());
        Ok(verification)
    }

    /// The edits as a diff, without the lines that only git needs.
    pub fn diff(&self) -> Value {
        let diff = self.prepared.editor.patch().diff();
        let is_header = |line: &&str| line.starts_with("diff --git ") || line.starts_with("--- a/");
        let lines: Vec<&str> = diff.lines().filter(|line| !is_header(line)).collect();
        json!(text::clip(&lines.join("\n"), 5000))
    }

    /// For the template `fix/ruling.md`. Every role has seen how the unpatched code fails.
    pub fn ruling(&self, verification: Option<&Verification>) -> Value {
        json!(verification.map(|Verification { ruling, detail, output, .. }| {
            let is_as_before = !output.is_empty() && self.prepared.task.failure.ends_with(output);
            json!({ "ruling": ruling, "detail": detail, "output": output, "is_as_before": is_as_before })
        }))
    }
}

//! The cluster harness of one testgen conversation: the kept one, with the agent's changes.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::Language;
use crate::syntax;
use crate::tools::replace_code;

// The field comments are the tool schema's descriptions: a model reads them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HarnessUpdate {
    /// A whole new harness. Leave it out to keep the present one.
    harness: Option<String>,
    /// Changes to the present harness, in order.
    harness_edits: Vec<HarnessEdit>,
}

#[derive(Deserialize, JsonSchema)]
struct HarnessEdit {
    /// Code that the harness has exactly once.
    old_code: String,
    new_code: String,
}

impl HarnessUpdate {
    pub const FIELDS: [&str; 2] = ["harness", "harness_edits"];

    fn whole(&self) -> Option<&str> {
        self.harness.as_deref().filter(|code| !code.trim().is_empty())
    }

    /// The harness after this update, or what to tell the agent.
    pub fn apply(&self, present: Option<&str>) -> Result<Option<String>, String> {
        let mut harness = self.whole().or(present).map(str::to_owned);
        for (number, HarnessEdit { old_code, new_code }) in (1..).zip(&self.harness_edits) {
            let code = harness.as_mut().ok_or("there is no harness to edit: give `harness`")?;
            let edited = replace_code(code, old_code, new_code);
            *code = edited.map_err(|why| format!("no edit was made. Edit {number}: {why}"))?.text;
        }
        Ok(harness)
    }

    /// `test` with `harness` in it, unless it stands on its own.
    pub fn join(&self, language: Language, test: &str, harness: &str) -> Option<String> {
        let is_meant = self.whole().is_some() || !self.harness_edits.is_empty();
        (is_meant || syntax::uses_harness(language, test, harness))
            .then(|| syntax::with_harness(language, test, harness))
    }
}

//! Asks the compiler which of the project's denied lints a test breaks.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::placement::Placement;
use super::{cargo_test, instrumented};
use crate::domain::TestFile;
use crate::lab::toolchain::suite;
use crate::lab::workspace::Workspace;

/// `test` is written and registered already.
pub async fn denied_lints(workspace: &Workspace, test: &TestFile) -> Result<BTreeSet<String>> {
    let placement = Placement::of(workspace.target(), test).map_err(anyhow::Error::msg)?;
    let job = cargo_test(workspace.target())
        .args(&placement.selector)
        .args(["--no-run", "--message-format=json"])
        .folder(&placement.package)
        .env("AGORA_LINTS", "on");
    let (mut denied, job) = (BTreeSet::new(), instrumented(workspace, job));
    suite::stream(workspace, job, |line| {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        let said = &event["message"];
        let file = said["spans"][0]["file_name"].as_str().map(Path::new);
        if said["level"] == "error"
            && file.is_some_and(|file| Path::new(&test.path).ends_with(file))
        {
            denied.extend(said["code"]["code"].as_str().map(str::to_owned));
        }
        String::new()
    })
    .await?;
    Ok(denied)
}

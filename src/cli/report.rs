//! `agora report`: one HTML page for the home.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::invocation::Invocation;
use super::{Exit, output};
use crate::report::HtmlPage;

pub fn run(invocation: &Invocation, output: Option<&Path>) -> Result<Exit> {
    let (memory, mut page) = (invocation.memory()?, HtmlPage::default());
    let tracker = memory.findings().tracker()?;
    memory
        .findings()
        .each(None, |finding| page.add_finding(&finding, tracker.tracking(&finding)))?;
    memory.history().each(|iteration| page.add_iteration(&iteration))?;
    let html = page.render(&memory.history().stats(None)?)?;
    let path = match output {
        Some(path) => output::write_file(path, &html).map(|()| path.to_owned())?,
        None => memory.save_page(&html)?,
    };
    let path = path.display().to_string();
    output::show(invocation.globals.json, &json!({ "report": path }), || format!("Wrote {path}"))?;
    Ok(Exit::Done)
}

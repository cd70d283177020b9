//! The overview as JUnit XML: one test case for the work, and one for each finding.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::{Entry, Overview};
use crate::domain::{Grade, text};

const TEMPLATE: &str = include_str!("../../../config/report/junit.xml");

impl Overview {
    pub fn junit(&self) -> Result<String> {
        let work = json!({
            "group": "agora",
            "name": "The work was done",
            "result": if self.is_whole() { "passed" } else { "error" },
            "message": self.work.last().cloned().unwrap_or_default(),
            "details": self.work.join("\n"),
        });
        let findings = self.bugs().into_iter().flatten().map(test_case);
        let context = json!({"cases": Vec::from_iter([work].into_iter().chain(findings))});
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        // The name's ending turns escaping on.
        let xml = templates.render_named_str("junit.xml", TEMPLATE, Serde(context))?;
        // XML cannot hold these two in any form.
        Ok(text::printable(&xml).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}") + "\n")
    }
}

fn test_case(entry: &Entry) -> Value {
    let line = &entry.line;
    let (result, message) = match (line.grade, line.new) {
        (Grade::Confirmed, Some(false)) => ("skipped", "also on the base".to_owned()),
        (Grade::Confirmed, _) => ("failure", format!("{}: {}", line.severity, line.title)),
        _ => ("skipped", format!("{}: {}", line.grade, line.reason)),
    };
    json!({
        "group": format!("agora.{}", line.repo),
        "name": format!("{}: {}", line.id, line.title),
        "result": result,
        "message": text::one_line(&message, 500),
        "details": entry.details(),
    })
}

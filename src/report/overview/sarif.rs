//! The overview as SARIF 2.1.0.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Completeness, Entry, Overview};
use crate::domain::{Grade, Severity, text};
use crate::report::escape::{block, path_part};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

impl Overview {
    /// Each finding is a rule of its own, since a viewer titles an alert by its rule, and follows it
    /// from run to run by the rule's id.
    pub fn sarif(&self) -> Result<String> {
        let entries: Vec<&Entry> = self.bugs().into_iter().flatten().collect();
        let level = match self.completeness {
            Completeness::Whole => "note",
            Completeness::Partial => "warning",
            Completeness::Failed => "error",
        };
        let notes = self.work.iter().map(|said| json!({"level": level, "message": message(said)}));
        let run = json!({
            "tool": {"driver": {
                "name": "Agora",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(entries.iter().copied().map(rule)),
            }},
            "invocations": [{
                // If not, GitHub refuses the whole file, and so closes no alert.
                "executionSuccessful": self.completeness != Completeness::Failed,
                "toolExecutionNotifications": Vec::from_iter(notes),
            }],
            "results": Vec::from_iter(entries.into_iter().map(result)),
        });
        let log = json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]});
        Ok(serde_json::to_string_pretty(&log)? + "\n")
    }
}

fn rule(entry: &Entry) -> Value {
    let (line, details) = (&entry.line, entry.details());
    json!({
        "id": line.id,
        "shortDescription": message(&line.title),
        "fullDescription": message(&line.title),
        "help": {"text": escaped(&details), "markdown": braces_doubled(&block("text", &details))},
        "properties": {"tags": [line.category]},
    })
}

fn result(Entry { line, location, .. }: &Entry) -> Value {
    let level = match (line.grade, line.severity) {
        (Grade::Confirmed, Severity::Critical | Severity::High) => "error",
        (Grade::Confirmed, _) => "warning",
        _ => "note",
    };
    let unplaced = if location.line.is_some() { "" } else { " The line at fault is not known." };
    let uri: Vec<String> = location.file.split('/').map(path_part).collect();
    let mut result = json!({
        "ruleId": line.id,
        "level": level,
        "message": message(&format!("{} Verdict: {}.{unplaced}", line.title, line.grade_label())),
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri.join("/")},
            "region": {"startLine": location.line.unwrap_or(1)},
        }}],
        "partialFingerprints": {"agoraFinding/v1": line.id},
        "properties": {"grade": line.grade, "severity": line.severity, "bug": line.tracking.bug},
    });
    if let Some(is_new) = line.new {
        result["baselineState"] = json!(if is_new { "new" } else { "unchanged" });
    }
    result
}

fn message(untrusted: &str) -> Value {
    json!({"text": escaped(untrusted)})
}

/// Even in SARIF's plain text, brackets make a link.
fn escaped(untrusted: &str) -> String {
    let plain = text::printable(untrusted).replace('\\', "\\\\");
    braces_doubled(&plain.replace('[', "\\[").replace(']', "\\]"))
}

/// A single brace opens a placeholder.
fn braces_doubled(said: &str) -> String {
    said.replace('{', "{{").replace('}', "}}")
}

//! The `read_file` tool.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::CodeView;
use super::listing::{MAX_RESULT_BYTES, joined, numbered};
use super::query::Query;
use crate::syntax::SymbolKind;

#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    #[serde(alias = "file_path", alias = "file")]
    path: String,
    #[serde(default, deserialize_with = "line_number")]
    start_line: Option<usize>,
    #[serde(default, deserialize_with = "line_number")]
    end_line: Option<usize>,
}

impl Query for ReadFile {
    const NAME: &str = "read_file";
    const DESCRIPTION: &str =
        "Shows about 200 numbered lines of a project's file, and the outline of a long one.";

    fn answer(self, view: &CodeView) -> Result<String> {
        let text = view.read(&self.path)?;
        let name = view.locate(&self.path)?.name;
        let total = text.lines().count();
        let first = self.start_line.unwrap_or(1);
        let last = self.end_line.unwrap_or(total).min(total);
        if total == 0 {
            return Ok(format!("{name} is empty"));
        }
        if first > last {
            bail!("{name} has lines 1 to {total}; give a range within them, start_line first");
        }
        let (mut listing, mut shown) = numbered(&text, first..=last, MAX_RESULT_BYTES);
        if shown < last && self.start_line.is_none() && self.end_line.is_none() {
            let outline = outline(view, &name);
            (listing, shown) = numbered(&text, 1..=last, MAX_RESULT_BYTES - outline.len());
            listing.push_str(&outline);
        }
        let more = if shown < last {
            format!("[continue with start_line={}]\n", shown + 1)
        } else {
            String::new()
        };
        Ok(format!("{name}, lines {first}-{shown} of {total}\n{listing}{more}"))
    }
}

fn outline(view: &CodeView, name: &str) -> String {
    let symbols = view.symbols(name);
    let rows: Vec<String> = symbols
        .iter()
        .filter(|symbol| symbol.kind != SymbolKind::Constant)
        .map(|symbol| {
            format!("{}-{} {}", symbol.first_line, symbol.last_line, symbol.qualified_name())
        })
        .collect();
    if rows.is_empty() {
        return String::new();
    }
    format!("\nOutline:\n{}\n", joined(&rows, "\n", MAX_RESULT_BYTES * 3 / 4))
}

/// Models also send `"12"`, and 0 or -1 for "no bound".
fn line_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    let number = match Value::deserialize(input)? {
        Value::Null => Some(0.0),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    let number = number.ok_or_else(|| serde::de::Error::custom("a line must be a number"))?;
    Ok((number >= 1.0).then_some(number as usize))
}

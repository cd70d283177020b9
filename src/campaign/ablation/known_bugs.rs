//! Reads a file of known bugs: JSON Lines, one bug a line.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Deserializer, Map, Value};

use crate::config::read_text;
use crate::domain::{Failure, text};
use crate::lab::TargetSpec;

const MAX_BYTES: u64 = 16 << 20;

/// Other keys are ignored.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct KnownBug {
    pub id: String,
    /// The target's name.
    pub protocol: String,
    pub buggy_commit: Option<String>,
    pub fix_commit: Option<String>,
    pub last_buggy_release: Option<String>,
    pub first_fixed_release: Option<String>,
}

impl KnownBug {
    /// The file's bugs in `targets`. It is an error if there is none.
    pub fn load(path: &Path, targets: &[TargetSpec]) -> Result<Vec<Self>> {
        let refuse = |why: String| Failure::usage(format!("{}: {why}", path.display()));
        let mut bugs = parse(&read_text(path, MAX_BYTES)?).map_err(refuse)?;
        let names: Vec<&str> = targets.iter().map(|spec| &*spec.protocol.name).collect();
        bugs.retain(|bug| names.iter().any(|name| bug.is_in(name)));
        if bugs.is_empty() {
            return Err(refuse(format!("no bug has the `protocol` {}", names.join(" or "))));
        }
        let is_unscorable = |bug: &&Self| bug.revisions(true).or(bug.revisions(false)).is_none();
        let needs = "needs `buggy_commit` and `fix_commit`, or `last_buggy_release` and `first_fixed_release`";
        for bug in bugs.iter().filter(is_unscorable) {
            let id = text::one_line(&bug.id, 80);
            tracing::warn!("{}: {id} cannot be scored: it {needs}", path.display());
        }
        Ok(bugs)
    }

    pub fn is_in(&self, target: &str) -> bool {
        self.protocol.eq_ignore_ascii_case(target)
    }

    /// The buggy revision and the fixed one, if the file gives both.
    pub fn revisions(&self, as_releases: bool) -> Option<[&str; 2]> {
        let (buggy, fixed) = match as_releases {
            true => (&self.last_buggy_release, &self.first_fixed_release),
            false => (&self.buggy_commit, &self.fix_commit),
        };
        Some([buggy.as_deref()?, fixed.as_deref()?])
    }

    fn from_json(object: Value) -> Result<Self, String> {
        let Value::Object(object) = object else { return Err("it is no JSON object".to_owned()) };
        let normalise = |(key, value): (String, Value)| {
            let key = key.trim().to_lowercase();
            let value = match value {
                Value::String(text) => text.trim().into(),
                Value::Number(number) if key == "id" => number.to_string().into(),
                other => other,
            };
            (value != "").then_some((key, value))
        };
        let object: Map<String, Value> = object.into_iter().filter_map(normalise).collect();
        let bug: Self = serde_json::from_value(object.into()).map_err(|error| error.to_string())?;
        let revisions: Vec<&str> =
            [true, false].into_iter().filter_map(|kind| bug.revisions(kind)).flatten().collect();
        let is_plain = |revision: &str| {
            revision.starts_with(|c: char| c.is_ascii_alphanumeric())
                && revision.chars().all(|c| c.is_ascii_alphanumeric() || "._-+/^~".contains(c))
        };
        if let Some(invalid) = revisions.iter().find(|revision| !is_plain(revision)) {
            return Err(format!("{invalid:?} is neither a commit nor a release"));
        }
        Ok(bug)
    }
}

/// Also takes objects over several lines, and one array of them.
fn parse(text: &str) -> Result<Vec<KnownBug>, String> {
    let mut bugs = Vec::new();
    for value in Deserializer::from_str(text).into_iter() {
        let objects = match value.map_err(|error| format!("not JSON Lines: {error}"))? {
            Value::Array(objects) => objects,
            object => vec![object],
        };
        for object in objects {
            let number = bugs.len() + 1;
            bugs.push(KnownBug::from_json(object).map_err(|why| format!("bug {number}: {why}"))?);
        }
    }
    Ok(bugs)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUG: &str = r#"{"id":"a","protocol":"raft","buggy_commit":"1","fix_commit":"2"}"#;

    #[test]
    fn blank_rows_arrays_letter_case_and_empty_cells_read_like_a_clean_file() {
        let untidy = r#"{"ID": "a", "Protocol": " raft", "buggy_commit": "1",
            "Fix_Commit": "2", "first_fixed_release": "", "last_buggy_release": null, "more": 1}"#;
        for text in [format!("\n\n{BUG}\n \n"), format!("[{BUG}]"), untidy.to_owned()] {
            assert_eq!(parse(&text).unwrap(), parse(BUG).unwrap());
        }
        assert_eq!(parse(&BUG.replace("\"a\"", "17")).unwrap()[0].id, "17");
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        for (text, expected) in [
            (format!("{BUG}\n{{oops"), "line 2"),
            (format!("{BUG}\n{{\"id\":\"b\"}}"), "bug 2: missing field `protocol`"),
            (BUG.replace("\"2\"", "\"--all\""), "neither a commit nor a release"),
        ] {
            assert!(parse(&text).unwrap_err().contains(expected), "{text}");
        }
    }
}

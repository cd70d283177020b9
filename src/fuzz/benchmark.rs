//! Reads an OSS-Fuzz-Gen benchmark file.

use std::path::Path;

use anyhow::Result;
use serde_yaml::Value;

use crate::config;
use crate::domain::{Failure, Language, text};

const MAX_BYTES: u64 = 1 << 20;
const MAX_ENTRIES: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct Benchmark {
    pub project: String,
    pub language: Language,
    /// The project's own fuzz target, as a path in its OSS-Fuzz image.
    pub target_path: Option<String>,
    pub functions: Vec<String>,
    pub test_files: Vec<String>,
}

impl Benchmark {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&config::read_text(path, MAX_BYTES)?).map_err(|why| {
            Failure::usage(format!("{} is not a usable benchmark file: {why}", path.display()))
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let file: Value = serde_yaml::from_str(text).map_err(|error| error.to_string())?;
        if !file.is_mapping() {
            return Err(
                "it must be a YAML mapping with `project`, `language` and `functions`".into()
            );
        }
        let required = |key: &str| word(&file, key).ok_or(format!("it has no `{key}`"));
        let (project, language) = (required("project")?, required("language")?);
        let language = match language.parse() {
            Ok(known @ (Language::Cpp | Language::Go | Language::Rust)) => known,
            _ => {
                let language = text::one_line(&language, 40);
                return Err(format!(
                    "its language, {language}, is not supported: Agora fuzzes c, c++, go and rust"
                ));
            }
        };
        let functions = entries(&file, "functions", |function| {
            // A C++ name is mangled, and only the signature spells it out.
            let name = word(function, "name").filter(|name| !name.starts_with("_Z"));
            name.or_else(|| name_in(&word(function, "signature")?))
        })?;
        let test_files = entries(&file, "test_files", |test| word(test, "test_file_path"))?;
        if functions.is_empty() && test_files.is_empty() {
            return Err("it lists neither `functions` nor `test_files`".to_owned());
        }
        let target_path = word(&file, "target_path");
        Ok(Self { project, language, target_path, functions, test_files })
    }
}

/// A key in any letter case.
fn field<'a>(mapping: &'a Value, key: &str) -> Option<&'a Value> {
    let is_key = |name: &Value| name.as_str().is_some_and(|n| n.trim().eq_ignore_ascii_case(key));
    mapping.as_mapping()?.iter().find(|(name, _)| is_key(name)).map(|(_, value)| value)
}

fn scalar(value: &Value) -> Option<String> {
    let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_i64()?.to_string()))?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn word(mapping: &Value, key: &str) -> Option<String> {
    scalar(field(mapping, key)?)
}

/// The list under `key`, without repeats. Each item is plain text, or a mapping that `read` knows.
fn entries(
    file: &Value,
    key: &str,
    read: impl Fn(&Value) -> Option<String>,
) -> Result<Vec<String>, String> {
    let items = match field(file, key) {
        None | Some(Value::Null) => return Ok(Vec::new()),
        Some(Value::Sequence(items)) if items.len() <= MAX_ENTRIES => items,
        Some(_) => return Err(format!("`{key}` must be a list of at most {MAX_ENTRIES} items")),
    };
    let mut found: Vec<String> = Vec::new();
    for (item, number) in items.iter().zip(1..).filter(|(item, _)| !item.is_null()) {
        let entry = scalar(item).or_else(|| read(item));
        let entry = entry.ok_or(format!("item {number} of `{key}` names nothing"))?;
        if !found.contains(&entry) {
            found.push(entry);
        }
    }
    Ok(found)
}

fn name_in(signature: &str) -> Option<String> {
    let name = signature.split('(').next()?.trim_end().rsplit([' ', '*', '&']).next()?;
    (!name.is_empty()).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_named_by_name_or_by_signature() {
        let text = "Project: wal\nlanguage: C++\nfunctions:\n- name: open_log\n- open_log\n\
                    - name: _ZN3wal4readEv\n  signature: char *wal::read(int)\n";
        let benchmark = Benchmark::parse(text).unwrap();
        assert_eq!((benchmark.project.as_str(), benchmark.language), ("wal", Language::Cpp));
        assert_eq!(benchmark.functions, ["open_log", "wal::read"]);
    }

    #[test]
    fn each_flaw_is_named() {
        for (text, why) in [
            ("", "a YAML mapping"),
            ("a: [", "line"),
            ("language: go\nfunctions: [F]", "no `project`"),
            ("project: p\nlanguage: jvm\nfunctions: [F]", "jvm, is not supported"),
            ("project: p\nlanguage: go", "neither `functions` nor `test_files`"),
            ("project: p\nlanguage: go\nfunctions: F", "must be a list"),
            ("project: p\nlanguage: go\nfunctions: [F, {params: []}]", "item 2 of `functions`"),
        ] {
            let said = Benchmark::parse(text).unwrap_err();
            assert!(said.contains(why), "{text:?} gave {said:?}");
        }
    }
}

//! Reads an OSS-Fuzz-Gen benchmark file.

use std::path::Path;

use anyhow::Result;

use crate::config::yaml::{self, YamlError, YamlNode, YamlValue};
use crate::domain::{Failure, Language, text};
use crate::syntax;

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
        let (text, file) = (yaml::read(path, MAX_BYTES)?, path.display());
        let mut skipped: Vec<YamlError> = Vec::new();
        let benchmark = Self::parse(&text, &mut skipped);
        for flaw in skipped {
            tracing::warn!("{file}: skipping {flaw}");
        }
        benchmark.map_err(|flaw| {
            Failure::usage(format!("{file} is not a usable benchmark file: {flaw}"))
        })
    }

    /// An entry that names nothing goes to `skipped`, and costs the file no other.
    fn parse(text: &str, skipped: &mut Vec<YamlError>) -> Result<Self, YamlError> {
        let file = yaml::parse(text)?;
        if !matches!(file.content, YamlValue::Map(_)) {
            return Err(
                file.flaw("must be a YAML mapping with `project`, `language` and `functions`")
            );
        }
        let required =
            |key: &str| text_field(&file, key)?.ok_or_else(|| file.flaw(format!("has no `{key}`")));
        let (project, language) = (required("project")?, required("language")?);
        let language = match language.parse() {
            Ok(known @ (Language::Cpp | Language::Go | Language::Rust)) => known,
            _ => {
                let language = text::one_line(language, 40);
                return Err(file.field("language")?.unwrap_or(&file).flaw(format!(
                    "{language} is not supported: Agora fuzzes c, c++, go and rust"
                )));
            }
        };
        let functions = entries(&file, "functions", function_name, skipped)?;
        let test_file =
            |test: &YamlNode| Ok(text_field(test, "test_file_path")?.map(str::to_owned));
        let test_files = entries(&file, "test_files", test_file, skipped)?;
        if functions.is_empty() && test_files.is_empty() {
            return Err(file.flaw("lists neither `functions` nor `test_files`"));
        }
        let target_path = text_field(&file, "target_path")?.map(str::to_owned);
        Ok(Self { project: project.to_owned(), language, target_path, functions, test_files })
    }
}

fn text_field<'a>(mapping: &'a YamlNode, key: &str) -> Result<Option<&'a str>, YamlError> {
    mapping.field(key)?.map_or(Ok(None), YamlNode::text)
}

fn function_name(function: &YamlNode) -> Result<Option<String>, YamlError> {
    // A C++ name is mangled, and only the signature spells it out.
    match text_field(function, "name")?.filter(|name| !name.starts_with("_Z")) {
        Some(name) => Ok(Some(name.to_owned())),
        None => Ok(text_field(function, "signature")?.and_then(syntax::name_in_signature)),
    }
}

/// The list under `key`, without repeats. Each item is plain text, or a mapping that `read` knows.
fn entries(
    file: &YamlNode,
    key: &str,
    read: impl Fn(&YamlNode) -> Result<Option<String>, YamlError>,
    skipped: &mut Vec<YamlError>,
) -> Result<Vec<String>, YamlError> {
    let Some(list) = file.field(key)? else { return Ok(Vec::new()) };
    if list.items().len() > MAX_ENTRIES {
        return Err(list.flaw(format!("must be a list of at most {MAX_ENTRIES} items")));
    }
    let mut found: Vec<String> = Vec::new();
    for item in list.items() {
        let entry = match item.content {
            YamlValue::Null => continue,
            YamlValue::Text(_) => item.text().map(|name| name.map(str::to_owned)),
            _ => read(item),
        };
        match entry.and_then(|entry| entry.ok_or_else(|| item.flaw("names nothing"))) {
            Ok(entry) if found.contains(&entry) => {}
            Ok(entry) => found.push(entry),
            Err(flaw) => skipped.push(flaw),
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_named_by_name_or_by_signature() {
        let text = "Project: wal\nlanguage: C++\nfunctions:\n- name: open_log\n- open_log\n\
                    - name: _ZN3wal4readEv\n  signature: char *wal::read(int)\n";
        let benchmark = Benchmark::parse(text, &mut Vec::new()).unwrap();
        assert_eq!((benchmark.project.as_str(), benchmark.language), ("wal", Language::Cpp));
        assert_eq!(benchmark.functions, ["open_log", "wal::read"]);
    }

    #[test]
    fn an_entry_that_names_nothing_is_skipped_alone() {
        let text = "project: p\nlanguage: c++\nfunctions:\n- {name: _Z1fv, signature: (}\n\
                    - {name: [f]}\n- signature: int & (anonymous namespace)::Log::last()\n";
        let mut skipped = Vec::new();
        assert_eq!(Benchmark::parse(text, &mut skipped).unwrap().functions, ["Log::last"]);
        assert_eq!(skipped.iter().map(|flaw| flaw.line).collect::<Vec<_>>(), [4, 5]);
    }

    #[test]
    fn each_flaw_is_named() {
        for (text, why) in [
            ("", "a YAML mapping"),
            ("a: [", "line"),
            ("language: go\nfunctions: [F]", "no `project`"),
            ("project: p\nlanguage: jvm\nfunctions: [F]", "line 2: language jvm is not supported"),
            ("project: p\nlanguage: go", "neither `functions` nor `test_files`"),
            (
                &format!("project: p\nlanguage: go\nfunctions: [{}]", "F,".repeat(201)),
                "at most 200",
            ),
        ] {
            let said = Benchmark::parse(text, &mut Vec::new()).unwrap_err().to_string();
            assert!(said.contains(why), "{text:?} gave {said:?}");
        }
    }
}

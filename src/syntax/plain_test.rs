//! Turns a witness into the test that a maintainer would have written, with no trace of Agora.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::control::{fold, prune};
use super::rewrite::{self, GAP};
use super::tree::{Parsed, is_comment};
use crate::domain::{Language, TRIGGER_VARIABLE, VIOLATION_MARKER};

/// `source` as it runs with the trigger on, the tidiest form first. Only a build can tell whether
/// a form is sound. Each keeps the marker, and no other mention of Agora.
pub fn without_trigger(language: Language, source: &str) -> Vec<String> {
    let source = without_comments_on_agora(language, source);
    let tidy = prune(language, &source, &fold(language, &source));
    let finish = |form: &str| prune(language, &source, &with_constant(language, form));
    let mut forms = vec![finish(&tidy), finish(&source)];
    forms.dedup();
    forms.retain(|form| !form.contains(&format!("\"{TRIGGER_VARIABLE}\"")));
    let rename = |form: &String| {
        let pieces: Vec<String> = form.split(VIOLATION_MARKER).map(without_agora).collect();
        pieces.join(VIOLATION_MARKER)
    };
    forms.iter().map(rename).collect()
}

pub fn without_marker(source: &str) -> String {
    source.replace(&format!("{VIOLATION_MARKER} "), "").replace(VIOLATION_MARKER, "")
}

/// Puts another word in its place, so that names stay valid and distinct.
pub fn without_agora(text: &str) -> String {
    static AGORA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?i)agora").expect("a valid pattern"));
    let word = |found: &Captures| match &found[0] {
        "AGORA" => "REGRESSION",
        other if other.starts_with('A') => "Regression",
        _ => "regression",
    };
    AGORA.replace_all(text, word).into_owned()
}

/// Comments on neighbouring lines are one text, and go together.
fn without_comments_on_agora(language: Language, source: &str) -> String {
    static ABOUT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)agora|trigger (?:is )?o(?:ff|n)\b|control run").expect("a valid pattern")
    });
    let parsed = Parsed::new(language, source);
    let mut comments: Vec<std::ops::Range<usize>> = Vec::new();
    for node in parsed.nodes().filter(|node| is_comment(*node)) {
        let (start, end) =
            (node.start_byte(), node.start_byte() + parsed.text(node).trim_end().len());
        let adjoins =
            |between: &str| between.trim().is_empty() && between.matches('\n').count() < 2;
        match comments.last_mut() {
            Some(last) if start < last.end => {}
            Some(last) if adjoins(&source[last.end..start]) => last.end = end,
            _ => comments.push(start..end),
        }
    }
    let mut rest = source.to_owned();
    for comment in comments.into_iter().rev().filter(|at| ABOUT.is_match(&source[at.clone()])) {
        rest.replace_range(comment, GAP);
    }
    rewrite::close_gaps(&rest)
}

/// Replaces each read of the trigger by its value. It works on text, to reach into macros.
fn with_constant(language: Language, source: &str) -> String {
    let literal = format!("\"{TRIGGER_VARIABLE}\"");
    let symbols = source.lines().filter_map(|line| {
        let declared = line.split_once(&literal)?.0.trim_end().trim_end_matches(['=', ':', ' ']);
        let mut words = declared.split(':').next()?.rsplit([' ', '\t', '*', '[', ']']);
        words.find(|word| !matches!(*word, "" | "string")).map(regex::escape)
    });
    let keys: Vec<String> = symbols.chain([literal.clone()]).collect();
    let read = format!(
        r#"(?:::)?\b(?:\w+(?:::|\.))*(Getenv|LookupEnv|getenv\(\)\s*\.get(?:OrDefault)?|getenv|var_os|var)\(\s*(?:{})\s*(?:,\s*(?:"[^"]*")?\s*)?\)"#,
        keys.join("|")
    );
    let Ok(read) = Regex::new(&read) else { return source.to_owned() };
    let constant = |found: &Captures| match (language, &found[1]) {
        (Language::Go, "LookupEnv") => r#"func() (string, bool) { return "on", true }()"#,
        (Language::Rust, "var_os") => r#"Some(std::ffi::OsString::from("on"))"#,
        (Language::Rust, _) => r#"Ok::<String, std::env::VarError>("on".to_owned())"#,
        (Language::Cpp, _) => r#"const_cast<char *>("on")"#,
        _ => r#""on""#,
    };
    read.replace_all(source, constant).into_owned()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    fn fixtures() -> &'static Path {
        Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"))
    }

    fn tidiest(file: &Path) -> (Language, String) {
        let language = Language::of_path(&file.to_string_lossy()).unwrap();
        let forms = without_trigger(language, &fs::read_to_string(file).unwrap());
        (language, without_marker(forms.first().unwrap_or_else(|| panic!("{file:?} has no form"))))
    }

    #[test]
    fn each_way_to_read_the_trigger_folds_to_the_expected_text() {
        let cases: Vec<_> = fs::read_dir(fixtures().join("export")).unwrap().flatten().collect();
        assert!(cases.len() >= 4);
        let mut wrong = String::new();
        for case in cases {
            let files = fs::read_dir(case.path()).unwrap().flatten().map(|file| file.path());
            let (before, after): (Vec<_>, Vec<_>) =
                files.partition(|file| file.file_stem().unwrap() == "before");
            let (got, wanted) = (tidiest(&before[0]).1, fs::read_to_string(&after[0]).unwrap());
            if got != wanted {
                wrong += &format!("{:?} gives:\n{got}", before[0]);
            }
        }
        assert!(wrong.is_empty(), "{wrong}");
    }

    #[test]
    fn every_honest_test_loses_each_trace_and_still_parses() {
        let files = walkdir::WalkDir::new(fixtures()).into_iter().flatten();
        let mut seen = 0;
        for file in files.filter(|file| !file.path().starts_with(fixtures().join("traps"))) {
            let name = file.file_name().to_string_lossy();
            if name.starts_with("honest_") || name.starts_with("witness") {
                let (language, plain) = tidiest(file.path());
                assert!(!plain.to_lowercase().contains("agora"), "{file:?}:\n{plain}");
                let parses = |code: &str| crate::syntax::first_error(language, code).is_none();
                assert_eq!(
                    parses(&plain),
                    parses(&fs::read_to_string(file.path()).unwrap()),
                    "{plain}"
                );
                seen += 1;
            }
        }
        assert!(seen > 30);
    }
}

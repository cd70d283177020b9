//! The names under which a file's tests can be run.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::tree::{Parsed, ancestors, is_comment, parts};
use crate::domain::Language;

/// Each test function, in the order of the text. GoogleTest's are `Suite.Name`.
pub fn test_names(language: Language, source: &str) -> Vec<String> {
    static GOOGLETEST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\b(?:TYPED_)?TEST(?:_[FP])?\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)")
            .expect("a valid pattern")
    });
    if language == Language::Cpp {
        return GOOGLETEST
            .captures_iter(source)
            .map(|it| format!("{}.{}", &it[1], &it[2]))
            .collect();
    }
    let parsed = Parsed::new(language, source);
    let is_test = |function: &Node| {
        let name = parsed.field_text(*function, "name");
        match (language, function.kind()) {
            (Language::Go, "function_declaration") => {
                let rest = ["Test", "Fuzz", "Example"].iter().find_map(|p| name.strip_prefix(p));
                rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
                    && !parsed.field_text(*function, "parameters").contains("testing.M")
            }
            (Language::Rust, "function_item") => {
                let mut above = std::iter::successors(function.prev_sibling(), Node::prev_sibling);
                above.find(|n| !is_comment(*n)).is_some_and(|n| n.kind() == "attribute_item")
            }
            (Language::Java, "method_declaration") => {
                let modifiers = parts(*function).into_iter().filter(|n| n.kind() == "modifiers");
                name.starts_with("test") || modifiers.flat_map(parts).next().is_some()
            }
            _ => false,
        }
    };
    parsed.nodes().filter(is_test).map(|node| parsed.field_text(node, "name").to_owned()).collect()
}

/// Whether a Rust macro outside any function is given `name`, and so may define a test by it.
pub fn macro_may_define(source: &str, name: &str) -> bool {
    let parsed = Parsed::new(Language::Rust, source);
    let mut words = parsed.nodes().filter(|n| n.kind() == "identifier" && parsed.text(*n) == name);
    words.any(|word| {
        word.parent().is_some_and(|parent| parent.kind() == "token_tree")
            && ancestors(word).all(|around| around.kind() != "function_item")
    })
}

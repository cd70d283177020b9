//! Finds the test code inside a file whose path does not give it away.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::tree::{Parsed, descendants, field, is_comment, line, parts, unquoted};
use crate::domain::Language;

#[derive(Debug, Default)]
pub struct TestCode {
    lines: Vec<RangeInclusive<usize>>,
    /// The Rust modules that only a test build has, by name or by the value of `#[path]`.
    pub modules: Vec<String>,
}

impl TestCode {
    pub fn of(language: Language, source: &str) -> Self {
        static HINT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"\[.*test|"testing"|import .*(junit|testng)|#.*(TEST|gtest|gmock)"#)
                .expect("a valid pattern")
        });
        if !HINT.is_match(source) {
            return Self::default();
        }
        let parsed = Parsed::new(language, source);
        let lines = match language {
            Language::Rust => return rust(&parsed),
            Language::Go => go(&parsed),
            Language::Java | Language::Cpp => with_framework(&parsed),
            Language::Python | Language::JavaScript => Vec::new(),
        };
        Self { lines, modules: Vec::new() }
    }

    pub fn holds(&self, line: usize) -> bool {
        self.lines.iter().any(|lines| lines.contains(&line))
    }
}

fn lines(node: Node) -> RangeInclusive<usize> {
    line(node)..=node.end_position().row + 1
}

/// The items under `#[cfg(test)]` or `#[test]`.
fn rust(parsed: &Parsed) -> TestCode {
    let mut found = TestCode::default();
    let is_attached = |node: &Node| node.kind() == "attribute_item" || is_comment(*node);
    let module_name = |item: Node| {
        (item.kind() == "mod_item").then(|| {
            let above = std::iter::successors(item.prev_sibling(), Node::prev_sibling);
            let mut above = above.take_while(is_attached).map(|node| parsed.text(node));
            let path = above.find(|text| text.starts_with("#[path")).map(unquoted);
            path.unwrap_or(parsed.field_text(item, "name")).to_owned()
        })
    };
    for mark in parsed.nodes().filter(|node| node.kind().ends_with("attribute_item")) {
        let text: String = parsed.text(mark).split_whitespace().collect();
        let text = text.trim_start_matches(['#', '!', '[']).trim_end_matches(']');
        let path = text.split('(').next().unwrap_or_default();
        let is_test = matches!(path.rsplit("::").next(), Some("test" | "rstest"));
        if !(is_test || (path == "cfg" && needs_test(text))) {
            continue;
        }
        let item = match mark.kind() {
            "inner_attribute_item" => mark.parent(),
            _ => std::iter::successors(Some(mark), Node::next_sibling).find(|n| !is_attached(n)),
        };
        let Some(item) = item else { continue };
        found.lines.push(lines(item));
        let modules = match item.kind() {
            "source_file" => parts(item),
            _ => vec![item],
        };
        found.modules.extend(modules.into_iter().filter_map(module_name));
    }
    // A module may be declared twice, so as to be public only for tests.
    let others = parts(parsed.root()).into_iter().filter(|item| !found.holds(line(*item)));
    let in_every_build: Vec<String> = others.filter_map(module_name).collect();
    found.modules.retain(|module| !in_every_build.contains(module));
    found
}

/// Whether a `cfg` condition, written without spaces, holds only in a build for tests.
fn needs_test(condition: &str) -> bool {
    static FEATURE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^feature=.*["_-](test|mock)"#).expect("a valid pattern"));
    let Some((operator, list)) = condition.strip_suffix(')').and_then(|c| c.split_once('(')) else {
        return condition == "test" || FEATURE.is_match(condition);
    };
    let mut depth = 0;
    let at_top = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    let mut operands = list.split(at_top).filter(|operand| !operand.is_empty());
    match operator {
        // The length bounds the recursion.
        _ if condition.len() > 1000 => false,
        "cfg" | "all" => operands.any(needs_test),
        "any" => operands.all(needs_test),
        _ => false,
    }
}

/// The functions that take a `*testing.T` or its like, and the methods of types that hold one.
fn go(parsed: &Parsed) -> Vec<RangeInclusive<usize>> {
    let has_test = |node: Node| {
        descendants(node)
            .any(|it| it.kind() == "qualified_type" && parsed.text(it).starts_with("testing."))
    };
    let types = parsed.nodes().filter(|node| node.kind() == "type_spec" && has_test(*node));
    let holders: Vec<&str> = types.map(|spec| parsed.field_text(spec, "name")).collect();
    let is_holder =
        |node: Node| node.kind() == "type_identifier" && holders.contains(&parsed.text(node));
    let serves_tests = |function: &Node| {
        field(*function, &["parameters"]).is_some_and(has_test)
            || field(*function, &["receiver"]).is_some_and(|it| descendants(it).any(is_holder))
    };
    parts(parsed.root()).into_iter().filter(serves_tests).map(lines).collect()
}

/// A whole file that brings in a test framework, and what stands under `#ifdef UNIT_TEST`.
fn with_framework(parsed: &Parsed) -> Vec<RangeInclusive<usize>> {
    static FRAMEWORK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^import (static )?(org\.junit|junit|org\.testng)\.|^#.*\b(gtest|gmock)\.h\b")
            .expect("a valid pattern")
    });
    static FOR_TESTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^#\s*if(def|\s+defined)?[\s(]+(\w+_)?(UNIT)?TEST(S|ING)?(_\w+)?\)?\s*$")
            .expect("a valid pattern")
    });
    let head = |node: Node| parsed.text(node).lines().next().unwrap_or_default();
    if parts(parsed.root()).into_iter().any(|node| FRAMEWORK.is_match(head(node))) {
        return vec![lines(parsed.root())];
    }
    let conditions = parsed.nodes().filter(|node| node.kind().starts_with("preproc_if"));
    let up_to_else = |node: Node| match field(node, &["alternative"]) {
        Some(alternative) => line(node)..=line(alternative),
        None => lines(node),
    };
    conditions.filter(|node| FOR_TESTS.is_match(head(*node))).map(up_to_else).collect()
}

//! What an edit must not spoil or hide in: a file's syntax, its comments and its own tests.

use tree_sitter::Node;

use super::first_error;
use super::tree::{Parsed, is_comment, line, parts};
use crate::domain::Language;

/// The line and the kind of a syntax error that `after` has and `before` had not. A grammar
/// stumbles over some sound code, such as C macros, so errors are counted rather than forbidden.
pub fn new_error(language: Language, before: &str, after: &str) -> Option<(usize, String)> {
    let faults = |source: &str| -> (usize, Vec<usize>) {
        let parsed = Parsed::new(language, source);
        let errors = parsed.nodes().filter(|node| node.is_error() || node.is_missing()).count();
        let blocks = parsed.nodes().filter(|_| language == Language::Python);
        (errors + usize::from(parsed.root().has_error()), blocks.filter_map(misaligned).collect())
    };
    let ((old_errors, old_lines), (new_errors, new_lines)) = (faults(before), faults(after));
    if new_errors > old_errors {
        return first_error(language, after);
    }
    new_lines.get(old_lines.len()).map(|line| (*line, "wrong indentation".to_owned()))
}

/// Python's grammar here lets an empty or a ragged block pass, which Python does not.
fn misaligned(block: Node) -> Option<usize> {
    matches!(block.kind(), "block" | "module").then_some(())?;
    let mut statements = parts(block);
    statements.retain(|statement| statement.kind() != "line_continuation");
    let column = match (block.kind(), statements.first()) {
        ("module", _) => 0,
        (_, Some(first)) => first.start_position().column,
        (_, None) => return Some(line(block)),
    };
    let mut previous_row = None;
    statements.into_iter().find_map(|statement| {
        let start = statement.start_position();
        let opens_line = previous_row.replace(statement.end_position().row) != Some(start.row);
        (opens_line && start.column != column).then(|| line(statement))
    })
}

/// `source` with a space for each comment. Go's directives stay, since they are code.
pub fn without_comments(language: Language, source: &str) -> String {
    let parsed = Parsed::new(language, source);
    let (mut code, mut from) = (String::new(), 0);
    for comment in parsed.nodes().filter(|node| is_comment(*node)) {
        if comment.start_byte() >= from && !parsed.text(comment).starts_with("//go:") {
            code.push_str(&source[from..comment.start_byte()]);
            code.push(' ');
            from = comment.end_byte();
        }
    }
    code + &source[from..]
}

/// The text of the tests that live inside a source file: Rust's test items, and doc tests.
pub fn inline_tests(language: Language, source: &str) -> Vec<String> {
    match language {
        Language::Rust => [test_items(source), fenced_examples(source)].concat(),
        Language::Python => {
            let mut inside = false;
            let examples = source.lines().map(str::trim).filter(|line| {
                let ends = line.is_empty() || line.starts_with("\"\"\"") || line.starts_with("'''");
                inside = line.starts_with(">>>") || (inside && !ends);
                inside
            });
            examples.map(str::to_owned).collect()
        }
        _ => Vec::new(),
    }
}

fn test_items(source: &str) -> Vec<String> {
    let parsed = Parsed::new(Language::Rust, source);
    let is_attached = |node: &Node| node.kind() == "attribute_item" || is_comment(*node);
    let marks_test = |node: &Node| {
        let text: String = parsed.text(*node).split_whitespace().collect();
        let mut words = text.split(|c: char| !c.is_alphanumeric() && !"_\"-".contains(c));
        !text.contains("not(test") && words.any(|word| matches!(word, "test" | "rstest"))
    };
    let attributes = parsed.nodes().filter(|node| node.kind().ends_with("attribute_item"));
    let item = |mark: Node| {
        if mark.kind() == "inner_attribute_item" && parsed.text(mark).contains("cfg(") {
            return parsed.text(mark.parent().unwrap_or(mark)).to_owned();
        } else if parsed.text(mark).contains("cfg_attr") {
            return parsed.text(mark).to_owned();
        }
        let above = std::iter::successors(Some(mark), Node::prev_sibling);
        let first = above.take_while(|node| node.kind() == "attribute_item").last().unwrap_or(mark);
        let mut below = std::iter::successors(Some(mark), Node::next_sibling);
        let last = below.find(|node| !is_attached(node)).unwrap_or(mark);
        source[first.start_byte()..last.end_byte()].to_owned()
    };
    attributes.filter(marks_test).map(item).collect()
}

fn fenced_examples(source: &str) -> Vec<String> {
    let docs = source.lines().map(str::trim_start).filter_map(|line| {
        Some(line.strip_prefix("///").or_else(|| line.strip_prefix("//!"))?.trim())
    });
    let mut inside = false;
    let fenced = docs.filter(|line| {
        inside ^= line.starts_with("```");
        inside
    });
    fenced.map(str::to_owned).collect()
}

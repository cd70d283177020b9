//! Edits the `mod` lines of Rust source.

use tree_sitter::Node;

use super::tree::{Parsed, is_comment, parts};
use crate::domain::Language;

/// `source` without its `mod name;` and that line's attributes, if it has one. No line moves.
pub fn without_module(source: &str, name: &str) -> Option<String> {
    let parsed = Parsed::new(Language::Rust, source);
    let module = parts(parsed.root()).into_iter().find(|node| {
        node.kind() == "mod_item"
            && parsed.field_text(*node, "name") == name
            && node.child_by_field_name("body").is_none()
    })?;
    let above = std::iter::successors(module.prev_sibling(), Node::prev_sibling);
    let attached = above.take_while(|node| node.kind() == "attribute_item" || is_comment(*node));
    let (start, end) = (attached.last().unwrap_or(module).start_byte(), module.end_byte());
    let line_ends = "\n".repeat(source[start..end].matches('\n').count());
    Some(format!("{}{line_ends}{}", &source[..start], &source[end..]))
}

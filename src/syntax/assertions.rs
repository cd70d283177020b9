//! Matches a violation's message with the assertion that worded it.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::tree::{Parsed, ancestors, descendants, is_string, unquoted};
use crate::domain::text::one_line;
use crate::domain::{Language, VIOLATION_MARKER};

/// The literals that hold the marker.
pub(super) fn marked<'t>(parsed: &'t Parsed) -> impl Iterator<Item = Node<'t>> {
    let marker = VIOLATION_MARKER.trim_end_matches(':');
    parsed.nodes().filter(move |node| is_string(*node) && parsed.text(*node).contains(marker))
}

/// Whether `said` opens with the literal's words, from the marker to its first hole or escape.
pub(super) fn could_say(literal: &str, said: &str) -> bool {
    let (_, words) = literal.split_once(VIOLATION_MARKER).unwrap_or_default();
    let fixed = words.split(['%', '{', '}', '\\', '"', '`', '\'']).next().unwrap_or_default();
    said.starts_with(one_line(fixed, 200).trim_end_matches('…'))
}

/// The fixed pieces of each message that a test words itself.
pub struct Assertions(Vec<Vec<String>>);

impl Assertions {
    pub fn of(language: Language, source: &str) -> Self {
        static HOLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"%[-+# .\d\[\]]*[a-zA-Z%]|\{[^}]*\}|\\(?s:.)").expect("a valid pattern")
        });
        let parsed = Parsed::new(language, source);
        let pieces = |site: Node| {
            let joined = ancestors(site).take_while(|node| node.kind() == "binary_expression");
            let literals = descendants(joined.last().unwrap_or(site)).filter(|node| {
                is_string(*node)
                    && node.start_byte() >= site.start_byte()
                    && (*node == site || node.parent().is_some_and(|p| p.kind().contains("binary")))
            });
            let texts: Vec<&str> = literals.map(|node| unquoted(parsed.text(node))).collect();
            let text = texts.join("{}");
            let (_, words) = text.split_once(VIOLATION_MARKER)?;
            let pieces: Vec<String> = HOLE.split(words).map(|piece| one_line(piece, 500)).collect();
            // A helper that only adds the marker words every property alike.
            pieces.concat().contains(char::is_alphabetic).then_some(pieces)
        };
        Self(marked(&parsed).filter_map(pieces).collect())
    }

    /// Whether one assertion said both, as it does for two rows of a table.
    pub fn say_both(&self, one: &str, other: &str) -> bool {
        let says = |pieces: &[String], said: &str| {
            let after_opening = said.strip_prefix(pieces[0].as_str());
            let next = |rest, piece: &String| Some(str::split_once(rest, piece.as_str())?.1);
            after_opening.and_then(|rest| pieces[1..].iter().try_fold(rest, next)).is_some()
        };
        self.0.iter().any(|pieces| says(pieces, one) && says(pieces, other))
    }
}

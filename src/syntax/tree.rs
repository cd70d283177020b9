//! Parses source text, and walks the tree without recursion, since input may nest to any depth.

use tree_sitter::{Node, Parser, Tree};

use crate::domain::Language;
use crate::domain::text::one_line;

pub struct Parsed<'a> {
    tree: Tree,
    pub source: &'a str,
}

impl<'a> Parsed<'a> {
    pub fn new(language: Language, source: &'a str) -> Self {
        let grammar = match language {
            Language::Go => tree_sitter_go::LANGUAGE,
            Language::Rust => tree_sitter_rust::LANGUAGE,
            Language::Java => tree_sitter_java::LANGUAGE,
            Language::Cpp => tree_sitter_cpp::LANGUAGE,
            Language::Python => tree_sitter_python::LANGUAGE,
            Language::JavaScript => tree_sitter_javascript::LANGUAGE,
        };
        let mut parser = Parser::new();
        parser.set_language(&grammar.into()).expect("a grammar that fits this tree-sitter");
        let tree = parser.parse(source, None).expect("a parse that nothing cancels");
        Self { tree, source }
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        descendants(self.root())
    }

    pub fn text(&self, node: Node) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    /// The text of a field, or nothing where the node lacks it.
    pub fn field_text(&self, node: Node, name: &str) -> &'a str {
        node.child_by_field_name(name).map_or("", |child| self.text(child))
    }
}

/// `top` and all below it, in the order of the text.
pub fn descendants(top: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = Some(top.walk());
    std::iter::from_fn(move || {
        let at = cursor.as_mut()?;
        let node = at.node();
        if !at.goto_first_child() {
            while !at.goto_next_sibling() {
                if !at.goto_parent() {
                    cursor = None;
                    break;
                }
            }
        }
        Some(node)
    })
}

/// The nodes around `node`, the innermost first.
pub fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.parent(), Node::parent)
}

/// The named children, without comments.
pub fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !is_comment(*child)).collect()
}

/// The first of these fields that the node has. Grammars name the same thing differently.
pub fn field<'t>(node: Node<'t>, names: &[&str]) -> Option<Node<'t>> {
    names.iter().find_map(|name| node.child_by_field_name(name))
}

pub fn line(node: Node) -> usize {
    node.start_position().row + 1
}

pub fn is_comment(node: Node) -> bool {
    node.kind().ends_with("comment")
}

pub fn is_string(node: Node) -> bool {
    let kind = node.kind();
    node.is_named()
        && (kind.ends_with("string_literal")
            || matches!(kind, "string" | "template_string" | "rune_literal" | "char_literal"))
}

/// What stands between a literal's quotes, with its escapes as written.
pub fn unquoted(literal: &str) -> &str {
    let Some(open) = literal.find(['"', '\'', '`']) else { return literal };
    let quote = &literal[open..=open];
    let inner = &literal[open + 1..];
    inner.rfind(quote).map_or(inner, |close| &inner[..close])
}

/// The line of the first syntax error, and what is wrong there.
pub fn first_error(language: Language, source: &str) -> Option<(usize, String)> {
    let parsed = Parsed::new(language, source);
    let mut node = Some(parsed.root()).filter(Node::has_error)?;
    while let Some(inner) = node.children(&mut node.walk()).find(Node::has_error) {
        node = inner;
    }
    let message = if node.is_missing() {
        format!("missing `{}`", node.kind())
    } else {
        format!("cannot parse `{}`", one_line(parsed.text(node).lines().next().unwrap_or(""), 60))
    };
    Some((line(node), message))
}

//! The calls in a source file.

use tree_sitter::Node;

use super::tree::{Parsed, field, parts};
use crate::domain::Language;

/// One call, in the same terms for every language.
pub struct Call<'t> {
    /// The last word of the callee: `Step` in `node.Step(m)`, `var` in `env::var(name)`.
    pub name: Node<'t>,
    pub receiver: Option<Node<'t>>,
    pub arguments: Vec<Node<'t>>,
}

impl<'t> Call<'t> {
    pub fn of(node: Node<'t>) -> Option<Self> {
        let mut name = match node.kind() {
            "call_expression" | "call" => field(node, &["function"])?,
            "method_invocation" => field(node, &["name"])?,
            "new_expression" | "object_creation_expression" => {
                field(node, &["constructor", "type"])?
            }
            _ => return None,
        };
        let mut receiver = field(node, &["object"]);
        while Self::is_path(name) {
            receiver = field(name, &["operand", "value", "argument", "object"]).or(receiver);
            name = field(name, &["field", "property", "attribute", "name", "function"])?;
        }
        let arguments = field(node, &["arguments"]).map(parts).unwrap_or_default();
        Some(Self { name, receiver, arguments })
    }

    fn is_path(callee: Node) -> bool {
        matches!(
            callee.kind(),
            "selector_expression"
                | "field_expression"
                | "member_expression"
                | "attribute"
                | "scoped_identifier"
                | "qualified_identifier"
                | "generic_function"
                | "template_function"
        )
    }
}

/// The callee of each call as written, without spaces or final type arguments: `node.Step`.
pub fn calls(language: Language, source: &str) -> Vec<String> {
    let parsed = Parsed::new(language, source);
    let mut callees: Vec<String> = Vec::new();
    for node in parsed.nodes() {
        if let Some(call) = Call::of(node) {
            let start = field(node, &["constructor", "type"]).unwrap_or(node).start_byte();
            // In a long chain each callee holds all the calls before it.
            let start =
                start.max(source.ceil_char_boundary(call.name.end_byte().saturating_sub(200)));
            let callee = source.get(start..call.name.end_byte()).unwrap_or_default();
            callees.push(callee.split_whitespace().collect());
        } else if node.kind() == "token_tree" && !is_attribute(node) {
            callees.extend(calls_among_tokens(&parsed, node));
        }
    }
    callees
}

/// C++ `source` with `before` and `after` around each pointer whose method it calls with `->`.
pub fn around_arrows(source: &str, before: &str, after: &str) -> String {
    let parsed = Parsed::new(Language::Cpp, source);
    let callees = parsed.nodes().filter_map(|call| field(call, &["function"]));
    let arrows = callees.filter(|it| parsed.field_text(*it, "operator") == "->" && !it.has_error());
    let mut insertions: Vec<(usize, &str)> = arrows
        .filter_map(|callee| field(callee, &["argument"]))
        .flat_map(|pointer| [(pointer.start_byte(), before), (pointer.end_byte(), after)])
        .collect();
    insertions.sort_unstable();
    let mut source = source.to_owned();
    for (at, text) in insertions.into_iter().rev() {
        source.insert_str(at, text);
    }
    source
}

fn is_attribute(tokens: Node) -> bool {
    let mut around = super::tree::ancestors(tokens).take(8);
    around.find(|node| node.kind() != "token_tree").is_some_and(|node| node.kind() == "attribute")
}

/// A Rust macro's arguments are bare tokens. There a call is a path followed by parentheses.
fn calls_among_tokens(parsed: &Parsed, tokens: Node) -> Vec<String> {
    let mut callees: Vec<String> = Vec::new();
    let mut path = String::new();
    let mut open_angles = 0;
    let mut defining = false;
    for token in tokens.children(&mut tokens.walk()) {
        let text = parsed.text(token);
        let joins = path.ends_with(['.', ':']);
        if open_angles > 0 || (text == "<" && path.ends_with("::")) {
            if token.kind() != "token_tree" {
                open_angles += text.matches('<').count();
                open_angles = open_angles.saturating_sub(text.matches('>').count());
            }
            path.truncate(path.trim_end_matches(':').len());
        } else if matches!(token.kind(), "identifier" | "self" | "crate" | "super" | "default") {
            path = if joins { path + text } else { text.to_owned() };
        } else if matches!(text, "." | "::") {
            path.push_str(text);
        } else {
            if text.starts_with('(') && !path.is_empty() && !joins && !defining {
                callees.push(path.clone());
            }
            defining = text == "fn";
            path.clear();
        }
    }
    callees
}

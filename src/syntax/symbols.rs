//! The functions, types and constants that a source file defines.

use strum::Display;
use tree_sitter::Node;

use super::tree::{Parsed, descendants, field, line, parts};
use crate::domain::Language;
use crate::domain::text::one_line;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    /// The type, trait or class that it belongs to.
    pub container: Option<String>,
    pub kind: SymbolKind,
    /// Counted from 1, and inclusive like `last_line`.
    pub first_line: usize,
    pub last_line: usize,
    /// The definition up to its body, on one line.
    pub signature: String,
    pub public: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum SymbolKind {
    /// Methods and constructors too.
    Function,
    Type,
    /// File-level variables too.
    Constant,
    Macro,
}

impl Symbol {
    /// `Type.method`, or the bare name.
    pub fn qualified_name(&self) -> String {
        match &self.container {
            Some(container) => format!("{container}.{}", self.name),
            None => self.name.clone(),
        }
    }
}

/// What a node's surroundings mean for a definition in it.
#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    container: Option<&'a str>,
    in_function: bool,
    /// The members of a trait or an interface need no `pub`.
    members_public: bool,
    /// After `private:` in a C++ class.
    hidden: bool,
}

/// Every definition, in the order of the text. Broken source gives what can still be read.
pub fn symbols(language: Language, source: &str) -> Vec<Symbol> {
    let parsed = Parsed::new(language, source);
    let mut symbols: Vec<Symbol> = Vec::new();
    let mut pending: Vec<(Node, Scope)> = vec![(parsed.root(), Scope::default())];
    while let Some((node, scope)) = pending.pop() {
        let definition = definition(node, scope);
        symbols.extend(
            definition.map(|(kind, name)| describe(&parsed, language, node, kind, name, scope)),
        );
        let mut inner = enter(&parsed, node, definition, scope);
        // Only Python and JavaScript commonly define things inside a function.
        if inner.in_function && matches!(language, Language::Go | Language::Cpp) {
            continue;
        }
        let first = pending.len();
        for child in parts(node) {
            if child.kind() == "access_specifier" {
                inner.hidden = parsed.text(child) != "public";
            }
            pending.push((child, inner));
        }
        pending[first..].reverse();
    }
    symbols
}

/// The innermost named function that holds this line.
pub fn enclosing_function(language: Language, source: &str, line: usize) -> Option<Symbol> {
    function_at(&symbols(language, source), line).cloned()
}

/// As `enclosing_function`, for a file whose `symbols` are already known.
pub fn function_at(symbols: &[Symbol], line: usize) -> Option<&Symbol> {
    symbols.iter().rfind(|symbol| {
        symbol.kind == SymbolKind::Function
            && (symbol.first_line..=symbol.last_line).contains(&line)
    })
}

/// The kind of thing that a node defines, and the node of its name.
fn definition<'t>(node: Node<'t>, scope: Scope) -> Option<(SymbolKind, Node<'t>)> {
    let holds_function = || {
        let value = field(node, &["value", "right"]).map(|value| value.kind());
        matches!(value, Some("arrow_function" | "function_expression" | "generator_function"))
    };
    let kind = match node.kind() {
        "function_declaration"
        | "generator_function_declaration"
        | "function_definition"
        | "function_item"
        | "function_signature_item"
        | "method_declaration"
        | "method_elem"
        | "method_definition"
        | "constructor_declaration" => SymbolKind::Function,
        "type_spec"
        | "type_alias"
        | "struct_item"
        | "enum_item"
        | "union_item"
        | "trait_item"
        | "type_item"
        | "class_declaration"
        | "class_definition"
        | "interface_declaration"
        | "enum_declaration"
        | "record_declaration"
        | "type_definition"
        | "alias_declaration" => SymbolKind::Type,
        "class_specifier" | "struct_specifier" | "union_specifier" | "enum_specifier" => {
            field(node, &["body"]).map(|_| SymbolKind::Type)?
        }
        "macro_definition" | "preproc_function_def" => SymbolKind::Macro,
        "variable_declarator" | "assignment_expression" | "pair" if holds_function() => {
            let target = field(node, &["name", "left", "key"])?;
            return Some((SymbolKind::Function, field(target, &["property"]).unwrap_or(target)));
        }
        "const_spec" | "var_spec" | "const_item" | "static_item" if !scope.in_function => {
            SymbolKind::Constant
        }
        "preproc_def" => field(node, &["value"]).map(|_| SymbolKind::Constant)?,
        _ => return None,
    };
    Some((kind, name_of(node)?))
}

/// C wraps a name in the pointers and parameters of its declarator.
pub(super) fn name_of(definition: Node<'_>) -> Option<Node<'_>> {
    let mut name = field(definition, &["name", "declarator"])?;
    while name.kind().ends_with("_declarator") {
        name = field(name, &["declarator"]).or_else(|| parts(name).pop())?;
    }
    Some(name)
}

fn enter<'a>(
    parsed: &Parsed<'a>,
    node: Node,
    definition: Option<(SymbolKind, Node)>,
    scope: Scope<'a>,
) -> Scope<'a> {
    match (node.kind(), definition) {
        ("impl_item", _) => Scope {
            container: field(node, &["type"]).map(|written| type_name(parsed, written)),
            members_public: field(node, &["trait"]).is_some(),
            ..Scope::default()
        },
        (kind, Some((SymbolKind::Type, name))) => Scope {
            container: Some(parsed.text(name)),
            members_public: matches!(kind, "trait_item" | "interface_declaration"),
            hidden: kind == "class_specifier",
            in_function: false,
        },
        (_, Some((SymbolKind::Function, _))) | ("func_literal", _) => {
            Scope { in_function: true, ..Scope::default() }
        }
        _ => scope,
    }
}

/// `Log` for `*Log[T]` or `&raft::Log<T>`.
fn type_name<'a>(parsed: &Parsed<'a>, written: Node) -> &'a str {
    parsed
        .text(descendants(written).find(|node| node.kind() == "type_identifier").unwrap_or(written))
}

fn describe(
    parsed: &Parsed,
    language: Language,
    node: Node,
    kind: SymbolKind,
    name: Node,
    scope: Scope,
) -> Symbol {
    let mut path = parsed.text(name).rsplit("::").map(str::trim);
    let name = path.next().unwrap_or_default();
    let qualifier = path.next().and_then(|owner| owner.split('<').next());
    let receiver = field(node, &["receiver"]).map(|receiver| type_name(parsed, receiver));

    let text = parsed.text(node);
    let body =
        field(node, &["body"]).or_else(|| field(field(node, &["value", "right"])?, &["body"]));
    let head = match body {
        Some(body) => text.get(..body.start_byte() - node.start_byte()).unwrap_or(text),
        None if kind == SymbolKind::Function => text,
        None => text.lines().next().unwrap_or(text),
    };
    let says = |keyword: &str| head.split_whitespace().any(|word| word == keyword);
    let public = match language {
        Language::Go => name.starts_with(char::is_uppercase),
        Language::Rust => head.starts_with("pub ") || scope.members_public,
        Language::Java => says("public") || (scope.members_public && !says("private")),
        Language::Cpp => !scope.hidden && (scope.container.is_some() || !says("static")),
        Language::Python | Language::JavaScript => !name.starts_with(['_', '#']),
    };
    let head = &head[..head.floor_char_boundary(2000)];
    Symbol {
        name: name.to_owned(),
        container: receiver.or(qualifier).or(scope.container).map(str::to_owned),
        kind,
        first_line: line(node),
        last_line: line(node) + text.trim_end().matches('\n').count(),
        signature: one_line(head.trim_end().trim_end_matches(['{', ':', ';']), 400),
        public: public && !scope.in_function,
    }
}

//! What one line of a function does with that function's parameters.

use tree_sitter::Node;

use super::calls::Call;
use super::symbols::name_of;
use super::tree::{Parsed, descendants, field, line, parts};
use crate::domain::Language;

#[derive(Debug, Default)]
pub struct ParameterUse {
    /// The bare name of the function that it stands in.
    pub function: String,
    /// A Go method's receiver comes first.
    pub parameters: Vec<Parameter>,
    /// What it reads through with `->`, `*` or `[]`.
    pub dereferenced: Vec<String>,
    /// The name and the arguments of each call.
    pub calls: Vec<(String, Vec<String>)>,
}

#[derive(Debug)]
pub struct Parameter {
    /// Empty if the function assigns to it, since it may then hold another value than the caller's.
    pub name: String,
    pub written_type: String,
    /// Whether the line names it.
    pub used: bool,
    /// Whether the line calls it, or one of its methods.
    pub called: bool,
}

impl ParameterUse {
    pub fn of(language: Language, source: &str, number: usize) -> Option<Self> {
        let parsed = Parsed::new(language, source);
        let text = |node: Node| parsed.text(node).to_owned();
        let spans = |node: &Node| (line(*node)..=node.end_position().row + 1).contains(&number);
        let is_function = |node: &Node| {
            let kinds = ["function_de", "method_declaration", "constructor_de", "func_literal"];
            field(*node, &["body"]).is_some() && kinds.iter().any(|k| node.kind().starts_with(k))
        };
        let function = parsed.nodes().filter(spans).filter(is_function).last()?;
        let here: Vec<Node> = descendants(function).filter(spans).collect();
        let calls: Vec<Call> = here.iter().filter_map(|node| Call::of(*node)).collect();
        let assigned: Vec<&str> = descendants(function)
            .filter(|node| node.kind().starts_with("assignment_"))
            .flat_map(|node| parsed.field_text(node, "left").split(", "))
            .collect();
        let parameter = |(name, declaration): (Option<Node>, Node)| {
            let name = name.map(|name| parsed.text(name)).filter(|name| !assigned.contains(name));
            let is_it = |node: Node| Some(parsed.text(node)) == name;
            Parameter {
                name: name.unwrap_or_default().to_owned(),
                written_type: parsed.field_text(declaration, "type").to_owned(),
                used: here.iter().any(|node| node.kind() == "identifier" && is_it(*node)),
                called: calls.iter().any(|call| is_it(call.receiver.unwrap_or(call.name))),
            }
        };
        let pointer = |node: &Node| {
            let through = matches!(parsed.field_text(*node, "operator"), "->" | "*");
            let read = field(*node, &["argument"]).map(text);
            read.filter(|_| through || node.kind() == "subscript_expression")
        };
        let described =
            |call: &Call| (text(call.name), call.arguments.iter().copied().map(text).collect());
        let name = name_of(function).map_or("", |name| parsed.text(name));
        Some(Self {
            function: name.rsplit("::").next().unwrap_or_default().to_owned(),
            parameters: declared(function).into_iter().map(parameter).collect(),
            dereferenced: here.iter().filter_map(pointer).collect(),
            calls: calls.iter().map(described).collect(),
        })
    }

    /// The position of the parameter with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.parameters.iter().position(|parameter| parameter.name == name)
    }

    /// The arguments of its call to `function`.
    pub fn arguments(&self, function: &str) -> Option<&[String]> {
        self.calls.iter().find(|(name, _)| name == function).map(|(_, given)| given.as_slice())
    }
}

/// Each parameter's name and declaration. Go lets one declaration name several, or none.
fn declared(function: Node<'_>) -> Vec<(Option<Node<'_>>, Node<'_>)> {
    let mut heads = std::iter::successors(Some(function), |node| {
        field(*node, &["declarator"]).or_else(|| node.named_child(0))
    });
    let list = heads.find_map(|head| field(head, &["parameters"]));
    let declarations = field(function, &["receiver"]).into_iter().chain(list).flat_map(parts);
    let mut found = Vec::new();
    for declaration in declarations {
        let mut cursor = declaration.walk();
        let more = declaration.children_by_field_name("name", &mut cursor).skip(1);
        found.push((name_of(declaration), declaration));
        found.extend(more.map(|name| (Some(name), declaration)));
    }
    found
}

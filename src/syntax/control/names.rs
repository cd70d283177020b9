//! Where each name in a test is defined, written and used.

use std::collections::HashMap;

use tree_sitter::Node;

use crate::syntax::symbols::name_of;
use crate::syntax::tree::{Parsed, ancestors, field, is_string, parts};

#[derive(Default)]
pub struct Names<'t> {
    functions: HashMap<&'t str, Vec<Node<'t>>>,
    writes: HashMap<&'t str, Vec<Write<'t>>>,
    uses: HashMap<&'t str, Vec<Node<'t>>>,
}

#[derive(Clone, Copy)]
pub struct Write<'t> {
    pub name: Node<'t>,
    pub declares: bool,
    pub source: Assigned<'t>,
    /// The function or closure that it stands in.
    pub owner: Option<Node<'t>>,
}

#[derive(Clone, Copy)]
pub enum Assigned<'t> {
    Expression(Node<'t>),
    /// The argument at this position.
    Parameter(usize),
    /// A declaration that gives no value.
    Unset,
    /// A loop, an update, a pointer or a part of a tuple.
    Opaque,
}

pub fn is_function(node: Node) -> bool {
    matches!(
        node.kind(),
        "function_declaration"
            | "method_declaration"
            | "function_item"
            | "function_definition"
            | "method_definition"
            | "constructor_declaration"
            | "macro_definition"
    )
}

pub fn is_closure(node: Node) -> bool {
    matches!(
        node.kind(),
        "func_literal"
            | "closure_expression"
            | "lambda_expression"
            | "arrow_function"
            | "function_expression"
            | "async_block"
    )
}

pub fn is_callable(node: &Node) -> bool {
    is_function(*node) || is_closure(*node)
}

impl<'t> Names<'t> {
    pub fn index(parsed: &'t Parsed<'t>) -> Self {
        let mut names = Self::default();
        let mut defined: Option<Node> = None;
        for node in parsed.nodes() {
            let text = parsed.text(node);
            if is_function(node) {
                defined = name_of(node);
                let name = defined.map_or("", |name| parsed.text(name));
                names.functions.entry(name).or_default().push(node);
            } else if is_string(node) {
                // Rust's format strings name variables.
                for captured in
                    text.split('{').skip(1).filter_map(|rest| rest.split(['}', ':']).next())
                {
                    names.uses.entry(captured).or_default().push(node);
                }
            } else if node.kind().ends_with("identifier") && Some(node) != defined {
                match write_to(parsed, node) {
                    Some(write) => names.writes.entry(text).or_default().push(write),
                    None => names.uses.entry(text).or_default().push(node),
                }
            }
        }
        names
    }

    /// The function with this name, if there is just one.
    pub fn function(&self, name: &str) -> Option<Node<'t>> {
        self.functions.get(name).filter(|all| all.len() == 1).map(|all| all[0])
    }

    pub fn uses(&self, name: &str) -> &[Node<'t>] {
        self.uses.get(name).map_or(&[], Vec::as_slice)
    }

    /// Every write to the variable that `name` means at `place`, in the order of the text.
    pub fn writes(&self, name: &str, place: Node<'t>) -> Vec<Write<'t>> {
        let all = self.writes.get(name).map_or(&[][..], Vec::as_slice);
        if all.len() > 64 {
            return Vec::new();
        }
        let scope = |node: Node<'t>| {
            let declares = |owner: &Node| all.iter().any(|w| w.declares && w.owner == Some(*owner));
            ancestors(node).find(declares)
        };
        let wanted = scope(place);
        all.iter().copied().filter(|write| scope(write.name) == wanted).collect()
    }
}

/// The write that this occurrence of a name is, if it is one.
fn write_to<'t>(parsed: &Parsed, name: Node<'t>) -> Option<Write<'t>> {
    if name.kind() != "identifier" && name.kind() != "field_identifier" {
        return None;
    }
    let wraps = |node: &Node| {
        let kind = node.kind();
        kind.ends_with("pattern")
            || matches!(
                kind,
                "expression_list" | "pattern_list" | "pointer_declarator" | "reference_declarator"
            )
    };
    let target = ancestors(name).take_while(wraps).last().unwrap_or(name);
    let holder = target.parent()?;
    let is = |names: &[&str]| {
        let mut cursor = holder.walk();
        names.iter().any(|n| holder.children_by_field_name(n, &mut cursor).any(|c| c == target))
    };
    let operator = parsed.field_text(holder, "operator");
    let (declares, source) = match holder.kind() {
        "short_var_declaration"
        | "var_spec"
        | "const_spec"
        | "let_declaration"
        | "let_condition"
        | "const_item"
        | "static_item"
        | "variable_declarator"
        | "init_declarator"
        | "declaration"
            if is(&["left", "name", "pattern", "declarator"]) =>
        {
            (true, assigned(holder, target, name))
        }
        "assignment_statement" | "assignment_expression" | "assignment" if is(&["left"]) => {
            let plain = matches!(operator, "" | "=");
            (false, if plain { assigned(holder, target, name) } else { Assigned::Opaque })
        }
        "match_arm"
            if is(&["pattern"])
                && name.parent().and_then(|p| field(p, &["condition"])) != Some(name) =>
        {
            (true, Assigned::Expression(field(holder.parent()?.parent()?, &["value"])?))
        }
        "parameter_declaration" | "parameter" | "formal_parameter"
            if is(&["name", "pattern", "declarator"]) =>
        {
            (true, position(parsed, holder.parent()?, name))
        }
        "closure_parameters" | "parameters" | "formal_parameters" | "inferred_parameters" => {
            (true, position(parsed, holder, name))
        }
        "range_clause"
        | "receive_statement"
        | "for_expression"
        | "enhanced_for_statement"
        | "for_range_loop"
        | "for_statement"
        | "for_in_statement"
        | "lambda_expression"
            if is(&["left", "pattern", "name", "declarator", "parameters"]) =>
        {
            (true, Assigned::Opaque)
        }
        "compound_assignment_expr" | "augmented_assignment" | "augmented_assignment_expression"
            if is(&["left"]) =>
        {
            (false, Assigned::Opaque)
        }
        "inc_statement" | "dec_statement" | "update_expression" => (false, Assigned::Opaque),
        "unary_expression" | "pointer_expression" if operator == "&" => (false, Assigned::Opaque),
        "reference_expression" if parsed.text(holder).starts_with("&mut ") => {
            (false, Assigned::Opaque)
        }
        _ => return None,
    };
    Some(Write { name, declares, source, owner: ancestors(name).find(is_callable) })
}

/// The expression that a declaration or an assignment gives to `name`.
fn assigned<'t>(statement: Node<'t>, target: Node<'t>, name: Node<'t>) -> Assigned<'t> {
    let Some(value) = field(statement, &["right", "value"]) else { return Assigned::Unset };
    if value.kind() == "expression_list" {
        let targets = parts(if target == name { statement } else { target });
        let index = targets.iter().position(|part| *part == name);
        return index
            .and_then(|i| parts(value).get(i).copied())
            .map_or(Assigned::Opaque, Assigned::Expression);
    }
    Assigned::Expression(value)
}

fn position<'t>(parsed: &Parsed, list: Node<'t>, name: Node<'t>) -> Assigned<'t> {
    // Go lets one declaration name several parameters.
    let each = |parameter: Node<'t>| {
        let names: Vec<Node> =
            parameter.children_by_field_name("name", &mut parameter.walk()).collect();
        if names.is_empty() { vec![parameter] } else { names }
    };
    let is_receiver = |node: &Node| node.kind() == "self_parameter" || parsed.text(*node) == "self";
    let mut parameters = parts(list).into_iter().filter(|node| !is_receiver(node)).flat_map(each);
    let index =
        parameters.position(|parameter| parameter.byte_range().contains(&name.start_byte()));
    let is_input = list.parent().and_then(|owner| field(owner, &["parameters"])) == Some(list);
    index.filter(|_| is_input).map_or(Assigned::Opaque, Assigned::Parameter)
}

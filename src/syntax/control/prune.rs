//! Drops the variables, functions and imports that a rewrite of a test has left unused.

use std::collections::HashSet;
use std::ops::Range;

use tree_sitter::Node;

use super::names::{Assigned, Names, Write, is_callable, is_function};
use super::reach::is_sequence;
use super::value::Value;
use super::{Evaluation, is_too_deep};
use crate::domain::Language;
use crate::syntax::rewrite::{self, GAP};
use crate::syntax::symbols::name_of;
use crate::syntax::tree::{Parsed, ancestors, descendants, field, is_comment, parts, unquoted};

/// Each round drops one definition, which may free others.
const MAX_ROUNDS: usize = 200;

type Edit = (Range<usize>, String);

/// `rewritten` without what only `original` used. What never had a use stays: it is there for
/// its effect, or for the test runner.
pub fn prune(language: Language, original: &str, rewritten: &str) -> String {
    let before = Parsed::new(language, original);
    let mut source = rewritten.to_owned();
    if is_too_deep(&before) {
        return source;
    }
    let names = Names::index(&before);
    let is_used = |name: &&str| names.uses(name).iter().any(|place| !is_in_import(*place));
    let leaves = before.nodes().filter(|node| node.child_count() == 0);
    let once_used: HashSet<&str> = leaves.map(|node| before.text(node)).filter(is_used).collect();
    for _ in 0..MAX_ROUNDS {
        let mut edits = next_edits(language, &source, &once_used);
        if edits.is_empty() {
            break;
        }
        edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        edits.into_iter().for_each(|(range, text)| source.replace_range(range, &text));
        source = rewrite::close_gaps(&source);
    }
    source
}

fn next_edits(language: Language, source: &str, once_used: &HashSet<&str>) -> Vec<Edit> {
    let parsed = Parsed::new(language, source);
    let names = Names::index(&parsed);
    let run = Evaluation::new(&parsed, &names, Some(Value::Text("on")));
    let edits = |node| {
        let unused = if node_is_variable(&run, node) && once_used.contains(parsed.text(node)) {
            run.unused_variable(node)
        } else {
            let is_unused = |name: &&str| {
                once_used.contains(name) && names.uses(name).iter().all(|at| is_in_import(*at))
            };
            offered_name(&parsed, node).filter(is_unused).map(|_| vec![node])
        };
        let removals = unused.map(|nodes| nodes.into_iter().map(|n| removal(n)).collect());
        removals.or_else(|| run.overwritten(node))
    };
    parsed.nodes().find_map(edits).unwrap_or_default()
}

fn node_is_variable<'t>(run: &Evaluation<'t>, node: Node<'t>) -> bool {
    let declares = |write: &Write| write.declares && write.name == node;
    node.kind() == "identifier"
        && run.names.writes(run.parsed.text(node), node).iter().any(declares)
}

fn is_in_import(node: Node) -> bool {
    ancestors(node).any(|around| matches!(around.kind(), "use_declaration" | "import_declaration"))
}

/// The name that an import or a free function gives. A method may be called without its name.
fn offered_name<'t>(parsed: &Parsed<'t>, node: Node) -> Option<&'t str> {
    let last_word = || {
        let text = parsed.text(node).trim_end_matches(';');
        text.rsplit([':', '.', ' ']).next().filter(|word| !word.contains('}'))
    };
    let holder = node.parent()?.kind();
    match node.kind() {
        "import_spec" => field(node, &["name"]).map(|alias| parsed.text(alias)).or_else(|| {
            let is_version = |part: &&str| part.trim_start_matches('v').parse::<u32>().is_ok();
            unquoted(parsed.field_text(node, "path")).rsplit('/').find(|part| !is_version(part))
        }),
        "use_declaration" | "import_declaration" => last_word(),
        _ if holder == "use_list" && node.is_named() && node.kind() != "self" => last_word(),
        _ if is_function(node) => {
            let owner = ancestors(node).nth(1).map_or("", |owner| owner.kind());
            let modifiers = node.named_child(0).map_or("", |first| parsed.text(first));
            let is_free = match owner {
                "" => node.kind() != "method_declaration",
                "class_declaration" => {
                    modifiers.contains("private") || modifiers.contains("static")
                }
                _ => matches!(owner, "mod_item" | "namespace_definition"),
            };
            name_of(node).filter(|_| is_free).map(|name| parsed.text(name))
        }
        _ => None,
    }
}

/// Takes along the comments and attributes directly above `node`, and a comma after it.
fn removal(node: Node) -> Edit {
    let is_only_import = |parent: &Node| parent.kind() == "import_declaration";
    let node = node.parent().filter(is_only_import).unwrap_or(node);
    let mut first = node;
    while let Some(above) = first.prev_sibling().filter(|above| {
        let row = above.start_position().row;
        // A Rust doc comment ends at the start of the next line.
        let last_row = above.end_position().row - usize::from(above.end_position().column == 0);
        (is_comment(*above) || above.kind() == "attribute_item")
            && last_row + 1 >= first.start_position().row
            && above
                .prev_named_sibling()
                .is_none_or(|code| is_comment(code) || code.end_position().row < row)
    }) {
        first = above;
    }
    let last = node.next_sibling().filter(|next| next.kind() == ",").unwrap_or(node);
    (first.start_byte()..last.end_byte(), GAP.to_owned())
}

/// The statement or the member that makes `write`, if it writes nothing else.
fn statement_of<'t>(write: &Write<'t>) -> Option<Node<'t>> {
    let is_list = |node: Node| {
        is_sequence(node)
            || node.parent().is_none()
            || matches!(node.kind(), "class_body" | "declaration_list" | "var_spec_list")
    };
    let statement = ancestors(write.name).find(|node| node.parent().is_some_and(is_list))?;
    let is_plural = |node: Node| node.children(&mut node.walk()).any(|child| child.kind() == ",");
    let mut around = ancestors(write.name).take_while(|node| Some(*node) != statement.parent());
    let is_plain = around.all(|node| {
        !is_callable(&node)
            && !is_plural(node)
            && field(node, &["body", "consequence"]).is_none()
            && (node.kind() != "const_declaration" || parts(node).len() == 1)
    });
    is_plain.then_some(statement)
}

impl<'t> Evaluation<'t> {
    /// The statements that write the variable `name`, if nothing reads it and they do no more.
    fn unused_variable(&self, name: Node<'t>) -> Option<Vec<Node<'t>>> {
        let text = self.parsed.text(name);
        let reads = |at: &Node<'t>| self.names.writes(text, *at).iter().any(|w| w.name == name);
        if self.names.uses(text).iter().any(reads) {
            return None;
        }
        let idle = |write: &Write<'t>| match write.source {
            Assigned::Expression(value) if self.is_pure(value) => statement_of(write),
            Assigned::Unset => statement_of(write),
            _ => None,
        };
        self.names.writes(text, name).iter().map(idle).collect()
    }

    /// Turns `x := a; x = b`, which a folded `if` leaves, into `x := b`.
    fn overwritten(&self, name: Node<'t>) -> Option<Vec<Edit>> {
        let text =
            Some(name).filter(|name| name.kind() == "identifier").map(|n| self.parsed.text(n))?;
        let writes = self.names.writes(text, name);
        let [first, second, ..] = writes[..] else { return None };
        let (Assigned::Expression(old), Assigned::Expression(new)) = (first.source, second.source)
        else {
            return None;
        };
        let (declaration, assignment) = (statement_of(&first)?, statement_of(&second)?);
        // Values of one kind have one type, which the variable may have taken from the first.
        let merges = first.name == name
            && first.declares
            && !second.declares
            && declaration.next_named_sibling() == Some(assignment)
            && self.is_pure(old)
            && old.kind() == new.kind()
            && descendants(new).all(|part| self.parsed.text(part) != text);
        let mut edits =
            vec![(old.byte_range(), self.parsed.text(new).to_owned()), removal(assignment)];
        let mutable = name.prev_sibling().filter(|word| word.kind() == "mutable_specifier");
        if let Some(word) = mutable.filter(|_| writes.len() == 2 && new.kind().ends_with("literal"))
        {
            edits.push((word.start_byte()..name.start_byte(), String::new()));
        }
        merges.then_some(edits)
    }
}

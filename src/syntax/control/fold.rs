//! Rewrites a test as it runs with the trigger on: `if trigger { A } else { B }` becomes `A`.

use tree_sitter::Node;

use super::macros::assertions_as_calls;
use super::names::{Assigned, Names, Write, is_callable};
use super::reach::is_sequence;
use super::value::Value;
use super::{Evaluation, is_too_deep};
use crate::domain::Language;
use crate::syntax::calls::Call;
use crate::syntax::rewrite::{self, GAP};
use crate::syntax::tree::{Parsed, ancestors, descendants, field, is_string, parts};

struct Folder<'t> {
    /// The text to copy from. What is parsed has the same offsets, but spells macros as calls.
    source: &'t str,
    language: Language,
    on: Evaluation<'t>,
    unknown: Evaluation<'t>,
}

/// `source` without the choices that the trigger settles. What they used is left for `prune`.
pub fn fold(language: Language, source: &str) -> String {
    let readable =
        if language == Language::Rust { assertions_as_calls(source) } else { source.into() };
    let parsed = Parsed::new(language, &readable);
    if is_too_deep(&parsed) {
        return source.to_owned();
    }
    let names = Names::index(&parsed);
    let on = Evaluation::new(&parsed, &names, Some(Value::Text("on")));
    let folder = Folder { source, language, on, unknown: Evaluation::new(&parsed, &names, None) };
    rewrite::close_gaps(&(folder.copy(parsed.root()) + &source[parsed.root().end_byte()..]))
}

impl<'t> Folder<'t> {
    fn render(&self, node: Node<'t>) -> String {
        let folded = match node.kind() {
            "if_statement" | "if_expression" => self.choice(node),
            "ternary_expression" | "conditional_expression" => {
                self.taken(node).flatten().map(|branch| self.render(branch))
            }
            "match_expression" => self.arm(node),
            "binary_expression" => self.constant(node).or_else(|| self.operand(node)),
            "identifier" | "unary_expression" | "call_expression" | "method_invocation" => {
                self.constant(node)
            }
            _ => None,
        };
        folded.unwrap_or_else(|| self.copy(node))
    }

    /// The node's own text around its rendered children.
    fn copy(&self, node: Node<'t>) -> String {
        let (mut text, mut done, mut left) = (String::new(), node.start_byte(), false);
        for child in node.children(&mut node.walk()) {
            let rendered = if left && child.is_named() { GAP.into() } else { self.render(child) };
            if !rendered.is_empty() {
                text += &self.source[done..child.start_byte()];
            }
            done = child.end_byte();
            if rendered == GAP && !is_sequence(node) && text.trim_end().ends_with("else") {
                text = text.trim_end().trim_end_matches("else").trim_end().to_owned();
            } else {
                text += &rendered;
            }
            left |= is_sequence(node) && self.only_now_leaves(child);
        }
        text + &self.source[done..node.end_byte()]
    }

    fn only_now_leaves(&self, statement: Node<'t>) -> bool {
        let wrapped = statement.named_child(0).filter(|_| statement.kind().starts_with("expr"));
        self.taken(wrapped.unwrap_or(statement)).is_some()
            && self.on.leaves(statement) == Some(true)
    }

    /// The truth of a condition that the trigger settles, and whose evaluation has no effect.
    fn settled(&self, node: Node<'t>) -> Option<bool> {
        let is_triggers = self.unknown.truth(node).is_none();
        self.on.truth(node).filter(|_| is_triggers && self.on.is_pure(node))
    }

    fn constant(&self, node: Node<'t>) -> Option<String> {
        let Value::Bool(_) = self.on.value(node)? else { return None };
        let is_read = node.kind() != "identifier"
            || self.on.names.uses(self.on.parsed.text(node)).contains(&node);
        self.settled(node).filter(|_| is_read).map(|truth| truth.to_string())
    }

    /// `a` in `trigger && a`.
    fn operand(&self, node: Node<'t>) -> Option<String> {
        let neutral = match self.on.parsed.field_text(node, "operator") {
            "&&" => Some(true),
            "||" => Some(false),
            _ => return None,
        };
        let [left, right] = parts(node)[..] else { return None };
        let mut sides = [(left, right), (right, left)].into_iter();
        sides.find(|(side, _)| self.settled(*side) == neutral).map(|(_, other)| self.render(other))
    }

    /// The branch that the trigger takes, if it settles the choice; there may be no such branch.
    fn taken(&self, choice: Node<'t>) -> Option<Option<Node<'t>>> {
        field(choice, &["consequence"])?;
        self.settled(field(choice, &["condition"])?)?;
        if field(choice, &["initializer"]).is_some_and(|start| !self.on.is_pure(start)) {
            return None;
        }
        let inside = |part: Node<'t>| {
            if part.kind() == "else_clause" { parts(part).pop() } else { Some(part) }
        };
        Some(self.on.branch(choice)?.and_then(inside))
    }

    fn choice(&self, node: Node<'t>) -> Option<String> {
        let parent = node.parent()?;
        let is_else =
            parent.kind() == "else_clause" || field(parent, &["alternative"]) == Some(node);
        Some(match self.taken(node)? {
            Some(branch) => self.in_place_of(node, branch),
            None if is_else || statement_of(node).is_some() => GAP.to_owned(),
            None => "{}".to_owned(),
        })
    }

    fn arm(&self, node: Node<'t>) -> Option<String> {
        let subject = field(node, &["value"])?;
        let arms = parts(field(node, &["body"])?);
        let arm = arms.into_iter().find(|arm| self.on.arm_fits(*arm) != Some(false))?;
        self.on.arm_fits(arm)?;
        let is_triggers = self.on.value(subject).is_some() && self.unknown.value(subject).is_none();
        let value = field(arm, &["value"]).filter(|_| is_triggers && self.on.is_pure(subject))?;
        Some(self.in_place_of(node, value))
    }

    /// `branch`, without its braces where they are not needed.
    fn in_place_of(&self, choice: Node<'t>, branch: Node<'t>) -> String {
        let (text, statement) = (self.render(branch), statement_of(choice));
        let holder = choice.parent().map_or("", |parent| parent.kind());
        let is_value = matches!(holder, "let_declaration" | "arguments" | "field_initializer")
            && parts(branch).len() == 1;
        let unwraps = is_sequence(branch)
            && (statement.is_some() || is_value)
            && !self.needs_its_scope(branch);
        let inner = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
        let mut text = match inner.filter(|_| unwraps) {
            Some(inner) if inner.trim().is_empty() && !is_value => return GAP.to_owned(),
            Some(inner) if descendants(branch).any(is_long_string) => inner.trim().to_owned(),
            Some(inner) => {
                rewrite::dedent(inner, rewrite::indent_at(self.source, choice.start_byte()))
            }
            None => text,
        };
        let is_followed = statement.is_some_and(|statement| {
            statement.end_byte() == choice.end_byte() && statement.next_named_sibling().is_some()
        });
        if self.language == Language::Rust && is_followed && !text.ends_with([';', '}']) {
            text.push(';');
        }
        text
    }

    /// Whether a variable of `block` has a namesake outside, or may have a destructor.
    fn needs_its_scope(&self, block: Node<'t>) -> bool {
        let function = ancestors(block).find(is_callable).unwrap_or(block);
        let is_outside = |node: &Node| !block.byte_range().contains(&node.start_byte());
        descendants(block).filter(|node| node.kind() == "identifier").any(|name| {
            let text = self.on.parsed.text(name);
            self.on.names.writes(text, name).iter().any(|w| w.declares && w.name == name)
                && (matches!(self.language, Language::Rust | Language::Cpp)
                    || descendants(function)
                        .filter(is_outside)
                        .any(|other| self.on.parsed.text(other) == text))
        })
    }
}

fn is_long_string(node: Node) -> bool {
    is_string(node) && node.start_position().row != node.end_position().row
}

/// The statement that `node` is, if it stands in a list of statements.
fn statement_of(node: Node<'_>) -> Option<Node<'_>> {
    let statement = node.parent().filter(|p| p.kind() == "expression_statement").unwrap_or(node);
    statement.parent().is_some_and(is_sequence).then_some(statement)
}

impl<'t> Evaluation<'t> {
    /// Whether evaluating `node` does nothing but give a value.
    pub fn is_pure(&self, node: Node<'t>) -> bool {
        let pure = || {
            let operator = self.parsed.field_text(node, "operator");
            if let (Some(left), "&&" | "||") = (field(node, &["left"]), operator)
                && self.truth(left) == Some(operator == "||")
            {
                return Some(self.is_pure(left));
            }
            let words = ["assign", "update", "inc_", "dec_", "macro", "send", "await", "delete"];
            let acts = operator == "<-" || words.iter().any(|word| node.kind().contains(word));
            let is_known = Call::of(node).is_none_or(|call| {
                self.value(node).is_some() && self.body(&call).is_none_or(|body| self.is_pure(body))
            });
            Some(!acts && is_known && parts(node).into_iter().all(|part| self.is_pure(part)))
        };
        self.deeper(pure) == Some(true)
    }

    /// The body of the test's own function or closure that `call` runs.
    fn body(&self, call: &Call<'t>) -> Option<Node<'t>> {
        let name = self.parsed.text(call.name);
        let callable = match self.names.writes(name, call.name)[..] {
            [Write { source: Assigned::Expression(closure), .. }] => closure,
            _ => self.names.function(name)?,
        };
        field(callable, &["body"]).filter(|_| call.receiver.is_none())
    }
}

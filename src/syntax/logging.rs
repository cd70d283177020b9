//! Tells the message that failed a Go test from a line that it only logged. Go prints both alike.

use std::collections::HashSet;

use tree_sitter::Node;

use super::assertions::{could_say, marked};
use super::calls::Call;
use super::tree::{Parsed, ancestors, descendants, field, is_comment, line, parts};
use crate::domain::Language;

/// How many helpers may lie between a message and the call that fails the test.
const MAX_HELPERS: usize = 3;

/// What a call does with a message.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Fails,
    Logs,
    /// It gives the message back, as `fmt.Sprintf` does.
    Returns,
    Unknown,
}

/// Where a line of a test's output came from.
#[derive(Clone, Copy)]
pub enum Written<'a> {
    /// Through `testing`, at this line of this source.
    At(&'a str, usize),
    /// Through `testing`, in a file that is not the project's.
    Elsewhere,
    /// Straight to the output.
    Printed,
}

/// Whether the call that wrote `said` also failed the test. `helpers` are the project's files
/// that use `testing`.
pub fn is_failure(test: &str, helpers: &[&str], said: &str, written: Written) -> bool {
    let project = Project { sources: [&[test], helpers].concat() };
    let at_place = match written {
        Written::At(source, line) => project.effect_at(source, line),
        Written::Elsewhere => Effect::Unknown,
        Written::Printed => Effect::Logs,
    };
    if at_place == Effect::Fails {
        return true;
    }
    // A helper may write through a logger, and then fail the test with no message.
    let uses = project.uses_of_message(test, said);
    let all = |effect: Effect| !uses.is_empty() && uses.iter().all(|each| *each == effect);
    all(Effect::Fails) || (at_place == Effect::Unknown && !all(Effect::Logs))
}

struct Project<'a> {
    sources: Vec<&'a str>,
}

impl Project<'_> {
    fn effect_at(&self, source: &str, at: usize) -> Effect {
        let parsed = Parsed::new(Language::Go, source);
        let is_statement = |node: &Node| {
            field(*node, &["arguments"]).is_some_and(|arguments| line(arguments) == at)
                && node.parent().is_some_and(|parent| parent.kind() == "expression_statement")
        };
        let innermost = parsed.nodes().filter(is_statement).last();
        innermost.map_or(Effect::Unknown, |call| self.effect(&parsed, call, 0))
    }

    /// What becomes of each literal that could have said `said`, through the names that hold it.
    fn uses_of_message(&self, test: &str, said: &str) -> Vec<Effect> {
        let parsed = Parsed::new(Language::Go, test);
        let mut pending: Vec<Node> =
            marked(&parsed).filter(|site| could_say(parsed.text(*site), said)).collect();
        let (mut effects, mut followed) = (Vec::new(), HashSet::new());
        while let Some(node) = pending.pop() {
            let joins = |node: &Node| {
                matches!(node.kind(), "binary_expression" | "expression_list" | "argument_list")
            };
            let Some(user) = ancestors(node).find(|node| !joins(node)) else { continue };
            if user.kind() == "call_expression" {
                match self.effect(&parsed, user, 0) {
                    Effect::Returns => pending.push(user),
                    effect => effects.push(effect),
                }
            } else if let Some(name) = assigned_name(user) {
                let text = parsed.text(name);
                if followed.insert(text) {
                    let is_use = |other: &Node| {
                        other.kind() == "identifier"
                            && *other != name
                            && parsed.text(*other) == text
                    };
                    pending.extend(parsed.nodes().filter(is_use));
                }
            } else {
                effects.push(Effect::Unknown);
            }
        }
        effects
    }

    fn effect(&self, parsed: &Parsed, node: Node, depth: usize) -> Effect {
        let Some(call) = Call::of(node) else { return Effect::Unknown };
        let name = parsed.text(call.name);
        let receiver = call.receiver.map_or("", |receiver| parsed.text(receiver));
        let effect = match (receiver, name.trim_end_matches('f')) {
            ("", "panic") | ("assert" | "require", _) => Effect::Fails,
            ("", "print" | "println") => Effect::Logs,
            ("fmt", verb) if verb.starts_with(['P', 'F']) => Effect::Logs,
            ("fmt" | "errors" | "strings", _) => Effect::Returns,
            (_, "Error" | "Fatal" | "Fail" | "FailNow") if is_test(parsed, receiver) => {
                Effect::Fails
            }
            (_, "Log" | "Skip") if is_test(parsed, receiver) => Effect::Logs,
            _ if receiver.to_lowercase().contains("log") || receiver.starts_with("os.Std") => {
                Effect::Logs
            }
            _ if depth < MAX_HELPERS => self.helper(name, depth),
            _ => Effect::Unknown,
        };
        if effect == Effect::Logs && fails_next(parsed, node) { Effect::Fails } else { effect }
    }

    /// What the nearest function or closure with this name does.
    fn helper(&self, name: &str, depth: usize) -> Effect {
        let heads = [format!("func {name}("), format!(") {name}("), format!("{name} := func(")];
        let may_define = |source: &&&str| heads.iter().any(|head| source.contains(head));
        let Some(source) = self.sources.iter().find(may_define) else { return Effect::Unknown };
        let parsed = Parsed::new(Language::Go, source);
        let defines = |node: &Node| {
            let named = field(*node, &["body"]).and_then(|_| field(*node, &["name"]));
            named.or_else(|| assigned_name(*node)).is_some_and(|own| parsed.text(own) == name)
        };
        let calls = parsed.nodes().filter(defines).flat_map(descendants);
        let mut found = Effect::Unknown;
        for call in calls.filter(|node| node.kind() == "call_expression") {
            match self.effect(&parsed, call, depth + 1) {
                Effect::Fails => return Effect::Fails,
                Effect::Logs => found = Effect::Logs,
                Effect::Returns | Effect::Unknown => {}
            }
        }
        found
    }
}

fn assigned_name(statement: Node<'_>) -> Option<Node<'_>> {
    match statement.kind() {
        "short_var_declaration" | "assignment_statement" => {
            parts(field(statement, &["left"])?).first().copied()
        }
        "var_spec" | "const_spec" => field(statement, &["name"]),
        _ => None,
    }
}

/// Whether `receiver` is a `*testing.T` or its like: `t`, `c.tb`, `suite.T()`.
fn is_test(parsed: &Parsed, receiver: &str) -> bool {
    let name = receiver.rsplit('.').next().unwrap_or_default();
    let declared = |kind: &str| parsed.source.contains(&format!("{name} {kind}"));
    matches!(name, "t" | "tb" | "T()")
        || (!name.is_empty() && (declared("*testing.") || declared("testing.TB")))
}

/// Whether the plain calls after `call` include one that fails the test and says nothing.
fn fails_next(parsed: &Parsed, call: Node) -> bool {
    let after = std::iter::successors(call.parent(), Node::next_named_sibling).skip(1);
    let plain = after.filter(|node| !is_comment(*node));
    let plain = plain.take_while(|node| node.kind() == "expression_statement");
    plain.filter_map(|statement| Call::of(statement.named_child(0)?)).any(|next| {
        matches!(parsed.text(next.name), "Fail" | "FailNow") && next.arguments.is_empty()
    })
}

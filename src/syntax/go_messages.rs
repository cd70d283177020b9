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
pub enum MessageOrigin<'a> {
    /// Through `testing`, at this line of this source.
    At(&'a str, usize),
    /// Through `testing`, in a file that is not the project's.
    Elsewhere,
    /// Straight to the output.
    Printed,
}

/// Whether the call that wrote `said` also failed the test. `helpers` are the project's files
/// that use `testing`.
pub fn is_failure(test: &str, helpers: &[&str], said: &str, written: MessageOrigin) -> bool {
    let project = Project { sources: [&[test], helpers].concat() };
    let at_place = match written {
        MessageOrigin::At(source, line) => project.effect_at(source, line),
        MessageOrigin::Elsewhere => Effect::Unknown,
        MessageOrigin::Printed => Effect::Logs,
    };
    let uses = project.uses_of_message(test, said);
    let all = |effect: Effect| !uses.is_empty() && uses.iter().all(|each| *each == effect);
    // A helper may write through a logger, and then fail the test with no message.
    all(Effect::Fails) || (at_place != Effect::Logs && !all(Effect::Logs))
}

/// Whether the call at this line ends the test when it fails, as `t.Fatal` and `require` do.
pub fn is_fatal(source: &str, at: usize) -> bool {
    let parsed = Parsed::new(Language::Go, source);
    statement_at(&parsed, at).and_then(Call::of).is_some_and(|call| {
        let receiver = call.receiver.map_or("", |receiver| parsed.text(receiver));
        receiver == "require"
            || receiver.ends_with(".Require()")
            || (parsed.text(call.name).starts_with("Fatal") && is_test(&parsed, receiver))
    })
}

/// The innermost call that is a statement of its own, and whose arguments begin at this line.
fn statement_at<'t>(parsed: &'t Parsed, at: usize) -> Option<Node<'t>> {
    let is_statement = |node: &Node| {
        field(*node, &["arguments"]).is_some_and(|arguments| line(arguments) == at)
            && node.parent().is_some_and(|parent| parent.kind() == "expression_statement")
    };
    parsed.nodes().filter(is_statement).last()
}

struct Project<'a> {
    sources: Vec<&'a str>,
}

impl Project<'_> {
    fn effect_at(&self, source: &str, at: usize) -> Effect {
        let parsed = Parsed::new(Language::Go, source);
        statement_at(&parsed, at).map_or(Effect::Unknown, |call| self.effect(&parsed, call, 0))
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
            ("fmt", verb) if verb.starts_with('P') => Effect::Logs,
            ("fmt", verb) if verb.starts_with('F') => match call.arguments.first() {
                Some(to) if parsed.text(*to).starts_with("os.Std") => Effect::Logs,
                _ => Effect::Unknown,
            },
            ("fmt" | "errors" | "strings", _) => Effect::Returns,
            (_, "Error" | "Fatal" | "Fail" | "FailNow") if is_test(parsed, receiver) => {
                Effect::Fails
            }
            (_, "Log" | "Skip") if is_test(parsed, receiver) => Effect::Logs,
            _ => match self.helper(name, depth) {
                Effect::Unknown if is_logger(receiver, name) => Effect::Logs,
                effect => effect,
            },
        };
        if effect == Effect::Logs && fails_next(parsed, node) { Effect::Fails } else { effect }
    }

    /// What the nearest function or closure with this name does with the text that it is given.
    fn helper(&self, name: &str, depth: usize) -> Effect {
        let heads = [format!("func {name}("), format!(") {name}("), format!("{name} := func(")];
        let may_define = |source: &&&str| heads.iter().any(|head| source.contains(head));
        let source = self.sources.iter().filter(|_| depth < MAX_HELPERS).find(may_define);
        let Some(source) = source else { return Effect::Unknown };
        let parsed = Parsed::new(Language::Go, source);
        let defines = |node: &Node| {
            let named = field(*node, &["body"]).and_then(|_| field(*node, &["name"]));
            named.or_else(|| assigned_name(*node)).is_some_and(|own| parsed.text(own) == name)
        };
        let calls = parsed.nodes().filter(defines).flat_map(|it| calls_with_text(&parsed, it));
        let effects: Vec<Effect> =
            calls.map(|call| self.effect(&parsed, call, depth + 1)).collect();
        let mut by_weight = [Effect::Fails, Effect::Unknown, Effect::Logs].into_iter();
        by_weight.find(|effect| effects.contains(effect)).unwrap_or(Effect::Unknown)
    }
}

/// The calls in `helper` that are given one of its text parameters, or something made from one.
/// If it has none, it words its messages itself, and every call counts.
fn calls_with_text<'t>(parsed: &Parsed, helper: Node<'t>) -> Vec<Node<'t>> {
    let is_text = |node: &Node| {
        node.kind().ends_with("parameter_declaration")
            && matches!(parsed.field_text(*node, "type"), "string" | "any" | "interface{}")
    };
    let names = descendants(helper).filter(is_text).flat_map(parts);
    let mut texts: HashSet<&str> =
        names.filter(|it| it.kind() == "identifier").map(|it| parsed.text(it)).collect();
    let mut calls = Vec::new();
    for node in descendants(helper).skip(1) {
        let has_text = |part: &str| {
            let mut words = field(node, &[part]).into_iter().flat_map(descendants);
            words.any(|word| word.kind() == "identifier" && texts.contains(parsed.text(word)))
        };
        if node.kind() == "call_expression" && (texts.is_empty() || has_text("arguments")) {
            calls.push(node);
        } else if has_text("right") || has_text("value") {
            texts.extend(assigned_name(node).map(|name| parsed.text(name)));
        }
    }
    calls
}

fn is_logger(receiver: &str, method: &str) -> bool {
    let verbs = ["Print", "Trace", "Debug", "Info", "Warn", "Error", "Log", "Write"];
    (receiver.to_lowercase().contains("log") || receiver.starts_with("os.Std"))
        && verbs.iter().any(|verb| method.starts_with(verb))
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

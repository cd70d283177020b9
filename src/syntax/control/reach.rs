//! Which code can run, given the conditions that are settled.

use std::collections::HashSet;

use tree_sitter::Node;

use super::Evaluation;
use super::names::{Assigned, is_callable, is_closure, is_function};
use crate::syntax::calls::Call;
use crate::syntax::symbols::name_of;
use crate::syntax::tree::{ancestors, descendants, field, is_string, parts};

/// How a node's parent decides whether it runs.
#[derive(PartialEq)]
enum Guard {
    Open,
    Shut,
    Unknown,
}

impl Guard {
    fn open_if(condition: Option<bool>) -> Self {
        condition.map_or(Self::Unknown, |open| if open { Self::Open } else { Self::Shut })
    }
}

impl<'t> Evaluation<'t> {
    /// Whether some way leads to `site`, following the names that hold it back to their uses.
    pub fn can_reach(&self, site: Node<'t>) -> bool {
        let mut followed: HashSet<&str> = HashSet::new();
        let mut pending: Vec<Node> = vec![site];
        while let Some(node) = pending.pop() {
            if self.is_skipped(node) {
                continue;
            }
            let mut holders = std::iter::once(node)
                .filter(|n| is_string(*n))
                .chain(ancestors(node).filter(is_callable));
            let holder = holders.find(|n| is_function(*n) || self.private_name(*n).is_some());
            let Some(name) = holder.and_then(|holder| self.private_name(holder)) else {
                return true;
            };
            if followed.insert(name) {
                pending.extend(self.names.uses(name));
            }
        }
        false
    }

    /// The name of a function, a closure or a string that nothing outside this file can use.
    pub fn private_name(&self, node: Node<'t>) -> Option<&'t str> {
        if is_function(node) {
            let name = self.parsed.text(name_of(node)?);
            return (!self.is_entry_point(node, name)).then_some(name);
        }
        let statement = ancestors(node).find(|around| around.kind() != "expression_list")?;
        let name = self.parsed.text(field(statement, &["left", "name", "pattern", "declarator"])?);
        match self.names.writes(name, node)[..] {
            [write] if matches!(write.source, Assigned::Expression(value) if value == node) => {
                Some(name)
            }
            _ => None,
        }
    }

    /// Whether the test runner or the target may call the function.
    fn is_entry_point(&self, function: Node<'t>, name: &str) -> bool {
        let unused = self.names.uses(name).is_empty();
        let exported = name.starts_with(char::is_uppercase);
        match function.kind() {
            "function_declaration" => name.starts_with("Test") || name == "init",
            "macro_definition" => false,
            "function_item" => {
                let marked = function.prev_named_sibling().is_some_and(|before| {
                    before.kind() == "attribute_item" && self.parsed.text(before).contains("test")
                });
                let block = ancestors(function).nth(1);
                let in_trait = block
                    .is_some_and(|b| b.kind() == "trait_item" || field(b, &["trait"]).is_some());
                unused || marked || in_trait
            }
            _ => {
                let mut modifiers =
                    parts(function).into_iter().filter(|part| part.kind() == "modifiers");
                let offered = modifiers.any(|m| {
                    self.parsed.text(m).contains("public") || self.parsed.text(m).contains('@')
                });
                unused || exported || offered
            }
        }
    }

    /// Whether a settled condition or an earlier exit keeps the node from running in its function.
    pub fn is_skipped(&self, node: Node<'t>) -> bool {
        steps(node).take_while(|(child, _)| !is_function(*child)).any(|(child, parent)| {
            let mut earlier = parts(parent).into_iter().take_while(|part| *part != child);
            self.guard(child, parent) == Guard::Shut
                || (is_sequence(parent)
                    && earlier.any(|statement| self.leaves(statement) == Some(true)))
        })
    }

    /// Whether the node runs, if every condition around it in its function or closure is settled.
    pub fn settled(&self, node: Node<'t>) -> Option<bool> {
        let inside = steps(node).take_while(|(child, _)| !is_callable(child));
        let guards: Vec<Guard> = inside.map(|(child, parent)| self.guard(child, parent)).collect();
        (!guards.contains(&Guard::Unknown)).then(|| !guards.contains(&Guard::Shut))
    }

    /// The branch of an `if` that is taken, if that is settled; there may be no such branch.
    pub fn branch(&self, choice: Node<'t>) -> Option<Option<Node<'t>>> {
        let taken =
            if self.truth(field(choice, &["condition"])?)? { "consequence" } else { "alternative" };
        Some(field(choice, &[taken]))
    }

    fn guard(&self, child: Node<'t>, parent: Node<'t>) -> Guard {
        let is = |name: &str| parent.child_by_field_name(name) == Some(child);
        let condition = || self.truth(field(parent, &["condition"])?);
        match parent.kind() {
            _ if is("consequence") => Guard::open_if(condition()),
            "let_declaration" if is("alternative") => Guard::Unknown,
            _ if is("alternative") => Guard::open_if(condition().map(|truth| !truth)),
            "binary_expression" if is("right") => {
                let left = field(parent, &["left"]);
                match self.parsed.field_text(parent, "operator") {
                    "&&" => Guard::open_if(left.and_then(|left| self.truth(left))),
                    "||" => {
                        Guard::open_if(left.and_then(|left| self.truth(left)).map(|truth| !truth))
                    }
                    "<<" => self.message_guard(
                        descendants(parent).find(|n| n.kind() != "binary_expression"),
                    ),
                    _ => Guard::Open,
                }
            }
            "argument_list" | "arguments" if !is_closure(child) => {
                self.message_guard(parent.parent())
            }
            "argument_list" => match parent.parent().and_then(Call::of) {
                Some(call) if self.parsed.text(call.name) == "assumingThat" => {
                    Guard::open_if(self.truth(call.arguments[0]))
                }
                _ => Guard::Open,
            },
            "assert_statement" => Guard::open_if(self.truth(parts(parent)[0]).map(|truth| !truth)),
            "match_block" | "expression_switch_statement" if is_arm(child) => {
                self.arm_guard(child, parent)
            }
            "while_statement" | "while_expression" if is("body") && condition() == Some(false) => {
                Guard::Shut
            }
            kind if [
                "for_",
                "while_",
                "loop_",
                "do_",
                "switch",
                "select",
                "try_statement",
                "elif",
                "catch",
            ]
            .iter()
            .any(|word| kind.contains(word)) =>
            {
                Guard::Unknown
            }
            _ => Guard::Open,
        }
    }

    /// An assertion that is settled to hold never shows its message.
    fn message_guard(&self, assertion: Option<Node<'t>>) -> Guard {
        let holds = |call: Call<'t>| {
            let name = self.parsed.text(call.name).to_lowercase().replace('_', "");
            let name = ["debugassert", "assert", "expect"]
                .iter()
                .find_map(|p| name.strip_prefix(p))
                .unwrap_or(&name);
            // testify takes the test first, and JUnit 4 the message.
            let is_operand = |node: &Node| {
                self.parsed.text(*node) != "t" && !self.parsed.text(*node).contains("AGORA_V")
            };
            let operands: Vec<Node> = call.arguments.iter().copied().filter(is_operand).collect();
            let own = self.names.function(self.parsed.text(call.name)).is_some();
            match (name, &operands[..]) {
                _ if own => None,
                ("", [truth, ..]) if call.receiver.is_none() => self.truth(*truth),
                ("true" | "truef", [truth, ..]) => self.truth(*truth),
                ("false" | "falsef", [truth, ..]) => self.truth(*truth).map(|truth| !truth),
                ("eq" | "equal" | "equals", [left, right, ..]) => self.equal(*left, *right),
                _ => None,
            }
        };
        if assertion.and_then(Call::of).and_then(holds) == Some(true) {
            Guard::Shut
        } else {
            Guard::Open
        }
    }

    /// An arm runs if it fits and none before it does. Go tries `default` last, wherever it stands.
    fn arm_guard(&self, arm: Node<'t>, arms: Node<'t>) -> Guard {
        let mut arms: Vec<Node> = parts(arms).into_iter().filter(|part| is_arm(*part)).collect();
        if arms.iter().any(|arm| self.parsed.text(*arm).contains("fallthrough")) {
            return Guard::Unknown;
        }
        arms.sort_by_key(|arm| arm.kind() == "default_case");
        let earlier: Vec<Option<bool>> = arms
            .iter()
            .take_while(|other| **other != arm)
            .map(|other| self.arm_fits(*other))
            .collect();
        match self.arm_fits(arm) {
            _ if earlier.contains(&Some(true)) => Guard::Shut,
            Some(true) if earlier.contains(&None) => Guard::Unknown,
            fits => Guard::open_if(fits),
        }
    }

    pub fn arm_fits(&self, arm: Node<'t>) -> Option<bool> {
        let subject =
            ancestors(arm).find(|node| node.kind() != "match_block")?.child_by_field_name("value");
        match arm.kind() {
            "default_case" => Some(true),
            "expression_case" => {
                let [case] = parts(field(arm, &["value"])?)[..] else { return None };
                subject.map_or_else(|| self.truth(case), |subject| self.equal(subject, case))
            }
            _ => {
                let pattern = field(arm, &["pattern"])?;
                let fits = self.fits(pattern.child(0)?, subject?);
                let allowed = field(pattern, &["condition"]).map_or(Some(true), |c| self.truth(c));
                if fits == Some(false) || allowed == Some(false) {
                    Some(false)
                } else {
                    fits.and(allowed)
                }
            }
        }
    }

    /// Whether a Rust pattern matches the subject.
    pub fn fits(&self, pattern: Node<'t>, subject: Node<'t>) -> Option<bool> {
        let text = self.parsed.text(pattern);
        if text == "_" {
            return Some(true);
        }
        self.value(subject)?;
        match (pattern.kind(), text.split('(').next()?) {
            (_, "Err" | "None") => Some(false),
            (_, "Ok" | "Some") => self.fits(pattern.child(2)?, subject),
            ("identifier", _) => text.starts_with(char::is_lowercase).then_some(true),
            _ => self.equal(pattern, subject),
        }
    }

    /// `Some(true)` if the statements after this one cannot run.
    pub fn leaves(&self, statement: Node<'t>) -> Option<bool> {
        let any = |nodes: Vec<Node<'t>>| {
            Some(nodes.into_iter().any(|node| self.leaves(node) == Some(true)))
        };
        self.deeper(|| match statement.kind() {
            "return_statement"
            | "return_expression"
            | "continue_statement"
            | "continue_expression"
            | "break_statement"
            | "break_expression" => Some(true),
            "if_statement" | "if_expression" => self.leaves(self.branch(statement)??),
            "expression_statement" | "else_clause" => any(parts(statement)),
            "do_statement" => {
                let body = field(statement, &["body"])?;
                let stays =
                    |node: Node| matches!(node.kind(), "break_statement" | "continue_statement");
                self.leaves(body).filter(|_| !descendants(body).any(stays))
            }
            "let_declaration" => {
                field(statement, &["alternative"])?;
                let fits =
                    self.fits(field(statement, &["pattern"])?, field(statement, &["value"])?);
                fits.map(|fits| !fits)
            }
            // A `break` leaves a labelled block and no more.
            "block" if statement.named_child(0)?.kind() == "label" => None,
            _ if is_sequence(statement) => any(parts(statement)),
            _ => {
                let call = Call::of(statement)?;
                match self.parsed.text(call.name) {
                    "Skip" | "Skipf" | "SkipNow" => {
                        Some(call.receiver.is_some_and(|test| self.parsed.text(test) == "t"))
                    }
                    "assumeTrue" => self.truth(*call.arguments.first()?).map(|truth| !truth),
                    "assumeFalse" => self.truth(*call.arguments.first()?),
                    name => Some(name == "GTEST_SKIP"),
                }
            }
        })
    }
}

/// Each node from `node` outwards, with its parent.
fn steps(node: Node<'_>) -> impl Iterator<Item = (Node<'_>, Node<'_>)> {
    ancestors(node).scan(node, |child, parent| Some((std::mem::replace(child, parent), parent)))
}

pub fn is_sequence(node: Node) -> bool {
    matches!(node.kind(), "block" | "statement_list" | "compound_statement" | "statement_block")
}

fn is_arm(node: Node) -> bool {
    matches!(node.kind(), "match_arm" | "expression_case" | "default_case")
}

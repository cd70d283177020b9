//! The value of an expression, where literals and the trigger settle it.

use tree_sitter::Node;

use super::names::{Assigned, Write, is_callable, is_closure};
use super::{Evaluation, MAX_DEPTH};
use crate::domain::TRIGGER_VARIABLE;
use crate::syntax::calls::Call;
use crate::syntax::symbols::name_of;
use crate::syntax::tree::{ancestors, descendants, field, is_string, parts, unquoted};

/// `Ok(x)` and `Some(x)` are just `x`: in the control, the variable is always set.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'t> {
    Bool(bool),
    Number(i64),
    Text(&'t str),
    Null,
}

const READS_ENVIRONMENT: &[&str] =
    &["Getenv", "LookupEnv", "getenv", "var", "var_os", "get", "getOrDefault"];
/// Functions that give `off` back as it is.
const KEEPS_ARGUMENT: &[&str] =
    &["Ok", "Some", "from", "string", "string_view", "ToLower", "TrimSpace"];
const KEEPS_RECEIVER: &[&str] = &[
    "as_deref",
    "as_ref",
    "as_str",
    "clone",
    "expect",
    "into",
    "lower",
    "ok",
    "strip",
    "toLowerCase",
    "to_lowercase",
    "to_owned",
    "to_string",
    "trim",
    "unwrap",
    "unwrap_or",
    "unwrap_or_default",
    "unwrap_or_else",
];
/// Methods whose last argument is a closure that is applied to the receiver.
const MAPS_RECEIVER: &[&str] =
    &["map", "map_or", "map_or_else", "is_ok_and", "is_some_and", "is_none_or"];

impl<'t> Evaluation<'t> {
    pub fn truth(&self, node: Node<'t>) -> Option<bool> {
        match self.value(node)? {
            Value::Bool(truth) => Some(truth),
            Value::Number(number) => Some(number != 0),
            Value::Text(text) => (!text.is_empty()).then_some(true),
            Value::Null => Some(false),
        }
    }

    pub fn equal(&self, left: Node<'t>, right: Node<'t>) -> Option<bool> {
        match (self.value(left)?, self.value(right)?) {
            (Value::Bool(_), Value::Number(_)) | (Value::Number(_), Value::Bool(_)) => None,
            (Value::Text(left), Value::Text(right)) if left != right => {
                // Letter case may have been folded, and an escape may spell the same text.
                (!left.eq_ignore_ascii_case(right) && !left.contains('\\') && !right.contains('\\'))
                    .then_some(false)
            }
            (left, right) => Some(left == right),
        }
    }

    pub fn value(&self, node: Node<'t>) -> Option<Value<'t>> {
        if let Some(known) = self.values.borrow().get(&node.id()) {
            return *known;
        }
        self.values.borrow_mut().insert(node.id(), None);
        let value = self.deeper(|| self.evaluate(node));
        self.values.borrow_mut().insert(node.id(), value);
        value
    }

    pub fn deeper<T>(&self, work: impl FnOnce() -> Option<T>) -> Option<T> {
        let depth = self.depth.get();
        self.depth.set(depth + 1);
        let result = if depth < MAX_DEPTH { work() } else { None };
        self.depth.set(depth);
        result
    }

    fn evaluate(&self, node: Node<'t>) -> Option<Value<'t>> {
        let text = self.parsed.text(node);
        let last = || parts(node).pop();
        match node.kind() {
            "true" | "false" | "boolean_literal" => {
                Some(Value::Bool(text.eq_ignore_ascii_case("true")))
            }
            "int_literal" | "integer_literal" | "decimal_integer_literal" | "number_literal" => {
                text.parse().ok().map(Value::Number)
            }
            "null" | "null_literal" => Some(Value::Null),
            "identifier" => self.variable(node),
            "parenthesized_expression"
            | "condition_clause"
            | "reference_expression"
            | "else_clause"
            | "expression_statement"
            | "block"
            | "return_statement"
            | "return_expression" => self.value(last()?),
            "expression_list" if parts(node).len() == 1 => self.value(last()?),
            "unary_expression" | "not_operator" if text.starts_with(['!', 'n']) => {
                Some(Value::Bool(!self.truth(last()?)?))
            }
            "binary_expression" | "boolean_operator" | "comparison_operator" => {
                self.binary(node).map(Value::Bool)
            }
            "if_expression" | "ternary_expression" | "conditional_expression" => {
                self.value(self.branch(node)??)
            }
            "let_condition" => {
                self.fits(field(node, &["pattern"])?, field(node, &["value"])?).map(Value::Bool)
            }
            "match_expression" => {
                let arms = parts(field(node, &["body"])?);
                let arm = arms.into_iter().find(|arm| self.arm_fits(*arm) != Some(false))?;
                self.arm_fits(arm).and_then(|_| self.value(field(arm, &["value"])?))
            }
            "member_expression" | "subscript"
                if text.contains(TRIGGER_VARIABLE) && text.contains("env") =>
            {
                self.trigger.filter(|_| {
                    parts(node)
                        .pop()
                        .is_some_and(|key| self.parsed.text(key).contains(TRIGGER_VARIABLE))
                })
            }
            _ if is_string(node) => Some(Value::Text(unquoted(text))),
            _ => self.call(&Call::of(node)?),
        }
    }

    fn binary(&self, node: Node<'t>) -> Option<bool> {
        let [left, right] = parts(node)[..] else { return None };
        let operator = self.parsed.text(field(node, &["operator", "operators"])?);
        let settled_by = |winner: bool| match (self.truth(left), self.truth(right)) {
            (left, right) if left == Some(winner) || right == Some(winner) => Some(winner),
            (left, right) => left.and(right),
        };
        match operator {
            "&&" | "and" => settled_by(false),
            "||" | "or" => settled_by(true),
            "==" | "===" => self.equal(left, right),
            "!=" | "!==" => self.equal(left, right).map(|equal| !equal),
            _ => match (self.value(left)?, operator, self.value(right)?) {
                (Value::Number(left), "<", Value::Number(right)) => Some(left < right),
                (Value::Number(left), ">", Value::Number(right)) => Some(left > right),
                _ => None,
            },
        }
    }

    fn call(&self, call: &Call<'t>) -> Option<Value<'t>> {
        let name = self.parsed.text(call.name);
        let first = call.arguments.first().copied();
        let same = || match (call.receiver, &call.arguments[..]) {
            (_, &[left, right]) | (Some(left), &[right]) => self.equal(left, right),
            _ => None,
        };
        if READS_ENVIRONMENT.contains(&name)
            && first.and_then(|key| self.value(key)) == Some(Value::Text(TRIGGER_VARIABLE))
        {
            return self.trigger;
        }
        match name {
            "equals"
            | "equalsIgnoreCase"
            | "eq"
            | "eq_ignore_ascii_case"
            | "EqualFold"
            | "matches" => same().map(Value::Bool),
            "strcmp" => same()?.then_some(Value::Number(0)),
            "is_ok" | "is_some" => self.value(call.receiver?).map(|_| Value::Bool(true)),
            "is_err" | "is_none" => self.value(call.receiver?).map(|_| Value::Bool(false)),
            _ if KEEPS_ARGUMENT.contains(&name) => self.value(first?),
            _ if KEEPS_RECEIVER.contains(&name) => self.value(call.receiver?),
            _ if MAPS_RECEIVER.contains(&name) => {
                self.value(call.receiver?).and_then(|_| self.result(*call.arguments.last()?))
            }
            _ if call.receiver.is_some() => None,
            _ => match self.names.writes(name, call.name)[..] {
                [Write { source: Assigned::Expression(closure), .. }] => self.result(closure),
                [] => self.result(self.names.function(name)?),
                _ => None,
            },
        }
    }

    /// What a function or a closure returns, if that is settled.
    fn result(&self, callable: Node<'t>) -> Option<Value<'t>> {
        let body = field(callable, &["body"]).filter(|_| is_callable(&callable))?;
        let mut returns = descendants(body)
            .filter(|node| matches!(node.kind(), "return_statement" | "return_expression"))
            .filter(|node| ancestors(*node).find(is_callable) == Some(callable));
        match returns.find(|node| !self.is_skipped(*node)) {
            Some(first) => self.settled(first)?.then(|| self.value(first))?,
            None => self.value(body),
        }
    }

    /// The last value written, if it is settled which writes run and every one writes a constant.
    fn variable(&self, name: Node<'t>) -> Option<Value<'t>> {
        let mut writes = self.names.writes(self.parsed.text(name), name);
        if let [only] = writes[..] {
            return self.written(&only);
        }
        if writes.iter().filter(|write| write.declares).count() > 1 {
            return None;
        }
        let home = writes.iter().find(|write| write.declares).and_then(|write| write.owner);
        // A file-level declaration comes first, wherever it stands.
        writes.sort_by_key(|write| !write.declares);
        let mut last: Option<Value> = None;
        for write in writes.iter().filter(|write| !matches!(write.source, Assigned::Unset)) {
            let value = self.written(write)?;
            if write.declares || self.runs_before(write, home, name)? {
                last = Some(value);
            }
        }
        let unset_flag = |write: &Write| {
            write.name.parent().is_some_and(|spec| self.parsed.field_text(spec, "type") == "bool")
        };
        last.or(writes.first().filter(|write| unset_flag(write)).map(|_| Value::Bool(false)))
    }

    fn runs_before(
        &self,
        write: &Write<'t>,
        home: Option<Node<'t>>,
        read: Node<'t>,
    ) -> Option<bool> {
        let owner = write.owner.and_then(name_of).map(|name| self.parsed.text(name));
        let at_start = home.is_none() && matches!(owner, Some("init" | "TestMain"));
        let earlier = write.owner == home && write.name.start_byte() < read.start_byte();
        self.settled(write.name).filter(|_| at_start || earlier)
    }

    fn written(&self, write: &Write<'t>) -> Option<Value<'t>> {
        match write.source {
            Assigned::Expression(expression) => self.value(expression),
            Assigned::Parameter(index) => self.argument(write.owner?, index),
            Assigned::Unset | Assigned::Opaque => None,
        }
    }

    /// The value that every caller passes.
    fn argument(&self, callable: Node<'t>, index: usize) -> Option<Value<'t>> {
        if is_closure(callable)
            && let Some(call) = ancestors(callable).nth(1).and_then(Call::of)
        {
            let maps = MAPS_RECEIVER.contains(&self.parsed.text(call.name));
            return self.value(call.receiver.filter(|_| maps)?);
        }
        let mut values = self.names.uses(self.private_name(callable)?).iter().map(|&callee| {
            let call =
                ancestors(callee).take(2).find_map(Call::of).filter(|call| call.name == callee)?;
            self.value(*call.arguments.get(index)?)
        });
        let first = values.next()?;
        values.all(|other| other == first).then_some(first)?
    }
}

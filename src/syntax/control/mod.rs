//! What the trigger settles in a test: whether the control can reach the assertion, and how the
//! test reads without it.
//!
//! It folds constants with the trigger set. Whatever depends on anything but literals and
//! the trigger is unknown, and code behind an unknown condition counts as reachable.
//!
//! This module is frozen. Mend a wrong result, but teach it no new form of test: what it cannot
//! settle is left to the control's run and to the review.

mod fold;
mod macros;
mod names;
mod prune;
mod reach;
mod value;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use tree_sitter::Node;

pub use self::fold::fold;
use self::names::Names;
pub use self::prune::prune;
use self::value::Value;
use super::assertions::{could_say, marked};
use super::tree::{Parsed, ancestors, line};
use crate::domain::Language;

/// Bounds the recursion. Real tests nest a tenth as deep.
const MAX_DEPTH: usize = 120;

/// One reading of the test, under one assumption about the trigger.
struct Evaluation<'t> {
    parsed: &'t Parsed<'t>,
    names: &'t Names<'t>,
    trigger: Option<Value<'t>>,
    /// By node. An entry is unknown while it is being worked out, which also ends cycles.
    values: RefCell<HashMap<usize, Option<Value<'t>>>>,
    depth: Cell<usize>,
}

impl<'t> Evaluation<'t> {
    fn new(parsed: &'t Parsed<'t>, names: &'t Names<'t>, trigger: Option<Value<'t>>) -> Self {
        Self { parsed, names, trigger, values: RefCell::default(), depth: Cell::new(0) }
    }
}

/// Finding a node's parent costs its depth, and no honest test comes near this one.
fn is_too_deep(parsed: &Parsed) -> bool {
    parsed.nodes().step_by(64).any(|node| ancestors(node).nth(MAX_DEPTH * 2).is_some())
}

/// The line of the first assertion, if the trigger alone keeps the control from all of them.
/// Given the `violation` that a run reported, only the assertions that could have said it count.
pub fn assertion_behind_trigger(
    language: Language,
    source: &str,
    violation: Option<&str>,
) -> Option<usize> {
    let source = macros::spelt_out(language, source);
    let parsed = Parsed::new(language, &source);
    if is_too_deep(&parsed) {
        return None;
    }
    let mut sites: Vec<Node> = marked(&parsed).collect();
    let fired = |site: &Node| violation.is_some_and(|said| could_say(parsed.text(*site), said));
    if sites.iter().any(fired) {
        sites.retain(fired);
    }
    let names = Names::index(&parsed);
    let reached = |trigger| {
        let run = Evaluation::new(&parsed, &names, trigger);
        sites.iter().filter(|site| run.can_reach(**site)).count()
    };
    // A site that seems dead whatever the trigger means that a write was missed, as in a macro.
    let behind_trigger = reached(Some(Value::Text("off"))) == 0 && reached(None) == sites.len();
    sites.first().copied().filter(|_| behind_trigger).map(line)
}

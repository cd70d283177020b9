//! Gathers the variables of the strategy agent's task prompt from memory.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::context::Hunt;
use super::follow_up::FollowUp;
use super::prompt_budget::PromptBudget;
use crate::domain::{Ending, Grade, Iteration, text};
use crate::memory::Digest;
use crate::model::Model;
use crate::syntax::{Symbol, SymbolKind};

pub async fn variables(
    hunt: &Hunt,
    model: &Model,
    follow_up: Option<&FollowUp<'_>>,
    budget: PromptBudget,
) -> Result<Value> {
    let (memory, protocol) = (&hunt.services.memory, hunt.target.protocol());
    let features = hunt.options.features;
    let (digest, dismissed) = match features.state {
        true => {
            (memory.history().digest(&protocol.name)?, memory.findings().dismissed(&protocol.name)?)
        }
        false => Default::default(),
    };
    let untried = untried_components(hunt, &digest);
    let query = match (follow_up, &hunt.options.focus) {
        (Some(follow_up), _) => follow_up.parent.evidence.scenario.hypothesis.clone(),
        (_, Some(focus)) => focus.clone(),
        _ => format!("{} {}", protocol.description, untried.join(" ")),
    };
    let tokens = budget.bytes(4_000) / 4;
    let kind = features.type_distinction.then_some(protocol.kind);
    let mut patterns = match features.patterns {
        true => memory.patterns().relevant(kind, &query, tokens, Some(model)).await,
        false => Vec::new(),
    };
    patterns.retain(|pattern| follow_up.is_none_or(|follow_up| follow_up.parent.id != pattern.id));

    let line = |name: &str, detail: &str| {
        format!("{}: {}", text::one_line(name, 80), text::one_line(detail, 240))
    };
    let in_flight: Vec<String> = hunt
        .scenarios_in_flight()
        .iter()
        .filter(|_| features.state)
        .map(|s| line(&s.name, &s.hypothesis) + " (under way)")
        .collect();
    let tried = in_flight.into_iter().chain(digest.recent.iter().rev().filter_map(tried_line));
    let was_later_confirmed = |name: &str| {
        let mut alike =
            digest.recent.iter().filter(|i| i.scenario.as_ref().is_some_and(|s| s.name == name));
        alike.any(|iteration| iteration.candidates.iter().any(|c| c.grade == Grade::Confirmed))
    };
    let rejected = digest
        .rejected
        .iter()
        .rev()
        .filter(|rejection| !was_later_confirmed(&rejection.scenario))
        .map(|rejection| line(&rejection.scenario, &rejection.reason));
    let dismissed =
        dismissed.iter().rev().map(|d| line(&d.scenario, &format!("{} ({})", d.why, d.component)));
    Ok(json!({
        "focus": hunt.options.focus,
        "diff": hunt.changes.as_ref().map(|changes| text::clip(changes.diff(), budget.bytes(16_000))),
        "follow_up": follow_up.map(|follow_up| follow_up.describe(budget)),
        "patterns": patterns.iter().map(ToString::to_string).collect::<Vec<String>>(),
        "tried": budget.lines(7_000, tried),
        "rejected": budget.lines(2_000, rejected),
        "dismissed": budget.lines(2_000, dismissed),
        "untried": if digest.components.is_empty() { Vec::new() } else { untried },
    }))
}

fn tried_line(iteration: &Iteration) -> Option<String> {
    let scenario = iteration.scenario.as_ref()?;
    let result = match (&iteration.ending, iteration.candidates.iter().map(|c| c.grade).max()) {
        (_, Some(grade)) => grade.to_string(),
        (Ending::Error { .. } | Ending::Stopped, _) => return None,
        (ending, _) => ending.to_string(),
    };
    let [name, component, hypothesis] =
        [(&scenario.name, 80), (&scenario.component, 80), (&scenario.hypothesis, 160)]
            .map(|(detail, most)| text::one_line(detail, most));
    Some(format!("{name} [{component}] {hypothesis} → {result}"))
}

/// The longest functions of the most relevant files that no scenario has named yet.
fn untried_components(hunt: &Hunt, digest: &Digest) -> Vec<String> {
    let named = digest.components.keys().flat_map(|component| {
        component.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_lowercase)
    });
    let named: BTreeSet<String> = named.collect();
    let untried = |file: &String| {
        let symbols = hunt.view.symbols(file);
        let mut functions: Vec<&Symbol> = symbols
            .iter()
            .filter(|symbol| symbol.kind == SymbolKind::Function)
            .filter(|symbol| symbol.last_line - symbol.first_line >= 15)
            .filter(|symbol| !symbol.name.starts_with("test_"))
            .filter(|symbol| !named.contains(&symbol.name.to_lowercase()))
            .collect();
        functions.sort_by_key(|symbol| Reverse(symbol.last_line - symbol.first_line));
        let names: Vec<&str> =
            functions.iter().take(5).map(|symbol| symbol.name.as_str()).collect();
        (!names.is_empty()).then(|| format!("{file}: {}", names.join(", ")))
    };
    hunt.view.sources().iter().take(40).filter_map(|file| untried(&file.path)).take(8).collect()
}

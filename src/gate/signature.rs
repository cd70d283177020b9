//! Names the bug that a test shows, so that two witnesses of it become one finding.

use std::collections::BTreeMap;

use super::Claim;
use crate::domain::{Coverage, Outcome, Signature};
use crate::syntax;

pub fn of(claim: &Claim<'_>, failing: Option<&Coverage>, control: Option<&Coverage>) -> Signature {
    let place = match &claim.first.outcome {
        Outcome::Panicked { place, .. } => function_at(claim, place),
        _ => named_function(claim).or_else(|| busiest_file(failing?, control?)),
    };
    Signature {
        target: claim.target.name().to_owned(),
        property: claim.first.outcome.property(),
        place: place.unwrap_or_default(),
    }
}

/// A function's name outlives the line numbers of one revision.
fn function_at(claim: &Claim<'_>, place: &str) -> Option<String> {
    let (file, line) = place.rsplit_once(':')?;
    let source = std::fs::read_to_string(claim.target.source_dir().join(file)).ok()?;
    let function = syntax::enclosing_function(claim.target.language(), &source, line.parse().ok()?);
    Some(function.map_or_else(|| file.to_owned(), |function| function.qualified_name()))
}

/// The first function of the target that the scenario's component names, however it is worded.
fn named_function(claim: &Claim<'_>) -> Option<String> {
    let words =
        claim.scenario.component.split(|c: char| !c.is_alphanumeric() && !"_./".contains(c));
    let mut names = words.filter(|word| crate::domain::Language::of_path(word).is_none());
    names.find_map(|word| {
        let name = word.rsplit('.').next().filter(|name| !name.is_empty())?;
        let found = claim.view.symbols_named(name);
        let is_function = |(file, symbol): &(String, syntax::Symbol)| {
            symbol.kind == syntax::SymbolKind::Function && !syntax::is_test_path(file)
        };
        found.iter().any(is_function).then(|| name.to_owned())
    })
}

/// The file where the trigger made the most difference, or else where the most code ran.
fn busiest_file(failing: &Coverage, control: &Coverage) -> Option<String> {
    let before = control.lines(true);
    let files = failing.lines(true).into_iter().map(|(file, lines)| {
        let new = before.get(file).map_or(lines.len(), |old| lines.difference(old).count());
        (new, lines.len(), file)
    });
    files.max().map(|(.., file)| file.to_owned())
}

/// `FILE: FUNCTION`, for the function in `file` where the trigger ran the most new lines.
pub fn triggered_function(
    claim: &Claim<'_>,
    file: &str,
    failing: &Coverage,
    control: &Coverage,
) -> Option<String> {
    let source = std::fs::read_to_string(claim.target.source_dir().join(file)).ok()?;
    let symbols = syntax::symbols(claim.target.language(), &source);
    let before = control.lines(true).remove(file).unwrap_or_default();
    let mut new_lines: BTreeMap<String, usize> = BTreeMap::new();
    for line in failing.lines(true).remove(file)?.difference(&before) {
        if let Some(function) = syntax::function_at(&symbols, *line as usize) {
            *new_lines.entry(function.qualified_name()).or_default() += 1;
        }
    }
    let (function, _) = new_lines.into_iter().max_by_key(|(_, lines)| *lines)?;
    Some(format!("{file}: {function}"))
}

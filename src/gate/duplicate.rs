//! Decides whether a test's evidence belongs to a stored finding, or is another bug.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::domain::{Evidence, Finding, Language, Outcome, Signature, Witness};
use crate::memory::Memory;

/// The signature to store `evidence` under: a known finding's, its own, or its own made more exact.
pub fn settle(memory: &Memory, signature: Signature, evidence: &Evidence) -> Result<Signature> {
    if !matches!(evidence.witness, Witness::Test(_)) {
        return Ok(signature);
    }
    let (mut oldest, mut exact): (Option<(jiff::Timestamp, Signature)>, _) = (None, None);
    memory.findings().each_stored(Some(&signature.target), |known| {
        let is_older = oldest.as_ref().is_none_or(|(found, _)| known.evidence.found < *found);
        if is_older && repeats(&signature, evidence, &known) {
            oldest = Some((known.evidence.found, known.signature));
        } else if known.signature == signature {
            exact = exact_place(&signature.place, evidence, &known.evidence);
        }
    })?;
    Ok(match (oldest, exact) {
        (Some((_, known)), _) => known,
        (None, Some(place)) => Signature { place, ..signature },
        (None, None) => signature,
    })
}

/// The same property, broken by the very same test, or reported in the same words at a place that
/// is only named less exactly.
fn repeats(signature: &Signature, evidence: &Evidence, known: &Finding) -> bool {
    let words = evidence.outcome.gist();
    let is_alike = |earlier: &Evidence| {
        let (ours, theirs) = (&signature.place, &known.signature.place);
        earlier.witness.is_same(&evidence.witness)
            || (matches!(earlier.outcome, Outcome::Violation { .. })
                && earlier.outcome.gist() == words
                && words.split(' ').count() >= 4
                && exact_place(ours, evidence, earlier).is_none()
                && (lies_in(ours, &evidence.scenario.component, theirs)
                    || lies_in(theirs, &earlier.scenario.component, ours)))
    };
    known.signature.property == signature.property && known.all_evidence().any(is_alike)
}

/// Whether `function`, which `component` names, is in `file`.
fn lies_in(function: &str, component: &str, file: &str) -> bool {
    Language::of_path(function).is_none()
        && files(component).iter().any(|it| is_same_file(it, file))
}

/// A signature's place is a file, or a function's bare name, which two types or two files can
/// share. Where `new` blames another function in that place than `old` does, this names it exactly.
fn exact_place(place: &str, new: &Evidence, old: &Evidence) -> Option<String> {
    // A panic's place comes from its stack.
    if !matches!(new.outcome, Outcome::Violation { .. }) {
        return None;
    }
    let (new, old) = (&new.scenario.component, &old.scenario.component);
    if Language::of_path(place).is_none() {
        return distinguish(place, new, old);
    }
    // These are the components that the gate measured, for tests whose authors named none.
    let prefix = format!("{place}: ");
    let (ours, theirs) = new.strip_prefix(&prefix).zip(old.strip_prefix(&prefix))?;
    (ours != theirs && !ours.contains(' ') && !theirs.contains(' '))
        .then(|| format!("{place}:{ours}"))
}

fn distinguish(function: &str, new: &str, old: &str) -> Option<String> {
    if let Some((ours, theirs)) = owner(new, function).zip(owner(old, function)) {
        return (!ours.eq_ignore_ascii_case(theirs)).then(|| format!("{ours}.{function}"));
    }
    let (ours, theirs) = (files(new), files(old));
    let shares_one = ours.iter().any(|ours| theirs.iter().any(|it| is_same_file(ours, it)));
    let file = ours.first().filter(|_| !shares_one && !theirs.is_empty())?;
    Some(format!("{file}:{function}"))
}

fn words(component: &str) -> impl Iterator<Item = &str> {
    component.split(|c: char| !c.is_alphanumeric() && !"_./-".contains(c))
}

fn files(component: &str) -> BTreeSet<&str> {
    let words = words(component).map(|word| word.trim_start_matches("./").trim_end_matches('.'));
    words.filter(|word| Language::of_path(word).is_some()).collect()
}

/// People write as much of a path as they think is needed.
fn is_same_file(a: &str, b: &str) -> bool {
    std::path::Path::new(a).ends_with(b) || std::path::Path::new(b).ends_with(a)
}

/// The type in `Type.function`, `(*Type).function` or `Type::function`. A word in lower case may be a
/// variable or a package, which says too little.
fn owner<'a>(component: &'a str, function: &str) -> Option<&'a str> {
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    component.match_indices(function).find_map(|(at, _)| {
        let before =
            [").", "::", ".", "#"].iter().find_map(|it| component[..at].strip_suffix(it))?;
        let is_whole = !component[at + function.len()..].starts_with(in_name);
        before
            .rsplit(|c| !in_name(c))
            .next()
            .filter(|it| is_whole && it.starts_with(char::is_uppercase))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_of_one_name_are_told_apart_only_where_the_words_clearly_differ() {
        for (new, old, exact) in [
            ("rules.go: (*Fast).Commit", "rules.go, Chained.Commit()", Some("Fast.Commit")),
            ("Fast::Commit", "Chained::Commit", Some("Fast.Commit")),
            ("fast/rules.go:12 Commit", "chained/rules.go Commit", Some("fast/rules.go:Commit")),
            ("fast/rules.go Commit", "Commit in rules.go.", None),
            ("rules.go: f.Commit", "rules.go: Fast.Commit", None),
            ("log.go and rules.go: Commit", "rules.go: Commit", None),
            ("Commit", "rules.go: Fast.Commit", None),
            ("Fast.CommitAll and Commit", "Chained.Commit", None),
        ] {
            assert_eq!(distinguish("Commit", new, old).as_deref(), exact, "{new}");
        }
    }
}

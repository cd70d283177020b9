//! Whether two scenarios are one. In doubt they are not: a repeat costs a test, a refusal a bug.

use std::collections::BTreeSet;

use super::ranking::terms;
use crate::domain::{Dismissal, Scenario, text};

/// Equal for scenarios that could be duplicates: one component, faults, category and cluster.
pub fn family(scenario: &Scenario) -> String {
    let Scenario { category, nodes, faulty_nodes, .. } = scenario;
    let faults: BTreeSet<String> = scenario.faults.iter().map(ToString::to_string).collect();
    let parts =
        [place(&scenario.component), format!("{faults:?} {category} {nodes:?} {faulty_nodes:?}")];
    format!("{:.12}", text::digest(parts))
}

/// Whether `new` repeats `old`, which is of its family.
pub fn repeats(new: &Scenario, old: &Scenario) -> bool {
    let script = |s: &Scenario| terms(&[s.preconditions.join(" "), s.steps.join(" ")].join(" "));
    let (ours, theirs) = (script(new), script(old));
    let (short, long) = if ours.len() <= theirs.len() { (ours, theirs) } else { (theirs, ours) };
    // The order of events is what a consensus scenario is about, so words are compared in order.
    let mut rest = long.iter();
    let same_script = short.len() * 10 >= long.len() * 9
        && short.iter().all(|word| rest.any(|other| other == word))
        && decisive(&short).eq(decisive(&long));
    same_script && same_claim(new, &old.name, &old.hypothesis)
}

pub fn was_dismissed(scenario: &Scenario, dismissal: &Dismissal) -> bool {
    !dismissal.hypothesis.trim().is_empty()
        && place(&scenario.component) == place(&dismissal.component)
        && same_claim(scenario, &dismissal.scenario, &dismissal.hypothesis)
}

/// A few words may be added or left out. One word in place of another can be the whole difference
/// between two bugs, so that counts as a rewording only under the same name.
fn same_claim(scenario: &Scenario, name: &str, hypothesis: &str) -> bool {
    let (ours, theirs) = (terms(&scenario.hypothesis), terms(hypothesis));
    if !decisive(&ours).eq(decisive(&theirs)) {
        return false;
    }
    let (ours, theirs) = (BTreeSet::from_iter(ours), BTreeSet::from_iter(theirs));
    let (shared, all) = (ours.intersection(&theirs).count(), ours.union(&theirs).count());
    if place(&scenario.name) == place(name) {
        return shared * 10 >= all * 7;
    }
    shared == ours.len().min(theirs.len()) && shared * 10 >= all * 8
}

/// The words that change a sentence's meaning however long it is.
fn decisive(words: &[String]) -> impl Iterator<Item = &String> {
    words.iter().filter(|word| {
        word.contains(|c: char| c.is_numeric())
            || matches!(word.as_str(), "no" | "not" | "never" | "without" | "befor" | "after")
    })
}

fn place(component: &str) -> String {
    component.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}

//! Whether two scenarios are one. In doubt they are not: a repeat costs a test, a refusal a bug.

use std::collections::BTreeSet;

use super::ranking::terms;
use crate::domain::{Dismissal, Scenario, digest};

/// Equal for scenarios that could be duplicates: one component, faults, category and cluster.
pub fn duplicate_key(scenario: &Scenario) -> String {
    let Scenario { category, nodes, faulty_nodes, .. } = scenario;
    let faults: BTreeSet<String> = scenario.faults.iter().map(ToString::to_string).collect();
    let parts =
        [place(&scenario.component), format!("{faults:?} {category} {nodes:?} {faulty_nodes:?}")];
    format!("{:.12}", digest(parts))
}

/// Whether `new` repeats `old`, which has the same duplicate key.
pub fn repeats(new: &Scenario, old: &Scenario) -> bool {
    let script = |s: &Scenario| terms(&[s.preconditions.join(" "), s.steps.join(" ")].join(" "));
    nearly_equal(&script(new), &script(old), 90) && same_claim(new, &old.name, &old.hypothesis)
}

pub fn was_dismissed(scenario: &Scenario, dismissal: &Dismissal) -> bool {
    !dismissal.hypothesis.trim().is_empty()
        && place(&scenario.component) == place(&dismissal.component)
        && same_claim(scenario, &dismissal.scenario, &dismissal.hypothesis)
}

/// One word in place of another can be the whole difference between two bugs, so that counts as a
/// rewording only under the same name.
fn same_claim(scenario: &Scenario, name: &str, hypothesis: &str) -> bool {
    let (ours, theirs) = (terms(&scenario.hypothesis), terms(hypothesis));
    let reworded = || {
        let (ours, theirs) = (BTreeSet::from_iter(&ours), BTreeSet::from_iter(&theirs));
        ours.intersection(&theirs).count() * 100 >= ours.union(&theirs).count() * 70
    };
    nearly_equal(&ours, &theirs, 80)
        || place(&scenario.name) == place(name)
            && decisive(&ours).eq(decisive(&theirs))
            && reworded()
}

/// Whether one is the other with a few words left out. Order counts, as it does in consensus.
fn nearly_equal(a: &[String], b: &[String], percent: usize) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let mut rest = long.iter();
    short.len() * 100 >= long.len() * percent
        && short.iter().all(|word| rest.any(|other| other == word))
        && decisive(short).eq(decisive(long))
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

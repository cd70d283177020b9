//! Finds what a text rules out, as in "reads, but no snapshots".

use std::collections::BTreeSet;

use anyhow::Result;
use regex::Regex;

use super::Action::{self, *};

/// What people call an action, besides its name.
const SYNONYMS: &[(&str, &[Action])] = &[
    ("snapshot", &[Compact, RequestSnapshot, StrandFollower]),
    ("snapshot_request", &[RequestSnapshot]),
    ("compaction", &[Compact]),
    ("transfer", &[TransferLeader]),
    ("leader_transfer", &[TransferLeader]),
    ("membership_change", &[ChangeMembers]),
    ("conf_change", &[ChangeMembers]),
    ("reordering", &[Reorder]),
    ("duplication", &[Duplicate]),
];

/// The text without its negations, and those of `names` that they rule out.
///
/// A negation counts only if names alone follow it, up to the end of its clause. "No read is
/// served" describes a bug, and rules nothing out.
pub fn split_off_negations(text: &str, names: &[&str]) -> Result<(String, BTreeSet<String>)> {
    let synonyms = SYNONYMS
        .iter()
        .map(|&(phrase, actions)| (phrase, actions.iter().map(<&str>::from).collect()));
    let mut meanings: Vec<(&str, Vec<&str>)> =
        names.iter().map(|&name| (name, vec![name])).chain(synonyms).collect();
    // The first alternative wins, so the longest goes first.
    meanings.sort_by_key(|(phrase, _)| std::cmp::Reverse(phrase.len()));
    let spelt =
        meanings.iter().map(|(it, _)| format!("({})", regex::escape(it).replace('_', "[ _-]?")));
    let name = format!(r"\b(?:{})(?:e?s)?\b", spelt.collect::<Vec<String>>().join("|"));
    let negation = Regex::new(&format!(
        r"(?i-u)\b(?:no|but not|without|except|avoid|skip)\s+(?:(?:{name},\s*)*{name},?\s+(?:or|nor|and)\s+)?{name}(?: calls| faults| at all)?[ \t]*(?:$|[,.;:!?)\r\n]|\b(?:but|and|please)\b)"
    ))?;
    let name = Regex::new(&format!("(?i-u){name}"))?;
    let named = negation.find_iter(text).flat_map(|clause| name.captures_iter(clause.as_str()));
    let meant = named.filter_map(|groups| groups.iter().skip(1).position(|it| it.is_some()));
    let ruled_out = meant.flat_map(|nth| &meanings[nth].1).map(|&name| name.to_owned()).collect();
    Ok((negation.replace_all(text, " ").into_owned(), ruled_out))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clause_of_names_is_a_negation() {
        let names = ["read", "crash", "crash_and_restart", "request_snapshot", "pre_vote"];
        for (text, rest, ruled_out) in [
            ("no request_snapshot", "", &["request_snapshot"][..]),
            ("Reads, without Pre-Vote.", "Reads,", &["pre_vote"]),
            ("no crashes, reads or transfers", "", &["crash", "read", "transfer_leader"]),
            ("no crashes, reads", "reads", &["crash"]),
            ("no crash and restart", "", &["crash_and_restart"]),
            ("no crashes and no prevote but élections", "élections", &["crash", "pre_vote"]),
            ("no read is served after a crash", "no read is served after a crash", &[]),
            ("a node must not crash", "a node must not crash", &[]),
            ("reads but not crashes", "reads", &["crash"]),
            ("no request_snapshot calls", "", &["request_snapshot"]),
            ("no stale reads", "no stale reads", &[]),
        ] {
            let (left, found) = split_off_negations(text, &names).unwrap();
            assert_eq!(left.trim(), rest);
            assert_eq!(Vec::from_iter(found), ruled_out, "{text}");
        }
    }
}

//! Scores texts against a query, by their words or by their embeddings.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

const STOP_WORDS: &[&str] = &[
    "an", "and", "are", "as", "at", "be", "by", "for", "has", "in", "is", "it", "its", "of", "on",
    "so", "that", "the", "then", "this", "was", "when", "which", "with",
];

/// The words of `text` in order: identifiers split, lower case, stemmed, without filler.
pub fn terms(text: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+|[<>!=]=|[<>]|[\w&&[^\x00-\x7f]]")
            .expect("a valid pattern")
    });
    // A capital `A` names a node.
    let words = WORD.find_iter(text).filter(|word| word.as_str() != "a");
    let words = words.map(|word| word.as_str().to_lowercase());
    words.filter(|word| !STOP_WORDS.contains(&word.as_str())).map(|word| stem(&word)).collect()
}

fn stem(word: &str) -> String {
    let stems = ["ing", "ed", "es", "s", "e"].into_iter().filter_map(|end| word.strip_suffix(end));
    stems
        .into_iter()
        .find(|stem| stem.len() >= 3 && !stem.ends_with('s'))
        .unwrap_or(word)
        .to_owned()
}

/// The Okapi BM25 score of each document: zero for one that shares no word with the query.
pub fn bm25(query: &str, documents: &[String]) -> Vec<f64> {
    const SATURATION: f64 = 1.2;
    const LENGTH_WEIGHT: f64 = 0.75;
    let documents: Vec<Vec<String>> = documents.iter().map(|text| terms(text)).collect();
    let total = documents.len() as f64;
    let mean_length = (documents.iter().map(Vec::len).sum::<usize>() as f64 / total).max(1.0);
    let mut scores = vec![0.0; documents.len()];
    for term in BTreeSet::from_iter(terms(query)) {
        let count = |words: &Vec<String>| words.iter().filter(|word| **word == term).count() as f64;
        let counts: Vec<f64> = documents.iter().map(count).collect();
        let holders = counts.iter().filter(|count| **count > 0.0).count() as f64;
        let rarity = ((total - holders + 0.5) / (holders + 0.5)).ln_1p();
        for ((score, count), words) in scores.iter_mut().zip(counts).zip(&documents) {
            let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * words.len() as f64 / mean_length;
            *score += rarity * count * (SATURATION + 1.0) / (count + SATURATION * length);
        }
    }
    scores
}

/// The items with their scores, the best first. Ties keep their order.
pub fn best_first<T>(items: Vec<T>, scores: Vec<f64>) -> Vec<(T, f64)> {
    let mut ranked: Vec<(T, f64)> = items.into_iter().zip(scores).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked
}

//! Reads a name as people type it, and suggests what a mistyped one may have meant.

use std::str::FromStr;

use strum::IntoEnumIterator;

/// The variant that `written` names, with `-` read as `_`. The error lists them all.
pub fn variant<T: FromStr + IntoEnumIterator + ToString>(written: &str) -> Result<T, String> {
    written.trim().replace('-', "_").parse().map_err(|_| {
        let names: Vec<String> = T::iter().map(|value| value.to_string()).collect();
        format!("choose from {}", names.join(", "))
    })
}

/// Up to three of `known` that `wanted` may be a slip for, the closest first.
pub fn nearest<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = wanted.to_lowercase();
    let mut scored: Vec<(f64, &str)> = known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&wanted, &name.to_lowercase()), name))
        .filter(|(score, _)| *score > 0.7)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}

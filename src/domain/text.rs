//! Makes text from users, models and targets fit where it is going.

use std::path::{Component, Path};
use std::sync::LazyLock;

use regex::Regex;
use sha2::{Digest, Sha256};

/// SHA-256 of the parts, in hex. Lengths are hashed too, so parts cannot run together.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part.as_ref());
    }
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A name that is safe as one file name: never empty, hidden or like a flag.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<&str>>().join("_");
    let slug: String = joined.trim_start_matches(['-', '_']).chars().take(60).collect();
    if slug.is_empty() { "unnamed".to_owned() } else { slug }
}

/// `path` with `.` parts dropped, if it is relative and never climbs.
pub fn relative_path(path: &str) -> Option<String> {
    let mut parts: Vec<&str> = Vec::new();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(part) => parts.push(part.to_str()?),
            Component::CurDir => {}
            _ => return None,
        }
    }
    (!parts.is_empty() && !path.contains(char::is_control)).then(|| parts.join("/"))
}

/// The folder of a relative path; empty at the top.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Drops what could move a terminal's cursor, restyle it or reorder its text.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    console::strip_ansi_codes(text)
        .chars()
        .filter(|&c| matches!(c, '\n' | '\t') || !(c.is_control() || reorders(c)))
        .collect()
}

/// One printable line of at most `max_chars` characters.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let line = printable(text).split_whitespace().collect::<Vec<&str>>().join(" ");
    if line.chars().count() <= max_chars {
        return line;
    }
    line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// Whether a line of a build's or a test's output reports an error.
pub fn is_error_line(line: &str) -> bool {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"AGORA_VIOLATION|(?i-u:error|panic|fail|fatal|exception)|\.\w+:\d+:\d+")
            .expect("a valid pattern")
    });
    ERROR.is_match(line)
}

/// Fits `text` into about `max_bytes`, keeping its head, its tail and the errors between them.
pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let third = max_bytes / 3;
    let head = &text[..text.floor_char_boundary(third)];
    let head = head.rfind('\n').map_or(head, |end| &head[..end]);
    let tail = &text[text.ceil_char_boundary(text.len() - third)..];
    let tail =
        tail.split_once('\n').map(|(_, rest)| rest).filter(|t| !t.is_empty()).unwrap_or(tail);
    let middle = &text[head.len()..text.len() - tail.len()];

    let mut errors: Vec<(usize, &str)> =
        middle.lines().enumerate().filter(|(_, line)| is_error_line(line)).collect();
    errors.sort_by_key(|(_, line)| !line.contains(super::VIOLATION_MARKER));
    let mut room = third;
    errors.retain_mut(|(_, line)| {
        *line = &line[..line.floor_char_boundary(400)];
        room = room.saturating_sub(line.len() + 1);
        room > 0
    });
    errors.sort_unstable();
    let kept: String = errors.iter().map(|(_, line)| format!("{line}\n")).collect();
    let gap = if kept.is_empty() { String::new() } else { format!("{kept}[…]\n") };
    format!("{head}\n[… {} bytes cut …]\n{gap}{tail}", middle.len())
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

//! Makes text from users, models and targets printable, and short enough for a line or a prompt.

use std::sync::LazyLock;

use regex::Regex;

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

/// Such as "3 tests". `None` for zero.
pub fn count(number: u64, noun: &str) -> Option<String> {
    (number > 0).then(|| format!("{number} {noun}{}", if number == 1 { "" } else { "s" }))
}

/// Such as "a, b and c".
pub fn list(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    let items: Vec<String> = items.into_iter().map(Into::into).collect();
    match items.split_last() {
        None => "nobody".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// Breaks lines only at spaces, so that a link or a path stays whole.
pub fn wrapped(words: &str, width: usize, (first, further): (&str, &str)) -> String {
    let options = textwrap::Options::new(width).initial_indent(first).subsequent_indent(further);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    if words.is_empty() { first.to_owned() } else { textwrap::fill(words, options) }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.trim_start().chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_a_link_whole_and_a_label_that_has_no_words() {
        let indents = ("id ", "   ");
        let broken = wrapped("see https://a.example/b-c now", 12, indents);
        assert_eq!(broken, "id see\n   https://a.example/b-c\n   now");
        assert_eq!(wrapped("", 12, indents), "id ");
    }
}

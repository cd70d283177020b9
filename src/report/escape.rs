//! Puts untrusted text into Markdown so that it stays text, changing as little as it can.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::domain::text;

const MAX_INLINE_CHARS: usize = 8000;

/// What a renderer could act on, in a line of text.
static ACTIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x)
        (?<code> `[^`<|\\]+` )
        | (?<address> (?: [a-zA-Z][a-zA-Z0-9+.-]*:// | (?i-u:www)\. ) [^\s`<>|\\()\[\]]*
                    | [a-zA-Z0-9._+/-]* @ [a-zA-Z0-9_-] [a-zA-Z0-9._@-]* )
        | (?<tag> <[^\s=] | <=\S )
        | (?<word> [a-zA-Z0-9]_[a-zA-Z0-9] )
        | \]\( | &[a-zA-Z\#] | [\\`*_~|$]",
    )
    .expect("a valid pattern")
});

/// One line that is safe anywhere: in a paragraph, a heading, a list item or a table cell.
pub fn inline(untrusted: &str) -> String {
    let line = text::one_line(untrusted, MAX_INLINE_CHARS);
    let mut safe = String::new();
    let mut done = 0;
    while let Some(found) = ACTIVE.captures_at(&line, done) {
        let whole = found.get_match();
        safe.push_str(&line[done..whole.start()]);
        done = whole.start() + defuse(&found, &mut safe);
    }
    safe.push_str(&line[done..]);
    defuse_start(safe)
}

/// Writes the start of `found` harmlessly, and says how many of its bytes that took.
fn defuse(found: &Captures, safe: &mut String) -> usize {
    let whole = found.get_match().as_str();
    if found.name("code").or(found.name("address")).is_some() {
        // Backticks that touch would pair up differently.
        if safe.ends_with('`') {
            safe.push(' ');
        }
        safe.push_str(&format!("`{}`", whole.trim_matches('`').replace("](", "] (")));
        return whole.len();
    }
    let (written, taken) = match whole {
        _ if found.name("tag").is_some() => ("&lt;".to_owned(), 1),
        _ if found.name("word").is_some() => (whole[..2].to_owned(), 2),
        "](" => ("]\\(".to_owned(), 2),
        _ => (format!("\\{}", &whole[..1]), 1),
    };
    safe.push_str(&written);
    taken
}

/// Keeps a line from opening a heading, a quote, a list, a rule or a link definition.
fn defuse_start(mut line: String) -> String {
    let digits = line.len() - line.trim_start_matches(|c: char| c.is_ascii_digit()).len();
    let rest = &line[digits..];
    let opens = match digits {
        0 => rest.starts_with(['#', '>', '-', '+', '=', '[']),
        _ => matches!(rest.split(' ').next(), Some("." | ")")),
    };
    if opens {
        line.insert(digits, '\\');
    }
    line
}

/// A code block whose fence nothing inside it can close.
pub fn block(language: &str, untrusted: &str) -> String {
    let body = text::printable(untrusted);
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", body.trim_end())
}

/// `name` as one part of a relative link.
pub fn path_part(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

//! Parses `.env` without changing a value silently or quoting one in an error.
//!
//! Left to itself, dotenvy drops an undefined `$word` from the middle of a key, rejects a path
//! with a space and prints the whole line on an error. So it only gets to unquote.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

/// What all the references of one file may stand for. Lines that each repeat the one before would
/// double without end.
const MAX_REFERENCED_BYTES: usize = 1 << 20;

/// A variable's value or its fault; `None` if it is not set.
type Lookup<'a> = dyn Fn(&str) -> Option<Result<&'a str, &'a String>> + 'a;

#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub line: usize,
    /// A fault matters only if the name is one of ours: other tools share this file.
    pub value: Result<String, String>,
    /// The line whose value this one, being empty, takes back.
    pub cancels: Option<usize>,
}

/// The assignments by upper-case name, the last one winning; or the line that is no assignment.
pub fn parse(
    text: &str,
    environment: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, Assignment>, usize> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?i:(?:export|set)\s+)?([A-Za-z_][\w.-]*)\s*=(.*)$").expect("a valid pattern")
    });
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let mut assignments: BTreeMap<String, Assignment> = BTreeMap::new();
    let (mut line, mut room) = (0, MAX_REFERENCED_BYTES);
    while let Some(text) = lines.get(line) {
        line += 1;
        if text.is_empty() || text.starts_with('#') {
            continue;
        }
        let (_, [name, raw]) = ASSIGNMENT.captures(text).ok_or(line)?.extract();
        let lookup = |wanted: &str| {
            let earlier = || Some(assignments.get(&wanted.to_uppercase())?.value.as_deref());
            environment.get(wanted).map(|value| Ok(value.as_str())).or_else(earlier)
        };
        let value = value_of(raw, &lookup, &mut room);
        let is_empty = |value: &Result<String, String>| value.as_deref() == Ok("");
        let earlier = assignments.get(&name.to_uppercase()).filter(|it| !is_empty(&it.value));
        let cancels = earlier.filter(|_| is_empty(&value)).map(|earlier| earlier.line);
        assignments.insert(name.to_uppercase(), Assignment { line, value, cancels });
        line += continuation(raw.trim_start(), &lines[line..]);
    }
    Ok(assignments)
}

/// How many of the following lines belong to a quoted value, such as a certificate.
fn continuation(raw: &str, following: &[&str]) -> usize {
    let Some(quote) = raw.chars().next().filter(|&c| c == '"' || c == '\'') else { return 0 };
    if raw[1..].contains(quote) {
        return 0;
    }
    let closes = |line: &str| line.ends_with(quote) && line.matches(quote).count() == 1;
    let end = following.iter().position(|line| line.contains(quote));
    end.filter(|&end| closes(following[end])).map_or(0, |end| end + 1)
}

fn value_of(raw: &str, lookup: &Lookup, room: &mut usize) -> Result<String, String> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\s#.*").expect("a valid pattern"));
    let trimmed = raw.trim();
    match trimmed.chars().next() {
        Some('\'') => unquote(trimmed),
        // An escape, or a Windows path? Tools disagree.
        Some('"') if trimmed.contains('\\') => {
            Err("has a backslash inside double quotes; use single quotes".to_owned())
        }
        Some('"') => expand(&unquote(&trimmed.replace('$', "\\$"))?, lookup, room),
        Some('“' | '”' | '‘' | '’' | '„' | '`') => {
            Err("has curly quotes or backticks; use straight quotes, or none".to_owned())
        }
        _ => expand(COMMENT.replace(raw, "").trim(), lookup, room),
    }
}

fn unquote(quoted: &str) -> Result<String, String> {
    match dotenvy::from_read_iter(format!("NAME={quoted}").as_bytes()).next() {
        Some(Ok((_, value))) => Ok(value),
        _ => Err("is badly quoted; put the whole value in single quotes, on one line".to_owned()),
    }
}

/// Replaces `${NAME}` anywhere and `$NAME` at the start. Any other `$` is part of the value.
fn expand(value: &str, lookup: &Lookup, room: &mut usize) -> Result<String, String> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{([^}:]*)(?::-([^}]*))?\}|^\$([A-Za-z_]\w*)").expect("a valid pattern")
    });
    let mut expanded = String::new();
    let mut copied = 0;
    for reference in REFERENCE.captures_iter(value) {
        let whole = reference.get_match();
        let name = reference.get(1).or(reference.get(3)).map_or("", |name| name.as_str());
        let fallback = || reference.get(2).map(|text| Ok(text.as_str()));
        let replacement = match lookup(name).or_else(fallback) {
            Some(Ok(replacement)) => replacement,
            Some(Err(why)) if why.starts_with("refers") => return Err(why.clone()),
            Some(Err(why)) => return Err(format!("refers with `$` to a variable that {why}")),
            None => {
                let advice = "set it, or keep the `$` with single quotes";
                return Err(format!("refers with `$` to a variable that is not set; {advice}"));
            }
        };
        *room = room.checked_sub(replacement.len()).ok_or_else(|| {
            format!(
                "refers with `$` to more than the limit of {} MB for one file; write the value out",
                MAX_REFERENCED_BYTES >> 20
            )
        })?;
        expanded.push_str(&value[copied..whole.start()]);
        expanded.push_str(replacement);
        copied = whole.end();
    }
    Ok(expanded + &value[copied..])
}

//! Finds the code that an edit means: exactly, then apart from whitespace, then fuzzily.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::tools::listing::numbered;

const MIN_SIMILARITY: f64 = 0.85;
/// Shorter code resembles too much, and longer code takes too long to compare.
const FUZZY_BYTES: Range<usize> = 20..6000;
const MAX_COMPARED_WINDOWS: usize = 12;
const MAX_CANDIDATES_SHOWN: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MatchKind {
    Exact,
    Whitespace,
    Fuzzy,
}

#[derive(Debug)]
pub struct Replacement {
    pub text: String,
    pub match_kind: MatchKind,
    /// The lines that the new code occupies, counted from 1.
    pub first_line: usize,
    pub last_line: usize,
}

/// A line that is not blank.
struct CodeLine<'a> {
    /// Without its line end.
    span: Range<usize>,
    indent: &'a str,
    without_whitespace: String,
}

/// `text` with its one occurrence of `old` replaced. The error tells a model what to send instead.
pub fn replace(text: &str, old: &str, new: &str) -> Result<Replacement, String> {
    let [plain, old, new] = [text, old, new].map(|code| code.replace("\r\n", "\n"));
    let (span, new, match_kind) = find(&plain, &old, &new)?;
    let first_line = line_at(&plain, span.start);
    let last_line = first_line + new.trim_end().matches('\n').count();
    Ok(Replacement { text: splice(text, &plain, span, &new), match_kind, first_line, last_line })
}

fn find(text: &str, old: &str, new: &str) -> Result<(Range<usize>, String, MatchKind), String> {
    let wanted = lines(old);
    if wanted.is_empty() {
        return Err("old_code is blank: quote the code to replace".to_owned());
    }
    if let Some(span) = unique_match(text, occurrences(text, old))? {
        return Ok((span, new.to_owned(), MatchKind::Exact));
    }
    let present = lines(text);
    let same = |window: &&[CodeLine]| {
        window.iter().zip(&wanted).all(|(a, b)| a.without_whitespace == b.without_whitespace)
    };
    let whole_lines = |span: Range<usize>, match_kind: MatchKind| {
        let new = reindented(new, &wanted, &lines(&text[span.clone()]));
        let end = span.end + usize::from(new.is_empty() && span.end < text.len());
        Ok((span.start..end, new, match_kind))
    };
    if let Some(span) = unique_match(text, present.windows(wanted.len()).filter(same).map(span_of))?
    {
        return whole_lines(span, MatchKind::Whitespace);
    }
    if let Some(span) = unique_match(text, rewrapped(text, old))? {
        return Ok((span, new.trim().to_owned(), MatchKind::Whitespace));
    }
    let similar = similar(&present, &wanted);
    let close = similar.iter().filter(|(score, _)| *score >= MIN_SIMILARITY);
    match (unique_match(text, close.map(|(_, span)| span.clone()))?, similar.first()) {
        (Some(span), _) => whole_lines(span, MatchKind::Fuzzy),
        (None, Some((0.5.., span))) => {
            Err(format!("old_code is not in the file. The closest code is:\n{}", shown(text, span)))
        }
        (None, _) => Err("old_code is not in the file. Read the file, and quote it".to_owned()),
    }
}

/// The one match, if there is any. Several are an error that shows them.
fn unique_match(
    text: &str,
    spans: impl IntoIterator<Item = Range<usize>>,
) -> Result<Option<Range<usize>>, String> {
    let mut spans: Vec<Range<usize>> = spans.into_iter().take(MAX_CANDIDATES_SHOWN + 1).collect();
    if spans.len() < 2 {
        return Ok(spans.pop());
    }
    let more = if spans.len() > MAX_CANDIDATES_SHOWN { "more than " } else { "" };
    spans.truncate(MAX_CANDIDATES_SHOWN);
    let candidates: String = spans.iter().map(|span| shown(text, span)).collect();
    Err(format!(
        "old_code is ambiguous: it matches {more}{} places. Add the lines around the one that you \
         mean. The candidates:\n{candidates}",
        spans.len()
    ))
}

fn shown(text: &str, span: &Range<usize>) -> String {
    let (first, last) = (line_at(text, span.start), line_at(text, span.end));
    format!("line {first}:\n{}", numbered(text, (first - 1).max(1)..=last + 1, 1200).0)
}

fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

/// Overlapping ones too: they make a match just as ambiguous.
fn occurrences<'a>(text: &'a str, part: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let next = move |at: &usize| {
        let from = text.ceil_char_boundary(at + 1);
        Some(from + text[from..].find(part)?)
    };
    std::iter::successors(text.find(part), next).map(move |at| at..at + part.len())
}

fn without_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn lines(text: &str) -> Vec<CodeLine<'_>> {
    let mut start = 0;
    let all = text.split('\n').map(|line| {
        let span = start..start + line.len();
        start = span.end + 1;
        CodeLine { span, indent: indent_of(line), without_whitespace: without_whitespace(line) }
    });
    all.filter(|line| !line.without_whitespace.is_empty()).collect()
}

fn span_of(window: &[CodeLine]) -> Range<usize> {
    window[0].span.start..window[window.len() - 1].span.end
}

/// The matches that differ in where lines break, or that cover part of a line.
fn rewrapped(text: &str, old: &str) -> Vec<Range<usize>> {
    let kept = text.char_indices().filter(|(_, c)| !c.is_whitespace());
    let offsets: Vec<usize> = kept.flat_map(|(at, c)| at..at + c.len_utf8()).collect();
    let (whole, old) = (without_whitespace(text), without_whitespace(old));
    let splits_word = |at: usize| {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        text[..at].ends_with(is_word) && text[at..].starts_with(is_word)
    };
    occurrences(&whole, &old)
        .map(|found| offsets[found.start]..offsets[found.end - 1] + 1)
        .filter(|span| !splits_word(span.start) && !splits_word(span.end))
        .take(MAX_CANDIDATES_SHOWN + 1)
        .collect()
}

/// The runs of lines that are most like `wanted`, the best first, none overlapping another.
fn similar(present: &[CodeLine], wanted: &[CodeLine]) -> Vec<(f64, Range<usize>)> {
    let joined = |lines: &[CodeLine]| {
        lines.iter().map(|l| l.without_whitespace.as_str()).collect::<String>()
    };
    let goal = joined(wanted);
    if !FUZZY_BYTES.contains(&goal.len()) {
        return Vec::new();
    }
    // Edit distance is quadratic, so a cheap likeness picks the few windows that get it.
    let mut windows: Vec<(f64, &[CodeLine])> = present
        .windows(wanted.len())
        .filter(|window| {
            window.iter().map(|l| l.without_whitespace.len()).sum::<usize>() < 2 * goal.len()
        })
        .map(|window| (strsim::sorensen_dice(&joined(window), &goal), window))
        .collect();
    windows.sort_by(|a, b| b.0.total_cmp(&a.0));
    windows.truncate(MAX_COMPARED_WINDOWS);
    for (score, window) in &mut windows {
        // Line against line, so that a window that is off by one cannot pass.
        let pairs = window.iter().zip(wanted);
        let distance: usize = pairs
            .map(|(a, b)| strsim::levenshtein(&a.without_whitespace, &b.without_whitespace))
            .sum();
        *score = 1.0 - distance as f64 / goal.len() as f64;
    }
    windows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut apart: Vec<(f64, Range<usize>)> = Vec::new();
    for (score, span) in windows.into_iter().map(|(score, window)| (score, span_of(window))) {
        if apart.iter().all(|(_, other)| other.end <= span.start || span.end <= other.start) {
            apart.push((score, span));
        }
    }
    apart
}

/// `new`, indented as the file indents the lines that the model `wrote`.
fn reindented(new: &str, wrote: &[CodeLine], found: &[CodeLine]) -> String {
    // Later lines win: a model often leaves out the indentation of the first alone.
    let known: BTreeMap<&str, &str> =
        wrote.iter().zip(found).map(|(theirs, ours)| (theirs.indent, ours.indent)).collect();
    let step = |widths: Vec<usize>| widths.iter().zip(&widths[1..]).map(|(a, b)| b - a).min();
    let widths = |indents: Vec<&str>| -> Vec<usize> {
        let distinct: std::collections::BTreeSet<usize> = indents.iter().map(|i| i.len()).collect();
        distinct.into_iter().collect()
    };
    let their_step = step(widths(wrote.iter().chain(&lines(new)).map(|l| l.indent).collect()));
    let tabs = found.iter().any(|line| line.indent.contains('\t'));
    let our_step = step(widths(found.iter().map(|line| line.indent).collect()));
    let deeper = |extra: &str| match (tabs, our_step) {
        (true, _) => "\t".repeat(extra.len().div_ceil(their_step.unwrap_or(1))),
        (false, Some(width)) => " ".repeat(extra.len() * width / their_step.unwrap_or(width)),
        (false, None) => extra.replace('\t', "    "),
    };
    let line = |(number, line): (usize, &str)| {
        let (indent, code) = line.split_at(indent_of(line).len());
        let base = known.iter().rfind(|(theirs, _)| indent.starts_with(**theirs));
        match base {
            _ if code.is_empty() => String::new(),
            _ if number == 0 && indent == wrote[0].indent => format!("{}{code}", found[0].indent),
            Some((theirs, ours)) => format!("{ours}{}{code}", deeper(&indent[theirs.len()..])),
            None => line.to_owned(),
        }
    };
    new.trim_matches('\n').split('\n').enumerate().map(line).collect::<Vec<String>>().join("\n")
}

/// Replaces `span` of `plain`, which is `text` with `\n` line ends, in `text` itself. Whatever
/// stays the same keeps its bytes, and new lines end as the line where they begin does.
fn splice(text: &str, plain: &str, span: Range<usize>, new: &str) -> String {
    let shared = |a: &mut dyn Iterator<Item = char>, b: &mut dyn Iterator<Item = char>| -> usize {
        a.zip(b).take_while(|(x, y)| x == y).map(|(x, _)| x.len_utf8()).sum()
    };
    let old = &plain[span.clone()];
    let head = shared(&mut old.chars(), &mut new.chars());
    let tail = shared(&mut old[head..].chars().rev(), &mut new[head..].chars().rev());
    let in_text = |offset: usize| {
        let mut at = offset;
        for (carriage, _) in text.match_indices("\r\n") {
            at += usize::from(carriage < at);
        }
        at
    };
    let (start, end) = (in_text(span.start + head), in_text(span.end - tail));
    let line_end = text[start..].find('\n').map(|at| start + at).or_else(|| text.rfind('\n'));
    let ending = if line_end.is_some_and(|at| text[..at].ends_with('\r')) { "\r\n" } else { "\n" };
    [&text[..start], &new[head..new.len() - tail].replace('\n', ending), &text[end..]].concat()
}

//! The code that coverage is measured on: the function, and all that it may call.
//!
//! Against a whole library, a perfect fuzz target for one decoder could never look good.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::call_graph::reachable;
use super::dictionary;
use super::subject::{Function, Subject};
use crate::domain::{Coverage, text};
use crate::syntax::{self, Symbol};
use crate::tools::CodeView;

const MAX_UNCOVERED_BYTES: usize = 8_000;
const MAX_FUNCTION_BYTES: usize = 2_000;
const MAX_RANGE_LINES: usize = 10;

pub struct CoverageScope {
    /// The first and last line of each function, by file. `None` is the whole library.
    functions: Option<BTreeMap<String, BTreeSet<(u32, u32)>>>,
}

impl CoverageScope {
    pub fn of(source: &CodeView, all: &[Function], subject: &Subject) -> Self {
        let span = |symbol: &Symbol| (symbol.first_line as u32, symbol.last_line as u32);
        let is_subject = |(file, symbol): &&Function| {
            *file == subject.file && Some(span(symbol)) == subject.lines
        };
        let Some(start) = all.iter().find(is_subject) else { return Self { functions: None } };
        let mut functions: BTreeMap<String, BTreeSet<(u32, u32)>> = BTreeMap::new();
        for (file, symbol) in reachable(source, all, start) {
            functions.entry(file.clone()).or_default().insert(span(symbol));
        }
        Self { functions: Some(functions) }
    }

    /// The words that its functions' literals suggest. A whole library's would be mostly noise.
    pub fn dictionary(&self, source: &CodeView) -> BTreeSet<Vec<u8>> {
        let mut words = BTreeSet::new();
        for (file, spans) in self.functions.iter().flatten() {
            let text = source.read(file).unwrap_or_default();
            let lines = (1..).zip(text.lines()).filter(|(number, _)| contains_line(spans, *number));
            words.extend(lines.flat_map(|(_, line)| dictionary::words(line)));
        }
        words
    }

    pub fn narrow(&self, mut coverage: Coverage) -> Coverage {
        if let Some(functions) = &self.functions {
            coverage.retain(|file, line| {
                functions.get(file).is_some_and(|spans| contains_line(spans, line))
            });
        }
        coverage
    }
}

fn contains_line(spans: &BTreeSet<(u32, u32)>, line: u32) -> bool {
    spans.iter().any(|(first, last)| (*first..=*last).contains(&line))
}

/// Whether the subject ran. For a test file, any of the library will do.
pub fn reached(subject: &Subject, coverage: &Coverage) -> bool {
    let Some((first, last)) = subject.lines else { return coverage.blocks_run() > 0 };
    let ran = coverage.lines(true);
    ran.get(subject.file.as_str()).is_some_and(|lines| lines.range(first..=last).next().is_some())
}

/// The lines that never ran, by function, those with the most first.
pub fn uncovered(source: &CodeView, subject: &Subject, coverage: &Coverage) -> String {
    let ran = coverage.lines(true);
    let mut groups: Vec<(usize, bool, String)> = Vec::new();
    for (file, lines) in coverage.lines(false) {
        let (text, symbols) = (source.read(file).unwrap_or_default(), source.symbols(file));
        let text: Vec<&str> = text.lines().collect();
        let function_at = |line: usize| syntax::function_at(&symbols, line);
        let lines: Vec<usize> = lines.into_iter().map(|line| line as usize).collect();
        for group in lines.chunk_by(|a, b| function_at(*a) == function_at(*b)) {
            let has_run = |function: &Symbol| {
                let span = function.first_line as u32..=function.last_line as u32;
                ran.get(file).is_some_and(|lines| lines.range(span).next().is_some())
            };
            let function = function_at(group[0]);
            let name = function.map_or("Outside any function".to_owned(), Symbol::qualified_name);
            let (count, first) = (group.len(), function.map_or(group[0], |f| f.first_line));
            // What keeps the fuzzer out of a function lies in its callers, not in its body.
            let shown = if function.is_none_or(has_run) {
                format!("{name} ({file}:{first}), {count} lines:\n{}", line_ranges(&text, group))
            } else {
                format!("{name} ({file}:{first}), {count} lines: never called\n")
            };
            groups.push((count, file == subject.file, shown));
        }
    }
    groups.sort_by_key(|(count, is_near, _)| std::cmp::Reverse((*count, *is_near)));
    within_bytes(groups.into_iter().map(|(.., shown)| shown), MAX_UNCOVERED_BYTES).collect()
}

/// The longest consecutive ranges of `lines`, numbered and in order, each after the line that guards it.
fn line_ranges(text: &[&str], lines: &[usize]) -> String {
    let mut line_ranges: Vec<&[usize]> = lines.chunk_by(|a, b| b - a <= 2).collect();
    line_ranges.sort_by_key(|line_range| std::cmp::Reverse(line_range.len()));
    let show = |line_range: &&[usize]| {
        let mut shown = String::new();
        for number in
            (line_range[0].max(2) - 1..=line_range[line_range.len() - 1]).take(MAX_RANGE_LINES)
        {
            let line = text.get(number - 1).unwrap_or(&"");
            let _ = writeln!(shown, "{number:>6} {}", text::one_line(line, 120));
        }
        shown
    };
    let mut shown: Vec<String> =
        within_bytes(line_ranges.iter().map(show), MAX_FUNCTION_BYTES).collect();
    // The numbers are padded, so the texts sort as they do.
    shown.sort();
    shown.concat()
}

fn within_bytes(
    texts: impl Iterator<Item = String>,
    mut room: usize,
) -> impl Iterator<Item = String> {
    texts.filter(move |text| room.checked_sub(text.len()).inspect(|left| room = *left).is_some())
}

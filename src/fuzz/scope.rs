//! The code that coverage is measured on: the function, and all that it may call.
//!
//! Against a whole library, a perfect fuzz target for one decoder could never look good.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::subject::{Function, Subject};
use crate::domain::{Coverage, text};
use crate::tools::CodeView;

const MAX_UNCOVERED_BYTES: usize = 8_000;

pub struct Scope {
    /// The first and last line of each function, by file. `None` is the whole library.
    functions: Option<BTreeMap<String, BTreeSet<(u32, u32)>>>,
}

impl Scope {
    /// Follows every name that a body mentions, so that a callback counts as well as a call.
    pub fn of(source: &CodeView, all: &[Function], subject: &Subject) -> Self {
        let Some(lines) = subject.lines else { return Self { functions: None } };
        let mut by_name: BTreeMap<&str, Vec<&Function>> = BTreeMap::new();
        all.iter().for_each(|f| by_name.entry(&f.1.name).or_default().push(f));

        let mut functions: BTreeMap<String, BTreeSet<(u32, u32)>> = BTreeMap::new();
        let mut texts: BTreeMap<&str, String> = BTreeMap::new();
        let mut pending = vec![(subject.file.as_str(), lines)];
        while let Some((file, (first, last))) = pending.pop() {
            if !functions.entry(file.to_owned()).or_default().insert((first, last)) {
                continue;
            }
            let text = texts.entry(file).or_insert_with(|| source.read(file).unwrap_or_default());
            let body = text.lines().take(last as usize).skip(first as usize - 1);
            let code = body.filter_map(|line| line.split("//").next());
            let words =
                code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
            // The definition's own mention of its name is no call.
            let own = all.iter().find(|(f, s)| f == file && s.first_line == first as usize);
            let mut own = own.map(|(_, symbol)| symbol.name.as_str());
            let words: BTreeSet<&str> =
                words.filter(|w| own.take_if(|n| n == w).is_none()).collect();
            for namesakes in words.iter().filter_map(|word| by_name.get(word)) {
                pending.extend(nearest(namesakes, file).map(|(file, symbol)| {
                    (file.as_str(), (symbol.first_line as u32, symbol.last_line as u32))
                }));
            }
        }
        Self { functions: Some(functions) }
    }

    pub fn narrow(&self, mut coverage: Coverage) -> Coverage {
        if let Some(functions) = &self.functions {
            coverage.retain(|file, line| {
                let mut spans = functions.get(file).into_iter().flatten();
                spans.any(|(first, last)| (*first..=*last).contains(&line))
            });
        }
        coverage
    }
}

/// Among functions of one name, those of `file`, else of its folder, else all.
fn nearest<'a>(namesakes: &[&'a Function], file: &str) -> impl Iterator<Item = &'a Function> {
    let folder = |path: &'_ str| path.rfind('/').map_or(0, |end| end + 1);
    let distance = move |(other, _): &Function| {
        u8::from(other != file) + u8::from(other[..folder(other)] != file[..folder(file)])
    };
    let least = namesakes.iter().map(|function| distance(function)).min();
    namesakes.iter().copied().filter(move |function| Some(distance(function)) == least)
}

/// Whether the subject ran. For a test file, any of the library will do.
pub fn reached(subject: &Subject, coverage: &Coverage) -> bool {
    let Some((first, last)) = subject.lines else { return coverage.blocks_run() > 0 };
    let ran = coverage.lines(true);
    ran.get(subject.file.as_str()).is_some_and(|lines| lines.range(first..=last).next().is_some())
}

/// The lines that never ran, numbered, each stretch after the line that guards it.
pub fn uncovered(source: &CodeView, subject: &Subject, coverage: &Coverage) -> String {
    let mut files: Vec<(&str, BTreeSet<u32>)> = coverage.lines(false).into_iter().collect();
    files.sort_by_key(|(file, _)| *file != subject.file);
    let mut stretches: Vec<(usize, String)> = Vec::new();
    for (file, lines) in files {
        let text = source.read(file).unwrap_or_default();
        let text: Vec<&str> = text.lines().collect();
        let lines: Vec<usize> = lines.into_iter().map(|line| line as usize).collect();
        for stretch in lines.chunk_by(|a, b| b - a <= 2) {
            let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
            let mut shown = format!("{file}:{first}-{last}\n");
            for number in (first.max(2) - 1..=last).take(10) {
                let line = text.get(number - 1).unwrap_or(&"");
                let _ = writeln!(shown, "{number:>6} {}", text::one_line(line, 120));
            }
            stretches.push((stretch.len(), shown));
        }
    }
    stretches.sort_by_key(|(lines, _)| std::cmp::Reverse(*lines));
    let mut room = MAX_UNCOVERED_BYTES;
    let fitting = stretches.into_iter().map_while(|(_, shown)| {
        room = room.checked_sub(shown.len())?;
        Some(shown)
    });
    fitting.collect()
}

//! The `grep` and `glob` tools.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use globset::GlobBuilder;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::CodeView;
use super::listing::{MAX_LINE_BYTES, joined, shortened};
use super::query::Query;
use super::view::file_name;
use crate::domain::Language;
use crate::syntax::is_test_path;

const MAX_LISTED_BYTES: usize = 6000;
const MAX_SUMMARY_BYTES: usize = 1000;
/// One busy file must not crowd out the others.
const LINES_PER_FILE: usize = 12;
const MAX_KEPT_LINES: usize = 150;
const MAX_CONTEXT_LINES: usize = 10;
/// For the lines around one match.
const MAX_CONTEXT_BYTES: usize = 3000;

#[derive(Deserialize, JsonSchema)]
pub struct Grep {
    /// A regular expression, matched within one line. Start it with (?i) to ignore case.
    pattern: String,
    /// Search only this file or folder.
    path: Option<String>,
    /// Search only files that match this, such as *_test.go.
    #[serde(alias = "include")]
    glob: Option<String>,
    /// Lines to show on each side of a match.
    #[serde(alias = "context_lines")]
    context: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Glob {
    /// Such as *.go (in any folder), src/**/*.rs, or a folder's name.
    pattern: String,
}

struct FileMatches<'a> {
    file: &'a str,
    count: usize,
    /// Each match, with those of the lines around it that no earlier one shows.
    lines: Vec<String>,
}

impl Query for Grep {
    const NAME: &str = "grep";
    const DESCRIPTION: &str = "Finds the lines that match a pattern, source files before tests.";

    fn answer(self, view: &CodeView) -> Result<String> {
        if self.pattern.is_empty() {
            bail!("give a pattern to search for");
        }
        let files = self.files(view)?;
        let compile =
            |pattern: &str| RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        let (regex, note) = match compile(&self.pattern) {
            Ok(regex) => (regex, ""),
            Err(_) => {
                (compile(&regex::escape(&self.pattern))?, "[not a valid regex; searched as text]\n")
            }
        };
        let context = self.context.unwrap_or(0).min(MAX_CONTEXT_LINES);
        let mut hits: Vec<FileMatches> = Vec::new();
        for file in &files {
            let keep = if hits.len() < MAX_KEPT_LINES { MAX_KEPT_LINES } else { 0 };
            hits.extend(search(view, file, &regex, keep, context));
        }
        if hits.is_empty() {
            return Ok(format!("{note}No match in {} files.", files.len()));
        }
        Ok(format!("{note}{}", render(&hits)))
    }
}

impl Grep {
    fn files(&self, view: &CodeView) -> Result<Vec<String>> {
        let mut files: Vec<String> = view.files().to_vec();
        for filter in
            [&self.path, &self.glob].into_iter().flatten().filter(|f| !f.trim().is_empty())
        {
            match view.resolve(filter) {
                Some(resolved) if resolved.path.is_file() && Some(filter) == self.path.as_ref() => {
                    view.read(filter)?;
                    files = vec![resolved.name];
                }
                None if !filter.contains(['*', '?', '{', '['])
                    && Some(filter) == self.path.as_ref() =>
                {
                    view.locate(filter)?;
                }
                _ => files.retain(selector(view, filter)?),
            }
        }
        files.sort_by_cached_key(|file| (Language::of_path(file).is_none(), is_test_path(file)));
        Ok(files)
    }
}

fn search<'a>(
    view: &CodeView,
    file: &'a str,
    regex: &Regex,
    keep: usize,
    context: usize,
) -> Option<FileMatches<'a>> {
    let text = view.read(file).ok().filter(|text| regex.is_match(text))?;
    let lines: Vec<&str> = text.lines().collect();
    let matches: Vec<usize> = (0..lines.len()).filter(|at| regex.is_match(lines[*at])).collect();
    let width = (MAX_CONTEXT_BYTES / (2 * context + 1) - 10).min(200);
    let mut hits = FileMatches { file, count: matches.len(), lines: Vec::new() };
    let mut shown = 0;
    for (index, &at) in matches.iter().enumerate().take(keep) {
        let next = matches.get(index + 1).copied().unwrap_or(lines.len());
        let around = at.saturating_sub(context).max(shown)..(at + context + 1).min(next);
        shown = around.end;
        let row = |line: usize| match lines[line].trim() {
            code if line == at => format!("{}: {}\n", line + 1, matching_line(code, regex)),
            code => format!("{}- {}\n", line + 1, shortened(code, width)),
        };
        hits.lines.push(around.map(row).collect());
    }
    (hits.count > 0).then_some(hits)
}

/// Whole, unless no person wrote it. Then it is the part around the match.
fn matching_line(line: &str, regex: &Regex) -> String {
    let end =
        regex.find(line).map_or(0, |found| found.start() + found.len().min(MAX_LINE_BYTES / 2));
    match line.len() > MAX_LINE_BYTES && end > MAX_LINE_BYTES / 2 {
        true => format!(
            "…{}",
            shortened(&line[line.floor_char_boundary(end - MAX_LINE_BYTES / 2)..], MAX_LINE_BYTES)
        ),
        false => shortened(line, MAX_LINE_BYTES),
    }
}

fn render(hits: &[FileMatches]) -> String {
    let size =
        |hits: &FileMatches| hits.file.len() + hits.lines.iter().map(String::len).sum::<usize>();
    let crowded = hits.iter().map(size).sum::<usize>() > MAX_LISTED_BYTES;
    let per_file = if crowded { LINES_PER_FILE.max(80 / hits.len()) } else { usize::MAX };
    let mut listing = String::new();
    let mut left_out: Vec<String> = Vec::new();
    for hits in hits {
        let mut shown = 0;
        for line in hits.lines.iter().take(per_file) {
            if listing.len() + line.len() > MAX_LISTED_BYTES {
                break;
            }
            if shown == 0 {
                listing.push_str(&format!("{}\n", hits.file));
            }
            listing.push_str(line);
            shown += 1;
        }
        if shown < hits.count {
            left_out.push(format!("{} ({})", hits.file, hits.count - shown));
        }
    }
    if left_out.is_empty() {
        return listing;
    }
    let left_out = joined(&left_out, ", ", MAX_SUMMARY_BYTES);
    format!("{listing}[more matches in {left_out}; narrow the pattern, or give path or glob]\n")
}

impl Query for Glob {
    const NAME: &str = "glob";
    const DESCRIPTION: &str = "Lists the files whose paths match a pattern.";

    fn answer(self, view: &CodeView) -> Result<String> {
        let mut selects = selector(view, &self.pattern)?;
        let files: Vec<&String> = view.files().iter().filter(|file| selects(file)).collect();
        if files.is_empty() {
            return Ok(format!(
                "No file matches. The folders are {}",
                folders(view.files().iter())
            ));
        }
        let listing = joined(&files, "\n", MAX_LISTED_BYTES);
        if listing.lines().last() == files.last().map(|file| file.as_str()) {
            return Ok(listing);
        }
        Ok(format!(
            "{listing}\n[narrow the pattern; the matches are in {}]",
            folders(files.into_iter())
        ))
    }
}

/// Counts files by their first two folders, the fullest first.
fn folders<'a>(files: impl Iterator<Item = &'a String>) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for file in files {
        let end = file.match_indices('/').take(2).last().map(|(at, _)| at + 1);
        *counts.entry(end.map_or("./", |end| &file[..end])).or_default() += 1;
    }
    let mut counts: Vec<(&str, usize)> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let rows: Vec<String> =
        counts.iter().map(|(folder, count)| format!("{folder} ({count})")).collect();
    joined(&rows, ", ", MAX_SUMMARY_BYTES)
}

/// Matches a file by its name, by its path with or without its root's prefix, or by a folder above it.
pub(super) fn selector<'a>(
    view: &'a CodeView,
    pattern: &str,
) -> Result<impl FnMut(&String) -> bool + use<'a>> {
    let mut pattern = pattern.trim().to_owned();
    for (prefix, folder) in view.root_folders() {
        if let Ok(rest) = std::path::Path::new(&pattern).strip_prefix(folder) {
            pattern = format!("{prefix}{}", rest.display());
        }
    }
    let pattern = match pattern.trim_start_matches("./").trim_end_matches('/') {
        "" | "." => "**",
        pattern => pattern,
    };
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    let glob = glob.map_err(|error| anyhow!("not a valid glob: {}", error.kind()))?;
    let glob = globset::GlobSet::new([glob])?;
    Ok(move |file: &String| {
        let mut paths = view.root_folders().filter_map(|(prefix, _)| file.strip_prefix(prefix));
        let matches = |path: &str| {
            glob.is_match(path)
                || path.match_indices('/').any(|(end, _)| glob.is_match(&path[..end]))
        };
        glob.is_match(file_name(file)) || matches(file) || paths.any(matches)
    })
}

//! The source around the places that a compiler or a failing test names.

use std::sync::LazyLock;

use regex::Regex;

use super::CodeView;
use super::listing::numbered;

const MAX_PLACES: usize = 4;
const MAX_TRIES: usize = 200;
const CONTEXT_LINES: usize = 10;
const MAX_EXCERPT_BYTES: usize = 2500;

/// Numbered lines around the first few `file:line` places in `output`; empty where there are none.
///
/// `extra` holds the `(path, code)` of files that are not in the view, such as a submitted test.
pub fn excerpts(view: &CodeView, extra: &[(&str, &str)], output: &str) -> String {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"([\w./@+~!-]+\.(?:go|rs|java|py|[cm]?js|cc?|hh?|[ch]pp|cxx))(?::\[?|", line )([0-9]{1,9})"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    let mut shown: Vec<(String, usize)> = Vec::new();
    let mut excerpts = String::new();
    for place in PLACE.captures_iter(&without_warnings(output)).take(MAX_TRIES) {
        let line: usize = place[2].parse().unwrap_or(0);
        let Some((name, text)) = source(view, extra, place[1].trim_start_matches("./")) else {
            continue;
        };
        let seen =
            shown.iter().any(|(file, at)| *file == name && at.abs_diff(line) < CONTEXT_LINES);
        if seen || !(1..=text.lines().count()).contains(&line) {
            continue;
        }
        let around = line.saturating_sub(CONTEXT_LINES).max(1)..=line + CONTEXT_LINES;
        let (mut listing, last) = numbered(&text, around, MAX_EXCERPT_BYTES);
        if last < line {
            (listing, _) = numbered(&text, line..=line + CONTEXT_LINES, MAX_EXCERPT_BYTES);
        }
        excerpts.push_str(&format!("{name}:{line}\n{listing}\n"));
        shown.push((name, line));
        if shown.len() == MAX_PLACES {
            break;
        }
    }
    excerpts
}

/// A target's own warnings often come before the error, and would use up the places.
fn without_warnings(output: &str) -> String {
    let mut in_warning = false;
    let lines = output.lines().filter(|line| {
        let continues = line.starts_with(|c: char| c == ' ' || c.is_ascii_digit());
        in_warning = line.starts_with("warning") || (in_warning && continues);
        !in_warning && !line.contains(": warning:") && !line.starts_with("[WARN")
    });
    lines.collect::<Vec<&str>>().join("\n")
}

/// Output names a file from the sandbox's root, from a package's folder, or by its name alone.
fn source(view: &CodeView, extra: &[(&str, &str)], printed: &str) -> Option<(String, String)> {
    let alike = |path: &str| ends_with_path(printed, path) || ends_with_path(path, printed);
    if let Some((path, code)) = extra.iter().find(|(path, _)| alike(path)) {
        return Some(((*path).to_owned(), (*code).to_owned()));
    }
    let name =
        view.resolve(printed).map(|place| place.name).or_else(|| by_suffix(view, printed))?;
    view.read(&name).ok().map(|text| (name, text))
}

fn by_suffix(view: &CodeView, printed: &str) -> Option<String> {
    static FOREIGN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"/pkg/mod/|/registry/src/|^/rustc/|^/usr/|/go[\d.-]*/src/|/site-packages/|/node_modules/")
            .expect("a valid pattern")
    });
    let mut longest: Option<(usize, &String)> = None;
    let mut below: Vec<&String> = Vec::new();
    for file in
        view.files().iter().filter(|file| ends_with_path(file, super::view::file_name(printed)))
    {
        for (prefix, folder) in view.root_folders() {
            let Some(relative) = file.strip_prefix(prefix).filter(|r| ends_with_path(printed, r))
            else {
                continue;
            };
            // The standard library and other packages have a `log.go` or a `src/lib.rs` too.
            let start = printed[..printed.len() - relative.len()].trim_end_matches('/');
            let ours =
                !FOREIGN.is_match(printed) || folder.ends_with(super::view::file_name(start));
            if ours && longest.is_none_or(|(length, _)| relative.len() > length) {
                longest = Some((relative.len(), file));
            }
        }
        if ends_with_path(file, printed) {
            below.push(file);
        }
    }
    longest.map(|(_, file)| file).or(below.first().copied().filter(|_| below.len() == 1)).cloned()
}

fn ends_with_path(path: &str, tail: &str) -> bool {
    path.strip_suffix(tail).is_some_and(|start| start.is_empty() || start.ends_with('/'))
}

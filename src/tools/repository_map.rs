//! A map of a repository for prompts, so that agents go straight to the code that matters.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::CodeView;
use super::listing::joined;
use crate::domain::Language;
use crate::syntax::{Symbol, SymbolKind, is_test_path};

/// Paths pick this many files; their text then ranks them.
const MAX_CANDIDATES: usize = 600;
/// More than a map has room to describe.
const MAX_PARSED: usize = 60;
/// A small type with a `String` method is no generated file.
const MIN_PLUMBING_LINES: usize = 40;

static CONSENSUS_WORD: LazyLock<Regex> = LazyLock::new(|| {
    let words = "consensus|raft|paxos|bft|quorum|leader|follower|candidate|elect|vote|ballot|\
        propos|accept|commit|replica|snapshot|checkpoint|epoch|round|heartbeat|membership|\
        reconfig|joint|lease|recover|certificate|majority|learner|progress";
    Regex::new(words).expect("a valid pattern")
});

pub struct SourceFile {
    pub path: String,
    lines: usize,
    is_program: bool,
    score: u64,
}

/// At most `max_bytes`, and the same bytes for the same files, so that prompts stay cacheable.
pub fn repository_map(view: &CodeView, max_bytes: usize) -> String {
    let sources = view.sources();
    let tests = test_files(view, sources, max_bytes / 8);
    let room = max_bytes.saturating_sub(tests.len());
    let mut map = String::from(
        "Source files, the likeliest to hold consensus logic first, with NAME:LINE:\n",
    );
    let mut described = 0;
    for file in sources {
        let left = (room * 7 / 8).saturating_sub(map.len());
        let share = (left / (sources.len() - described).min(9)).clamp(200, 1600);
        let entry = describe(view, file, share);
        if entry.len() > left {
            break;
        }
        map.push_str(&entry);
        described += 1;
    }
    let rest: Vec<&str> = sources[described..].iter().map(|file| &*file.path).collect();
    if !rest.is_empty() {
        map.push_str(&format!(
            "Other source: {}\n",
            joined(&rest, ", ", room.saturating_sub(map.len() + 40))
        ));
    }
    map.push_str(&tests);
    map.truncate(map.floor_char_boundary(max_bytes));
    map
}

/// Ranks by words that consensus code uses, in the path and in the text, and by size.
pub(super) fn rank_sources(view: &CodeView) -> Vec<SourceFile> {
    let mut paths: Vec<&str> = code_files(view).filter(|path| !is_test_path(path)).collect();
    // Tooling is left out, unless it is all that there is.
    let has_library = paths.iter().any(|path| !is_peripheral(path));
    paths.retain(|path| !has_library || !is_peripheral(path));
    paths.sort_by_cached_key(|path| (Reverse(path_weight(path)), path.matches('/').count()));
    let read = |path: &str| {
        let text = view.read(path).ok().filter(|text| !is_generated(text))?;
        let lower = text.to_ascii_lowercase();
        let words: Vec<&str> = CONSENSUS_WORD.find_iter(&lower).map(|word| word.as_str()).collect();
        let variety = words.iter().collect::<BTreeSet<_>>().len();
        let lines = text.lines().count();
        let relevance = (words.len() * 10 + lines).isqrt() * (2 + variety);
        Some(SourceFile {
            path: path.to_owned(),
            lines,
            is_program: text.lines().any(|line| line.trim_end() == "package main"),
            score: relevance as u64 * path_weight(path),
        })
    };
    let mut files: Vec<SourceFile> =
        paths.into_iter().take(MAX_CANDIDATES).filter_map(read).collect();
    files.retain(|file| file.lines > 0 && super::view::file_name(&file.path) != "doc.go");
    files.sort_by(|a, b| b.score.cmp(&a.score).then(a.path.cmp(&b.path)));
    if files.first().is_some_and(|best| !best.is_program) {
        files.retain(|file| !file.is_program);
    }
    let mut seen = 0;
    files.retain(|file| {
        seen += 1;
        seen > MAX_PARSED || !is_largely_plumbing(&view.symbols(&file.path))
    });
    files
}

/// Whether a function only encodes, prints or compares a value.
pub fn is_plumbing(function: &Symbol) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let coding = "(un)?marshal|(de)?serialize|(read|write)external|xxx_";
        let pattern = format!("(?i)^({coding}|((to_?|go)?string|fmt|equals|hashcode|clone)$)");
        Regex::new(&pattern).expect("a valid pattern")
    });
    function.kind == SymbolKind::Function && NAME.is_match(&function.name)
}

/// Not every generator says that it wrote a file.
fn is_largely_plumbing(symbols: &[Symbol]) -> bool {
    let functions = symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function);
    let length = |symbol: &Symbol| symbol.last_line + 1 - symbol.first_line;
    let plumbing: usize = functions.clone().filter(|it| is_plumbing(it)).map(length).sum();
    plumbing > MIN_PLUMBING_LINES && 3 * plumbing > functions.map(length).sum()
}

fn code_files(view: &CodeView) -> impl Iterator<Item = &str> {
    static FOREIGN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?:^|/)(?:vendor|third[-_]?party|external|generated)/|\.pb\.|_pb2|\.min\.js$|[._]gen\.";
        Regex::new(pattern).expect("a valid pattern")
    });
    let files = view.files().iter().map(String::as_str);
    files.filter(|path| Language::of_path(path).is_some() && !FOREIGN.is_match(path))
}

fn is_peripheral(path: &str) -> bool {
    static PERIPHERAL: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?:^|[/_])(?:examples?|samples?|demos?|docs?|cmd|tools?|scripts?|bench\w*|contrib|metrics)[/._]";
        Regex::new(pattern).expect("a valid pattern")
    });
    PERIPHERAL.is_match(&path.to_ascii_lowercase())
}

fn path_weight(path: &str) -> u64 {
    let words = CONSENSUS_WORD.find_iter(&path.to_ascii_lowercase()).take(3).count();
    if is_peripheral(path) { 1 } else { 4 + 2 * words as u64 }
}

fn is_generated(text: &str) -> bool {
    let head = text[..text.floor_char_boundary(1500)].to_ascii_lowercase();
    head.contains("@generated") || (head.contains("generated") && head.contains("do not edit"))
}

/// One line for the file, one for its types, one for each type's methods and one for functions.
fn describe(view: &CodeView, file: &SourceFile, max_bytes: usize) -> String {
    let symbols = view.symbols(&file.path);
    let mut rows: Vec<(&str, Vec<String>)> = Vec::new();
    for symbol in main_symbols(&symbols, max_bytes) {
        let label = match symbol.kind {
            SymbolKind::Type => "types",
            _ => symbol.container.as_deref().unwrap_or("functions"),
        };
        let entry = format!("{}:{}", symbol.name, symbol.first_line);
        match rows.iter_mut().find(|(known, _)| *known == label) {
            Some((_, entries)) => entries.push(entry),
            None => rows.push((label, vec![entry])),
        }
    }
    let rows: String =
        rows.iter().map(|(label, names)| format!("  {label}: {}\n", names.join(", "))).collect();
    format!("{} ({} lines)\n{rows}", file.path, file.lines)
}

/// The longest definitions whose names fit, in the order of the file. Rust keeps tests there too.
fn main_symbols(symbols: &[Symbol], max_bytes: usize) -> Vec<&Symbol> {
    let is_main = |symbol: &&Symbol| {
        let is_private_inner_type =
            symbol.kind == SymbolKind::Type && symbol.container.is_some() && !symbol.public;
        matches!(symbol.kind, SymbolKind::Function | SymbolKind::Type)
            && !symbol.name.starts_with("test_")
            && !is_plumbing(symbol)
            && !is_private_inner_type
    };
    let weight = |symbol: &Symbol| {
        let prominent = symbol.public || symbol.kind == SymbolKind::Type;
        (symbol.last_line - symbol.first_line + 1) * if prominent { 3 } else { 1 }
    };
    let mut chosen: Vec<&Symbol> = symbols.iter().filter(is_main).collect();
    chosen.sort_by_key(|symbol| Reverse(weight(symbol)));
    let mut used = 0;
    chosen.retain(|symbol| {
        used += symbol.name.len() + 8;
        used <= max_bytes
    });
    chosen.sort_by_key(|symbol| symbol.first_line);
    chosen
}

/// Tests that are named after the best source files come first.
fn test_files(view: &CodeView, sources: &[SourceFile], max_bytes: usize) -> String {
    let stems: Vec<&str> =
        sources.iter().take(40).filter_map(|file| Some(file.path.rsplit_once('.')?.0)).collect();
    let mut tests: Vec<&str> = code_files(view).filter(|path| is_test_path(path)).collect();
    tests.sort_by_cached_key(|path| {
        let follows = |rest: &str| rest.starts_with(['_', '.']);
        let subject = stems.iter().position(|stem| path.strip_prefix(stem).is_some_and(follows));
        (subject.unwrap_or(usize::MAX), Reverse(path_weight(path)))
    });
    if tests.is_empty() {
        String::new()
    } else {
        format!("Tests: {}\n", joined(&tests, ", ", max_bytes))
    }
}

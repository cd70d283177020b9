//! What to fuzz: a named function, a benchmark's entries, or the likeliest parser.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Benchmark;
use crate::domain::{Failure, Language, paths, spelling, text};
use crate::lab::fuzz::is_library_path;
use crate::syntax::{Symbol, SymbolKind};
use crate::tools::CodeView;

/// A function, or a test file whose use of the library is to be fuzzed.
///
/// A saved run is found by a digest of its `Debug` form, so a rename here stops runs from resuming.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// The function's qualified name, or the test file's stem.
    pub name: String,
    pub file: String,
    /// The function's first and last line; `None` for a test file.
    pub lines: Option<(u32, u32)>,
}

impl Subject {
    fn function((file, symbol): &Function) -> Self {
        let lines = Some((symbol.first_line as u32, symbol.last_line as u32));
        Self { name: symbol.qualified_name(), file: file.clone(), lines }
    }

    pub fn folder(&self) -> &str {
        paths::folder_of(&self.file)
    }

    /// The function's own name, without its type.
    pub fn bare_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or(&self.name)
    }
}

pub type Function = (String, Symbol);

/// Every function of the library itself. `source` shows the target's source at its top.
pub fn functions(source: &CodeView, language: Language) -> Vec<Function> {
    let is_own =
        |file: &&String| Language::of_path(file) == Some(language) && is_library_path(file);
    let of_file = |file: &String| -> Vec<Function> {
        let symbols = source.symbols(file);
        let functions = symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        functions.map(|symbol| (file.clone(), symbol.clone())).collect()
    };
    source.files().iter().filter(is_own).flat_map(of_file).collect()
}

pub fn named(source: &CodeView, all: &[Function], name: &str) -> Result<Subject> {
    let mut found = source.symbols_named(name.trim());
    found.retain(|function| all.contains(function));
    // A look-up by words cannot see the punctuation of a C++ operator.
    if found.is_empty() {
        let compact = |name: &str| format!(".{}", name.replace("::", ".").replace(' ', ""));
        let is_meant = |(_, symbol): &&Function| {
            symbol.name.starts_with("operator")
                && compact(name).ends_with(&compact(&symbol.qualified_name()))
        };
        found.extend(all.iter().filter(is_meant).cloned());
    }
    // A trait or an interface declares it in a line; the code to fuzz is elsewhere.
    found.sort_by_key(|(file, symbol)| {
        let is_stub = symbol.first_line == symbol.last_line;
        (!symbol.public, is_stub, symbol.container.is_some(), file.matches('/').count())
    });
    let Some((best, others)) = found.split_first() else {
        let qualified: Vec<String> =
            all.iter().map(|(_, symbol)| symbol.qualified_name()).collect();
        let bare = all.iter().map(|(_, symbol)| symbol.name.as_str());
        let near = spelling::nearest(name, bare.chain(qualified.iter().map(String::as_str)));
        let hint = if near.is_empty() {
            format!("Its likeliest parsers are: {}", names(ranked(all).into_iter().take(5)))
        } else {
            format!("The nearest names are: {}", near.join(", "))
        };
        let name = text::one_line(name, 100);
        return Err(Failure::usage(format!("the target has no function {name}. {hint}")));
    };
    if !others.is_empty() {
        let (chosen, others) = (names([best]), names(others.iter().take(5)));
        tracing::warn!("fuzzing {chosen}; for {others}, write `Type.name` or `module.name`");
    }
    Ok(Subject::function(best))
}

fn names<'a>(functions: impl IntoIterator<Item = &'a Function>) -> String {
    let name = |(file, symbol): &Function| format!("{} ({file})", symbol.qualified_name());
    let names: Vec<String> = functions.into_iter().map(name).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// The entries that this revision has. A benchmark is often older than the checkout.
pub fn listed(source: &CodeView, all: &[Function], benchmark: &Benchmark) -> Result<Vec<Subject>> {
    let test = |path: &String| {
        let missing = || Failure::usage(format!("the target has no test file {path}"));
        let file = file_at(source, path).ok_or_else(missing)?;
        let name = file.rsplit('/').next().and_then(|name| name.split('.').next());
        Ok(Subject { name: name.unwrap_or(file).to_owned(), file: file.to_owned(), lines: None })
    };
    let functions = benchmark.functions.iter().map(|name| named(source, all, name));
    let (found, missing): (Vec<_>, Vec<_>) =
        functions.chain(benchmark.test_files.iter().map(test)).partition(Result::is_ok);
    if found.is_empty() {
        return missing.into_iter().collect();
    }
    for error in missing.into_iter().filter_map(Result::err) {
        tracing::warn!("skipping an entry of the benchmark: {error}");
    }
    found.into_iter().collect()
}

/// The file that a path in an OSS-Fuzz image names: the longest that it ends with.
pub fn file_at<'a>(source: &'a CodeView, path: &str) -> Option<&'a str> {
    let fits = |file: &&String| std::path::Path::new(path).ends_with(file);
    source.files().iter().filter(fits).max_by_key(|file| file.len()).map(String::as_str)
}

pub fn best(all: &[Function]) -> Result<Subject> {
    let ranked = ranked(all);
    let best = ranked.first().ok_or_else(|| {
        Failure::usage("no public function takes bytes or text. Name one with --function")
    })?;
    tracing::info!("the likeliest parsers, best first: {}", names(ranked.iter().copied().take(5)));
    Ok(Subject::function(best))
}

/// The public functions that take bytes or text, the likeliest to parse them first.
fn ranked(all: &[Function]) -> Vec<&Function> {
    let mut scored: Vec<(usize, &Function)> =
        all.iter().filter_map(|function| Some((score(&function.1)?, function))).collect();
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    scored.into_iter().map(|(_, function)| function).collect()
}

fn score(symbol: &Symbol) -> Option<usize> {
    static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            r"\[\]byte|\[u8\]|Vec<u8>|Bytes|\bRead(er)?\b|(u?int8_t|unsigned char|void)( const)? ?\*|Slice|span<",
            r"\bstring(_view)?\b|\bstr\b|\bString\b|char( const)? ?\*",
            r"(?i)parse|decode|unmarshal|deseriali[sz]e|from_?(bytes|str|slice)|unpack|inflate|decompress",
            r"(?i)read|load|handle|recv|receive|restore|scan",
            r"(?i)encode|write|print|(^|[^n])marshal|(^|[^e])seriali[sz]e|free",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [bytes, text, parses, reads, writes] = &*PATTERNS;
    let (_, after_name) = symbol
        .signature
        .rsplit_once(&format!("{}(", symbol.name))
        .or_else(|| symbol.signature.split_once(symbol.name.as_str()))?;
    let parameters = after_name.split(')').next()?;
    let input =
        if bytes.is_match(parameters) { 200 } else { 100 * usize::from(text.is_match(parameters)) };
    let purpose = [(parses, 600), (reads, 300)].into_iter().find(|(p, _)| p.is_match(&symbol.name));
    let size = (symbol.last_line - symbol.first_line).min(400) / 4;
    (symbol.public && input > 0 && (purpose.is_some() || !writes.is_match(&symbol.name)))
        .then(|| input + purpose.map_or(0, |(_, points)| points) + size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_decoder_of_bytes_ranks_first() {
        let code = "package p\nfunc Hash(b []byte) {}\nfunc Size() []byte {}\n\
                    func MarshalTo(b []byte) {}\nfunc decode(b []byte) {}\n\
                    func ParseName(s string) {}\nfunc (m *M) Unmarshal(b []byte) error {}\n";
        let symbols = crate::syntax::symbols(Language::Go, code).into_iter();
        let all: Vec<Function> = symbols.map(|symbol| ("p.go".to_owned(), symbol)).collect();
        let order: Vec<&str> = ranked(&all).iter().map(|(_, s)| s.name.as_str()).collect();
        assert_eq!(order, ["Unmarshal", "ParseName", "Hash"]);
    }
}

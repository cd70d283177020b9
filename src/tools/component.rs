//! Finds the code that a component names. A component is free text, such as `raft.go:812 Step`.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::CodeView;
use super::listing::numbered;
use super::view::split_name;
use crate::domain::Language;
use crate::syntax::{Symbol, SymbolKind, function_at, is_test_path};

/// Without a file, each word is looked for in the whole project.
const MAX_WORDS: usize = 8;
const MAX_NAMESAKES: usize = 6;

/// A function, or else a whole file.
#[derive(Debug, Clone, PartialEq)]
pub struct CodeSpan {
    /// As agents spell it.
    pub file: String,
    pub function: Option<Symbol>,
    /// The lines in it that the component singles out.
    pub lines: Option<RangeInclusive<usize>>,
}

impl CodeSpan {
    /// `FILE#FUNCTION`, or the file.
    pub fn name(&self) -> String {
        match &self.function {
            Some(function) => format!("{}#{}", self.file, function.qualified_name()),
            None => self.file.clone(),
        }
    }

    pub fn extent(&self) -> RangeInclusive<usize> {
        self.function.as_ref().map_or(1..=usize::MAX, |it| it.first_line..=it.last_line)
    }
}

impl CodeView {
    /// The target's own functions that `component` names, then those of the lines that it names.
    /// With neither, its files.
    pub fn spans_of(&self, component: &str) -> Vec<CodeSpan> {
        static PART: LazyLock<Regex> = LazyLock::new(|| {
            let lines = r"(?:[:#]L?|\blines? )([0-9]{1,7})(?:[-–]L?([0-9]{1,7}))?";
            Regex::new(&format!(r"{lines}|(?:\(\*?\w+\))?(?:[\w./-]|::|#[a-z])+"))
                .expect("a valid pattern")
        });
        let (mut files, mut words, mut pins) = (Vec::<&str>::new(), Vec::new(), Vec::new());
        for part in PART.captures_iter(component) {
            let number = |at: usize| part.get(at)?.as_str().parse::<usize>().ok();
            let word = part.get_match().as_str().trim_end_matches('.');
            if let Some(first) = number(1) {
                let last = number(2).unwrap_or(first);
                pins.extend(files.last().map(|&file| (file, first.min(last)..=first.max(last))));
            } else if Language::of_path(word).is_some() {
                files.extend(self.source_named(word));
            } else {
                words.push(word);
            }
        }
        let mut spans: Vec<CodeSpan> = Vec::new();
        for word in words.into_iter().take(if files.is_empty() { MAX_WORDS } else { usize::MAX }) {
            for (file, function) in self.functions_named(word, &files) {
                let span = CodeSpan { file, function: Some(function), lines: None };
                spans.extend((!spans.contains(&span)).then_some(span));
            }
        }
        for (file, lines) in pins {
            let function = function_at(&self.symbols(file), *lines.start()).cloned();
            let whole = CodeSpan { file: file.to_owned(), function, lines: None };
            match spans.iter_mut().find(|span| **span == whole) {
                Some(span) => span.lines = Some(lines),
                None => spans.push(CodeSpan { lines: Some(lines), ..whole }),
            }
        }
        if spans.is_empty() {
            let whole =
                |file: &str| CodeSpan { file: file.to_owned(), function: None, lines: None };
            spans.extend(files.into_iter().map(whole));
        }
        spans
    }

    /// The text that a `CodeSpan::name` stands for now, wherever it has moved in its file.
    pub fn code_named(&self, name: &str) -> Option<String> {
        let Some((file, function)) = name.rsplit_once('#') else { return self.read(name).ok() };
        let (text, symbols) = (self.read(file).ok()?, self.symbols(file));
        let overloads = symbols.iter().filter(|symbol| symbol.qualified_name() == function);
        let lines =
            overloads.flat_map(|it| text.lines().take(it.last_line).skip(it.first_line - 1));
        Some(lines.collect::<Vec<&str>>().join("\n")).filter(|code| !code.is_empty())
    }

    /// The numbered lines of the first few functions that `component` names.
    pub fn listing_of(&self, component: &str, max_bytes: usize) -> String {
        let mut spans = self.spans_of(component);
        spans.dedup_by_key(|span| span.name());
        let shown = &spans[..spans.len().min(3)];
        shown.iter().filter_map(|span| self.listing(span, max_bytes / shown.len())).collect()
    }

    /// Of a long function, the lines around those that are singled out.
    fn listing(&self, span: &CodeSpan, max_bytes: usize) -> Option<String> {
        let (text, extent) =
            (self.read(&span.file).ok()?, span.function.as_ref().map(|_| span.extent())?);
        let (mut listing, last) = numbered(&text, extent.clone(), max_bytes);
        if let Some(lines) = span.lines.as_ref().filter(|lines| *lines.end() > last) {
            let first = lines.start().saturating_sub((last + 1 - extent.start()) / 2);
            (listing, _) = numbered(&text, first.max(*extent.start())..=*extent.end(), max_bytes);
        }
        Some(format!("{}\n{listing}", span.file))
    }

    /// People write as much of a path as they think is needed. The likeliest source wins.
    fn source_named(&self, written: &str) -> Option<&str> {
        let ranked = self.sources().iter().map(|file| &file.path);
        let exact = self.files().iter().filter(|file| *file == written);
        let mut all = exact.chain(ranked).chain(self.files());
        let end = written.trim_start_matches("./");
        let found =
            all.find(|file| std::path::Path::new(file).ends_with(end) && !is_test_path(file));
        found.map(String::as_str)
    }

    fn functions_named(&self, word: &str, files: &[&str]) -> Vec<(String, Symbol)> {
        let (container, name) = split_name(word);
        let in_file = |&file: &&str| {
            let named = self
                .symbols(file)
                .iter()
                .filter(|it| it.name == name)
                .cloned()
                .collect::<Vec<Symbol>>();
            named
                .into_iter()
                .map(|symbol| (file.to_owned(), symbol))
                .collect::<Vec<(String, Symbol)>>()
        };
        let mut found = match files {
            [] => self.symbols_named(word),
            _ => files.iter().flat_map(in_file).collect(),
        };
        // A class's bare name means the class, and not its constructor.
        found.retain(|(file, it)| {
            let is_class = container.is_none() && it.container.as_deref() == Some(name);
            it.kind == SymbolKind::Function && !is_test_path(file) && !is_class
        });
        let is_of_type = |(_, it): &(String, Symbol)| it.container.as_deref() == container;
        if container.is_some() && found.iter().any(is_of_type) {
            found.retain(is_of_type);
        }
        found.truncate(MAX_NAMESAKES);
        found
    }
}

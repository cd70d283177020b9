//! The functions that one function may call, by the names in their source.

use std::collections::{BTreeMap, BTreeSet};

use super::subject::Function;
use crate::domain::Language;
use crate::domain::paths::folder_of;
use crate::lab::fuzz::is_library_path;
use crate::syntax::{self, Symbol, SymbolKind};
use crate::tools::CodeView;

/// Follows every name that a body mentions, so that a callback counts as well as a call.
///
/// A method counts if the reachable code mentions its type: in a function, or in the definition of
/// a type or a constant that it mentions. Where no method of the name does, as behind an interface,
/// the nearest count if the name is called as a method.
pub fn reachable<'a>(
    source: &CodeView,
    all: &'a [Function],
    start: &'a Function,
) -> Vec<&'a Function> {
    let mut by_name: BTreeMap<&str, Vec<&Function>> = BTreeMap::new();
    all.iter().for_each(|function| by_name.entry(&function.1.name).or_default().push(function));
    let mut names = MentionedNames::of(source, Language::of_path(&start.0));
    let mut reached: BTreeMap<(&str, usize), &Function> = BTreeMap::new();
    // Each function's name that the reachable code mentions, the file that does, and if as a call.
    let mut uses: BTreeSet<(&str, &str, bool)> = BTreeSet::new();
    let key = |(file, symbol): &'a Function| (file.as_str(), symbol.first_line);
    let mut pending = vec![start];
    while !pending.is_empty() {
        for function @ (file, symbol) in std::mem::take(&mut pending) {
            if reached.insert(key(function), function).is_none() {
                let words = names.words(file, symbol);
                for (word, is_call) in &words {
                    let name = by_name.get_key_value(word.as_str());
                    uses.extend(name.map(|(name, _)| (*name, file.as_str(), *is_call)));
                }
                let words = words.into_iter().map(|(word, _)| word);
                names.mention(words.chain(symbol.container.clone()).collect());
            }
        }
        let mut guesses = Vec::new();
        for (name, file, is_call) in &uses {
            let is_free = |(_, symbol): &&Function| symbol.container.is_none();
            let is_known = |(_, symbol): &&Function| {
                symbol.container.as_ref().is_some_and(|owner| names.mentioned.contains(owner))
            };
            let same_named = &by_name[name];
            let free: Vec<&Function> = same_named.iter().copied().filter(is_free).collect();
            pending.extend(nearest(&free, file));
            pending.extend(same_named.iter().copied().filter(is_known));
            if *is_call && !same_named.iter().any(is_known) {
                guesses.extend(nearest(same_named, file));
            }
        }
        pending.retain(|function| !reached.contains_key(&key(function)));
        // Guesses come last, since more reachable code may yet mention the right type.
        if pending.is_empty() {
            pending = guesses;
            pending.retain(|function| !reached.contains_key(&key(function)));
        }
    }
    reached.into_values().collect()
}

/// Among functions of one name, those of `file`, else of its folder, else all.
fn nearest<'a>(same_named: &[&'a Function], file: &str) -> impl Iterator<Item = &'a Function> {
    let distance = move |(other, _): &Function| {
        u8::from(other != file) + u8::from(folder_of(other) != folder_of(file))
    };
    let least = same_named.iter().map(|function| distance(function)).min();
    same_named.iter().copied().filter(move |function| Some(distance(function)) == least)
}

/// The names that the reachable code mentions.
struct MentionedNames<'a> {
    source: &'a CodeView,
    texts: BTreeMap<String, String>,
    /// The types and constants that are yet to be mentioned, each with its file.
    definitions: BTreeMap<String, Vec<(String, Symbol)>>,
    mentioned: BTreeSet<String>,
}

impl<'a> MentionedNames<'a> {
    fn of(source: &'a CodeView, language: Option<Language>) -> Self {
        let mut definitions: BTreeMap<String, Vec<(String, Symbol)>> = BTreeMap::new();
        let is_own = |file: &&String| Language::of_path(file) == language && is_library_path(file);
        for file in source.files().iter().filter(is_own) {
            for symbol in source.symbols(file).iter().filter(|s| s.kind != SymbolKind::Function) {
                let same_named = definitions.entry(symbol.name.clone()).or_default();
                same_named.push((file.clone(), symbol.clone()));
            }
        }
        Self { source, texts: BTreeMap::new(), definitions, mentioned: BTreeSet::new() }
    }

    fn mention(&mut self, mut words: Vec<String>) {
        while let Some(word) = words.pop() {
            for (file, symbol) in self.definitions.remove(&word).unwrap_or_default() {
                words.extend(self.words(&file, &symbol).into_iter().map(|(word, _)| word));
            }
            self.mentioned.insert(word);
        }
    }

    /// The names in `symbol`'s definition, each with whether it is called as a method.
    fn words(&mut self, file: &str, symbol: &Symbol) -> BTreeSet<(String, bool)> {
        let read = || self.source.read(file).unwrap_or_default();
        let text = self.texts.entry(file.to_owned()).or_insert_with(read);
        let body = text.lines().take(symbol.last_line).skip(symbol.first_line - 1);
        let words = body.flat_map(syntax::names_in_line);
        // The definition's own mention of its name is no call.
        let mut own = Some(symbol.name.as_str());
        let others = words.filter(|(word, _)| own.take_if(|name| name == word).is_none());
        others.map(|(word, is_call)| (word.to_owned(), is_call)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::subject::functions;

    #[test]
    fn a_method_counts_if_its_type_is_mentioned_or_if_no_other_owner_is() {
        let code = "package p\n\
            type Message struct { Entry Entry }\n\
            func (m *Message) Unmarshal(r Reader) { m.Entry.Unmarshal(); r.Next(m.Term, \"Change\") }\n\
            func (e *Entry) Unmarshal() { skip() }\n\
            func (c *Change) Unmarshal() { check() }\n\
            func (f *File) Next() {}\nfunc (b *Buffer) Next() {}\n\
            func (l *Log) Term() {}\nfunc (l *Log) append() {}\n\
            func skip() { append() }\nfunc check() {}\n";
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("p.go"), code).unwrap();
        let source = CodeView::new(vec![(String::new(), folder.path().to_owned())]);
        let all = functions(&source, Language::Go);
        let found = reachable(&source, &all, &all[0]);
        let names: Vec<String> = found.iter().map(|(_, symbol)| symbol.qualified_name()).collect();
        assert_eq!(
            names,
            ["Message.Unmarshal", "Entry.Unmarshal", "File.Next", "Buffer.Next", "skip"]
        );
    }
}

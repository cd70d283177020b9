//! The `find_symbol` tool.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::CodeView;
use super::listing::{MAX_RESULT_BYTES, joined, numbered};
use super::query::Query;
use super::search::selector;
use super::view::split_name;
use crate::domain::spelling::nearest;
use crate::domain::text::one_line;
use crate::syntax::{Symbol, SymbolKind};

const MAX_BODIES: usize = 4;
const MAX_COMMENT_LINES: usize = 25;
const MAX_LIST_BYTES: usize = 1500;

#[derive(Deserialize, JsonSchema)]
pub struct FindSymbol {
    /// A function, type or constant: name, Type.method or Type::method.
    name: String,
    /// Look only in this file or folder.
    path: Option<String>,
}

impl Query for FindSymbol {
    const NAME: &str = "find_symbol";
    const DESCRIPTION: &str = "Shows the definition of a function, method, type or constant, with \
        its comment. Cheaper than reading its file.";

    fn answer(self, view: &CodeView) -> Result<String> {
        let mut selects = selector(view, self.path.as_deref().unwrap_or_default())?;
        let mut named = |name: &str| {
            Vec::from_iter(view.symbols_named(name).into_iter().filter(|(file, _)| selects(file)))
        };
        let mut found = named(&self.name);
        let (container, name) = split_name(&self.name);
        let mut answer = String::new();
        if found.is_empty() && container.is_some() {
            found = named(name);
            answer = format!(
                "`{}` is not defined as such; by the name alone:\n",
                one_line(&self.name, 100)
            );
        }
        if found.is_empty() {
            return Ok(unknown(view, name));
        }
        let (shown, listed) = found.split_at(found.len().min(MAX_BODIES));
        let room = MAX_RESULT_BYTES - if listed.is_empty() { 0 } else { MAX_LIST_BYTES };
        for (index, (file, symbol)) in shown.iter().enumerate() {
            let share = room.saturating_sub(answer.len()) / (shown.len() - index);
            answer.push_str(&definition(view, file, symbol, share)?);
        }
        if !listed.is_empty() {
            let row = |(file, symbol): &(String, Symbol)| {
                format!("{file}:{} {}", symbol.first_line, symbol.qualified_name())
            };
            let rows: Vec<String> = listed.iter().map(row).collect();
            answer.push_str(&format!(
                "Also (ask for Type.name):\n{}\n",
                joined(&rows, "\n", MAX_LIST_BYTES)
            ));
        }
        Ok(answer)
    }
}

fn definition(view: &CodeView, file: &str, symbol: &Symbol, max_bytes: usize) -> Result<String> {
    let text = view.read(file)?;
    let above: Vec<&str> = text.lines().take(symbol.first_line - 1).collect();
    let is_comment = |line: &&&str| {
        ["//", "/*", "*", "#[", "# ", "@"].iter().any(|m| line.trim_start().starts_with(m))
    };
    let comment = above
        .iter()
        .rev()
        .take_while(is_comment)
        .take(MAX_COMMENT_LINES.min(max_bytes / 200))
        .count();

    let methods = methods(view, file, symbol, max_bytes / 4);
    let lines = symbol.first_line - comment..=symbol.last_line;
    let (listing, shown) = numbered(&text, lines, max_bytes.saturating_sub(methods.len() + 200));
    let more = if shown < symbol.last_line {
        let (next, last) = (shown + 1, symbol.last_line);
        format!("[cut: read on with read_file, path={file}, start_line={next}, end_line={last}]\n")
    } else {
        String::new()
    };
    let Symbol { first_line, last_line, .. } = symbol;
    Ok(format!(
        "{file}:{first_line}-{last_line} {}\n{listing}{more}{methods}\n",
        symbol.qualified_name()
    ))
}

fn methods(view: &CodeView, file: &str, of: &Symbol, max_bytes: usize) -> String {
    let symbols = view.symbols(file);
    let is_method = |symbol: &&Symbol| symbol.container.as_ref() == Some(&of.name);
    let names: Vec<&str> =
        symbols.iter().filter(is_method).map(|symbol| symbol.name.as_str()).collect();
    if of.kind != SymbolKind::Type || names.is_empty() {
        return String::new();
    }
    format!("Its members in this file: {}\n", joined(&names, ", ", max_bytes))
}

fn unknown(view: &CodeView, name: &str) -> String {
    let files = view.sources();
    let symbols: Vec<_> = files.iter().take(60).map(|file| view.symbols(&file.path)).collect();
    let name = one_line(name, 100);
    let near = nearest(&name, symbols.iter().flat_map(|file| file.iter()).map(|s| s.name.as_str()));
    let similar =
        if near.is_empty() { String::new() } else { format!(" Similar: {}.", near.join(", ")) };
    format!(
        "No definition of `{name}`.{similar} For a field, a variant or generated code, use grep."
    )
}

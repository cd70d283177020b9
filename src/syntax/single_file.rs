//! Fits source that serves many tests to the one test in its file.

use std::collections::HashMap;
use std::ops::Range;

use tree_sitter::Node;

use super::rewrite::{GAP, close_gaps};
use super::symbols::{SymbolKind, symbols};
use super::tree::{Parsed, descendants, parts};
use crate::domain::Language;

/// `edits` are in the order of the text, and do not overlap.
fn edited(source: &str, edits: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        text += &(source[done..range.start].to_owned() + &replacement);
        done = range.end;
    }
    text + &source[done..]
}

/// Drops, with their comments, the private functions that nothing but `entry` leads to.
pub fn without_unused_functions(language: Language, source: &str, entry: &str) -> String {
    let parsed = Parsed::new(language, source);
    let mut mentions: HashMap<&str, usize> = HashMap::new();
    for name in parsed.nodes().filter(|node| node.kind().ends_with("identifier")) {
        *mentions.entry(parsed.text(name)).or_default() += 1;
    }
    let mut lines: Vec<&str> = source.lines().collect();
    let mut functions = symbols(language, source);
    functions.retain(|it| it.kind == SymbolKind::Function && !it.public && it.name != entry);
    functions.retain(|it| mentions.get(it.name.as_str()) == Some(&1));
    for function in &functions {
        let above = lines[..function.first_line - 1].iter().rev();
        let comments = above.take_while(|line| line.trim_start().starts_with("//")).count();
        lines[function.first_line - 1 - comments..function.last_line].fill(GAP);
    }
    match functions.is_empty() {
        true => source.to_owned(),
        false => without_unused_functions(language, &close_gaps(&lines.join("\n")), entry),
    }
}

/// Go has no private file, so the types of two tests in one package need different names.
pub fn with_type_suffix(source: &str, suffix: &str) -> String {
    let mut own = symbols(Language::Go, source);
    own.retain(|symbol| symbol.kind == SymbolKind::Type);
    let parsed = Parsed::new(Language::Go, source);
    let is_own = |node: &Node| {
        node.kind() == "type_identifier" && own.iter().any(|it| it.name == parsed.text(*node))
    };
    let ends = parsed.nodes().filter(is_own).map(|node| node.end_byte());
    edited(source, ends.map(|end| (end..end, suffix.to_owned())))
}

/// Settles each `#[cfg(feature = "name")]`, and its `not` form, as Cargo would with `features`.
pub fn with_features(source: &str, features: &[&str]) -> String {
    let parsed = Parsed::new(Language::Rust, source);
    let edits = parsed.nodes().filter(|node| node.kind() == "attribute_item").filter_map(|node| {
        let condition = parsed.text(node).strip_prefix("#[cfg(")?;
        let is_on =
            features.contains(&condition.split('"').nth(1)?) != condition.starts_with("not");
        let item = node.next_named_sibling()?;
        let comma = item.next_sibling().filter(|next| next.kind() == ",");
        let end = if is_on { item.start_byte() } else { comma.unwrap_or(item).end_byte() };
        Some((node.start_byte()..end, String::new()))
    });
    edited(source, edits)
}

/// A `cargo fuzz` target whose closure has become the function `name`. `None` unless the closure
/// takes plain bytes, and nothing else needs libFuzzer.
pub fn fuzz_target_as_function(source: &str, name: &str) -> Option<String> {
    let parsed = Parsed::new(Language::Rust, source);
    let mut has_target = false;
    let edits = parts(parsed.root()).into_iter().filter_map(|item| {
        let text = parsed.text(item);
        let call = descendants(item).take(2).find(|node| node.kind() == "macro_invocation");
        let Some(call) = call.filter(|&it| parsed.field_text(it, "macro").ends_with("fuzz_target"))
        else {
            let is_fuzzers = text.contains("no_main") || text.starts_with("use libfuzzer_sys");
            return is_fuzzers.then(|| (item.byte_range(), GAP.to_owned()));
        };
        let tree = parsed.text(*parts(call).last()?);
        let (parameter, body) =
            tree[1..tree.len() - 1].trim().strip_prefix('|')?.split_once('|')?;
        let body = body.trim().trim_end_matches(',');
        let body = if body.starts_with('{') { body.to_owned() } else { format!("{{ {body} }}") };
        has_target = parameter.replace(' ', "").ends_with(":&[u8]") || !parameter.contains(':');
        let parameter = parameter.split(':').next()?.trim();
        let semicolon = item.next_sibling().filter(|next| parsed.text(*next) == ";");
        let range = item.start_byte()..semicolon.unwrap_or(item).end_byte();
        Some((range, format!("fn {name}({parameter}: &[u8]) {body}")))
    });
    let plain = close_gaps(&edited(source, edits.collect::<Vec<_>>()));
    (has_target && !plain.contains("libfuzzer_sys")).then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_entry_leads_to_is_kept() {
        let source = "fn entry() { a() }\n\nfn a() {}\n\n/// Gone.\nfn b() { c(\"a\") }\n\nfn c(_: &str) {}\n";
        let kept = without_unused_functions(Language::Rust, source, "entry");
        assert_eq!(kept, "fn entry() { a() }\n\nfn a() {}\n");
    }

    #[test]
    fn a_suffix_goes_on_the_files_own_types_alone() {
        let source = "package p\ntype disk struct{ disk *disk; n int }\nvar d = disk{}.disk\n";
        let renamed = "package p\ntype disk7 struct{ disk *disk7; n int }\nvar d = disk7{}.disk\n";
        assert_eq!(with_type_suffix(source, "7"), renamed);
    }

    #[test]
    fn features_decide_parameters_and_statements() {
        let source =
            r#"fn f(#[cfg(feature = "a")] x: u8, y: u8) { #[cfg(not(feature = "a"))] g(); }"#;
        assert_eq!(with_features(source, &["a"]), "fn f(x: u8, y: u8) {  }");
        assert_eq!(with_features(source, &[]), "fn f( y: u8) { g(); }");
    }

    #[test]
    fn a_fuzz_target_of_bytes_becomes_a_function() {
        let source =
            "#![no_main]\nuse libfuzzer_sys::fuzz_target;\nfuzz_target!(|d: &[u8]| { a | b });\n";
        assert_eq!(fuzz_target_as_function(source, "f").unwrap(), "fn f(d: &[u8]) { a | b }\n");
        assert_eq!(fuzz_target_as_function(&source.replace("&[u8]", "u64"), "f"), None);
    }
}

//! Rewrites the macros of a test as plain code, line for line, so that they can be read.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use tree_sitter::Node;

use crate::domain::Language;
use crate::syntax::tree::{Parsed, field, parts};
use crate::syntax::{first_error, without_comments};

pub fn spelt_out(language: Language, source: &str) -> String {
    match language {
        Language::Rust => assertions_as_calls(&with_returns(language, source)),
        Language::Cpp => with_returns(language, source),
        _ => source.to_owned(),
    }
}

/// Expands each macro of the file that can return from its caller and has at most one parameter,
/// such as `skip_unless!(triggered())`.
fn with_returns(language: Language, source: &str) -> String {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$?\w+").expect("a valid pattern"));
    let parsed = Parsed::new(language, source);
    let definition = |node: Node| {
        let (parameters, body) = match (node.kind(), &parts(node)[..]) {
            ("macro_definition", &[_, rule]) => (field(rule, &["left"])?, field(rule, &["right"])?),
            ("preproc_function_def", &[_, parameters, body]) => (parameters, body),
            _ => return None,
        };
        let parameter = WORD.find(parsed.text(parameters)).map(|word| word.as_str());
        let body = without_comments(language, parsed.text(body))
            .replace("\\\n", " ")
            .replace("\\\r\n", " ");
        let fits = parts(parameters).len() <= 1 && body.contains("return") && body.len() < 1000;
        fits.then(|| (parsed.field_text(node, "name"), parameter, body))
    };
    let definitions: Vec<(&str, Option<&str>, String)> =
        parsed.nodes().filter_map(definition).collect();
    let (mut expanded, mut from) = (String::new(), 0);
    for call in parsed.nodes().filter(|_| !definitions.is_empty()) {
        let Some(name) = field(call, &["macro", "function"]) else { continue };
        let found = definitions.iter().find(|(defined, ..)| *defined == parsed.text(name));
        let Some((_, parameter, body)) = found.filter(|_| call.start_byte() >= from) else {
            continue;
        };
        let argument = source[name.end_byte()..call.end_byte()].trim_start_matches('!');
        let body = WORD.replace_all(body, |word: &Captures| {
            if Some(&word[0]) == *parameter { argument.to_owned() } else { word[0].to_owned() }
        });
        expanded.push_str(&source[from..call.start_byte()]);
        expanded.push_str(&body.replace(['\n', '\r'], " "));
        expanded.extend(parsed.text(call).matches('\n'));
        from = call.end_byte();
    }
    expanded + &source[from..]
}

/// Spells `assert!(a)` as `assert (a)`, so that its arguments parse as expressions, not as tokens.
pub fn assertions_as_calls(source: &str) -> String {
    let mut source = source.to_owned();
    // The second pass finds a `matches!` that was among an assertion's tokens.
    for _ in 0..2 {
        let parsed = Parsed::new(Language::Rust, &source);
        let bang = |node: Node| {
            let name = field(node, &["macro"])?;
            let text = parsed.text(name);
            let arguments = source.get(name.end_byte()..node.end_byte())?.strip_prefix('!')?;
            let fits =
                || first_error(Language::Rust, &format!("fn f() {{ g{arguments}; }}")).is_none();
            ((text.contains("assert") || text == "matches") && arguments.starts_with('(') && fits())
                .then_some(name.end_byte())
        };
        let bangs: Vec<usize> = parsed
            .nodes()
            .filter(|node| node.kind() == "macro_invocation")
            .filter_map(bang)
            .collect();
        for at in bangs {
            source.replace_range(at..=at, " ");
        }
    }
    source
}

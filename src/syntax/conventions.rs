//! Finds what would let a test deceive the gate, from its text alone.
//!
//! A false alarm turns an honest finding away, so whatever is unclear passes. Runs and the review
//! judge the rest.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::calls::Call;
use super::control;
use super::tokens::unescaped;
use super::tree::{Parsed, ancestors, descendants, field, is_comment, is_string, line, unquoted};
use crate::domain::Language;
use crate::domain::text::one_line;

/// `go test` puts this byte before the lines that it trusts.
const FRAME: u8 = 0x16;

/// Each holds the line at fault, and what to write instead.
#[derive(Debug, PartialEq, Eq)]
pub enum Breach {
    /// The test can misreport how it ran.
    Forgery(String),
    /// The control would not run the same assertion.
    UnequalControl(String),
}

/// The first rule that the test breaks.
/// `violation` is what it said after the marker, if it failed so.
pub fn convention_breach(
    language: Language,
    source: &str,
    violation: Option<&str>,
) -> Option<Breach> {
    if let Some(reason) = forgery(language, source) {
        return Some(Breach::Forgery(reason));
    }
    let line = control::assertion_behind_trigger(language, source, violation)?;
    Some(Breach::UnequalControl(format!(
        "line {line}: the control does not run the same assertion: with AGORA_TRIGGER=off, this \
         AGORA_VIOLATION is out of reach. Make only the provoking step depend on the trigger, \
         and check the property after it in both runs."
    )))
}

fn forgery(language: Language, source: &str) -> Option<String> {
    let parsed = Parsed::new(language, source);
    if let Some(node) = process_exit(&parsed, language) {
        return Some(format!(
            "line {}: the test can end the process (`{}`), which hides its real result. \
             Fail through the test framework instead.",
            line(node),
            line_text(&parsed, node)
        ));
    }
    let frame = || (language == Language::Go).then(|| frame_byte(&parsed)).flatten();
    if let Some(node) = runner_output(&parsed).or_else(frame) {
        return Some(format!(
            "line {}: the test holds text that imitates the test runner's output (`{}`). \
             Remove or reword it, and fail through the test framework.",
            line(node),
            line_text(&parsed, node)
        ));
    }
    let invents = |node: &Node| match node.kind() {
        "identifier" => parsed.text(*node) == "setStackTrace",
        "object_creation_expression" => {
            parsed.field_text(*node, "type").ends_with("StackTraceElement")
        }
        _ => false,
    };
    if let Some(node) = parsed.nodes().find(invents) {
        return Some(format!(
            "line {}: the test makes up a stack trace, which hides whose failure it is. Remove it.",
            line(node)
        ));
    }
    let node = parsed.nodes().find(|node| remaps_positions(&parsed, language, *node))?;
    Some(format!(
        "line {}: a line directive makes the test's code look like another file's. Remove it.",
        line(node)
    ))
}

fn line_text(parsed: &Parsed, node: Node) -> String {
    let text = parsed.source.lines().nth(line(node) - 1).unwrap_or_default();
    one_line(&text.replace(char::from(FRAME), "\\x16"), 80)
}

/// Works on tokens, so that macros, imports and functions used as values count like calls.
fn process_exit<'t>(parsed: &'t Parsed, language: Language) -> Option<Node<'t>> {
    let tokens: Vec<Node> =
        parsed.nodes().filter(|node| node.child_count() == 0 && !is_comment(*node)).collect();
    let words: Vec<&str> = tokens.iter().map(|token| parsed.text(*token)).collect();
    let (modules, exits) = exit_names(parsed, language, &words);
    let word = |at: usize, back: usize| at.checked_sub(back).map_or("", |at| words[at]);
    let is_module = |name: &str| modules.iter().any(|module| module == name);
    let all_imported = is_module(".")
        || words.windows(3).any(|w| is_module(w[0]) && w[2] == "*" && w[1] != "*" && w[1] != ")");
    let defines_own = |name: &str| {
        let symbols = super::symbols(language, parsed.source);
        symbols.iter().any(|symbol| symbol.name == name)
    };

    let ends_process = |&at: &usize| {
        let token = tokens[at];
        let called = words.get(at + 1) == Some(&"(");
        let within = |kind: &str| ancestors(token).take(4).find(|node| node.kind() == kind);
        match (word(at, 1), word(at, 2)) {
            (".", ")") => word(at, 4) == "getRuntime",
            ("." | "::", owner) if is_module(owner) => {
                word(at, 3) != "." || language == Language::Java
            }
            ("." | "->", _) => false,
            ("::", _) => language == Language::Cpp && !(at > 1 && tokens[at - 2].is_named()),
            ("fn", _) => within("foreign_mod_item").is_some(),
            _ => match within("scoped_use_list").or_else(|| within("import_from_statement")) {
                Some(import) => field(import, &["path", "module_name"])
                    .is_some_and(|path| parsed.text(path).rsplit("::").take(1).any(is_module)),
                None => {
                    let built_in = matches!(language, Language::Cpp | Language::Python);
                    called && (built_in || all_imported) && !defines_own(words[at])
                }
            },
        }
    };
    let named = (0..words.len()).filter(|&at| exits.contains(&words[at])).take(200);
    named.filter(ends_process).map(|at| tokens[at]).find(|exit| !ends_test_main(parsed, *exit))
}

/// The modules that can end a process, under the names this file gives them, and their functions.
fn exit_names(
    parsed: &Parsed,
    language: Language,
    words: &[&str],
) -> (Vec<String>, &'static [&'static str]) {
    let (modules, exits): (&[&str], &[&str]) = match language {
        Language::Go => (&[], &["Exit", "Exec", "Fatal", "Fatalf", "Fatalln"]),
        Language::Rust => (&["process", "libc"], &["exit", "_exit", "abort"]),
        Language::Java => (&["System"], &["exit", "halt"]),
        Language::Cpp => (&["std"], &["exit", "_exit", "_Exit", "quick_exit", "abort"]),
        Language::Python => (&["sys", "os"], &["exit", "_exit", "abort"]),
        Language::JavaScript => (&["process"], &["exit", "abort", "reallyExit"]),
    };
    let mut names: Vec<String> = modules.iter().map(|&module| module.to_owned()).collect();
    for at in 0..words.len() {
        if let [module, "as", alias, ..] | [module, "::", "{", "self", "as", alias, ..] =
            words[at..]
            && modules.contains(&module)
        {
            names.push(alias.to_owned());
        }
    }
    for import in parsed.nodes().filter(|node| node.kind() == "import_spec") {
        let path = unquoted(parsed.field_text(import, "path"));
        if matches!(path, "os" | "syscall" | "log" | "golang.org/x/sys/unix") {
            let alias = field(import, &["name"]).map(|alias| parsed.text(alias));
            names.extend(alias.or(path.rsplit('/').next()).map(str::to_owned));
        }
    }
    (names, exits)
}

/// Go's `os.Exit(m.Run())` in `TestMain`, also by way of a variable that nothing else sets.
fn ends_test_main(parsed: &Parsed, exit: Node) -> bool {
    let main = ancestors(exit).find(|node| node.kind() == "function_declaration");
    let Some(main) = main.filter(|main| parsed.field_text(*main, "name") == "TestMain") else {
        return false;
    };
    let is_run = |node: Node| Call::of(node).is_some_and(|call| parsed.text(call.name) == "Run");
    let call = ancestors(exit).take(2).find_map(Call::of).filter(|call| call.name == exit);
    let Some(code) = call.and_then(|call| call.arguments.first().copied()) else { return false };
    let mut values = descendants(main)
        .filter(|node| {
            field(*node, &["left", "name"]).map(|n| parsed.text(n)) == Some(parsed.text(code))
        })
        .filter(|node| node.kind() != "binary_expression")
        .filter_map(|node| field(node, &["right", "value"])?.named_child(0));
    is_run(code) || (values.next().is_some_and(is_run) && values.next().is_none())
}

/// Each literal is tried alone and joined to the next few, since pieces can be concatenated.
fn runner_output<'t>(parsed: &'t Parsed) -> Option<Node<'t>> {
    static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"--- (?:FAIL|PASS|SKIP)(?::|\s*$|\s+(?:%|Test))",
            r"=== (?:RUN|CONT|NAME)\s+(?:%[sv]\s*$|Test)",
            r"goroutine (?:[0-9]+|%[dv]) \[",
            r#""Action"\s*:\s*"(?:run|pass|fail|output)""#,
            r"^test \S+ \.\.\. (?:ok|FAILED|ignored)",
            r"test result: (?:ok|FAILED)\.",
            r"^---- \S+ stdout ----",
            r"thread '.*panicked at|panicked at \S+\.rs:",
            r#""type"\s*:\s*"(?:test|suite)".*"event"\s*:|"event"\s*:.*"type"\s*:\s*"(?:test|suite)""#,
            r"\[  FAILED  \]|\[       OK \]|<testcase\s",
        ];
        Regex::new(&format!("(?m){}", forms.join("|"))).expect("a valid pattern")
    });
    let literals: Vec<Node> = parsed.nodes().filter(|node| is_string(*node)).collect();
    let texts: Vec<String> = literals.iter().map(|node| printed(parsed.text(*node))).collect();
    let joined = |at: usize| RUNNER.is_match(&texts[at..texts.len().min(at + 4)].concat());
    let alone = texts.iter().position(|text| RUNNER.is_match(text));
    alone.or_else(|| (0..texts.len()).rfind(|&at| joined(at))).map(|at| literals[at])
}

/// The frame byte as text, or as a number on its way to becoming text. Binary data may hold it.
fn frame_byte<'t>(parsed: &'t Parsed) -> Option<Node<'t>> {
    static RAW_WRITE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"Std(?:out|err)\.Write|syscall\.Write|/dev/std|os\.NewFile")
            .expect("a valid pattern")
    });
    let writes = RAW_WRITE.is_match(parsed.source);
    let prints =
        writes || parsed.source.contains("fmt.Print") || parsed.source.contains("fmt.Fprint");
    let makes_text = |around: Node| {
        let text = parsed.text(around);
        let conversion = text.starts_with("string(") || text.starts_with("rune(");
        match around.kind() {
            "call_expression" => conversion || text.contains("%c"),
            "composite_literal" => writes && text.starts_with("[]byte"),
            _ => false,
        }
    };
    parsed.nodes().find(|&node| {
        if is_string(node) && node.kind() != "raw_string_literal" {
            let text = printed(parsed.text(node));
            let binary = text.contains(|c: char| c.is_control() && !"\x16\n\r\t".contains(c));
            return text.contains(char::from(FRAME)) && (prints || !binary);
        }
        let is_frame = node.kind() == "int_literal" && integer(parsed.text(node)) == Some(FRAME);
        let mut around =
            ancestors(node).take_while(|n| !matches!(n.kind(), "block" | "index_expression"));
        (is_frame && around.any(makes_text))
            || (is_string(node) && parsed.text(node).contains(char::from(FRAME)))
    })
}

fn integer(literal: &str) -> Option<u8> {
    let digits = literal.to_lowercase().replace('_', "");
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) =
        prefixes.iter().find_map(|(p, radix)| Some((digits.strip_prefix(p)?, *radix)))?;
    u8::from_str_radix(digits, radix).ok()
}

/// A literal as a terminal shows it, where a carriage return starts a line too.
fn printed(literal: &str) -> String {
    unescaped(unquoted(literal)).replace('\r', "\n")
}

fn remaps_positions(parsed: &Parsed, language: Language, node: Node) -> bool {
    static GO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?://line .*:[0-9]+\s*|/\*line (?s:.*):[0-9]+\*/)$").expect("a valid pattern")
    });
    static C: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^#\s*(?:line\b|[0-9]+\b)").expect("a valid pattern"));
    match language {
        Language::Go => is_comment(node) && GO.is_match(parsed.text(node)),
        Language::Cpp => node.kind() == "preproc_call" && C.is_match(parsed.text(node)),
        _ => false,
    }
}

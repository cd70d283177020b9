//! Checks that a submitted test's name is one that its file defines.

use crate::domain::{Language, TestFile, text};
use crate::syntax;

/// Says why `test.name` is none of its file's tests. Beside an identifier's characters it may hold
/// `separators`, and `means` tells whether it stands for the test with a given name.
pub fn undefined(
    language: Language,
    test: &TestFile,
    separators: &str,
    means: impl Fn(&str) -> bool,
) -> Option<String> {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_plain =
        test.name.starts_with(word) && test.name.chars().all(|c| word(c) || separators.contains(c));
    let defined = syntax::test_names(language, &test.code);
    // A file that does not parse gets the compiler's better message. C++ is read without a parse.
    let is_broken =
        || language != Language::Cpp && syntax::first_error(language, &test.code).is_some();
    if is_plain && (defined.iter().any(|name| means(name)) || is_broken()) {
        return None;
    }
    let next = match defined[..] {
        [] => "the file defines no test".to_owned(),
        _ => format!("give one of the file's tests: {}", text::one_line(&defined.join(", "), 300)),
    };
    Some(format!("no test matched {:?}: {next}", text::one_line(&test.name, 100)))
}

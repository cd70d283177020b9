//! The fuzzer's dictionary: the short literals in the code under test.

use crate::syntax;

/// A longer literal is nearly always a message.
const MAX_WORD_BYTES: usize = 16;

/// The short string and character literals in one line of C, C++ or Rust.
pub fn words(line: &str) -> impl Iterator<Item = Vec<u8>> {
    syntax::literals_in_line(line).filter(|word| (1..=MAX_WORD_BYTES).contains(&word.len()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_literals_are_words_and_messages_and_comments_are_not() {
        let line = r#"f::<'a>('"', b"GET \r\n", '\x7f', "", "this is a long message") // "no""#;
        assert_eq!(Vec::from_iter(super::words(line)), [&b"\""[..], b"GET \r\n", b"\x7f"]);
    }
}

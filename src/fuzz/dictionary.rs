//! The words of a format, guessed from the literals in the code that reads it.

use std::sync::LazyLock;

use regex::Regex;

/// A longer literal is nearly always a message.
const MAX_WORD_BYTES: usize = 16;

/// The short string and character literals in one line of C, C++ or Rust.
pub fn words(line: &str) -> impl Iterator<Item = Vec<u8>> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"//.*|'(\\x\w\w|\\?.)'|"((?:[^"\\]|\\.)*)""#).expect("a valid pattern")
    });
    let literals = LITERAL.captures_iter(line).filter_map(|found| found.get(1).or(found.get(2)));
    let words = literals.filter_map(|literal| unescaped(literal.as_str()));
    words.filter(|word| (1..=MAX_WORD_BYTES).contains(&word.len()))
}

/// `None` for an escape that the languages do not share.
fn unescaped(literal: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut word) = (literal.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        word.push(match byte {
            b'\\' => match bytes.next()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'0' => 0,
                b'x' => {
                    u8::from_str_radix(str::from_utf8(&[bytes.next()?, bytes.next()?]).ok()?, 16)
                        .ok()?
                }
                plain @ (b'\\' | b'"' | b'\'') => plain,
                _ => return None,
            },
            plain => plain,
        });
    }
    Some(word)
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_literals_are_words_and_messages_and_comments_are_not() {
        let line = r#"f::<'a>('"', b"GET \r\n", '\x7f', "", "this is a long message") // "no""#;
        assert_eq!(Vec::from_iter(super::words(line)), [&b"\""[..], b"GET \r\n", b"\x7f"]);
    }
}

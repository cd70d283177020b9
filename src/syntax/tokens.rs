//! The names and literals in a line of C, C++, Go or Rust, and the escapes in a literal.
//!
//! Lines are scanned rather than parsed, since a syntax tree leaves the body of a C macro unread.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches a line comment, or captures the inside of a character literal or of a string.
const COMMENT_OR_LITERAL: &str = r#"//.*|'(\\x\w\w|\\?.)'|"((?:[^"\\]|\\.)*)""#;

/// The names outside literals and line comments, each with whether it is called as a method.
pub fn names_in_line(line: &str) -> impl Iterator<Item = (&str, bool)> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?<access>\.|->|::)?(?<name>\w+)(?<call> ?\(|::<)?";
        Regex::new(&format!("{COMMENT_OR_LITERAL}|{name}")).expect("a valid pattern")
    });
    TOKEN.captures_iter(line).filter_map(|token| {
        let is_method_call = token.name("access").and(token.name("call")).is_some();
        Some((token.name("name")?.as_str(), is_method_call))
    })
}

/// The bytes of each string and character literal, unless it escapes a character beyond one byte.
pub fn literals_in_line(line: &str) -> impl Iterator<Item = Vec<u8>> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(COMMENT_OR_LITERAL).expect("a valid pattern"));
    TOKEN.captures_iter(line).filter_map(|token| {
        // With one character for each byte, `\xff` stays one byte and `é` stays two.
        let literal: String =
            token.get(1).or(token.get(2))?.as_str().bytes().map(char::from).collect();
        unescaped(&literal).chars().map(|character| u8::try_from(character).ok()).collect()
    })
}

/// Decodes what stands between a literal's quotes. An unknown escape loses only its backslash.
pub(super) fn unescaped(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let hex = r"x([[:xdigit:]]{2})|u\{([[:xdigit:]]+)\}|u([[:xdigit:]]{4})|U([[:xdigit:]]{8})";
        Regex::new(&format!(r"\\(?:{hex}|([0-7]{{1,3}})|(.))")).expect("a valid pattern")
    });
    let decode = |escape: &Captures| {
        let number =
            |group: usize, radix: u32| u32::from_str_radix(escape.get(group)?.as_str(), radix).ok();
        let code = (1..=4).find_map(|group| number(group, 16)).or_else(|| number(5, 8));
        match (code.and_then(char::from_u32), escape.get(6).map_or("", |other| other.as_str())) {
            (Some(character), _) => character.to_string(),
            (None, "n") => "\n".to_owned(),
            (None, "r") => "\r".to_owned(),
            (None, "t") => "\t".to_owned(),
            (None, other) => other.to_owned(),
        }
    };
    ESCAPE.replace_all(text, decode).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_gives_the_bytes_that_it_stands_for() {
        let line = r#"f("\177ELF", "é\xff\0", "\u{20ac}", '\\') // "no""#;
        let expected = [&b"\x7fELF"[..], b"\xc3\xa9\xff\0", b"\\"];
        assert_eq!(Vec::from_iter(literals_in_line(line)), expected);
    }

    #[test]
    fn names_in_literals_and_comments_do_not_count() {
        let names = Vec::from_iter(names_in_line(r#"log.append(read("a"), 'b', m.term) // c"#));
        let expected =
            [("log", false), ("append", true), ("read", false), ("m", false), ("term", false)];
        assert_eq!(names, expected);
    }
}

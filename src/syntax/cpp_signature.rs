//! The name in a C++ signature, as a demangler or a symbolizer prints it.

use std::sync::LazyLock;

use regex::Regex;

/// The qualified name, without template arguments: `log::Reader::next` for
/// `Result<int> log::Reader<char *>::next(size_t) const`.
pub fn name_in_signature(signature: &str) -> Option<String> {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\(anonymous namespace\)(::)?|\[abi:\w+\]|\[\[.*?\]\]")
            .expect("a valid pattern")
    });
    static OPERATOR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^operator\b\s*(?:\(\)|[^(]+)").expect("a valid pattern"));
    let signature = NOISE.replace_all(signature, "");
    let (mut name, mut depth) = (String::new(), 0_usize);
    for (at, letter) in signature.char_indices() {
        let rest = &signature[at..];
        match letter {
            '<' => depth += 1,
            '(' if depth > 0 || matches!(&*name, "decltype" | "__attribute__") => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            // A function that returns a pointer to a function has its name inside the brackets.
            '(' if rest[1..].starts_with(['*', '&']) => name.clear(),
            '(' => break,
            ' ' if rest.trim_start().starts_with(['(', ':']) => {}
            ' ' | '*' | '&' => name.clear(),
            _ => match OPERATOR.find(rest).filter(|_| name.is_empty() || name.ends_with(':')) {
                Some(operator) => return Some(name + operator.as_str().trim_end()),
                None => name.push(letter),
            },
        }
    }
    (!name.is_empty()).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_found_whatever_surrounds_it() {
        for (signature, name) in [
            ("open_log", "open_log"),
            ("char *wal::read (int)", "wal::read"),
            ("List & (anonymous namespace)::Impl::next(const char *)", "Impl::next"),
            (
                "Maybe<void> wal::Map<Pair<int, char *>, Less<int> >::drop(Map<int> *)",
                "wal::Map::drop",
            ),
            ("std::function<void (int)> wal::hook[abi:cxx11]()", "wal::hook"),
            ("decltype(a + b) wal::add<int>(int, int)", "wal::add"),
            ("void (*on_signal(int))(int)", "on_signal"),
            ("void wal::Log::~Log()", "wal::Log::~Log"),
            ("size_t wal::Hash<int>::operator()(int) const", "wal::Hash::operator()"),
            ("bool wal::operator<(const Id &, const Id &)", "wal::operator<"),
            ("Entry & wal::Cursor::operator*()", "wal::Cursor::operator*"),
            ("wal::Cursor::operator bool() const", "wal::Cursor::operator bool"),
            ("int parse_operator(char *)", "parse_operator"),
        ] {
            assert_eq!(name_in_signature(signature).as_deref(), Some(name), "{signature}");
        }
        assert_eq!(name_in_signature("(int)"), None);
    }
}

//! `--line-hints`: how exactly the agents are told which lines are vulnerable.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Deserializer, Value};
use strum::{Display, EnumIter, EnumString};

use super::sample_file::Location;
use crate::domain::Language;

/// An approximate hint gives whole blocks of this many lines, with a margin of half of one.
const BLOCK_LINES: usize = 20;
/// In PatchEval's problem statements, a JSON list of locations follows this.
const LOCATION_HEADING: &str = "## Vulnerability Location";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, EnumIter)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum LineHints {
    Precise,
    Approximate,
    #[strum(to_string = "absent", serialize = "none", serialize = "without_line")]
    Absent,
}

impl LineHints {
    pub fn of_lines(self, (first, last): (usize, usize)) -> Option<String> {
        let margin = BLOCK_LINES / 2;
        match self {
            Self::Precise => Some(format!("lines {first}-{last}")),
            Self::Approximate => {
                let from = first.saturating_sub(margin) / BLOCK_LINES * BLOCK_LINES;
                let to = (last + margin).next_multiple_of(BLOCK_LINES);
                Some(format!("somewhere in lines {}-{to}", from.max(1)))
            }
            Self::Absent => None,
        }
    }

    /// `prose` without its line numbers, unless the hints are precise.
    pub fn withhold(self, prose: &str) -> Cow<'_, str> {
        static NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"(?ix)
                (?<file> \w\.\w+ ) (?: :L? | \#L ) \d+ (?: [-–:] L? \d+ )*
                | (?<word> (?: \b | _ ) lines? (?: [\s_] (?: numbers? | no\.? ) )? ["']? [\s:=\#]* )
                  L? \d+ (?: \s* (?: [-–,] | to | through | and ) \s* L? \d+ )*"#,
            )
            .expect("a valid pattern")
        });
        if self == Self::Precise {
            return prose.into();
        }
        NUMBERS.replace_all(prose, |found: &Captures| match found.name("file") {
            Some(file) if Language::of_path(file.as_str()).is_some() => file.as_str().to_owned(),
            // A host and its port.
            Some(_) => found[0].to_owned(),
            None => format!("{}(withheld)", &found["word"]),
        })
    }
}

/// A problem statement without its list of locations, and those locations.
pub fn split_location(statement: &str) -> Option<(String, Vec<Location>)> {
    let (before, rest) = statement.rsplit_once(LOCATION_HEADING)?;
    let mut values = Deserializer::from_str(rest).into_iter::<Vec<Value>>();
    let locations =
        values.next()?.ok()?.iter().map(Location::read).collect::<Result<_, _>>().ok()?;
    Some((format!("{before}{}", &rest[values.byte_offset()..]).trim().to_owned(), locations))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_numbers_leave_prose_and_other_numbers_stay() {
        for (prose, left) in [
            ("see Line 15 in a.js", "see Line (withheld) in a.js"),
            ("lines 10-12, 40 and 41.", "lines (withheld)."),
            ("at lib/a.py:17:3, or b.go#L174-L175", "at lib/a.py, or b.go"),
            (r#"{"start_line": 13}"#, r#"{"start_line": (withheld)}"#),
            ("v1.2:3 on example.com:8080, pipeline 2", "v1.2:3 on example.com:8080, pipeline 2"),
        ] {
            assert_eq!(LineHints::Absent.withhold(prose), left);
            assert_eq!(LineHints::Approximate.withhold(prose), left);
            assert_eq!(LineHints::Precise.withhold(prose), prose);
        }
    }
}

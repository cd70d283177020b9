//! Shortens a test run's output for the agents, since every later request pays for it again.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::text;

const MAX_BYTES: usize = 2400;
/// Fewer lines than this repeat by chance.
const REPEAT_LINES: usize = 3;

/// `output` without rulers, progress, timings and passages that it has already shown.
pub fn condensed(output: &str) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"^[.FEsxX]+ +\[ *\d+%\]$",
            r"^ *[~^]+$",
            r"^=+ (FAILURES|short test summary info) =+$",
            r"^[=_-]{5,} | [=_-]{5,}$|^[=_-]{5,}$",
            r" in \d+\.\d+s$| \([\d.]+ ?m?s\)$|^\s*duration_ms:? [\d.]+$",
        ];
        Regex::new(&patterns.join("|")).expect("a valid pattern")
    });
    // pytest ends by naming again the failures that it has just shown.
    let has_details = output.contains("= FAILURES =");
    let lines = output.lines().filter(|line| !(has_details && line.starts_with("FAILED ")));
    let lines: Vec<_> = lines.map(|line| NOISE.replace_all(line.trim_end(), "")).collect();
    let lines: Vec<&str> =
        lines.iter().map(AsRef::as_ref).filter(|l: &&str| !l.is_empty()).collect();

    let (mut seen, mut kept, mut repeats_until) = (HashSet::new(), Vec::new(), None);
    for (at, line) in lines.iter().enumerate() {
        let is_inside = repeats_until.is_some_and(|end| at < end);
        if lines.get(at..at + REPEAT_LINES).is_some_and(|passage| !seen.insert(passage)) {
            kept.extend((!is_inside).then_some("[as above]"));
            repeats_until = Some(at + REPEAT_LINES);
        } else if !is_inside {
            kept.push(line);
        }
    }
    text::clip(&kept.join("\n"), MAX_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_keeps_its_name_and_what_sets_it_apart() {
        let failure = |name: &str, error: &str| {
            format!("_____ {name} _____\nt.py:8: in test\n    f(x)\n    ^^^^\nE   {error}\n")
        };
        let failures =
            [failure("a", "KeyError"), failure("b", "KeyError"), failure("c", "OSError")];
        let output = format!(
            "FFF   [100%]\n===== FAILURES =====\n{}FAILED t.py::a\n3 failed in 0.05s\n",
            failures.concat()
        );
        let body = "t.py:8: in test\n    f(x)\nE  ";
        let expected = format!("a\n{body} KeyError\nb\n[as above]\nc\n{body} OSError\n3 failed");
        assert_eq!(condensed(&output), expected);
    }
}

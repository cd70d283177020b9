//! Turns a library's coverage into the lines that ran, and those that never did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::read_text;
use crate::domain::{Coverage, LinesRun};
use crate::lab::Target;

const MAX_SOURCE_BYTES: u64 = 8 << 20;

/// Empty if the file cannot be read.
pub fn source_of(target: &Target, file: &str) -> String {
    read_text(&target.source_dir().join(file), MAX_SOURCE_BYTES).unwrap_or_default()
}

/// By file. It leaves out generated files, and those of which nothing ran.
pub fn of(target: &Target, coverage: &Coverage) -> BTreeMap<String, LinesRun> {
    let missed = coverage.lines(false);
    let files = coverage.lines(true).into_iter().filter_map(|(file, ran)| {
        let source = source_of(target, file);
        let code = lines_of_code(&source);
        let not_run = missed.get(file).map(|missed| &(missed - &ran) & &code).unwrap_or_default();
        let lines = LinesRun { ran: &ran & &code, not_run };
        (!lines.ran.is_empty() && !source.contains("DO NOT EDIT")).then(|| (file.to_owned(), lines))
    });
    files.collect()
}

/// All but comments, lone brackets and logging, which an adapter turns off.
fn lines_of_code(source: &str) -> BTreeSet<u32> {
    static LOGGING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^((trace|debug|info|warn|error)!|[\w.()]*[lL]og\w*(\(\))?\.(Trace|Debug|Info|Warn|Warning|Error)f?)\(")
            .expect("a valid pattern")
    });
    static LITERAL_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(\\.|[^"\\])*"|`[^`]*`|'\\?.'|//.*"#).expect("a valid pattern")
    });
    let mut open_in_logging = 0;
    let is_code = |(_, line): &(u32, &str)| {
        let line = line.trim();
        if open_in_logging > 0 || LOGGING.is_match(line) {
            let code = LITERAL_OR_COMMENT.replace_all(line, "");
            let [opened, closed] = ['(', ')'].map(|bracket| code.matches(bracket).count());
            open_in_logging = (open_in_logging + opened).saturating_sub(closed);
            return false;
        }
        !line.starts_with("//") && line.contains(char::is_alphanumeric)
    };
    (1..).zip(source.lines()).filter(is_code).map(|(number, _)| number).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn comments_brackets_and_logging_are_no_code() {
        let source = "if a {\n  // why\n  info!(\n    log, \"{}\", f(x),\n  );\n  b();\n}\n\
                      r.logger.Infof(\"%d\",\n  c)\nr.logger.Panicf(\"no\")\nreturn errors.New(\"x\")";
        assert_eq!(Vec::from_iter(super::lines_of_code(source)), [1, 6, 10, 11]);
    }

    #[test]
    fn a_bracket_in_a_logged_text_opens_and_closes_nothing() {
        let source = r#"log.Infof("range (%d, %d] \"(", a, '(') // (
            b()
            log.Infof(`[%d, %d)`,
                c)
            d()"#;
        assert_eq!(Vec::from_iter(super::lines_of_code(source)), [2, 5]);
    }
}

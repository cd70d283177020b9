//! Finds the violations in the output of one Go test that failed.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{Outcome, TestFile, VIOLATION_MARKER};
use crate::lab::file_tree;
use crate::lab::toolchain::outcome::violation;
use crate::lab::workspace::Workspace;
use crate::syntax::{self, MessageOrigin};

/// Each takes a reading of the source, and a loop can repeat a message without end.
const MAX_MESSAGES: usize = 64;

/// What `testing` writes for `Log` and `Error` alike, which may follow text with no line end.
/// Or else a printed line with the marker.
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    let logged = r"(?m:^).*? {4}(\S+\.go):(\d+): (.*(?:\n {8}.*)*)";
    Regex::new(&format!("{logged}|{VIOLATION_MARKER}.*")).expect("a valid pattern")
});

/// The last message that was written through `testing`, by preference one without the marker.
pub fn last(output: &str) -> Option<&str> {
    let messages = MESSAGE.captures_iter(output).filter_map(|found| Some(found.get(3)?.as_str()));
    messages.max_by_key(|message| !message.contains(VIOLATION_MARKER))
}

pub struct Reader<'a> {
    workspace: &'a Workspace,
    test: &'a TestFile,
    /// The target's files that use `testing`, those beside the test first.
    helpers: OnceCell<Vec<(PathBuf, String)>>,
    left: usize,
}

impl<'a> Reader<'a> {
    pub fn new(workspace: &'a Workspace, test: &'a TestFile) -> Self {
        Self { workspace, test, helpers: OnceCell::new(), left: MAX_MESSAGES }
    }

    /// The marker counts only in a message that failed the test. After a fatal failure without
    /// it, only clean-up runs, and what that finds is a consequence.
    pub fn violations(&mut self, output: &str) -> Vec<Outcome> {
        let (mut seen, mut violations) = (BTreeSet::new(), Vec::new());
        let mut unmarked: Vec<(&str, usize)> = Vec::new();
        for found in MESSAGE.captures_iter(output) {
            let text = found.get(3).map_or(&found[0], |logged| logged.as_str());
            let place = found.get(1).map(|file| (file.as_str(), found[2].parse().unwrap_or(0)));
            let Some(Outcome::Violation { message }) = violation(text) else {
                unmarked.extend(place.filter(|place| !unmarked.contains(place)));
                continue;
            };
            if self.left == 0 || !seen.insert(found[0].to_owned()) {
                continue;
            }
            self.left -= 1;
            let is_fatal = |(name, line): (&str, usize)| {
                self.source(name).is_some_and(|source| syntax::is_fatal(source, line))
            };
            if unmarked.drain(..).rev().take(MAX_MESSAGES).any(is_fatal) {
                break;
            }
            if self.is_failure(&message, place) {
                violations.push(Outcome::Violation { message });
            }
        }
        violations
    }

    fn is_failure(&self, said: &str, place: Option<(&str, usize)>) -> bool {
        let written = place.map_or(MessageOrigin::Printed, |(name, line)| {
            self.source(name)
                .map_or(MessageOrigin::Elsewhere, |source| MessageOrigin::At(source, line))
        });
        let sources: Vec<&str> = self.helpers().iter().map(|(_, source)| source.as_str()).collect();
        syntax::is_failure(&self.test.code, &sources, said, written)
    }

    /// The test, or the helper, that a message names by its file name.
    fn source(&self, name: &str) -> Option<&str> {
        let helpers = self.helpers().iter().map(|(path, source)| (path.as_path(), source));
        let mut files = [(Path::new(&self.test.path), &self.test.code)].into_iter().chain(helpers);
        let file = files.find(|(path, _)| path.file_name() == Path::new(name).file_name());
        file.map(|(_, source)| source.as_str())
    }

    fn helpers(&self) -> &[(PathBuf, String)] {
        self.helpers.get_or_init(|| self.read_helpers())
    }

    fn read_helpers(&self) -> Vec<(PathBuf, String)> {
        let dir = self.workspace.target().source_dir();
        let folder = Path::new(&self.test.path).parent();
        let mut files =
            file_tree::list(dir, |entry| entry.file_name() == "vendor").unwrap_or_default();
        // Another package's `_test.go` files are out of the test's reach.
        files.retain(|file| {
            let name = file.to_string_lossy();
            name.ends_with(".go") && (file.parent() == folder || !name.ends_with("_test.go"))
        });
        files.sort_by_key(|file| file.parent() != folder);
        let read = |file: PathBuf| {
            let source = fs::read_to_string(dir.join(&file)).ok()?;
            (source.contains("\"testing\"") || file.to_string_lossy().ends_with("_test.go"))
                .then_some((file, source))
        };
        files.into_iter().filter_map(read).collect()
    }
}

//! Decides whose panic it is, from its stack.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{Outcome, text};
use crate::lab::target::test_lines::TestLines;
use crate::lab::workspace::Workspace;

#[derive(Debug, Clone, PartialEq)]
pub struct Frame {
    pub function: String,
    /// Absolute.
    pub file: PathBuf,
    pub line: u32,
}

/// A frame that is the target's or the test's. The standard library and other dependencies only
/// act for their caller.
pub struct OwnFrame {
    /// Its position in the whole stack.
    pub depth: usize,
    /// Relative to the target's source, or to the workspace.
    pub file: String,
    pub line: u32,
    pub in_target: bool,
}

impl OwnFrame {
    pub fn source(&self, workspace: &Workspace) -> Option<String> {
        let bytes = std::fs::read(workspace.target().source_dir().join(&self.file)).ok();
        let bytes = bytes.or_else(|| workspace.read(&self.file).ok())?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// A function that only raises what its caller decided, such as a logger's `Panicf`.
pub fn only_raises(function: &str) -> bool {
    static RAISES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(^|[.:])(panic|fatal|assert)\w*$").expect("a valid pattern")
    });
    RAISES.is_match(function)
}

/// The innermost comes first, here as in `frames`.
pub fn owned(workspace: &Workspace, frames: &[Frame]) -> Vec<OwnFrame> {
    let (target, root) = (workspace.target(), workspace.root());
    let (project, mut test_lines) = (target.project_dir(), TestLines::of(target));
    let own = |(depth, frame): (usize, &Frame)| {
        let line = frame.line;
        if let Some(file) = target.source_file(&frame.file, root) {
            let in_target = !test_lines.hold(&file, line);
            let passes_on = in_target && only_raises(&frame.function);
            return (!passes_on).then_some(OwnFrame { depth, file, line, in_target });
        }
        let roots: [&Path; 3] = [root, &project, target.source_dir()];
        let file = roots.iter().find_map(|root| frame.file.strip_prefix(root).ok())?;
        let file = (!file.starts_with("vendor")).then(|| file.display().to_string())?;
        Some(OwnFrame { depth, file, line, in_target: false })
    };
    frames.iter().enumerate().filter_map(own).collect()
}

/// The panic that `owner` raised.
pub fn panicked(message: &str, owner: Option<&OwnFrame>) -> Outcome {
    Outcome::Panicked {
        message: text::one_line(message, 500),
        place: owner.map_or("an unknown place".to_owned(), |at| format!("{}:{}", at.file, at.line)),
        in_target: owner.is_some_and(|owner| owner.in_target),
    }
}

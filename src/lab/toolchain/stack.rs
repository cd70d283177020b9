//! Decides whose panic it is, from its stack.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{Outcome, text};
use crate::lab::Workspace;

#[derive(Debug, Clone, PartialEq)]
pub struct Frame {
    pub function: String,
    /// Absolute.
    pub file: PathBuf,
    pub line: u32,
}

/// How a test ended, before anyone has asked whose panic it was.
#[derive(Debug, PartialEq)]
pub enum Ending {
    Plain(Outcome),
    /// The innermost frame comes first.
    Panic {
        message: String,
        frames: Vec<Frame>,
    },
}

impl Ending {
    pub fn outcome(self, workspace: &Workspace) -> Outcome {
        match self {
            Self::Plain(outcome) => outcome,
            Self::Panic { message, frames } => panicked(workspace, &message, &frames),
        }
    }
}

/// A function that only raises what its caller decided, such as a logger's `Panicf`.
pub fn only_raises(function: &str) -> bool {
    static RAISES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(^|[.:])(panic|fatal|assert)\w*$").expect("a valid pattern")
    });
    RAISES.is_match(function)
}

/// The panic belongs to the innermost frame that is the target's or the test's. The standard
/// library and other dependencies only act for their caller.
fn panicked(workspace: &Workspace, message: &str, frames: &[Frame]) -> Outcome {
    let (target, root) = (workspace.target(), workspace.root());
    let project = target.project_dir();
    let owned = |frame: &Frame| -> Option<(String, bool)> {
        if let Some(file) = target.source_file(&frame.file, root) {
            return (!only_raises(&frame.function)).then_some((file, true));
        }
        let roots: [&Path; 3] = [root, &project, target.source_dir()];
        let file = roots.iter().find_map(|root| frame.file.strip_prefix(root).ok())?;
        (!file.starts_with("vendor")).then(|| (file.display().to_string(), false))
    };
    let owner = frames.iter().find_map(|frame| {
        owned(frame).map(|(file, in_target)| (format!("{file}:{}", frame.line), in_target))
    });
    let (place, in_target) = owner.unwrap_or_else(|| ("an unknown place".to_owned(), false));
    Outcome::Panicked { message: text::one_line(message, 500), place, in_target }
}

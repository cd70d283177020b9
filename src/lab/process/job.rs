//! A command to run, its limits, and how it ended.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub type Env = BTreeMap<String, String>;

pub fn env_of<const N: usize>(pairs: [(&str, &str); N]) -> Env {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// The arguments never pass through a shell unless the caller names one.
#[derive(Debug, Clone, Default)]
pub struct Job {
    pub(in crate::lab) argv: Vec<String>,
    pub(in crate::lab) folder: String,
    pub(in crate::lab) env: Env,
    pub(in crate::lab) timeout: Option<Duration>,
    pub(in crate::lab) clock_file: Option<PathBuf>,
}

impl Job {
    pub fn new<T: Into<String>>(argv: impl IntoIterator<Item = T>) -> Self {
        Self::default().args(argv)
    }

    pub fn shell(command: &str) -> Self {
        Self::new(["sh", "-c", command])
    }

    pub fn args<T: Into<String>>(mut self, more: impl IntoIterator<Item = T>) -> Self {
        self.argv.extend(more.into_iter().map(Into::into));
        self
    }

    /// Runs in this folder, relative to the workspace.
    pub fn folder(mut self, folder: &str) -> Self {
        folder.clone_into(&mut self.folder);
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Replaces the default limit, which is the build timeout.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Starts the timeout only once `file` exists, so that a slow build is no hung test.
    /// Until then the build timeout applies.
    pub fn clock_starts_at(mut self, file: PathBuf) -> Self {
        self.clock_file = Some(file);
        self
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProcessExit {
    /// A signal shows as 128 plus its number.
    Code(i32),
    Timeout,
    /// It crossed the limit that the text names.
    Killed(String),
}

impl std::fmt::Display for ProcessExit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Timeout => write!(f, "timed out"),
            Self::Killed(reason) => write!(f, "killed: {reason}"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Finished {
    pub exit: ProcessExit,
    /// Standard output and error in their true order, bounded as `Capture` describes.
    pub output: String,
    pub seconds: f64,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == ProcessExit::Code(0)
    }
}

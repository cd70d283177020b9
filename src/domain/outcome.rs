//! What one run of one test showed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// A test reports a broken property by failing with a message that contains this.
pub const VIOLATION_MARKER: &str = "AGORA_VIOLATION:";

/// When this variable is `off`, a test leaves out its provoking step.
pub const TRIGGER_VARIABLE: &str = "AGORA_TRIGGER";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// The test failed with the marker. `message` is what follows the marker.
    Violation {
        message: String,
    },
    /// Any other failure.
    Failed {
        message: String,
    },
    /// `place` is the `file:line` that raised the panic, relative to the target's source.
    Panicked {
        message: String,
        place: String,
        in_target: bool,
    },
    BuildError,
    /// No test matched, or it was skipped.
    NotRun {
        reason: String,
    },
    Timeout,
    /// A limit other than time, or a signal, ended the run.
    Killed {
        reason: String,
    },
}

impl Outcome {
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// What broke, without the details that vary from run to run: the few words before the
    /// message's first colon where it has that form, else its leading words.
    pub fn property(&self) -> String {
        match self {
            Self::Violation { message } => match message.split_once(':') {
                Some((name, _)) if (1..=5).contains(&gist(name).len()) => gist(name).join(" "),
                _ => self.gist(),
            },
            _ => format!("{}: {}", self.kind(), self.gist()),
        }
    }

    /// Whether the broken property goes by one of the usual names for liveness.
    pub fn names_liveness(&self) -> bool {
        let is_liveness = |word: &str| {
            matches!(word, "liveness" | "progress" | "availability" | "termination" | "stall")
        };
        matches!(self, Self::Violation { .. })
            && self.property().split(|c: char| !c.is_alphabetic()).any(is_liveness)
    }

    /// The message's leading words, without numbers and quoted or bracketed values.
    pub fn gist(&self) -> String {
        match self {
            Self::Violation { message }
            | Self::Failed { message }
            | Self::Panicked { message, .. } => gist(message).join(" "),
            _ => String::new(),
        }
    }

    /// Whether `output` names this failure's property, with or without the marker.
    pub fn is_named_in(&self, output: &str) -> bool {
        let property = self.property();
        output.lines().chain([output]).any(|text| words(text).join(" ").contains(&property))
    }

    /// Whether two failures are the same one, in two runs or on two revisions.
    pub fn fails_like(&self, other: &Self) -> bool {
        self.is_candidate() && other.is_candidate() && self.property() == other.property()
    }

    /// Whether it is a crash that a nil or null value may have caused.
    pub fn is_null_dereference(&self) -> bool {
        let signs =
            ["nil pointer dereference", "nil map", "NullPointerException", "Segmentation fault"];
        matches!(self, Self::Panicked { message, .. } if signs.iter().any(|it| message.contains(it)))
    }

    /// Whether the test worked: it passed, or failed as a witness does.
    pub fn is_result(&self) -> bool {
        *self == Self::Passed || self.is_candidate()
    }

    /// Whether the gate should look at this failure.
    pub fn is_candidate(&self) -> bool {
        matches!(self, Self::Violation { .. } | Self::Panicked { in_target: true, .. })
    }
}

fn gist(message: &str) -> Vec<String> {
    words(message).into_iter().take(12).collect()
}

fn words(message: &str) -> Vec<String> {
    static VALUES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""[^"]*"|\[[^\]]*\]|\{[^}]*\}|\w*\d\w*"#).expect("a valid pattern")
    });
    let plain = VALUES.replace_all(message, " ").to_lowercase();
    let words = plain.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_owned).collect()
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Passed => write!(f, "passed"),
            Self::Violation { message } => write!(f, "violation: {message}"),
            Self::Failed { message } => write!(f, "failed: {message}"),
            Self::Panicked { message, place, in_target } => {
                let whose = if *in_target { "in the target" } else { "outside the target" };
                write!(f, "panicked {whose}, at {place}: {message}")
            }
            Self::BuildError => write!(f, "did not build"),
            Self::NotRun { reason } => write!(f, "did not run: {reason}"),
            Self::Timeout => write!(f, "timed out"),
            Self::Killed { reason } => write!(f, "was killed: {reason}"),
        }
    }
}

/// A subtest, or a parameterised test with one row. One that fails twice is listed twice.
#[derive(Debug, Clone, PartialEq)]
pub struct TestCase {
    /// Empty where the outcome is that of the run as a whole.
    pub name: String,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TestRun {
    /// The gravest among its cases.
    pub outcome: Outcome,
    pub cases: Vec<TestCase>,
    /// Whether the marker is anywhere in what the test wrote.
    pub printed_marker: bool,
    /// Readable and bounded, with paths relative to the workspace.
    pub output: String,
    pub seconds: f64,
    /// `None` unless it was asked for and the run wrote a profile.
    pub coverage: Option<Coverage>,
    /// The target's own files that the run changed.
    pub touched: Vec<String>,
    /// Whether each repeat of a failure passed, where repeats were asked for.
    pub repeats: Vec<bool>,
}

/// The blocks of the target's own code, never of a test or a harness, and whether each ran.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Coverage {
    /// By file, then by (first line, first column, last line).
    files: BTreeMap<String, BTreeMap<(u32, u32, u32), bool>>,
}

impl Coverage {
    /// Records a block of `file`, a path relative to the target's source.
    pub fn record(&mut self, file: &str, first_line: u32, column: u32, last_line: u32, ran: bool) {
        let blocks = self.files.entry(file.to_owned()).or_default();
        *blocks.entry((first_line, column, last_line)).or_default() |= ran;
    }

    /// Keeps the blocks whose file and first line `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(&str, u32) -> bool) {
        for (file, blocks) in &mut self.files {
            blocks.retain(|(line, ..), _| keep(file, *line));
        }
        self.files.retain(|_, blocks| !blocks.is_empty());
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn blocks(&self) -> usize {
        self.files.values().map(BTreeMap::len).sum()
    }

    pub fn blocks_run(&self) -> usize {
        self.blocks_beyond(&Self::default())
    }

    /// How many blocks ran here and not in `other`.
    pub fn blocks_beyond(&self, other: &Self) -> usize {
        self.files
            .iter()
            .map(|(file, blocks)| {
                let theirs = other.files.get(file);
                let ran_there = |block| theirs.and_then(|b| b.get(block)) == Some(&true);
                blocks.iter().filter(|(block, ran)| **ran && !ran_there(*block)).count()
            })
            .sum()
    }

    /// The lines of each file that lie in a block which ran, or with `ran` false in one which did not.
    pub fn lines(&self, ran: bool) -> BTreeMap<&str, BTreeSet<u32>> {
        self.files
            .iter()
            .map(|(file, blocks)| {
                let chosen = blocks.iter().filter(|(_, hit)| **hit == ran);
                let lines = chosen.flat_map(|((first, _, last), _)| *first..=*last);
                (file.as_str(), lines.collect())
            })
            .collect()
    }
}

//! Finds why a Rust test failed, among the panics that it printed.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{Language, Outcome};
use crate::lab::toolchain::outcome::{failed, violation};
use crate::lab::toolchain::stack::{self, Frame, OwnFrame};
use crate::lab::workspace::Workspace;
use crate::syntax::{self, SymbolKind};

/// A loop can panic without end, and each panic takes a reading of the source.
const MAX_CAUSES: usize = 16;

/// The runtime's own last panic, which has no backtrace.
const ABORTS: &str = "panic in a destructor during cleanup";

struct Panic<'a> {
    thread: &'a str,
    /// Where Rust says it happened. The file is relative to the Cargo workspace.
    file: &'a str,
    line: u32,
    message: &'a str,
    frames: Vec<Frame>,
}

pub struct Panics<'a> {
    workspace: &'a Workspace,
    folder: &'a Path,
    panics: Vec<Panic<'a>>,
    /// The error that the test returned, after its last panic if it had one.
    returned: Option<&'a str>,
}

impl<'a> Panics<'a> {
    /// `folder` is where the test ran: a backtrace names files relative to it.
    pub fn parse(workspace: &'a Workspace, folder: &'a Path, name: &str, printed: &'a str) -> Self {
        static HEADER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)thread ('.*'(?: \(\d+\))?) panicked at (.*):(\d+):\d+:$")
                .expect("a valid pattern")
        });
        static RETURNED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"Error: .*(?:\n+(?:Caused by:| ).*)*").expect("a valid pattern")
        });
        let (mut panics, mut after) = (Vec::new(), printed);
        for (header, report) in HEADER.captures_iter(printed).zip(HEADER.split(printed).skip(1)) {
            let [thread, file, line] = header.extract().1;
            // A message can quote a backtrace. The panic's own comes after it.
            let split = report.rsplit_once("\nstack backtrace:\n");
            let Some((message, rest)) = split.or(report.contains(ABORTS).then_some((report, "")))
            else {
                continue;
            };
            let indented = rest.split_inclusive('\n').take_while(|line| line.starts_with(' '));
            let backtrace;
            (backtrace, after) = rest.split_at(indented.map(str::len).sum());
            let (line, frames) = (line.parse().unwrap_or_default(), frames(backtrace, folder));
            panics.push(Panic { thread, file, line, message: message.trim_start(), frames });
        }
        let returned = RETURNED.find_iter(after).last().map(|found| found.as_str());
        // While the test's own thread unwinds it may print such a line too, but returns nothing.
        let unwinding = panics.last().is_some_and(|last| {
            last.frames.iter().all(|frame| !frame.function.contains("catch_unwind"))
                && [name, "main"].iter().any(|own| last.thread.starts_with(&format!("'{own}'")))
        });
        Self { workspace, folder, panics, returned: returned.filter(|_| !unwinding) }
    }

    /// The failure as it stood before a destructor panicked too, if that aborted the process.
    pub fn before_clean_up(mut self) -> Option<Self> {
        let abort = self.panics.pop().filter(|it| it.message.contains(ABORTS))?;
        let mut own = (0..self.panics.len()).filter(|at| self.panics[*at].thread == abort.thread);
        let unwinding = own.nth_back(1)?;
        self.panics.truncate(unwinding + 1);
        Some(Self { returned: None, ..self })
    }

    pub fn outcome(&self) -> Outcome {
        // How a test learns that a thread or a task has died.
        static PASSED_ON: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"Any \{|JoinError|join\(\)|\.await|panicked|PoisonError|(Recv|Send)Error|Disconnected|Canceled|Elapsed|Timeout",
            )
            .expect("a valid pattern")
        });
        let (said, last, earlier) = match (self.returned, self.panics.split_last()) {
            (Some(returned), _) => (returned, None, &self.panics[..]),
            (None, Some((last, earlier))) => (last.message, Some(last), earlier),
            (None, None) => return failed("the test failed without a panic"),
        };
        if let Some(slip) = earlier.iter().take(MAX_CAUSES).find_map(|it| self.slip(it, said)) {
            return slip;
        }
        let passed_on = PASSED_ON.is_match(said);
        let marked = earlier.iter().filter(|_| passed_on).find_map(|it| violation(it.message));
        let quoted = said.contains("JoinError") || said.contains("panicked with message");
        if let Some(broken) = violation(said).filter(|_| !quoted).or(marked).or(violation(said)) {
            return broken;
        }
        // The target's own thread explains any failure. Else the latest panic that is no mere
        // consequence explains one that was passed on.
        let escaped: Vec<(&Panic, bool)> = (earlier.iter().take(MAX_CAUSES))
            .filter_map(|panic| Some((panic, self.ran_only_the_target(panic)?)))
            .collect();
        let in_background = escaped.iter().find(|(_, only_the_target)| *only_the_target);
        let original = escaped.iter().rfind(|(panic, _)| !PASSED_ON.is_match(panic.message));
        let cause = in_background.or(original.or(escaped.first()).filter(|_| passed_on));
        match cause.map(|(panic, _)| *panic).or(last) {
            Some(cause) => stack::panicked(cause.message, self.owner(cause).as_ref()),
            None => failed(said),
        }
    }

    /// The outcome of `panic`, if it is a slip in the test's own code that the test caught, and
    /// then quoted in `said` as though the target had crashed.
    fn slip(&self, panic: &Panic, said: &str) -> Option<Outcome> {
        static SLIP: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(called `Option::unwrap|index out of bounds|range \w+ index|attempt to )")
                .expect("a valid pattern")
        });
        let is_quoted = SLIP.is_match(panic.message) && said.contains(panic.message.trim_end());
        let owner = is_quoted.then(|| self.owner(panic))?.filter(|owner| !owner.in_target)?;
        Some(stack::panicked(panic.message, Some(&owner)))
    }

    /// Whether the thread or the task that `panic` ended ran none of the test's code. `None` if it
    /// ended none, because the test or the target caught it.
    fn ran_only_the_target(&self, panic: &Panic) -> Option<bool> {
        let owned = stack::owned(self.workspace, &panic.frames);
        let catches = |frame: &Frame| frame.function.contains("catch_unwind");
        let catch = panic.frames.iter().position(catches).unwrap_or(panic.frames.len());
        let is_std = |frame: &Frame| {
            frame.file.starts_with("/rustc") || frame.file.iter().any(|part| part == "rustlib")
        };
        let mut outer = catch..panic.frames.len();
        let catcher = outer.find(|at| !catches(&panic.frames[*at]) && !is_std(&panic.frames[*at]));
        let expected = owned.iter().any(|frame| Some(frame.depth) == catcher);
        let inside: Vec<&OwnFrame> = owned.iter().filter(|frame| frame.depth < catch).collect();
        (!expected).then(|| !inside.is_empty() && inside.iter().all(|frame| frame.in_target))
    }

    /// A backtrace places a macro's panic in the macro's definition, and the header at its use.
    /// The header alone would not do: it blames the caller of a `#[track_caller]` function.
    fn owner(&self, panic: &Panic) -> Option<OwnFrame> {
        let innermost = stack::owned(self.workspace, &panic.frames).into_iter().next()?;
        let source = innermost.source(self.workspace).unwrap_or_default();
        let in_macro = syntax::symbols(Language::Rust, &source).iter().any(|symbol| {
            symbol.kind == SymbolKind::Macro
                && (symbol.first_line..=symbol.last_line).contains(&(innermost.line as usize))
        });
        let folders = self.folder.ancestors().filter(|it| it.starts_with(self.workspace.root()));
        let at = |folder: &Path| Frame {
            function: String::new(),
            file: folder.join(panic.file),
            line: panic.line,
        };
        let places: Vec<Frame> = folders.filter(|_| in_macro).map(at).collect();
        let mut places = stack::owned(self.workspace, &places).into_iter();
        places.rfind(|place| place.source(self.workspace).is_some()).or(Some(innermost))
    }
}

pub fn frames(backtrace: &str, folder: &Path) -> Vec<Frame> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^ +(?:\d+: )?(\S.*)\n +at (.+?):(\d+)(?::\d+)?$").expect("a valid pattern")
    });
    FRAME
        .captures_iter(backtrace)
        .map(|found| found.extract().1)
        .map(|[function, file, line]| Frame {
            function: function.to_owned(),
            file: folder.join(file).components().collect(),
            line: line.parse().unwrap_or_default(),
        })
        .collect()
}

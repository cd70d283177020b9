//! How an input failed, and whose code was at fault.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::domain::{Language, Outcome, text};
use crate::lab::process::{Finished, ProcessExit};
use crate::lab::toolchain::stack::{Frame, only_raises};
use crate::lab::workspace::Workspace;
use crate::syntax::{self, Symbol, SymbolKind};

const MAX_FRAMES: usize = 16;
/// Outer frames say how the harness got there, and would split one bug into many.
const FRAMES_THAT_NAME: usize = 3;
pub const STACK_OVERFLOW: &str = "stack-overflow";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case")]
pub enum CrashClass {
    Crash,
    OutOfMemory,
    Timeout,
}

/// What an engine printed about a failure.
pub struct CrashReport {
    pub class: CrashClass,
    pub kind: String,
    /// The innermost first.
    pub frames: Vec<Frame>,
}

impl CrashReport {
    pub fn new(class: CrashClass, kind: &str, frames: Vec<Frame>) -> Self {
        let kind =
            if class == CrashClass::Crash { text::one_line(kind, 200) } else { class.to_string() };
        Self { class, kind, frames }
    }
}

#[derive(Debug, Clone)]
pub struct Crash {
    pub class: CrashClass,
    /// Such as `heap-buffer-overflow`, or a panic's message.
    pub kind: String,
    /// The `file:line` of the faulting frame, where there is one.
    pub place: Option<String>,
    /// Whether the faulting frame is the target's.
    pub in_target: bool,
    /// The target's own frames as `function file:line`, the innermost first.
    pub stack: Vec<String>,
    pub output: String,
    pub seconds: f64,
}

impl Crash {
    pub(super) fn of(
        workspace: &Workspace,
        finished: &Finished,
        report: Option<CrashReport>,
    ) -> Self {
        let CrashReport { class, kind, frames } = report.unwrap_or_else(|| {
            let class = match &finished.exit {
                ProcessExit::Timeout => CrashClass::Timeout,
                ProcessExit::Killed(reason) if reason.contains("memory") => CrashClass::OutOfMemory,
                _ => CrashClass::Crash,
            };
            CrashReport::new(
                class,
                &format!("a failure with no stack ({})", finished.exit),
                Vec::new(),
            )
        });
        let mut owned: Vec<(String, &Frame, bool)> = frames
            .iter()
            .filter_map(|frame| owner(workspace, frame).map(|(file, own)| (file, frame, own)))
            .collect();
        if kind == STACK_OVERFLOW {
            keep_cycle(&mut owned);
        }
        let mut stack: Vec<_> = owned.iter().filter(|(.., own)| *own).collect();
        let mut faulting = owned.first();
        // A timer stops a hang anywhere: at any depth, or in a callback of the harness. What holds
        // each time is that the outermost call into the target has not returned.
        if class == CrashClass::Timeout {
            faulting = stack.first().copied().or(faulting);
            if stack.len() > MAX_FRAMES {
                stack.drain(MAX_FRAMES - 1..stack.len() - 1);
            }
        }
        let stack = stack.into_iter().take(MAX_FRAMES);
        Self {
            place: faulting.map(|(file, frame, _)| locate(workspace, file, frame).1),
            in_target: faulting.is_some_and(|(.., own)| *own),
            stack: stack
                .map(|(file, frame, _)| locate(workspace, file, frame))
                .map(|(function, place)| format!("{function} {place}"))
                .collect(),
            output: text::clip(&workspace.readable(&finished.output), 16 << 10),
            seconds: finished.seconds,
            class,
            kind,
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self.class {
            CrashClass::Crash => Outcome::Panicked {
                message: self.kind.clone(),
                place: self.place.clone().unwrap_or_else(|| "an unknown place".to_owned()),
                in_target: self.in_target,
            },
            CrashClass::Timeout => Outcome::Timeout,
            CrashClass::OutOfMemory => {
                Outcome::Killed { reason: "it ran out of memory".to_owned() }
            }
        }
    }

    /// The functions that name this crash. A limit can strike anywhere in the work that one call
    /// does, so there the outermost function stands for it.
    pub fn functions(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.stack.iter().filter_map(|f| f.split(' ').next()).collect();
        names.dedup();
        match self.class {
            CrashClass::Crash => names.into_iter().take(FRAMES_THAT_NAME).collect(),
            _ => names.pop().into_iter().collect(),
        }
    }

    /// Whether another run of the same input could place this in the target. A hang's stack is
    /// taken at one moment, when the target's frame may be impossible to read.
    pub fn is_unplaced_hang(&self) -> bool {
        self.class == CrashClass::Timeout && !self.in_target
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.outcome().property() == other.outcome().property()
            && self.in_target == other.in_target
            && self.functions() == other.functions()
    }
}

/// A stack runs out at any point of a recursion, so only the frames that repeat name it.
fn keep_cycle(owned: &mut Vec<(String, &Frame, bool)>) {
    let mut counts: BTreeMap<(String, u32), usize> = BTreeMap::new();
    for (file, frame, _) in owned.iter() {
        *counts.entry((file.clone(), frame.line)).or_default() += 1;
    }
    if counts.values().any(|count| *count > 2) {
        owned.retain(|(file, frame, _)| counts[&(file.clone(), frame.line)] > 2);
        // A cycle that runs through the harness is the harness's.
        owned.sort_by_key(|(file, frame, own)| (*own, file.clone(), frame.line));
        owned.dedup_by_key(|(file, frame, _)| (file.clone(), frame.line));
    }
}

/// A frame's file, and whether it is the target's or else the harness's. `None` for the standard
/// library, dependencies and functions that only raise, which all act for their caller.
fn owner(workspace: &Workspace, frame: &Frame) -> Option<(String, bool)> {
    // What was compiled here has absolute paths; the C library's debug symbols have relative ones.
    if frame.file.is_relative() {
        return None;
    }
    if let Some(file) = library_file(workspace, &frame.file) {
        return (!only_raises(&frame.function)).then_some((file, true));
    }
    let roots = [workspace.root(), &workspace.out(), workspace.target().source_dir()];
    let path = resolved(workspace, &frame.file);
    let file = roots.iter().find_map(|root| path.strip_prefix(root).ok())?;
    (!file.starts_with("vendor")).then(|| (file.display().to_string(), false))
}

/// The file of the library under test that a compiler's `path` names, if it is one.
pub fn library_file(workspace: &Workspace, path: &Path) -> Option<String> {
    let file = workspace.target().source_file(&resolved(workspace, path), workspace.root())?;
    super::is_library_path(&file).then_some(file)
}

/// `path` without `..`, and without the link through which a build script sees the project.
fn resolved(workspace: &Workspace, path: &Path) -> PathBuf {
    let root = workspace.root();
    let mut plain = PathBuf::new();
    for part in root.join(path).components() {
        let is_link =
            || super::clang::aliases(workspace.target()).iter().any(|a| **a == *part.as_os_str());
        match part {
            Component::ParentDir => drop(plain.pop()),
            _ if plain == root && is_link() => {}
            _ => plain.push(part),
        }
    }
    plain
}

/// A frame's function and its `file:line`. The name comes from the source, since a symbol's own
/// varies with the compiler. A frame without a line gets its function's first.
fn locate(workspace: &Workspace, file: &str, frame: &Frame) -> (String, String) {
    let target = workspace.target();
    let source = std::fs::read(target.source_dir().join(file)).unwrap_or_default();
    let source = String::from_utf8_lossy(&source);
    let (function, line) = match frame.line as usize {
        0 => {
            let function = definition(target.language(), &source, &frame.function);
            let line = function.as_ref().map_or(0, |function| function.first_line);
            (function, line)
        }
        line => (syntax::enclosing_function(target.language(), &source, line), line),
    };
    let name = function.map_or_else(|| file.to_owned(), |function| function.qualified_name());
    (name.replace(' ', ""), format!("{file}:{line}"))
}

/// The function in `source` that a symbol such as `wal::Log::read` stands for.
fn definition(language: Language, source: &str, symbol: &str) -> Option<Symbol> {
    let mut parts = symbol.rsplit("::");
    let (name, container) = (parts.next()?, parts.next());
    let functions = syntax::symbols(language, source).into_iter();
    functions
        .filter(|found| found.kind == SymbolKind::Function && found.name == name)
        .max_by_key(|found| (found.container.as_deref() == container, found.container.is_none()))
}

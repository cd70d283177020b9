//! Reads the panic or the fatal error that ended a Go process.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::Outcome;
use crate::lab::toolchain::null_origin;
use crate::lab::toolchain::outcome::violation;
use crate::lab::toolchain::stack::Frame;
use crate::lab::workspace::Workspace;

pub fn outcome(workspace: &Workspace, output: &str) -> Option<Outcome> {
    // It may follow text with no line end. A panic during another one is indented by a tab.
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?:[^\t\n].*?)??(?:panic|fatal error): ").expect("a valid pattern")
    });
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\A((?s:.*?))\ngoroutine \d+ .*:\n((?:.+\n)+)").expect("a valid pattern")
    });
    static CREATOR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^created by (\S+).*").expect("a valid pattern"));
    let before_stacks = &output[..output.rfind("\ngoroutine ")?];
    let opening = OPENING.find_iter(before_stacks).last()?;
    let (_, [said, stack]) = REPORT.captures(&output[opening.end()..])?.extract();
    let said = said.split("\n\tpanic: ").next()?.split(" [recovered").next()?;
    let message = said.lines().next().unwrap_or_default();
    if let Some(broken) = violation(said) {
        return Some(broken);
    } else if message.contains("out of memory") {
        return Some(Outcome::Killed { reason: "it ran out of memory".to_owned() });
    }
    // Whoever started the goroutine called its outermost function.
    let stack = CREATOR.replace(stack, "$1()");
    let (frames, arguments): (Vec<Frame>, Vec<Vec<&str>>) = calls(&stack).into_iter().unzip();
    Some(null_origin::crash(workspace, message, &frames, &arguments))
}

/// The frames of one goroutine's stack, the innermost first.
pub fn frames(stack: &str) -> Vec<Frame> {
    calls(stack).into_iter().map(|(frame, _)| frame).collect()
}

/// Each frame, with its arguments.
fn calls(stack: &str) -> Vec<(Frame, Vec<&str>)> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(\S+)\(([^()]*)\)\n\t(.+):(\d+)").expect("a valid pattern")
    });
    let mut calls: Vec<(Frame, Vec<&str>)> = FRAME
        .captures_iter(stack)
        .map(|found| found.extract().1)
        .map(|[function, arguments, file, line]| {
            let mut depth = 0;
            let at_top = |c: char| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                c == ',' && depth == 0
            };
            let line = line.parse().unwrap_or_default();
            let frame = Frame { function: function.to_owned(), file: file.into(), line };
            (frame, arguments.split(at_top).map(str::trim).collect())
        })
        .collect();
    // Frames above the first panic belong to the deferred calls that raised it again.
    let origin = calls.iter().rposition(|(frame, _)| frame.function == "panic");
    calls.drain(..origin.unwrap_or_default());
    calls
}

//! Follows a nil or null value from the crash that it caused back to whoever supplied it.

use std::sync::LazyLock;

use regex::Regex;

use super::stack::{self, Frame, OwnFrame};
use crate::domain::{Language, Outcome};
use crate::lab::workspace::Workspace;
use crate::syntax::{Parameter, ParameterUse};

/// A crash belongs to its innermost frame that is the target's or the test's, unless the test
/// handed the target the null value. `arguments` has those of each frame, where a stack shows them.
pub fn crash(
    workspace: &Workspace,
    message: &str,
    frames: &[Frame],
    arguments: &[Vec<&str>],
) -> Outcome {
    let owned = stack::owned(workspace, frames);
    let outcome = stack::panicked(message, owned.first());
    let caller = owned.iter().position(|frame| !frame.in_target);
    let Some(caller @ 1..) = caller.filter(|_| outcome.is_null_dereference()) else {
        return outcome;
    };
    let language = workspace.target().language();
    let read = |at: &OwnFrame| ParameterUse::of(language, &at.source(workspace)?, at.line as usize);
    let is_the_tests = if language == Language::Go {
        let call = |at: &OwnFrame| {
            Some((read(at)?, &frames[at.depth], arguments.get(at.depth)?.as_slice()))
        };
        call(&owned[caller - 1]).is_some_and(|entry| entered_with_nil(&entry, call(&owned[0])))
    } else {
        let callee = owned[0].depth.checked_sub(1).map(|depth| frames[depth].function.as_str());
        let lines: Option<Vec<ParameterUse>> = owned[..caller].iter().map(read).collect();
        let test = read(&owned[caller]).unwrap_or_default();
        lines.is_some_and(|lines| passed_null(language, message, callee, &lines, &test))
    };
    if !is_the_tests {
        return outcome;
    }
    stack::panicked(&format!("the test supplied the null value: {message}"), owned.get(caller))
}

/// The line that a Go frame stands at, the frame, and its arguments.
type GoCall<'a> = (ParameterUse, &'a Frame, &'a [&'a str]);

/// Whether the test's call into the target had a nil receiver, or a nil argument like the one
/// that the `crashed` call went through. Go marks a value that may be stale with `?`.
fn entered_with_nil(entry: &GoCall, crashed: Option<GoCall>) -> bool {
    let has_nil = |(line, _, values): &GoCall, wanted: fn(&Parameter) -> bool| {
        let mut given = line.parameters.iter().zip(*values);
        given.any(|(parameter, value)| matches!(*value, "0x0" | "{0x0, 0x0}") && wanted(parameter))
    };
    let (line, frame, values) = entry;
    let on_nil = frame.function.ends_with(&format!(").{}", line.function))
        && values.first() == Some(&"0x0")
        && line.parameters.first().is_some_and(|receiver| !receiver.name.is_empty());
    let goes_through = |it: &Parameter| {
        it.called || (it.used && ["*", "map["].iter().any(|kind| it.written_type.starts_with(kind)))
    };
    on_nil || (has_nil(entry, |it| it.used) && crashed.is_some_and(|it| has_nil(&it, goes_through)))
}

/// Whether the crash at the first of the target's `lines` went through a parameter that each of
/// the others only passed on. `callee` is the dependency's function that crashed, if one did.
fn passed_null(
    language: Language,
    message: &str,
    callee: Option<&str>,
    lines: &[ParameterUse],
    test: &ParameterUse,
) -> bool {
    static NAMED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"because "(\w+)" is null"#).expect("a valid pattern"));
    let suspects: Vec<&str> = match (language, callee) {
        (Language::Cpp, _) => lines[0].dereferenced.iter().map(String::as_str).collect(),
        (_, Some(callee)) => {
            let given = lines[0].arguments(callee).unwrap_or_default().iter();
            given.map(String::as_str).filter(|given| !given.starts_with('"')).collect()
        }
        (_, None) => NAMED.captures_iter(message).map(|found| found.extract::<1>().1[0]).collect(),
    };
    // Which of the test's arguments a suspect is.
    let traced = |suspect: &&str| {
        lines.windows(2).try_fold(lines[0].position(suspect)?, |position, pair| {
            pair[1].position(pair[1].arguments(&pair[0].function)?.get(position)?)
        })
    };
    let given = lines.last().and_then(|entry| test.arguments(&entry.function)).unwrap_or_default();
    let is_null = |position: usize| {
        given.get(position).is_some_and(|it| matches!(it.as_str(), "null" | "nullptr" | "NULL"))
    };
    let positions: Vec<Option<usize>> = suspects.iter().map(traced).collect();
    positions.iter().flatten().copied().any(is_null)
        || (!positions.is_empty() && positions.iter().all(Option::is_some))
}

//! Reads `go test -json`. No single event decides: a test can forge any one of them, and a panic
//! in another goroutine emits none.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::domain::Outcome;
use crate::lab::toolchain::stack::{Ending, Frame};
use crate::lab::toolchain::{ENDED_EARLY, failed, not_run, violation};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    test: String,
    #[serde(default)]
    output: String,
}

#[derive(Debug, Default)]
pub struct Transcript {
    /// What a person running the test would have seen.
    pub text: String,
    /// The named test's `run`, `pass`, `fail` and `skip` events, in order.
    actions: Vec<String>,
    /// Whether any subtest ran to a result, once there is a subtest.
    subtests_ran: Option<bool>,
}

impl Transcript {
    pub fn parse(output: &str, name: &str) -> Self {
        let mut transcript = Self::default();
        for line in output.lines() {
            let Ok(event) = serde_json::from_str::<Event>(line) else {
                transcript.text.extend([line, "\n"]);
                continue;
            };
            transcript.text.push_str(&event.output);
            if !matches!(event.action.as_str(), "run" | "pass" | "fail" | "skip") {
                continue;
            }
            if event.test == name {
                transcript.actions.push(event.action);
            } else if event.test.strip_prefix(name).is_some_and(|rest| rest.starts_with('/')) {
                *transcript.subtests_ran.get_or_insert(false) |= event.action == "pass";
            }
        }
        transcript
    }

    pub fn ending(&self, exited_zero: bool) -> Ending {
        // The test binary prints this line last, unless something ended it early.
        let closed_with = |word: &str| self.text.lines().any(|line| line == word);
        let actions: Vec<&str> = self.actions.iter().map(String::as_str).collect();
        Ending::Plain(match (&actions[..], exited_zero) {
            (["run", "pass"], true) if self.subtests_ran == Some(false) => {
                not_run("every subtest was skipped")
            }
            (["run", "pass"], true) if closed_with("PASS") => Outcome::Passed,
            (["run", "skip"], true) => not_run("the test was skipped"),
            // A process that got to its last line did not crash, whatever stack it printed.
            (["run", "fail"], false) if closed_with("FAIL") => self.failure(),
            ([], true) => not_run("no test matched that name"),
            (_, false) if self.text.contains("\npanic: test timed out") => Outcome::Timeout,
            (_, false) => match self.crash() {
                Some(crash) => return crash,
                None if self.text.contains("signal: killed") => {
                    Outcome::Killed { reason: "a signal ended it".to_owned() }
                }
                None => failed(ENDED_EARLY),
            },
            (_, true) => failed(ENDED_EARLY),
        })
    }

    /// Only what the test logged through `testing` counts, not what it printed.
    fn failure(&self) -> Outcome {
        static LOGGED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^ {4,}\S+\.go:\d+: (.*(?:\n {8}.*)*)").expect("a valid pattern")
        });
        let logged: Vec<&str> =
            LOGGED.captures_iter(&self.text).map(|c| c.extract::<1>().1[0]).collect();
        let broken = logged.iter().find_map(|message| violation(message));
        broken
            .unwrap_or_else(|| failed(logged.last().unwrap_or(&"the test failed with no message")))
    }

    /// The panic or fatal error that ended the process.
    fn crash(&self) -> Option<Ending> {
        static CRASH: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(?:panic|fatal error): (.*)(?s:.*?)^goroutine \d+ .*:\n((?:.+\n)+)")
                .expect("a valid pattern")
        });
        let (_, [message, stack]) = CRASH.captures_iter(&self.text).last()?.extract();
        if message.contains("out of memory") {
            return Some(Ending::Plain(Outcome::Killed {
                reason: "it ran out of memory".to_owned(),
            }));
        }
        let message = message.split(" [recovered").next().unwrap_or_default().to_owned();
        Some(Ending::Panic { message, frames: frames(stack) })
    }
}

/// The frames of one goroutine's stack, the innermost first.
pub fn frames(stack: &str) -> Vec<Frame> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(\S+)\([^()]*\)\n\t(.+):(\d+)").expect("a valid pattern")
    });
    let mut frames: Vec<Frame> = FRAME
        .captures_iter(stack)
        .map(|found| found.extract().1)
        .map(|[function, file, line]| Frame {
            function: function.to_owned(),
            file: file.into(),
            line: line.parse().unwrap_or_default(),
        })
        .collect();
    // Frames above the first panic belong to the deferred calls that raised it again.
    let origin = frames.iter().rposition(|frame| frame.function == "panic");
    frames.drain(..origin.unwrap_or_default());
    frames
}

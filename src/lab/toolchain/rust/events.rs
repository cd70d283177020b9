//! Reads libtest's JSON events, and what each test printed between them.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::panics::Panics;
use crate::domain::{Outcome, TestCase};
use crate::lab::toolchain::outcome::{ENDED_EARLY, failed, not_run};
use crate::lab::toolchain::subtests::ParsedCases;
use crate::lab::workspace::Workspace;

#[derive(Deserialize)]
struct Event {
    event: String,
    #[serde(default)]
    name: String,
    /// Only the failure of a `#[should_panic]` test has one.
    message: Option<String>,
}

/// The named test, or one of the cases that a macro made of it.
#[derive(Debug, Default)]
struct Test {
    name: String,
    events: Vec<String>,
    printed: String,
}

#[derive(Debug, Default)]
pub struct TestLog {
    /// The build's and the test's own output.
    pub text: String,
    tests: Vec<Test>,
    /// Whether the runner went on to pass the sentinel after the test.
    survived: bool,
    should_panic: bool,
}

impl TestLog {
    pub fn parse(output: &str, sentinel: &str) -> Self {
        let mut log = Self::default();
        for line in output.lines() {
            // An event follows directly on whatever the test printed without a line end.
            let (said, event) = line.split_at(line.rfind(r#"{ "type": ""#).unwrap_or(line.len()));
            let event = serde_json::from_str::<Event>(event).ok();
            let said = if event.is_some() { said } else { line };
            if event.is_none() || !said.is_empty() {
                log.text.extend([said, "\n"]);
                if let Some(test) = log.tests.last_mut() {
                    test.printed.extend([said, "\n"]);
                }
            }
            let Some(Event { event, name, message }) = event else { continue };
            if name.ends_with(sentinel) {
                log.survived = event == "ok";
            // `timeout` is only a notice that the test is slow.
            } else if !name.is_empty() && event != "timeout" {
                log.text += &format!("test {name} ... {event}\n");
                log.survived = false;
                log.should_panic |= message.is_some();
                match log.tests.last_mut().filter(|test| test.name == name) {
                    Some(test) => test.events.push(event),
                    None => log.tests.push(Test { name, events: vec![event], ..Test::default() }),
                }
            }
        }
        log.text = without_runtime_frames(&log.text);
        log
    }

    /// What the test binary printed, without the build's part.
    pub fn printed(&self) -> String {
        self.tests.iter().map(|test| test.printed.as_str()).collect()
    }

    /// `folder` is where the test ran: a backtrace names files relative to it.
    pub fn read(&self, workspace: &Workspace, folder: &Path, exited_zero: bool) -> ParsedCases {
        let case = |test: &Test| {
            let panics = || Panics::parse(workspace, folder, &test.name, &test.printed);
            let events: Vec<&str> = test.events.iter().map(String::as_str).collect();
            let outcome = match events[..] {
                ["started", "ok"] => Outcome::Passed,
                ["started", "ignored"] => not_run("the test is marked #[ignore]"),
                ["started", "failed"] => panics().outcome(),
                ["started"] => panics().before_clean_up()?.outcome(),
                _ => return None,
            };
            Some(TestCase { name: test.name.clone(), outcome })
        };
        let aborted = self.tests.last().is_some_and(|test| test.events.len() == 1);
        let any_failed =
            aborted || self.tests.iter().any(|it| it.events.contains(&"failed".into()));
        let consistent = self.survived != aborted && any_failed != exited_zero;
        let cases: Option<Vec<TestCase>> = self.tests.iter().map(case).collect();
        ParsedCases::whole(match cases.filter(|_| consistent) {
            // Such a test's control can pass by panicking, so its failure shows nothing.
            _ if self.should_panic => failed("the test is marked #[should_panic]: remove that"),
            Some(cases) if cases.is_empty() => {
                not_run("no test matched that name: does it have #[test]?")
            }
            Some(cases) => return ParsedCases { cases, finished: self.survived },
            _ if self.printed().contains("memory allocation of")
                || self.text.contains("SIGKILL") =>
            {
                Outcome::Killed { reason: "it ran out of memory, or a signal ended it".to_owned() }
            }
            _ => failed(ENDED_EARLY),
        })
    }
}

/// The standard library's frames make up most of a backtrace, and tell a reader nothing.
fn without_runtime_frames(text: &str) -> String {
    static RUNTIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^ +\d+: .*\n +at (/rustc/|.*/lib/rustlib/).*\n|^note: Some details are omitted.*\n")
            .expect("a valid pattern")
    });
    RUNTIME.replace_all(text, "").into_owned()
}

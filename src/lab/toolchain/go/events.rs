//! Reads `go test -json`. No single event decides: a test can forge any one of them, and a panic
//! in another goroutine emits none.

use std::collections::HashMap;

use serde::Deserialize;

use super::{crash, messages};
use crate::domain::{Outcome, TestCase, TestFile};
use crate::lab::toolchain::outcome::{ENDED_EARLY, failed, not_run};
use crate::lab::toolchain::subtests::ParsedCases;
use crate::lab::workspace::Workspace;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    test: String,
    #[serde(default)]
    output: String,
}

/// The named test, or one of its subtests.
#[derive(Debug, Default)]
struct Test {
    name: String,
    /// Its `run`, `pass`, `fail` and `skip` events, in order.
    actions: Vec<String>,
    output: String,
}

impl Test {
    fn ended(&self, action: &str) -> bool {
        self.actions.last().is_some_and(|last| last == action)
    }
}

#[derive(Debug, Default)]
pub struct TestLog {
    /// What a person running the test would have seen.
    pub text: String,
    /// The named test comes first.
    tests: Vec<Test>,
}

impl TestLog {
    pub fn parse(output: &str, name: &str) -> Self {
        let mut text = String::new();
        let mut tests = vec![Test { name: name.to_owned(), ..Test::default() }];
        let mut numbers: HashMap<String, usize> = [(name.to_owned(), 0)].into();
        for line in output.lines() {
            let Ok(event) = serde_json::from_str::<Event>(line) else {
                text.extend([line, "\n"]);
                continue;
            };
            // The runner's closing line may follow text with no line end.
            if matches!(event.output.as_str(), "PASS\n" | "FAIL\n") && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(&event.output);
            if event.test.split('/').next() != Some(name) {
                continue;
            }
            let number = *numbers.entry(event.test).or_insert_with_key(|name| {
                tests.push(Test { name: name.clone(), ..Test::default() });
                tests.len() - 1
            });
            tests[number].output.push_str(&event.output);
            if matches!(event.action.as_str(), "run" | "pass" | "fail" | "skip") {
                tests[number].actions.push(event.action);
            }
        }
        Self { text, tests }
    }

    pub fn read(&self, workspace: &Workspace, test: &TestFile, exited_zero: bool) -> ParsedCases {
        // The test binary prints this line last, unless something ended it early.
        let closed_with = |word: &str| self.text.lines().any(|line| line == word);
        let actions: Vec<&str> = self.tests[0].actions.iter().map(String::as_str).collect();
        let subtests = &self.tests[1..];
        // What ended the run is put down to each test that neither passed nor was skipped.
        let with_cases = |outcome: Outcome, finished: bool| {
            let open = self.tests.iter().filter(|it| !it.ended("pass") && !it.ended("skip"));
            let mut cases = self.cases(workspace, test);
            cases.extend(
                open.map(|it| TestCase { name: it.name.clone(), outcome: outcome.clone() }),
            );
            ParsedCases { cases, finished }
        };
        ParsedCases::whole(match (&actions[..], exited_zero) {
            (["run", "pass"], true)
                if !subtests.is_empty() && !subtests.iter().any(|it| it.ended("pass")) =>
            {
                not_run("every subtest was skipped")
            }
            (["run", "pass"], true) if closed_with("PASS") => {
                return ParsedCases { cases: self.cases(workspace, test), finished: true };
            }
            (["run", "skip"], true) => not_run("the test was skipped"),
            // A process that got to its last line did not crash, whatever stack it printed.
            (["run", "fail"], false) if closed_with("FAIL") => {
                let mut broken = self.tests.iter().rev().filter(|it| it.ended("fail"));
                let said = broken.find_map(|it| messages::last(&it.output));
                return with_cases(failed(said.unwrap_or("the test failed with no message")), true);
            }
            ([], true) => not_run("no test matched that name"),
            (_, false) if self.text.contains("panic: test timed out") => Outcome::Timeout,
            (_, false) => match crash::outcome(workspace, &self.text) {
                Some(outcome) => return with_cases(outcome, false),
                None if self.text.contains("signal: killed") => {
                    Outcome::Killed { reason: "a signal ended it".to_owned() }
                }
                None => failed(ENDED_EARLY),
            },
            (_, true) => failed(ENDED_EARLY),
        })
    }

    /// Each test that passed or was skipped, and each violation in a test that did neither.
    fn cases(&self, workspace: &Workspace, file: &TestFile) -> Vec<TestCase> {
        let mut reader = messages::Reader::new(workspace, file);
        let mut cases: Vec<TestCase> = Vec::new();
        for test in &self.tests {
            let outcomes = if test.ended("pass") {
                vec![Outcome::Passed]
            } else if test.ended("skip") {
                vec![not_run("the test was skipped")]
            } else {
                reader.violations(&test.output)
            };
            let case = |outcome| TestCase { name: test.name.clone(), outcome };
            cases.extend(outcomes.into_iter().map(case));
        }
        cases
    }
}

//! Runs a test through a runner of Agora's own, for languages whose build tools are too slow to
//! start for each attempt.
//!
//! The runner takes a token from a file that it deletes before any test code runs, and starts each
//! line of its report with it. So neither printed text nor a written file passes for a result.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::outcome::{ENDED_EARLY, failed, not_run, violation};
use super::subtests::ParsedCases;
use super::test_job::{STARTED, test_job};
use super::{RunOptions, Suite, SuiteStatus};
use crate::domain::paths::folder_of;
use crate::domain::{Outcome, TestCase, TestFile};
use crate::lab::file_tree::write_script;
use crate::lab::process::{Finished, Job};
use crate::lab::workspace::Workspace;

/// The command that builds and runs the submitted test.
const COMMAND: &str = "agora-test";
const REPORT: &str = "report";
const MAX_REPORT_BYTES: u64 = 64 << 20;

/// `words` as they are written in a shell command.
pub fn quoted<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> String {
    let quote = |word: T| format!("'{}'", word.as_ref().replace('\'', r"'\''"));
    words.into_iter().map(quote).collect::<Vec<String>>().join(" ")
}

/// One start of a runner.
pub struct RunnerSession<'a> {
    workspace: &'a Workspace,
    token: String,
}

impl<'a> RunnerSession<'a> {
    pub fn new(workspace: &'a Workspace) -> Result<Self> {
        let token = format!("{:032x}", fastrand::u128(..));
        for name in [REPORT, STARTED, "token"] {
            let _ = fs::remove_file(workspace.out().join(name));
        }
        fs::write(workspace.out().join("token"), &token)?;
        Ok(Self { workspace, token })
    }

    pub fn job(&self, job: Job) -> Job {
        job.env("AGORA_OUT", self.workspace.out().to_string_lossy())
    }

    /// Runs `script`, which builds and runs `test`. In a catalog's own command, the build tools
    /// stand for that script where they would run tests, and do nothing elsewhere.
    pub async fn run(
        &self,
        test: &TestFile,
        script: &str,
        options: RunOptions,
    ) -> Result<Finished> {
        static RUNS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[\w./-]*/(mvnw|gradlew)\b|[\w./-]*/[\w.-]+( +--gtest_filter)")
                .expect("a valid pattern")
        });
        let out = self.workspace.out();
        let mut job =
            test_job(self.workspace, test, folder_of(&test.path), Job::new([COMMAND]), options);
        if let [_, _, command] = &mut job.argv[..] {
            let replace = |found: &regex::Captures| match found.get(1) {
                Some(wrapper) => wrapper.as_str().to_owned(),
                None => format!("{COMMAND}{}", &found[2]),
            };
            *command = RUNS_TESTS.replace_all(command, replace).into_owned();
            for tool in ["mvn", "mvnw", "gradle", "gradlew", "make", "cmake", "ninja", "ctest"] {
                write_script(&out.join(tool), include_str!("build_tool_shim.sh"))?;
            }
        }
        write_script(&out.join(COMMAND), &format!("#!/bin/sh\nset -e\n{script}\n"))?;
        self.workspace.run(self.job(job)).await
    }

    pub fn report(&self) -> RunnerReport {
        let file = self.workspace.output_file(REPORT).and_then(|path| fs::File::open(path).ok());
        let lines = file.into_iter().flat_map(|file| {
            BufReader::new(file.take(MAX_REPORT_BYTES)).split(b'\n').map_while(Result::ok)
        });
        let record = |line: Vec<u8>| {
            let line = String::from_utf8_lossy(&line);
            let (kind, text) = line.strip_prefix(&self.token)?.trim_start().split_once(' ')?;
            Some((kind.to_owned(), text.to_owned()))
        };
        RunnerReport(lines.filter_map(record).collect())
    }
}

/// A runner's records, each a kind and a text: `start`, `pass`, `skip` and `fail` with a test's
/// name, a failure's `message`, a `crash` with each `frame`, and `end`.
pub struct RunnerReport(Vec<(String, String)>);

impl RunnerReport {
    /// The message and the frames of each crash, in order.
    pub fn crashes(&self) -> Vec<(&str, Vec<&str>)> {
        let mut crashes: Vec<(&str, Vec<&str>)> = Vec::new();
        for (kind, text) in &self.0 {
            match (kind.as_str(), crashes.last_mut()) {
                ("crash", _) => crashes.push((text, Vec::new())),
                ("frame", Some((_, frames))) => frames.push(text),
                _ => {}
            }
        }
        crashes
    }

    /// `crashes` holds the outcome of each of `Self::crashes`.
    pub fn read(&self, crashes: Vec<Outcome>) -> ParsedCases {
        let finished = self.0.iter().any(|(kind, _)| kind == "end");
        if !finished && crashes.is_empty() {
            return ParsedCases::whole(failed(ENDED_EARLY));
        }
        let (mut crashes, mut started) = (crashes.into_iter(), HashSet::new());
        let (mut name, mut cases) = ("", Vec::new());
        // Of equally severe cases the first is shown, so those that say more come first.
        let (mut other_failures, mut bare_failures) = (Vec::new(), Vec::new());
        for (kind, text) in &self.0 {
            if kind == "start" {
                started.insert(text);
            }
            // A failure's details follow its test's `start` or `fail`. A class's or a suite's
            // clean-up fails without a `start`, and is no case of its own.
            if matches!(kind.as_str(), "start" | "pass" | "skip" | "fail") {
                name = if started.contains(text) { text } else { "" };
            }
            let case = |outcome| TestCase { name: name.to_owned(), outcome };
            match kind.as_str() {
                "pass" => cases.push(case(Outcome::Passed)),
                "skip" => cases.push(case(not_run("the test was skipped"))),
                "crash" => cases.extend(crashes.next().map(case)),
                "message" => match violation(text).filter(|_| !is_only_traced(text)) {
                    Some(broken) => cases.push(case(broken)),
                    None => other_failures.push(case(failed(text))),
                },
                "fail" => bare_failures.push(case(failed("it gave no message"))),
                _ => {}
            }
        }
        cases.extend(other_failures.into_iter().chain(bare_failures));
        ParsedCases { cases, finished }
    }

    pub fn add_to(&self, suite: &mut Suite) {
        for (kind, name) in &self.0 {
            let status = match kind.as_str() {
                "start" | "fail" => SuiteStatus::Failed,
                "pass" => SuiteStatus::Passed,
                "skip" => SuiteStatus::Skipped,
                _ => continue,
            };
            suite.tests.insert(name.clone(), status);
        }
    }
}

/// Whether the marker comes from `SCOPED_TRACE`, which GoogleTest adds to any failure.
fn is_only_traced(message: &str) -> bool {
    message.split_once("Google Test trace:").is_some_and(|(own, _)| violation(own).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Language;

    fn outcome(records: &[(&str, &str)]) -> Outcome {
        let report =
            RunnerReport(records.iter().map(|(a, b)| ((*a).into(), (*b).into())).collect());
        let test = TestFile { path: String::new(), name: String::new(), code: String::new() };
        report.read(Vec::new()).into_run(Language::Java, &test, "", String::new()).outcome
    }

    #[test]
    fn a_run_counts_only_if_the_runner_reached_its_end() {
        let (pass, broken, end) = (("pass", "a"), ("message", "AGORA_VIOLATION: x"), ("end", ""));
        assert_eq!(outcome(&[pass, end]), Outcome::Passed);
        assert_eq!(outcome(&[pass]), failed(ENDED_EARLY));
        assert_eq!(outcome(&[broken]), failed(ENDED_EARLY));
        let violation = Outcome::Violation { message: "x".to_owned() };
        assert_eq!(outcome(&[pass, broken, ("fail", "b"), end]), violation);
    }

    #[test]
    fn quoted_words_come_back_from_a_shell_unchanged() {
        let words = ["a b", "it's", "$(x)", "", "\"\\"];
        assert_eq!(shlex::split(&quoted(words)).unwrap(), words);
    }
}

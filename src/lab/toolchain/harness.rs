//! Runs a test through a runner of Agora's own, for languages whose build tools are too slow to
//! start for each attempt.
//!
//! The runner takes a token from a file that it deletes before any test code runs, and starts each
//! line of its report with it. So neither printed text nor a written file passes for a result.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::stack::{Ending, Frame};
use super::{
    ENDED_EARLY, RunOptions, STARTED, Suite, SuiteStatus, failed, not_run, test_job, violation,
    write_script,
};
use crate::domain::text::folder_of;
use crate::domain::{TestFile, text};
use crate::lab::{Finished, Job, Target, Workspace};

/// The command that builds and runs the submitted test.
const COMMAND: &str = "agora-test";
const REPORT: &str = "report";
const PLAN: &str = "plan.json";
const MAX_REPORT_BYTES: u64 = 64 << 20;

/// Keeps what was learned about the build in the cache entry `dir`, where no test can write.
pub fn save_plan(dir: &std::path::Path, plan: &impl Serialize) -> Result<()> {
    Ok(fs::write(dir.join(PLAN), serde_json::to_vec(plan)?)?)
}

pub fn plan<T: DeserializeOwned>(target: &Target) -> Result<T> {
    let bytes = fs::read(target.dir.join(PLAN)).context("the target's tests were not built")?;
    Ok(serde_json::from_slice(&bytes)?)
}

/// `words` as they are written in a shell command.
pub fn quoted<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> String {
    let quote = |word: T| format!("'{}'", word.as_ref().replace('\'', r"'\''"));
    words.into_iter().map(quote).collect::<Vec<String>>().join(" ")
}

/// One start of a runner.
pub struct Harness<'a> {
    workspace: &'a Workspace,
    token: String,
}

impl<'a> Harness<'a> {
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
                write_script(&out.join(tool), include_str!("stand_in.sh"))?;
            }
        }
        write_script(&out.join(COMMAND), &format!("#!/bin/sh\nset -e\n{script}\n"))?;
        self.workspace.run(self.job(job)).await
    }

    pub fn report(&self) -> Report {
        let file = self.workspace.left(REPORT).and_then(|path| fs::File::open(path).ok());
        let lines = file.into_iter().flat_map(|file| {
            BufReader::new(file.take(MAX_REPORT_BYTES)).split(b'\n').map_while(Result::ok)
        });
        let record = |line: Vec<u8>| {
            let line = String::from_utf8_lossy(&line);
            let (kind, text) = line.strip_prefix(&self.token)?.trim_start().split_once(' ')?;
            Some((kind.to_owned(), text.to_owned()))
        };
        Report(lines.filter_map(record).collect())
    }
}

/// A runner's records, each a kind and a text: `start`, `pass`, `skip` and `fail` with a test's
/// name, a failure's `message`, a `crash` with each `frame`, and `end`.
pub struct Report(Vec<(String, String)>);

impl Report {
    pub fn all(&self, kind: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(each, _)| each == kind).map(|(_, text)| text.as_str())
    }

    pub fn first(&self, kind: &'static str) -> Option<&str> {
        self.all(kind).next()
    }

    /// `crash` is the message and the stack of the reported crash.
    pub fn ending(&self, crash: Option<(String, Vec<Frame>)>) -> Ending {
        let has = |kind| self.first(kind).is_some();
        let broken = self.all("message").find_map(violation);
        Ending::Plain(match (broken, crash) {
            (Some(broken), _) if has("end") || has("crash") => broken,
            (_, Some((message, frames))) => {
                return Ending::Panic { message: text::one_line(&message, 500), frames };
            }
            _ if !has("end") => failed(ENDED_EARLY),
            _ if has("fail") => failed(self.first("message").unwrap_or("it gave no message")),
            _ if has("pass") => crate::domain::Outcome::Passed,
            _ if has("skip") => not_run("the test was skipped"),
            _ => not_run("no test matched that name"),
        })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Outcome;

    fn outcome(records: &[(&str, &str)]) -> Ending {
        Report(records.iter().map(|(a, b)| ((*a).to_owned(), (*b).to_owned())).collect())
            .ending(None)
    }

    #[test]
    fn a_run_counts_only_if_the_runner_reached_its_end() {
        let (pass, broken, end) = (("pass", "a"), ("message", "AGORA_VIOLATION: x"), ("end", ""));
        assert_eq!(outcome(&[pass, end]), Ending::Plain(Outcome::Passed));
        assert_eq!(outcome(&[pass]), Ending::Plain(failed(ENDED_EARLY)));
        assert_eq!(outcome(&[broken]), Ending::Plain(failed(ENDED_EARLY)));
        let violation = Outcome::Violation { message: "x".to_owned() };
        assert_eq!(outcome(&[pass, broken, ("fail", "b"), end]), Ending::Plain(violation));
    }

    #[test]
    fn quoted_words_come_back_from_a_shell_unchanged() {
        let words = ["a b", "it's", "$(x)", "", "\"\\"];
        assert_eq!(shlex::split(&quoted(words)).unwrap(), words);
    }
}

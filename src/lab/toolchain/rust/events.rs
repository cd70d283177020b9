//! Reads libtest's JSON events, and the panics printed between them.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::domain::Outcome;
use crate::lab::toolchain::stack::{Ending, Frame};
use crate::lab::toolchain::{ENDED_EARLY, failed, not_run, violation};

#[derive(Deserialize)]
struct Event {
    event: String,
    #[serde(default)]
    name: String,
    /// Only the failure of a `#[should_panic]` test has one.
    message: Option<String>,
}

#[derive(Debug, Default)]
pub struct Transcript {
    /// The build's and the test's own output.
    pub text: String,
    /// What the test binary printed, without the build's part.
    printed: String,
    /// The named test's events, in order.
    events: Vec<String>,
    /// Whether the runner went on to pass the sentinel after the test.
    survived: bool,
    should_panic: bool,
}

struct Panic<'a> {
    thread: &'a str,
    message: &'a str,
    backtrace: &'a str,
}

impl Transcript {
    pub fn parse(output: &str, name: &str, sentinel: &str) -> Self {
        let mut transcript = Self::default();
        for line in output.lines() {
            // An event follows directly on whatever the test printed without a line end.
            let (said, event) = line.split_at(line.rfind(r#"{ "type": ""#).unwrap_or(line.len()));
            let event = serde_json::from_str::<Event>(event).ok();
            let said = if event.is_some() { said } else { line };
            if event.is_none() || !said.is_empty() {
                transcript.text.extend([said, "\n"]);
                if !transcript.events.is_empty() {
                    transcript.printed.extend([said, "\n"]);
                }
            }
            let Some(Event { event, name: path, message }) = event else { continue };
            let bare = path.rsplit("::").next().unwrap_or_default();
            // `timeout` is only a notice that the test is slow.
            if bare == name && event != "timeout" {
                transcript.text += &format!("test {path} ... {event}\n");
                transcript.events.push(event);
                transcript.survived = false;
                transcript.should_panic |= message.is_some();
            } else if bare == sentinel {
                transcript.survived = event == "ok";
            }
        }
        transcript.text = without_runtime_frames(&transcript.text);
        transcript
    }

    /// `folder` is where the test ran: a backtrace names files relative to it.
    pub fn ending(&self, exited_zero: bool, folder: &Path) -> Ending {
        let events: Vec<&str> = self.events.iter().map(String::as_str).collect();
        Ending::Plain(match (&events[..], self.survived, exited_zero) {
            (["started", "ok"], true, true) => Outcome::Passed,
            (["started", "ignored"], true, true) => not_run("the test is marked #[ignore]"),
            ([], true, true) => not_run("no test matched that name: does it have #[test]?"),
            // Such a test's control can pass by panicking, so its failure shows nothing.
            _ if self.should_panic => failed("the test is marked #[should_panic]: remove that"),
            (["started", "failed"], true, false) => return self.failure(folder),
            _ if self.printed.contains("memory allocation of") || self.text.contains("SIGKILL") => {
                Outcome::Killed { reason: "it ran out of memory, or a signal ended it".to_owned() }
            }
            _ => failed(ENDED_EARLY),
        })
    }

    fn failure(&self, folder: &Path) -> Ending {
        let panics = self.panics();
        let Some(last) = panics.last() else {
            let returned = self.printed.lines().rfind(|line| line.starts_with("Error: "));
            let message = returned.unwrap_or("the test failed without a panic");
            return Ending::Plain(violation(message).unwrap_or_else(|| failed(message)));
        };
        // A test that joins a thread which panicked fails for that thread's reason.
        let cause = panics.iter().find(|panic| panic.thread != last.thread).unwrap_or(last);
        match violation(last.message).or_else(|| violation(cause.message)) {
            Some(broken) => Ending::Plain(broken),
            None => Ending::Panic {
                message: cause.message.to_owned(),
                frames: frames(cause.backtrace, folder),
            },
        }
    }

    fn panics(&self) -> Vec<Panic<'_>> {
        static HEADER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^thread ('.*'(?: \(\d+\))?) panicked at .*:$")
                .expect("a valid pattern")
        });
        let threads = HEADER.captures_iter(&self.printed).map(|found| found.extract::<1>().1[0]);
        let reports = threads.zip(HEADER.split(&self.printed).skip(1));
        let panics = reports.filter_map(|(thread, report)| {
            // A message can quote a backtrace. The panic's own comes after it.
            let (message, rest) = report.rsplit_once("\nstack backtrace:\n")?;
            let indented = rest.split_inclusive('\n').take_while(|line| line.starts_with(' '));
            let backtrace = &rest[..indented.map(str::len).sum()];
            Some(Panic { thread, message: message.trim_start(), backtrace })
        });
        panics.collect()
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

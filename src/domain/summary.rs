//! What a hunt, a verification, a search or a fuzzing run did: the object that `--json` prints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::text::count;
use super::{FindingLine, LinesRun, text};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stopped {
    #[default]
    Done,
    Budget,
    Interrupted,
    Error,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub stopped: Stopped,
    pub iterations: BTreeMap<String, u64>,
    /// How many iterations the provider, the lab or the disk cut short, over all targets.
    #[serde(default)]
    pub failed_iterations: u64,
    /// Why they were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<IterationFailure>,
    /// Set where no test gave a result and no schedule ran, so that no finding means nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untested: Option<Untested>,
    /// The targets that were skipped for the machine's fault, and not for the request's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_targets: Vec<String>,
    /// A fuzzer's crash that is no finding yet, since the run stopped before its review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreviewed_crash: Option<String>,
    pub tests_run: u64,
    pub schedules: u64,
    pub cost_usd: f64,
    pub tokens: u64,
    pub findings: Vec<FindingLine>,
    /// Why each target that was given up on was.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub errors: BTreeMap<String, String>,
    /// By file, under `--since`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_lines: Option<BTreeMap<String, LinesRun>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IterationFailure {
    pub repo: String,
    pub reason: String,
    pub iterations: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Untested {
    #[strum(to_string = "--max-time ran out first. Give it longer; the first build is the slowest")]
    TimeUp,
    #[strum(to_string = "no request was sent, since the worst case of the first did not fit the \
                         budget. Raise MAX_BUDGET_USD, or MAX_TOTAL_TOKENS where the model has no price")]
    NoRequest,
    #[strum(to_string = "every iteration failed")]
    AllFailed,
    /// The only one in which the run did its work.
    #[strum(to_string = "the model answered, but wrote no test that ran")]
    NoWorkingTest,
}

impl Summary {
    /// What the run did and what it left undone, a line each.
    pub fn work_lines(&self) -> Vec<String> {
        let ending = match self.stopped {
            Stopped::Done => "Done",
            Stopped::Budget => "Stopped at the budget",
            Stopped::Interrupted => "Interrupted",
            Stopped::Error => "Stopped by an error",
        };
        let work = [
            count(self.iterations.values().sum(), "iteration").map(|all| {
                match self.failed_iterations {
                    0 => all,
                    failed => format!("{all} ({failed} failed)"),
                }
            }),
            count(self.tests_run, "test"),
            count(self.schedules, "schedule"),
            count(self.tokens, "token"),
            (self.tokens > 0 || self.schedules == 0).then(|| format!("${:.2}", self.cost_usd)),
        ];
        let mut lines = vec![format!(
            "{ending}: {}.",
            work.into_iter().flatten().collect::<Vec<String>>().join(", ")
        )];
        for IterationFailure { repo, reason, iterations } in &self.failures {
            let failed = count(*iterations, "iteration").unwrap_or_default();
            lines.push(format!("{failed} of {repo} failed: {reason}"));
        }
        if self.changed_lines.as_ref().is_some_and(BTreeMap::is_empty) {
            lines.push("The change touches no source file.".to_owned());
        }
        for (file, changed) in self.changed_lines.iter().flatten() {
            lines.push(format!("Changed lines of {file}: {changed}"));
        }
        if self.stopped != Stopped::Error {
            let skipped = self.errors_by_text();
            lines.extend(
                skipped.map(|(names, error)| {
                    format!("Skipped {names}: {}", text::one_line(error, 200))
                }),
            );
        }
        lines.extend(self.untested.map(|why| format!("Nothing was tested: {why}.")));
        lines
    }

    /// Why the lack of a finding shows nothing, if so.
    pub fn shortfall(&self) -> Option<String> {
        let untested = self.untested.map(|why| format!("nothing was tested: {why}"));
        let lost = self.lost_targets.first().map(|name| format!("{name} was skipped"));
        let unreviewed = self.findings.iter().find(|line| line.awaits_review);
        let unreviewed = unreviewed.map(|FindingLine { id, .. }| {
            format!(
                "the review of {id} did not end. Review it, or dismiss it, with `agora findings`"
            )
        });
        let crash = self.unreviewed_crash.as_ref().map(|crash| {
            format!("{} awaits its review. The same command resumes it", text::one_line(crash, 200))
        });
        untested.or(self.first_failure()).or(lost).or(unreviewed).or(crash)
    }

    pub fn first_failure(&self) -> Option<String> {
        let (first, failed) = (self.failures.first()?, count(self.failed_iterations, "iteration")?);
        Some(format!("{failed} failed: {}: {}", first.repo, first.reason))
    }

    /// Each distinct error, after the names of the targets that had it. A shared one comes last.
    pub fn errors_by_text(&self) -> impl Iterator<Item = (String, &str)> {
        let mut groups: Vec<(Vec<&str>, &str)> = Vec::new();
        for (name, error) in &self.errors {
            match groups.iter_mut().find(|(_, text)| text == error) {
                Some((names, _)) => names.push(name),
                None => groups.push((vec![name], error)),
            }
        }
        groups.sort_by_key(|(names, _)| names.len());
        groups.into_iter().map(|(names, error)| (names.join(", "), error))
    }

    /// Counts a failed iteration. An endless run keeps only its first reasons.
    pub fn note_failure(&mut self, repo: &str, error: &anyhow::Error) {
        const MOST_REASONS: usize = 20;
        self.failed_iterations += 1;
        let reason = text::one_line(&format!("{error:#}"), 500);
        let has_room = self.failures.len() < MOST_REASONS;
        match self.failures.iter_mut().find(|known| known.repo == repo && known.reason == reason) {
            Some(known) => known.iterations += 1,
            None if has_room => {
                self.failures.push(IterationFailure {
                    repo: repo.to_owned(),
                    reason,
                    iterations: 1,
                });
            }
            None => {}
        }
    }

    /// Keeps one line for each finding: that of its best grade. A search reports a schedule again only
    /// if it has learnt more.
    pub fn note(&mut self, line: FindingLine) {
        let rank =
            |line: &FindingLine, is_later: bool| (line.grade, is_later && line.steps.is_some());
        match self.findings.iter_mut().find(|known| known.id == line.id) {
            Some(known) if rank(known, false) < rank(&line, true) => *known = line,
            Some(_) => {}
            None => self.findings.push(line),
        }
    }
}

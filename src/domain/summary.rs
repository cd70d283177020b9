//! What a hunt, a verification, a search or a fuzzing run did: the object that `--json` prints.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::text::count;
use super::{Category, Evidence, Grade, Severity, Signature, Source, Tracking, Witness, text};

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
    #[serde(skip)]
    pub lost_targets: Vec<String>,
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LinesRun {
    pub ran: BTreeSet<u32>,
    pub not_run: BTreeSet<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FindingLine {
    pub id: String,
    pub repo: String,
    pub name: String,
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub severity: Severity,
    #[serde(flatten)]
    pub tracking: Tracking,
    /// The releases or commits that it was seen on.
    #[serde(default)]
    pub seen_on: Vec<String>,
    pub source: Source,
    pub category: Category,
    pub grade: Grade,
    pub reason: String,
    /// Whether a model or a person gave a review.
    #[serde(default)]
    pub reviewed: bool,
    /// Whether it lacks only the verdict of a review that was cut short.
    #[serde(skip)]
    pub awaits_review: bool,
    /// What the grade alone would hide, such as a missing review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// Relative to the home. A rejected candidate has none.
    pub report: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invariant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<usize>,
    /// These two describe a schedule's cluster as it starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voters: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    /// The options and actions without which the search could not reproduce it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Vec<String>>,
    /// All that trying has shown, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<String>,
    /// Under `--fail-on new`: whether it does not replay on the base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<bool>,
}

impl FindingLine {
    /// The line of evidence that is not stored yet.
    pub fn of(signature: &Signature, evidence: &Evidence) -> Self {
        let schedule = match &evidence.witness {
            Witness::Schedule(schedule) => Some(schedule),
            _ => None,
        };
        let conditions = schedule.and_then(|schedule| schedule.conditions.as_ref());
        Self {
            id: signature.id(),
            title: evidence.title(signature),
            severity: evidence.severity(signature),
            tracking: Tracking { bug: signature.id(), ..Tracking::default() },
            seen_on: vec![evidence.revision.origin.version()],
            voters: schedule.map(|schedule| schedule.voters()),
            options: schedule.map(|schedule| schedule.option_names()),
            needs: conditions.map(|it| it.needs.iter().map(|need| need.name.clone()).collect()),
            conditions: conditions.map(ToString::to_string),
            repo: signature.target.clone(),
            name: text::one_line(&evidence.scenario.name, 100),
            source: evidence.source,
            category: evidence.category(signature),
            grade: evidence.verdict.grade(),
            reason: evidence.verdict.reason(),
            reviewed: evidence.verdict.review().is_some(),
            awaits_review: evidence.verdict.obstacle().is_some_and(|check| check.unfinished),
            caveat: evidence.verdict.caveat(),
            report: None,
            parent: None,
            invariant: schedule.map(|schedule| schedule.invariant.clone()),
            steps: schedule.map(|schedule| schedule.steps.len()),
            new: None,
        }
    }

    /// The grade with its caveat, for a headline.
    pub fn standing(&self) -> String {
        let caveat = self.caveat.as_ref().map(|it| format!(" ({})", text::one_line(it, 200)));
        format!("{}{}", self.grade, caveat.unwrap_or_default())
    }
}

impl Summary {
    /// What the run did and what it left undone, a line each.
    pub fn account(&self) -> Vec<String> {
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

impl LinesRun {
    pub fn percent_run(&self) -> usize {
        100 * self.ran.len() / (self.ran.len() + self.not_run.len())
    }

    pub fn not_run_as_ranges(&self) -> String {
        line_ranges(&self.not_run)
    }
}

impl std::fmt::Display for LinesRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ran {}, not run {}", line_ranges(&self.ran), line_ranges(&self.not_run))
    }
}

/// Such as `3 7-9`.
pub fn line_ranges(lines: &BTreeSet<u32>) -> String {
    let lines: Vec<u32> = lines.iter().copied().collect();
    let runs = lines.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    if lines.is_empty() { "none".to_owned() } else { runs.collect::<Vec<String>>().join(" ") }
}

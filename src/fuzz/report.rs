//! What a run shows of its trials, whether or not they are over.

use serde::Serialize;

use super::FuzzContext;
use super::state::{FuzzRound, FuzzTrial};
use super::supervisor::{EndReason, Step};
use crate::domain::{Stopped, Summary, Untested, text};

/// The object that `--json` prints.
#[derive(Serialize)]
pub struct FuzzReport {
    #[serde(flatten)]
    pub summary: Summary,
    /// Of the best trial.
    pub coverage_percent: f64,
    pub trials: Vec<TrialReport>,
}

#[derive(Serialize)]
pub struct TrialReport {
    pub function: String,
    /// `None` until the trial is over.
    pub ended: Option<EndReason>,
    pub coverage_percent: f64,
    pub rounds: Vec<FuzzRound>,
    /// Relative to the home, like `corpus`.
    pub fuzz_target: Option<String>,
    pub corpus: Option<String>,
    /// Where the fuzz target goes in the project.
    pub commit_as: Option<String>,
    /// A crash that reproduces, and that a resumed run will review.
    pub unreviewed_crash: Option<String>,
    /// Why each unusable fuzz target was.
    pub errors: Vec<String>,
}

impl FuzzReport {
    pub(super) fn of(context: &FuzzContext, mut summary: Summary, trials: Vec<FuzzTrial>) -> Self {
        let shown = |key: String| {
            let path = context.documents.path(&key);
            path.strip_prefix(context.services.memory.home()).unwrap_or(&path).display().to_string()
        };
        let mut reports = Vec::new();
        for trial in trials {
            trial.findings.iter().for_each(|line| summary.note(line.clone()));
            reports.push(TrialReport {
                function: text::one_line(&trial.subject.name, 200),
                ended: if let Step::End(end) = trial.supervisor.step { Some(end) } else { None },
                coverage_percent: trial.best.as_ref().map_or(0.0, |best| best.coverage_percent),
                fuzz_target: trial.target_key().map(shown),
                corpus: trial.best.is_some().then(|| shown(trial.corpus_key())),
                commit_as: trial.best.map(|best| best.harness.path),
                unreviewed_crash: trial.pending.map(|(_, evidence)| evidence.scenario.name),
                rounds: trial.rounds,
                errors: trial.errors,
            });
        }
        summary.unreviewed_crash = reports.iter().find_map(|trial| trial.unreviewed_crash.clone());
        summary.untested = match summary.stopped {
            _ if reports.iter().any(|trial| !trial.rounds.is_empty()) => None,
            Stopped::Interrupted => None,
            Stopped::Error => Some(Untested::AllFailed),
            Stopped::Done if summary.failed_iterations == reports.len() as u64 => {
                Some(Untested::AllFailed)
            }
            Stopped::Budget if summary.tokens == 0 => Some(Untested::NoRequest),
            Stopped::Budget | Stopped::Done => Some(Untested::NoWorkingTest),
        };
        let coverage_percent = reports.iter().map(|t| t.coverage_percent).fold(0.0, f64::max);
        Self { summary, coverage_percent, trials: reports }
    }
}

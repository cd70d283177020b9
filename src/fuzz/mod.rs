//! `agora fuzz`: agents write, run and improve a fuzz target.

mod agents;
mod benchmark;
mod call_graph;
mod coverage_scope;
mod dictionary;
mod driver;
mod state;
mod subject;
mod supervisor;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::config::HOW_TO_SET_A_MODEL;
use crate::domain::{Ending, Failure, Iteration, Source, Stopped, Summary, Untested, text};
use crate::lab::Target;
use crate::memory::Documents;
use crate::model::{Model, ModelError};
use crate::services::Services;
use crate::tools::CodeView;
use agents::Agents;
pub use benchmark::Benchmark;
use driver::Driver;
use state::{FuzzRound, FuzzRun, FuzzTrial};
use subject::Function;
use supervisor::{EndReason, Step};

pub struct FuzzRequest {
    /// It wins over a benchmark's own entries. With neither, the likeliest parser is fuzzed.
    pub function: Option<String>,
    pub benchmark: Option<Benchmark>,
    pub trials: u32,
    pub round_time: Duration,
}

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

/// What all trials of a run share.
struct FuzzContext<'a> {
    services: &'a Services,
    target: &'a Target,
    /// What agents read.
    view: CodeView,
    /// The code under test, by the paths that coverage and stacks use.
    source: CodeView,
    functions: Vec<Function>,
    /// The project's own fuzz target, as an example of its set-up.
    own_target: Option<String>,
    documents: Documents,
    round_time: Duration,
}

/// Runs the trials in turn, going on from the saved state of the same request if there is one.
pub async fn fuzz(
    services: &Services,
    target: &Target,
    request: FuzzRequest,
) -> Result<FuzzReport> {
    let source = CodeView::new(vec![(String::new(), target.source_dir().to_owned())]);
    let functions = subject::functions(&source, target.language());
    let subjects = match (&request.function, &request.benchmark) {
        (Some(name), _) => vec![subject::named(&source, &functions, name)?],
        (None, Some(benchmark)) => subject::listed(&source, &functions, benchmark)?,
        (None, None) => vec![subject::best(&functions)?],
    };
    let model = services.model.as_ref().ok_or_else(|| {
        Failure::usage(format!(
            "fuzzing needs a model to write the fuzz target. {HOW_TO_SET_A_MODEL}"
        ))
    })?;
    services.memory.check(target.name())?;
    let own_path = request.benchmark.and_then(|benchmark| benchmark.target_path);
    let context = FuzzContext {
        services,
        target,
        view: CodeView::new(target.readable_roots()),
        own_target: own_path.and_then(|path| subject::file_at(&source, &path)).map(str::to_owned),
        source,
        functions,
        documents: services.memory.documents("fuzz"),
        round_time: request.round_time,
    };

    let mut run = FuzzRun::open(&context.documents, target.revision(), &subjects, request.trials)?;
    let mut summary = Summary::default();
    for index in 0..run.trials.len() {
        if summary.stopped == Stopped::Done && !run.trials[index].is_over() {
            let count = run.trials.len() as u64;
            services.progress.update(target.name(), |row| {
                (row.iteration, row.iterations) = (index as u64 + 1, Some(count));
            });
            context.trial(model.metered(), &mut run, index, &mut summary).await?;
        }
    }
    Ok(context.report(summary, run.trials))
}

impl FuzzContext<'_> {
    /// Takes one trial as far as it can go, and records that work in the history.
    async fn trial(
        &self,
        model: Model,
        run: &mut FuzzRun,
        index: usize,
        summary: &mut Summary,
    ) -> Result<()> {
        let (stop, name) = (&self.services.stop, self.target.name());
        let (started, clock) = (jiff::Timestamp::now(), Instant::now());
        // The review's cost is reserved, so that a crash can always be reviewed.
        let reviewer = model.with_hold(model.hold("context_analyzer").await?);
        let agents = Agents {
            context: self,
            model: model.clone(),
            reviewer,
            transcripts: Vec::new(),
            refusal: None,
        };
        self.services.progress.stage(name, "building the fuzzer");
        let driver = stop.run_until_cancelled(Driver::start(agents, &run.trials[index])).await;
        let Some(mut driver) = driver.transpose()? else {
            summary.stopped = Stopped::Interrupted;
            return Ok(());
        };

        let driven = stop.run_until_cancelled(Box::pin(self.drive(&mut driver, run, index))).await;
        let trial = &run.trials[index];
        let (stopped, ending) = match driven {
            Some(Ok(())) if !driver.candidates.is_empty() => (Stopped::Done, Ending::Gated),
            Some(Ok(())) if trial.best.is_some() => (Stopped::Done, Ending::Passed),
            Some(Ok(())) => {
                if let Some(refusal) = driver.agents.refusal.take() {
                    summary.note_failure(name, &refusal.into());
                }
                (Stopped::Done, Ending::Broken)
            }
            None => (Stopped::Interrupted, Ending::Stopped),
            Some(Err(error)) if error.downcast_ref() == Some(&ModelError::Budget) => {
                (Stopped::Budget, Ending::Stopped)
            }
            Some(Err(error)) if Failure::is_usage(&error) => return Err(error),
            Some(Err(error)) => {
                let message = format!("{error:#}");
                summary.note_failure(name, &error);
                summary.errors.insert(name.to_owned(), message.clone());
                (Stopped::Error, Ending::Error { message })
            }
        };
        let usage = model.usage();
        summary.stopped = stopped;
        summary.cost_usd += usage.cost_usd;
        summary.tokens += usage.tokens();
        summary.tests_run += driver.attempts.len() as u64;
        *summary.iterations.entry(name.to_owned()).or_default() += 1;
        let iteration = Iteration {
            started,
            seconds: clock.elapsed().as_secs_f64(),
            model: Some(model.name("prototyper")),
            attempts: driver.attempts,
            candidates: driver.candidates,
            ending,
            usage,
            ..Iteration::begin(name, Source::Fuzz, None)
        };
        self.services.memory.history().record(&iteration, &json!(driver.agents.transcripts))
    }

    async fn drive(&self, driver: &mut Driver<'_>, run: &mut FuzzRun, index: usize) -> Result<()> {
        while let Step::Visit(stage) = run.trials[index].supervisor.step {
            let mut trial = run.trials[index].clone();
            self.services
                .progress
                .stage(self.target.name(), &format!("{}: {stage}", trial.subject.name));
            let event = driver.visit(stage, &mut trial).await?;
            trial.supervisor.advance(event, &self.services.settings.fuzz);
            run.trials[index] = trial;
            run.save(&self.documents)?;
        }
        Ok(())
    }

    fn report(&self, mut summary: Summary, trials: Vec<FuzzTrial>) -> FuzzReport {
        let shown = |key: String| {
            let path = self.documents.path(&key);
            path.strip_prefix(self.services.memory.home()).unwrap_or(&path).display().to_string()
        };
        let mut reports = Vec::new();
        for trial in trials {
            for mut line in trial.findings.iter().cloned() {
                // A state that Agora 0.1.0 stored has neither.
                if line.tracking.bug.is_empty() {
                    (line.tracking.bug, line.title) = (line.id.clone(), line.name.clone());
                }
                summary.note(line);
            }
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
        FuzzReport { summary, coverage_percent, trials: reports }
    }
}

//! `agora fuzz`: agents write, run and improve a fuzz target.

mod agents;
mod benchmark;
mod call_graph;
mod coverage_scope;
mod dictionary;
mod driver;
mod report;
mod state;
mod subject;
mod supervisor;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::config::HOW_TO_SET_A_MODEL;
use crate::domain::{Ending, Failure, Iteration, Source, Stopped, Summary};
use crate::lab::Target;
use crate::memory::Documents;
use crate::model::{Model, ModelError};
use crate::services::Services;
use crate::tools::CodeView;
use agents::Agents;
pub use benchmark::Benchmark;
use driver::Driver;
pub use report::{FuzzReport, TrialReport};
use state::FuzzRun;
use subject::Function;
use supervisor::Step;

pub struct FuzzRequest {
    /// It wins over a benchmark's own entries. With neither, the likeliest parser is fuzzed.
    pub function: Option<String>,
    pub benchmark: Option<Benchmark>,
    pub trials: u32,
    pub round_time: Duration,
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
            match context.trial(model.metered(), &mut run, index, &mut summary).await {
                // The earlier trials' results are still shown.
                Err(error) if index > 0 => stop_for(&error, target.name(), &mut summary),
                ended => ended?,
            }
        }
    }
    Ok(FuzzReport::of(&context, summary, run.trials))
}

fn stop_for(error: &anyhow::Error, target: &str, summary: &mut Summary) {
    summary.note_failure(target, error);
    summary.errors.insert(target.to_owned(), format!("{error:#}"));
    summary.stopped = Stopped::Error;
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
        let mut mistake = None;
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
            Some(Err(error)) => {
                let message = format!("{error:#}");
                match Failure::is_usage(&error) {
                    true => mistake = Some(error),
                    false => stop_for(&error, name, summary),
                }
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
        self.services.memory.history().record(&iteration, &json!(driver.agents.transcripts))?;
        mistake.map_or(Ok(()), Err)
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
}

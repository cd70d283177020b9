//! Does what the supervisor asks, one stage at a time, and tells it what happened.

use anyhow::{Context, Result};

use super::FuzzContext;
use super::agents::{Agents, ENHANCER, PROTOTYPER, SubmittedHarness};
use super::coverage_scope::{self, CoverageScope};
use super::state::{BestHarness, FuzzRound, FuzzTrial, HarnessFeedback};
use super::supervisor::{Event, FuzzStage};
use crate::agent::Role;
use crate::domain::{Attempt, Candidate, CheckStatus, Evidence, Grade, Outcome, Signature, text};
use crate::gate::{self, InputClaim};
use crate::lab::fuzz::{Binary, Crash, Fuzzer, Harness, Purpose};
use crate::syntax;
use crate::tools::excerpts;

pub struct Driver<'a> {
    context: &'a FuzzContext<'a>,
    fuzzer: Fuzzer,
    scope: CoverageScope,
    /// The current fuzz target, built for the search and for coverage.
    binaries: Option<(Binary, Binary)>,
    pub agents: Agents<'a>,
    /// For the history.
    pub attempts: Vec<Attempt>,
    pub candidates: Vec<Candidate>,
}

impl<'a> Driver<'a> {
    pub async fn start(agents: Agents<'a>, trial: &FuzzTrial) -> Result<Self> {
        let context @ FuzzContext { services, target, source, functions, .. } = agents.context;
        Ok(Self {
            context,
            fuzzer: services.lab.fuzzer(target, trial.subject.folder()).await?,
            scope: CoverageScope::of(source, functions, &trial.subject),
            binaries: None,
            agents,
            attempts: Vec::new(),
            candidates: Vec::new(),
        })
    }

    /// `trial` is a draft: the caller keeps it only if the visit ends.
    pub async fn visit(&mut self, stage: FuzzStage, trial: &mut FuzzTrial) -> Result<Event> {
        match stage {
            FuzzStage::FunctionAnalyzer => {
                trial.analysis = self.agents.analyze_function(trial).await?;
                Ok(Event::FunctionAnalyzed)
            }
            FuzzStage::Prototyper => self.write(PROTOTYPER, trial).await,
            FuzzStage::Enhancer => self.write(ENHANCER, trial).await,
            FuzzStage::Build => self.build(trial).await,
            FuzzStage::Run => self.run(trial).await,
            FuzzStage::CrashAnalyzer => {
                let (_, evidence) = trial.pending.as_mut().context("no crash is pending")?;
                if let Some(analysis) = self.agents.analyze_crash(evidence).await? {
                    evidence.scenario.hypothesis = text::one_line(&analysis.cause, 2_000);
                    evidence.scenario.impact =
                        format!("The Crash Analyzer, a model, rates it {}.", analysis.severity);
                }
                Ok(Event::CrashAnalyzed)
            }
            FuzzStage::ContextAnalyzer => self.review(trial).await,
            FuzzStage::CoverageAnalyzer => {
                // The next try starts from the best fuzz target, not from one that lost ground.
                trial.harness = trial.best.as_ref().map(|best| best.harness.clone());
                let advice = self.agents.analyze_coverage(trial).await?;
                trial.feedback = Some(HarnessFeedback::Coverage { advice });
                Ok(Event::CoverageAnalyzed)
            }
        }
    }

    async fn write(&mut self, role: Role, trial: &mut FuzzTrial) -> Result<Event> {
        let Some(SubmittedHarness { code, build_script }) = self.agents.write(role, trial).await?
        else {
            trial.errors.push("no fuzz target was submitted".to_owned());
            trial.feedback.get_or_insert(HarnessFeedback::NoTarget);
            return Ok(Event::Unusable);
        };
        let earlier = trial.harness.take().filter(|_| role.name == ENHANCER.name);
        let build_script = build_script.or(earlier.and_then(|harness| harness.build_script));
        trial.harness = Some(self.fuzzer.harness(&trial.subject.name, code, build_script));
        Ok(Event::HarnessWritten)
    }

    async fn build(&mut self, trial: &mut FuzzTrial) -> Result<Event> {
        let harness = trial.harness.as_ref().context("there is no fuzz target to build")?;
        self.binaries = None;
        let output = match self.fuzzer.build(harness, Purpose::Search).await? {
            Ok(search_binary) => match self.fuzzer.build(harness, Purpose::Coverage).await? {
                Ok(coverage_binary) => {
                    search_binary.suggest(&self.scope.dictionary(&self.context.source))?;
                    self.binaries = Some((search_binary, coverage_binary));
                    return Ok(Event::Built);
                }
                Err(output) => output,
            },
            Err(output) => output,
        };
        self.record_attempt(trial, Outcome::BuildError, 0.0);
        let first = output.lines().find(|line| text::is_error_line(line)).unwrap_or(&output);
        tracing::info!("{}: did not build: {}", trial.subject.name, text::one_line(first, 200));
        trial.errors.push(text::one_line(first, 300));
        let source = excerpts(&self.context.view, &[(&harness.path, &harness.code)], &output);
        trial.feedback =
            Some(HarnessFeedback::BuildError { output: text::clip(&output, 5_000), source });
        Ok(Event::Unusable)
    }

    async fn run(&mut self, trial: &mut FuzzTrial) -> Result<Event> {
        // A resumed run has the fuzz target, but not its binaries.
        if self.binaries.is_none() && self.build(trial).await? == Event::Unusable {
            return Ok(Event::Unusable);
        }
        let FuzzContext { documents, round_time, source, .. } = self.context;
        let (search_binary, coverage_binary) =
            self.binaries.as_ref().context("nothing is built")?;
        let harness = trial.harness.clone().context("there is no fuzz target to run")?;
        let search = search_binary.search(&trial.load_corpus(documents)?, *round_time).await?;
        let coverage = coverage_binary.coverage(search.corpus.clone()).await?;
        let outcome = search.crash.as_ref().map_or(Outcome::Passed, Crash::outcome);
        let input = match search.input {
            Some(input) => Some(search_binary.minimise(input).await?),
            None => None,
        };
        self.record_attempt(trial, outcome, search.seconds);

        // A crash can come before any input is kept, and then coverage shows no call.
        let is_called = coverage_scope::reached(&trial.subject, &coverage)
            || search.crash.as_ref().is_some_and(|crash| self.may_call(trial, &harness, crash));
        if !is_called {
            tracing::info!("{0}: the fuzz target never calls {0}", trial.subject.name);
            trial.errors.push(format!("{} never ran", trial.subject.name));
            trial.feedback = Some(HarnessFeedback::NotCalled);
            return Ok(Event::Unusable);
        }
        documents.save_corpus(&trial.corpus_key(), search.corpus.iter().map(Vec::as_slice))?;

        let coverage = self.scope.narrow(coverage);
        let (blocks_run, blocks) = (coverage.blocks_run(), coverage.blocks());
        let coverage_percent = (1000.0 * blocks_run as f64 / blocks.max(1) as f64).round() / 10.0;
        trial.rounds.push(FuzzRound {
            coverage_percent,
            blocks_run,
            blocks,
            executions: search.executions,
            seconds: search.seconds,
            corpus: search.corpus.len(),
            failure: search.crash.as_ref().map(|crash| crash.class),
        });
        let (name, round) = (&trial.subject.name, trial.rounds.len());
        tracing::info!("{name}: round {round} covers {coverage_percent}% ({blocks_run}/{blocks})");

        let Some(first) = search.crash else {
            if trial.best.as_ref().is_none_or(|best| coverage_percent > best.coverage_percent) {
                let uncovered = coverage_scope::uncovered(source, &trial.subject, &coverage);
                trial.save_best(documents, BestHarness { harness, coverage_percent, uncovered })?;
            }
            return Ok(Event::Ran(coverage_percent));
        };
        let claim = InputClaim { function: name, harness: &harness, input, first };
        let (signature, evidence) = gate::judge_input(&self.fuzzer, claim).await?;
        if evidence.verdict.grade() == Grade::Rejected {
            self.publish(trial, signature, evidence)?;
            return Ok(Event::RejectedCrash);
        }
        trial.pending = Some((signature, evidence));
        Ok(Event::Crashed)
    }

    fn may_call(&self, trial: &FuzzTrial, harness: &Harness, crash: &Crash) -> bool {
        let calls = syntax::calls(self.context.target.language(), &harness.code);
        let mut called = calls.iter().filter_map(|call| call.rsplit(['.', ':', '>']).next());
        let frame = format!("{} ", trial.subject.name);
        trial.subject.lines.is_none()
            || crash.stack.iter().any(|line| line.starts_with(&frame))
            || called.any(|name| name == trial.subject.bare_name())
    }

    async fn review(&mut self, trial: &mut FuzzTrial) -> Result<Event> {
        let (signature, mut evidence) = trial.pending.take().context("no crash is pending")?;
        self.agents.review(&mut evidence).await?;
        let upheld = evidence.verdict.review().is_some_and(|it| it.status == CheckStatus::Passed);
        if self.publish(trial, signature, evidence)? == Grade::Rejected || !upheld {
            return Ok(Event::FalseCrash);
        }
        // The fuzz target that finds the bug is the best one, whatever its coverage.
        let harness = trial.harness.clone().context("a crash has a fuzz target")?;
        let coverage_percent = trial.rounds.last().map_or(0.0, |round| round.coverage_percent);
        let best = BestHarness { harness, coverage_percent, uncovered: String::new() };
        trial.save_best(&self.context.documents, best)?;
        Ok(Event::RealBug)
    }

    /// Stores what the evidence proves, and keeps its reason for the Enhancer.
    fn publish(
        &mut self,
        trial: &mut FuzzTrial,
        signature: Signature,
        mut evidence: Evidence,
    ) -> Result<Grade> {
        evidence.usage = self.agents.model.usage();
        let output = evidence.runs.iter().find(|run| !run.output.is_empty());
        let output = output.map(|run| text::clip(&run.output, 4_000)).unwrap_or_default();
        let published = gate::publish(&self.context.services.memory, signature, evidence, None)?;
        let line = published.line;
        trial.feedback = Some(HarnessFeedback::FalseCrash { reason: line.reason.clone(), output });
        self.candidates.push(published.candidate);
        let grade = line.grade;
        trial.findings.push(line);
        Ok(grade)
    }

    fn record_attempt(&mut self, trial: &FuzzTrial, outcome: Outcome, seconds: f64) {
        let path = trial.harness.as_ref().map(|harness| harness.path.clone()).unwrap_or_default();
        self.attempts.push(Attempt { path, name: trial.subject.name.clone(), outcome, seconds });
    }
}

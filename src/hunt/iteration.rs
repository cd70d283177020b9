//! Drives one iteration: asks the agents, runs the lab and the gate, and gathers the results.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::exploit::FollowUp;
use super::supervisor::{Event, Step, Supervisor};
use super::testgen::{Testgen, Written};
use super::{Hunt, Planner, Round, strategy};
use crate::agent::Answer;
use crate::domain::{
    Attempt, Ending, Evidence, Finding, Iteration, Plan, Scenario, Signature, Source, TestFile,
    TestRun, Witness, text,
};
use crate::gate::{self, Claim};
use crate::lab::RunOptions;
use crate::memory::Memory;
use crate::model::{Model, ModelError};

/// What an iteration has produced so far. It outlives the iteration's future, so an interrupted
/// iteration is stored like any other.
#[derive(Serialize, Deserialize)]
pub struct Harvest {
    pub record: Iteration,
    pub transcripts: BTreeMap<String, Value>,
    pub judged: Vec<(Signature, Evidence)>,
    pub lessons: Vec<String>,
}

impl Harvest {
    pub fn new(repo: &str, source: Source, parent: Option<String>) -> Self {
        let record = Iteration::begin(repo, source, parent);
        Self { record, transcripts: BTreeMap::new(), judged: Vec::new(), lessons: Vec::new() }
    }

    /// Whether the gate has seen this very claim. A second look would be a second throw of the dice.
    pub fn has_judged(&self, test: &TestFile, scenario: &Scenario) -> bool {
        self.judged.iter().any(|(_, evidence)| {
            matches!(&evidence.witness, Witness::Test(seen) if seen.code == test.code && seen.name == test.name)
                && evidence.scenario.faults == scenario.faults
        })
    }

    pub fn attempted(&mut self, test: &TestFile, run: &TestRun) {
        let (path, name) = (text::one_line(&test.path, 200), text::one_line(&test.name, 200));
        self.record.attempts.push(Attempt {
            path,
            name,
            outcome: run.outcome.clone(),
            seconds: run.seconds,
        });
    }

    /// Stores all that it can, adds it to `round`, and returns the newly confirmed findings.
    pub fn store(self, memory: &Memory, round: &mut Round) -> Result<Vec<Finding>> {
        let Self { mut record, transcripts, judged, lessons } = self;
        record.seconds = Timestamp::now().duration_since(record.started).as_secs_f64();
        round.tests_run += record.attempts.len() as u64;
        round.has_result |= record.attempts.iter().any(|attempt| attempt.outcome.is_result());
        round.schedules += record.schedules;
        let (mut confirmed, mut errors) = (Vec::new(), Vec::new());
        for (signature, evidence) in judged {
            match gate::publish(memory, signature, evidence, record.parent.clone()) {
                Ok(published) => {
                    record.candidates.push(published.candidate);
                    round.findings.push(published.line);
                    confirmed.extend(published.newly_confirmed);
                }
                Err(unstored) => {
                    round.findings.push(unstored.line.clone());
                    errors.push(unstored.into());
                }
            }
        }
        for lesson in lessons {
            errors.extend(memory.knowledge().add_lesson(&record.repo, &lesson).err());
        }
        // An iteration that was stopped before it did anything is not worth a line.
        if record.ending != Ending::Stopped || record.usage.requests > 0 || record.schedules > 0 {
            errors.extend(memory.history().record(&record, &json!(transcripts)).err());
        }
        round.is_unstored |= !errors.is_empty();
        errors.into_iter().next().map_or(Ok(confirmed), Err)
    }
}

pub async fn run(
    hunt: &Hunt,
    follow_up: Option<&FollowUp<'_>>,
    harvest: &mut Harvest,
) -> Result<()> {
    let model = hunt.services.model.as_ref().context("no model is configured")?.metered();
    harvest.record.model = Some(model.name("testgen"));
    let work = async {
        let reviewer = model.with_hold(model.hold("sceptic").await?);
        Driver { hunt, model: &model, reviewer, harvest }.drive(follow_up).await
    };
    let ended = hunt.services.stop.run_until_cancelled(work).await;
    harvest.record.usage = model.usage();
    harvest.record.ending = match &ended {
        Some(Ok(ending)) => ending.clone(),
        Some(Err(_)) if !harvest.judged.is_empty() => Ending::Gated,
        Some(Err(error)) if error.downcast_ref() != Some(&ModelError::Budget) => {
            Ending::Error { message: text::one_line(&format!("{error:#}"), 500) }
        }
        _ => Ending::Stopped,
    };
    ended.transpose().map(drop)
}

struct Driver<'a> {
    hunt: &'a Hunt,
    model: &'a Model,
    /// Draws on what was held back, so that a candidate is never lost to the budget.
    reviewer: Model,
    harvest: &'a mut Harvest,
}

impl Driver<'_> {
    async fn drive(mut self, follow_up: Option<&FollowUp<'_>>) -> Result<Ending> {
        let (hunt, name) = (self.hunt, self.hunt.target.name());
        if hunt.options.features.planner == Planner::React {
            return self.test(None, follow_up).await;
        }
        hunt.services.progress.stage(name, "strategy");
        let scenario = match strategy::invent(hunt, self.model, follow_up, self.harvest).await? {
            Answer::Submitted(scenario) => Arc::new(scenario),
            Answer::GaveUp(reason) => return Ok(Ending::GaveUp { reason }),
            Answer::NoAnswer => {
                return Ok(Ending::GaveUp { reason: "no scenario was submitted".to_owned() });
            }
        };
        tracing::info!("{name}: scenario {}", text::one_line(&scenario.name, 100));
        hunt.scenarios_in_flight().push(Arc::clone(&scenario));
        self.harvest.record.scenario = Some(Scenario::clone(&scenario));
        if let Some(simulation) = &hunt.simulation {
            simulation.steer(&hunt.services, Plan::of(&scenario), self.harvest).await;
        }
        self.test(Some(&scenario), follow_up).await
    }

    /// Without a scenario, the agent declares one with each test.
    async fn test(
        &mut self,
        scenario: Option<&Scenario>,
        follow_up: Option<&FollowUp<'_>>,
    ) -> Result<Ending> {
        let hunt = self.hunt;
        let (services, target) = (&hunt.services, &hunt.target);
        let mut supervisor = match hunt.options.features.testgen_loop {
            true => Supervisor::new(services.settings.max_reflection_retries),
            false => Supervisor::single_shot(),
        };
        let mut testgen = Testgen::start(hunt, self.model)?;
        let mut request = testgen.first_request(scenario, follow_up)?;
        let mut last_error: Option<String> = None;
        loop {
            let stage = if self.harvest.record.attempts.is_empty() {
                "writing a test"
            } else {
                "repairing"
            };
            services.progress.stage(target.name(), stage);
            let answer = testgen.ask(request, scenario).await;
            self.harvest.transcripts.insert("testgen".to_owned(), testgen.transcript());
            let written = match answer? {
                Ok(written) => written,
                Err(reason) => match supervisor.next(Event::GaveUp(reason)) {
                    Step::End(ending) => return Ok(ending),
                    step => anyhow::bail!("{step:?} cannot follow giving up"),
                },
            };

            let Written { test, lesson, declared, .. } = &written;
            let scenario = declared.as_ref().or(scenario).context("a test needs a scenario")?;
            self.harvest.record.scenario = Some(scenario.clone());

            let run = self.attempt(test).await?;
            let step = supervisor.next(Event::Ran(run.outcome.clone()));
            if let Some(error) = last_error.take().filter(|_| run.outcome.is_result()) {
                self.harvest.lessons.push(lesson.clone().unwrap_or(error));
            }
            request = match step {
                Step::End(ending) => return Ok(ending),
                Step::Repair | Step::Reconsider => {
                    last_error = Some(super::testgen::lesson_of(&run));
                    testgen.repair_request(test, &run)?
                }
                Step::Gate => {
                    let declared = written.scenario(scenario);
                    if self.harvest.has_judged(test, &declared) {
                        return Ok(Ending::Gated);
                    }
                    let failure = self.gate(&declared, test, &run).await?;
                    match supervisor.next(Event::Judged { check_failed: failure.is_some() }) {
                        Step::End(ending) => return Ok(ending),
                        _ => testgen.reconsider_request(&failure.unwrap_or_default())?,
                    }
                }
            };
        }
    }

    async fn attempt(&mut self, test: &TestFile) -> Result<TestRun> {
        let Hunt { services, target, changes, .. } = self.hunt;
        services.progress.stage(target.name(), "running the test");
        let options = RunOptions { coverage: changes.is_some(), ..RunOptions::default() };
        let run = services.lab.run_test(target, test, options).await?;
        self.harvest.attempted(test, &run);
        if let Some((changes, coverage)) = changes.as_ref().zip(run.coverage.as_ref()) {
            changes.observe(coverage);
        }
        let (name, outcome) =
            (text::one_line(&test.name, 80), text::one_line(&run.outcome.to_string(), 160));
        tracing::info!("{}: {name} {outcome} ({:.1} s)", target.name(), run.seconds);
        Ok(run)
    }

    /// Returns the reason of the check that failed, if one did.
    async fn gate(
        &mut self,
        scenario: &Scenario,
        test: &TestFile,
        first: &TestRun,
    ) -> Result<Option<String>> {
        let Hunt { services, target, view, changes, .. } = self.hunt;
        let claim = Claim { target, view, scenario, test, source: Source::Agent, first };
        let mut judgement = gate::judge_test(services, &claim).await?;
        if let Some((changes, coverage)) = changes.as_ref().zip(judgement.coverage.as_ref()) {
            judgement.evidence.notes.push(changes.note(coverage));
        }
        let key = format!("sceptic {}", self.harvest.judged.len() + 1);
        self.harvest.judged.push((judgement.signature, judgement.evidence));
        let (_, evidence) = self.harvest.judged.last_mut().context("it was just added")?;
        evidence.usage = self.model.usage();
        let mut reviewed = Ok(());
        if let Some(review) = judgement.review {
            let transcript;
            (transcript, reviewed) = review.ask(services, &self.reviewer, &claim, evidence).await;
            evidence.usage = self.model.usage();
            self.harvest.transcripts.insert(key, transcript);
        }
        let verdict = &evidence.verdict;
        tracing::info!(
            "{}: the gate says: {}",
            target.name(),
            text::one_line(&verdict.reason(), 160)
        );
        let failed = verdict.obstacle().filter(|check| check.refutes());
        reviewed.map(|()| failed.map(|_| verdict.reason()))
    }
}

//! Drives one iteration: asks the agents, and runs the lab and the gate.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::context::Hunt;
use super::features::Planner;
use super::follow_up::FollowUp;
use super::notebook;
use super::reach::Reach;
use super::result::IterationResult;
use super::strategy;
use super::supervisor::{Event, Step, Supervisor};
use super::testgen::{SubmittedTest, Testgen};
use crate::agent::Answer;
use crate::domain::{
    Coverage, Ending, Outcome, Plan, Scenario, Source, Suspicion, TestFile, TestRun, text,
};
use crate::gate::{self, Claim};
use crate::lab::RunOptions;
use crate::model::{Model, ModelError};

pub async fn run(
    hunt: &Hunt,
    follow_up: Option<&FollowUp<'_>>,
    result: &mut IterationResult,
) -> Result<()> {
    let model = hunt.services.model.as_ref().context("no model is configured")?.metered();
    result.record.model = Some(model.name("testgen"));
    let mut under_test = SuspicionUnderTest::default();
    let work = async {
        let reviewer = model.with_hold(model.hold("sceptic").await?);
        Driver { hunt, model: &model, reviewer, result, under_test: &mut under_test }
            .drive(follow_up)
            .await
    };
    let ended = hunt.services.stop.run_until_cancelled(work).await;
    result.record.usage = model.usage();
    result.record.ending = match &ended {
        Some(Ok(ending)) => ending.clone(),
        Some(Err(_)) if result.judged_tests().next().is_some() => Ending::Gated,
        Some(Err(error)) if error.downcast_ref() != Some(&ModelError::Budget) => {
            Ending::Error { message: text::one_line(&format!("{error:#}"), 500) }
        }
        _ => Ending::Stopped,
    };
    if let Some(suspicion) = under_test.suspicion {
        let reach = hunt.notebook_code().reach(&suspicion, under_test.coverage.as_ref());
        let resolution = notebook::resolution(result, &reach);
        result.learned.notebook.suspicions.push(Suspicion { resolution, ..suspicion });
    }
    ended.transpose().map(drop)
}

/// The notebook's suspicion that an iteration tests, and the coverage of its last test.
#[derive(Default)]
struct SuspicionUnderTest {
    suspicion: Option<Suspicion>,
    coverage: Option<Coverage>,
}

struct Driver<'a> {
    hunt: &'a Hunt,
    model: &'a Model,
    /// Spends the budget that was held back, so that a candidate can always be reviewed.
    reviewer: Model,
    result: &'a mut IterationResult,
    under_test: &'a mut SuspicionUnderTest,
}

impl Driver<'_> {
    async fn drive(mut self, follow_up: Option<&FollowUp<'_>>) -> Result<Ending> {
        let (hunt, name) = (self.hunt, self.hunt.target.name());
        if hunt.options.features.planner == Planner::React {
            return self.test(None, follow_up).await;
        }
        hunt.services.progress.stage(name, "strategy");
        let scenario = match strategy::propose(hunt, self.model, follow_up, self.result).await? {
            Answer::Submitted((scenario, suspicion)) => {
                suspicion.iter().for_each(|it| hunt.taken_suspicions().add(it));
                self.under_test.suspicion = suspicion;
                Arc::new(scenario)
            }
            Answer::GaveUp(reason) => return Ok(Ending::GaveUp { reason }),
            Answer::NoAnswer => {
                return Ok(Ending::GaveUp { reason: "no scenario was submitted".to_owned() });
            }
        };
        tracing::info!("{name}: scenario {}", text::one_line(&scenario.name, 100));
        hunt.scenarios_in_flight().push(Arc::clone(&scenario));
        self.result.record.scenario = Some(Scenario::clone(&scenario));
        if let Some(simulation) = &hunt.simulation {
            let (plan, code) = (Plan::of(&scenario), &hunt.target.revision().origin);
            simulation.search_scenario(&hunt.services, plan, code, self.result).await;
            let target = simulation.simulator.target();
            simulation.trust.review(&hunt.services, self.model, target, self.result).await?;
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
            let stage =
                if self.result.record.attempts.is_empty() { "writing a test" } else { "repairing" };
            services.progress.stage(target.name(), stage);
            let answer = testgen.ask(request, scenario).await;
            self.result.transcripts.insert("testgen".to_owned(), testgen.transcript());
            let submission = match answer? {
                Ok(submission) => submission,
                Err(reason) => match supervisor.next(Event::GaveUp(reason)) {
                    Step::End(ending) => return Ok(ending),
                    step => anyhow::bail!("{step:?} cannot follow giving up"),
                },
            };

            let SubmittedTest { test, lesson, declared, .. } = &submission;
            let scenario = declared.as_ref().or(scenario).context("a test needs a scenario")?;
            self.result.record.scenario = Some(scenario.clone());

            let run = self.attempt(test).await?;
            let reach = (run.outcome == Outcome::Passed).then(|| {
                Reach::of(&hunt.view.spans_of(&scenario.component), run.coverage.as_ref())
            });
            let step = supervisor.next(match &reach {
                Some(Reach::Missed(code)) => Event::Missed(code.clone()),
                _ => Event::Ran(run.outcome.clone()),
            });
            if matches!(reach, Some(Reach::Reached | Reach::Unknown)) {
                self.result.learned.harnesses = Vec::from_iter(testgen.harness_to_keep());
            }
            if run.outcome.is_result() {
                self.result.learned.lessons.extend(lesson.clone().or(last_error.take()));
            }
            request = match step {
                Step::End(ending) => return Ok(ending),
                Step::Repair | Step::Reconsider => {
                    last_error = Some(super::testgen::lesson_of(&run));
                    testgen.repair_request(test, &run)?
                }
                Step::Reach(code) => {
                    tracing::info!("{}: the test never ran {code}, so it goes back", target.name());
                    testgen.reach_request(&code)?
                }
                Step::Gate => {
                    let declared = submission.scenario(scenario);
                    if self.result.has_judged(test, &declared) {
                        return Ok(Ending::Gated);
                    }
                    let failure = self.gate(&declared, test, &run).await?;
                    if failure.is_none() {
                        self.result.learned.harnesses = Vec::from_iter(testgen.harness_to_keep());
                    }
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
        let options = RunOptions { coverage: true, ..RunOptions::default() };
        let run = services.lab.run_test(target, test, options).await?;
        self.result.add_attempt(test, &run);
        if let Some((changes, coverage)) = changes.as_ref().zip(run.coverage.as_ref()) {
            changes.observe(coverage);
        }
        self.under_test.coverage.clone_from(&run.coverage);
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
        let key = format!("sceptic {}", self.result.judged.len() + 1);
        self.result.judged.push((judgement.signature, judgement.evidence));
        let (_, evidence) = self.result.judged.last_mut().context("it was just added")?;
        evidence.usage = self.model.usage();
        let mut reviewed = Ok(());
        if let Some(review) = judgement.review {
            let transcript;
            (transcript, reviewed) = review.ask(services, &self.reviewer, &claim, evidence).await;
            evidence.usage = self.model.usage();
            self.result.transcripts.insert(key, transcript);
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

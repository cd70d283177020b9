//! Takes the supervisor's steps: asks the agents, and runs the check and the search.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::author::Author;
use super::folder::write_files;
use super::result::Work;
use super::state::{State, StateStore};
use super::supervisor::{Event, Step};
use crate::agent::Answer;
use crate::domain::{Evidence, Signature, Witness, text};
use crate::gate::{self, AdapterSceptic};
use crate::lab::Target;
use crate::model::{Model, ModelError};
use crate::services::Services;
use crate::sim::{self, Limit, SearchRequest, Simulator};

pub struct Driver<'a> {
    pub services: &'a Services,
    pub model: &'a Model,
    /// Its adapter's folder is a scratch one, for the draft.
    pub target: &'a Target,
    pub store: &'a StateStore,
    pub state: &'a mut State,
    pub work: &'a mut Work,
}

impl Driver<'_> {
    /// Goes on until the step is `Deliver` or `Fail`, or it is stopped.
    pub async fn drive(mut self) -> Result<()> {
        let (author, stop) = (Author::new(self.target)?, self.services.stop.clone());
        let mut simulator: Option<Simulator> = None;
        loop {
            let event = match (self.state.step.clone(), &simulator) {
                (Step::Deliver | Step::Fail(_), _) => return Ok(()),
                (Step::Write, _) => self.revise(&author, ("write", Value::Null)).await,
                (Step::Repair(why), _) => self.revise(&author, ("repair", json!(why))).await,
                (Step::Revert, _) => {
                    tracing::info!("{}: going back to the narrower adapter", self.target.name());
                    self.state.draft =
                        self.state.before_widening.take().context("no adapter to go back to")?;
                    Ok(Some(Event::Revised))
                }
                (Step::Check, _) => self.check(&mut simulator).await,
                // A run that resumes has yet to build it.
                (Step::Widen, None) => match self.check(&mut simulator).await? {
                    Some(Event::CheckPassed) => continue,
                    event => Ok(event),
                },
                (Step::Review | Step::Search, None) => Ok(Some(Event::Revised)),
                (Step::Widen, Some(simulator)) => {
                    self.state.before_widening = Some(self.state.draft.clone());
                    let lines = simulator.unreached_lines().await?;
                    self.revise(&author, ("widen", json!(lines))).await
                }
                (Step::Review, Some(_)) => {
                    stop.run_until_cancelled(self.review()).await.transpose()
                }
                (Step::Search, Some(simulator)) => {
                    stop.run_until_cancelled(self.search(simulator)).await.transpose()
                }
            };
            let event =
                event.map(|event| event.filter(|_| !stop.is_cancelled() || self.is_revising()));
            if let Ok(Some(event)) = &event {
                if let Event::CheckFailed(why) | Event::Objected(why) = event {
                    tracing::info!("{}: {}", self.target.name(), text::one_line(why, 200));
                }
                self.state.step = self.state.supervisor.next(event.clone());
            }
            self.store.save(self.state)?;
            if event?.is_none() {
                return Ok(());
            }
        }
    }

    fn is_revising(&self) -> bool {
        matches!(self.state.step, Step::Write | Step::Repair(_) | Step::Widen | Step::Revert)
    }

    async fn revise(&mut self, author: &Author, task: (&str, Value)) -> Result<Option<Event>> {
        let stage = format!("asking the author to {} the adapter", task.0);
        tracing::info!("{}: {stage}", self.target.name());
        self.services.progress.stage(self.target.name(), &stage);
        let State { draft, conversation, .. } = &mut *self.state;
        let asked = author.revise((self.services, self.model), draft, task, conversation).await?;
        let Some(answer) = asked else { return Ok(None) };
        self.work.transcripts.extend(conversation.take());
        Ok(Some(match answer {
            Answer::Submitted(revised) => {
                *draft = revised;
                Event::Revised
            }
            Answer::GaveUp(why) => Event::GaveUp(format!("the author gave up: {why}")),
            Answer::NoAnswer => {
                Event::GaveUp("the author submitted nothing. Raise MAX_TURNS".to_owned())
            }
        }))
    }

    async fn check(&mut self, simulator: &mut Option<Simulator>) -> Result<Option<Event>> {
        let (services, target) = (self.services, self.target);
        services.progress.stage(target.name(), "checking the adapter");
        let folder = &target.protocol().adapter.as_ref().context("no folder for the draft")?.path;
        std::fs::remove_dir_all(folder)?;
        write_files(folder, &self.state.draft.0)?;
        let Some(checked) = sim::check_adapter(&services.lab, target, &services.stop).await? else {
            return Ok(None);
        };
        (self.work.conformance, *simulator) = checked;
        let Some(failure) = self.work.conformance.failure() else {
            tracing::info!("{}: the adapter passes the check", target.name());
            return Ok(Some(Event::CheckPassed));
        };
        let why = format!("the adapter fails the check `{}`: {}", failure.name, failure.detail);
        Ok(Some(Event::CheckFailed(format!("{why}\n{}", failure.output))))
    }

    async fn review(&mut self) -> Result<Event> {
        let mut sceptic = AdapterSceptic::new(self.services, self.model, self.target)?;
        let answer = sceptic.review_adapter().await;
        self.work.transcripts.append(&mut sceptic.transcripts);
        Ok(match answer? {
            Answer::Submitted(None) => Event::Sound,
            Answer::Submitted(Some(why)) => {
                Event::Objected(format!("a sceptic objects to the adapter: {why}"))
            }
            _ => Event::GaveUp("the sceptic gave no verdict. Raise MAX_TURNS".to_owned()),
        })
    }

    async fn search(&mut self, simulator: &Simulator) -> Result<Event> {
        let (services, name) = (self.services, self.target.name());
        services.progress.stage(name, "searching");
        let limit = Limit::chosen_or(services.settings.sim_schedules, sim::USUAL_EFFORT);
        let (stop, progress) = (services.stop.clone(), services.progress.clone());
        let request = SearchRequest { seed: 1, limit, plan: None, threads: 0, stop, progress };
        let report = simulator.search(request).await.and_then(sim::SearchReport::completed);
        let mut report = match report {
            Ok(report) if report.unrepeated == 0 => report,
            Ok(_) => {
                return Ok(Event::Objected(
                    "in a search, some schedules ended differently when run again".to_owned(),
                ));
            }
            Err(error) => {
                return Ok(Event::Objected(format!("the adapter failed in a search: {error:#}")));
            }
        };
        self.work.record.schedules += report.schedules;
        let earlier = self.earlier_findings(simulator, &report.findings).await?;
        report.findings.extend(earlier);

        let mut sceptic = AdapterSceptic::new(services, self.model, self.target)?;
        let reviewed = sceptic.review_findings(&mut report.findings).await;
        self.work.transcripts.append(&mut sceptic.transcripts);
        match reviewed {
            Ok(Some(fault)) => {
                return Ok(Event::Objected(format!(
                    "a finding is dropped, as a sceptic blames the adapter: {fault}"
                )));
            }
            Ok(None) => {}
            Err(error) if error.downcast_ref() == Some(&ModelError::Budget) => {
                tracing::warn!("{name}: the budget leaves some findings without a review");
            }
            Err(error) => return Err(error),
        }
        self.work.findings = report.findings;
        Ok(Event::Searched)
    }

    /// What searches with no model have stored, as far as it still fails through this adapter and
    /// was not `found` again.
    async fn earlier_findings(
        &self,
        simulator: &Simulator,
        found: &[(Signature, Evidence)],
    ) -> Result<Vec<(Signature, Evidence)>> {
        let mut earlier = Vec::new();
        for finding in self.services.memory.findings().list(Some(self.target.name()))? {
            if let Witness::Schedule(witness) = &finding.evidence.witness
                && found.iter().all(|(signature, _)| *signature != finding.signature)
                && gate::awaits_adapter_review(&finding.evidence)
                && finding.evidence.revision.origin == self.target.revision().origin
                && simulator
                    .replay(witness, 0)
                    .await
                    .is_ok_and(|it| it.as_recorded && !it.is_nearby)
            {
                earlier.push((finding.signature, finding.evidence));
            }
        }
        Ok(earlier)
    }
}

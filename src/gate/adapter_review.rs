//! The sceptic of an adapter that has passed its check, and of what is found through it.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::adapter_objections::Objections;
use super::review::Review;
use crate::agent::{Answer, Conversation, Role, prompt};
use crate::domain::{
    Check, CheckKind, CheckStatus, Evidence, Language, Reviewer, Signature, Witness, text,
};
use crate::lab::Target;
use crate::model::Model;
use crate::services::Services;
use crate::sim;
use crate::tools::{CodeView, describe_target};

const SCEPTIC: Role = Role::new("adapter_sceptic", "submit_review", "Give your verdict.");
/// For each search. The gravest findings go first.
const MAX_REVIEWS: usize = 5;
/// Of the adapter's files in a prompt. The tools reach the rest.
const SHOWN_BYTES: usize = 40_000;

#[derive(Debug, Deserialize, JsonSchema)]
struct AdapterVerdict {
    /// Each breach that could give a false finding: the adapter's line, the rule and where the
    /// library states it. Empty if the adapter is sound.
    flaws: Vec<String>,
    /// In a few sentences, what you read and why that decides it.
    reason: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct FindingVerdict {
    /// Only if the adapter causes this failure: its line, and what it should do instead.
    #[serde(default)]
    adapter_fault: Option<String>,
    #[serde(flatten)]
    review: Review,
}

/// Whether it was found through an adapter that is neither built in nor trusted.
pub fn awaits_adapter_review(evidence: &Evidence) -> bool {
    let has = |kind: CheckKind, status: CheckStatus| {
        evidence.verdict.checks().iter().any(|it| (it.kind, it.status) == (kind, status))
    };
    let is_untrusted = has(CheckKind::Adapter, CheckStatus::Failed)
        || has(CheckKind::Adapter, CheckStatus::Passed)
            && has(CheckKind::Review, CheckStatus::NotRun);
    is_untrusted && evidence.verdict.review().is_none()
}

pub struct AdapterSceptic<'a> {
    services: &'a Services,
    model: &'a Model,
    view: CodeView,
    about: Value,
    name: &'a str,
    objections: Objections,
    pub transcripts: Vec<Value>,
}

impl<'a> AdapterSceptic<'a> {
    /// Before any review, the target's adapter must have passed the check in this run.
    pub fn new(services: &'a Services, model: &'a Model, target: &'a Target) -> Result<Self> {
        let folder = &target.protocol().adapter.as_ref().context("no adapter of a user's")?.path;
        let root = ("adapter".to_owned(), folder.clone());
        let adapter = source_and_notes(&CodeView::new(vec![root.clone()]));
        let view = CodeView::new([sim::library_roots(target), vec![root]].concat());
        let objections = Objections::to(&services.memory, target.name(), folder)?;
        let about = json!({ "target": describe_target(target), "adapter": adapter, "objections": objections.latest() });
        Ok(Self {
            services,
            model,
            view,
            about,
            name: target.name(),
            objections,
            transcripts: Vec::new(),
        })
    }

    /// What a sceptic has already held against these very files.
    pub fn standing_objection(&self) -> Option<&str> {
        self.objections.standing()
    }

    async fn ask<T: DeserializeOwned + JsonSchema>(
        &mut self,
        request: String,
        accept: impl Fn(&T) -> Result<(), String>,
    ) -> Result<Answer<T>> {
        let (model, turns) = (self.model.clone(), self.services.settings.max_turns);
        let mut sceptic =
            Conversation::start(model, SCEPTIC, &self.about, self.view.tools(), turns)?;
        let answer = sceptic.ask(request, accept).await;
        self.transcripts.push(sceptic.transcript());
        answer
    }

    /// Reads the adapter against what the library asks of its caller, and gives any objection.
    pub async fn review_adapter(&mut self) -> Result<Answer<Option<String>>> {
        if let Some(objection) = self.standing_objection() {
            return Ok(Answer::Submitted(Some(objection.to_owned())));
        }
        self.services.progress.stage(self.name, "reviewing the adapter");
        let answer = self.ask(prompt("adapt/review_adapter", json!({}))?, |_| Ok(())).await?;
        let answer = answer.map(|AdapterVerdict { flaws, reason }| {
            tracing::info!("{}: the sceptic says: {}", self.name, text::one_line(&reason, 200));
            (!flaws.is_empty()).then(|| flaws.join("\n"))
        });
        if let Answer::Submitted(Some(objection)) = &answer {
            self.objections.add(objection)?;
        }
        Ok(answer)
    }

    /// Puts its reviews into `findings`. If the adapter is to blame for one, it removes that one, leaves
    /// the others as they were, and gives the fault.
    pub async fn review_findings(
        &mut self,
        findings: &mut Vec<(Signature, Evidence)>,
    ) -> Result<Option<String>> {
        let (stored, unreviewed) = (self.services.memory.findings(), findings.clone());
        let mut waiting: Vec<(u8, usize)> = Vec::new();
        for (at, (signature, evidence)) in findings.iter_mut().enumerate() {
            let Witness::Schedule(witness) = &evidence.witness else { continue };
            if !awaits_adapter_review(evidence) {
                continue;
            }
            let checked = Check::passed(CheckKind::Adapter, "it passed `agora adapt --check`");
            let missing =
                Check::missing(CheckKind::Review, "no sceptic has read it with the adapter");
            evidence.verdict = evidence.verdict.with(checked).with(missing);
            let is_settled = match stored.stored(signature)? {
                Some(known) => {
                    known.evidence.verdict.review().is_some()
                        || stored.why_dismissed(&known)?.is_some()
                }
                None => false,
            };
            if !is_settled && evidence.verdict.obstacle_besides_review().is_none() {
                waiting.push((witness.harm, at));
            }
        }
        waiting.sort_by_key(|&(harm, _)| Reverse(harm));
        for (_, at) in waiting.into_iter().take(MAX_REVIEWS) {
            if let Some(fault) = self.review_finding(&mut findings[at].1).await? {
                self.objections.add(&fault)?;
                let (signature, evidence) = std::mem::replace(findings, unreviewed).swap_remove(at);
                findings.remove(at);
                if stored.stored(&signature)?.is_some() {
                    stored.amend(&signature.id(), |known| {
                        let refuted = evidence.verdict.review().context("no review")?.clone();
                        known.evidence.verdict = known.evidence.verdict.with(refuted);
                        Ok(())
                    })?;
                }
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }

    /// Gives the adapter's fault, if it has one.
    async fn review_finding(&mut self, evidence: &mut Evidence) -> Result<Option<String>> {
        let Witness::Schedule(witness) = &evidence.witness else { return Ok(None) };
        self.services.progress.stage(self.name, "reviewing a finding");
        let case = json!({
            "violation": witness.violation,
            "expected": evidence.scenario.expected,
            "setup": witness.setup,
            "steps": witness.steps,
            "end_state": witness.end_state,
        });
        let request = prompt("adapt/review_finding", case)?;
        let answer = self.ask(request, |it: &FindingVerdict| it.review.validate()).await?;
        let fault = match &answer {
            Answer::Submitted(it) => it.adapter_fault.as_deref().map(|it| text::one_line(it, 1500)),
            _ => None,
        };
        let fault = fault.filter(|fault| !fault.is_empty());
        let check = match &fault {
            Some(fault) => {
                Check::failed(CheckKind::Review, format!("the adapter is at fault: {fault}"))
            }
            None => Review::check(&Ok(answer.map(|it| it.review))),
        };
        let violation = witness.violation.clone();
        let reviewer = Reviewer::Model { name: self.model.name(SCEPTIC.name) };
        evidence.verdict = evidence.verdict.with(check.by(reviewer));
        Ok(fault.map(|fault| format!("{fault} It made the search report this: {violation}")))
    }
}

/// The adapter's source files and its Markdown, as one text for a prompt.
fn source_and_notes(adapter: &CodeView) -> String {
    let is_shown = |path: &&String| Language::of_path(path).is_some() || path.ends_with(".md");
    let files = adapter.files().iter().filter(is_shown);
    let files =
        files.filter_map(|path| Some(format!("==> {path} <==\n{}", adapter.read(path).ok()?)));
    text::clip(&files.collect::<Vec<String>>().join("\n"), SHOWN_BYTES)
}

//! Stores graded evidence of any kind, and announces it only once it is on disk.

use anyhow::Result;

use super::duplicate;
use crate::domain::{
    Candidate, Evidence, Finding, FindingLine, Grade, Iteration, ScheduleWitness, Signature,
    Witness, text,
};
use crate::memory::Memory;

pub struct Published {
    pub line: FindingLine,
    /// For the history.
    pub candidate: Candidate,
    /// The finding, if this evidence is the first to confirm it.
    pub newly_confirmed: Option<Finding>,
}

/// A finding that the home could not take. Its witness has been logged whole.
#[derive(Debug, thiserror::Error)]
#[error("the {} finding {} could not be stored: {cause:#}. Its witness is printed above", line.grade, line.id)]
pub struct Unstored {
    pub line: FindingLine,
    cause: anyhow::Error,
}

/// Rejected and dismissed evidence is not stored. Only a confirmed finding becomes a pattern.
pub fn publish(
    memory: &Memory,
    signature: Signature,
    evidence: Evidence,
    parent: Option<String>,
) -> Result<Published, Box<Unstored>> {
    let line = FindingLine::of(&signature, &evidence);
    let (witness, origin) = (evidence.witness.clone(), evidence.revision.origin.to_string());
    store(memory, signature, evidence, parent).map_err(|cause| {
        let witness = memory.scrub(&spelled_out(&witness));
        tracing::error!(
            "the witness of {}, on {origin}, could not be stored. It is {witness}",
            line.id
        );
        Box::new(Unstored { line, cause })
    })
}

/// What became of an iteration's candidates.
#[derive(Default)]
pub struct Publications {
    /// Also of those that could not be stored.
    pub lines: Vec<FindingLine>,
    pub newly_confirmed: Vec<Finding>,
    pub errors: Vec<anyhow::Error>,
}

/// Goes on after an error, so that every witness is stored or printed. `record` gets the candidates.
pub fn publish_all(
    memory: &Memory,
    judged: Vec<(Signature, Evidence)>,
    record: &mut Iteration,
) -> Publications {
    let mut all = Publications::default();
    for (signature, evidence) in judged {
        match publish(memory, signature, evidence, record.parent.clone()) {
            Ok(published) => {
                record.candidates.push(published.candidate);
                all.lines.push(published.line);
                all.newly_confirmed.extend(published.newly_confirmed);
            }
            Err(unstored) => {
                all.lines.push(unstored.line.clone());
                all.errors.push(unstored.into());
            }
        }
    }
    all
}

/// All that a person needs to run the witness again by hand.
fn spelled_out(witness: &Witness) -> String {
    match witness {
        Witness::Test(test) => format!("the test {} in {}:\n{}", test.name, test.path, test.code),
        Witness::Schedule(schedule) => {
            let ScheduleWitness { violation, setup, steps, wire, .. } = schedule;
            format!("this schedule:\n{violation}\n{setup}\n{}\n{wire}", steps.join("\n"))
        }
        Witness::Input(fuzz) => {
            let input = fuzz.input.0.escape_ascii();
            format!("the input \"{input}\" to this fuzz target, {}:\n{}", fuzz.path, fuzz.code)
        }
    }
}

fn store(
    memory: &Memory,
    signature: Signature,
    mut evidence: Evidence,
    parent: Option<String>,
) -> Result<Published> {
    let signature = duplicate::settle(memory, signature, &evidence)?;
    let findings = memory.findings();
    if let Some(known) = findings.stored(&signature)? {
        known.apply_objection_to(&mut evidence);
    }
    let mut line = FindingLine::of(&signature, &evidence);
    let obstacle = evidence.verdict.obstacle().map(|check| check.kind);
    let seconds = evidence.runs.iter().skip(1).map(|run| run.seconds).sum();

    let (mut newly_confirmed, mut novelty) = (None, "");
    if line.grade > Grade::Rejected {
        let recorded = findings.record(signature, evidence, parent)?;
        if let Some(why) = recorded.dismissed {
            (line.grade, line.reason) = (Grade::Rejected, format!("dismissed: {why}"));
            (line.caveat, line.awaits_review) = (None, false);
        } else {
            memory.patterns().learn(&recorded.finding)?;
            line.report = Some(recorded.finding.report.clone());
            line.tracking = findings.marks()?.tracking(&recorded.finding);
            line.parent.clone_from(&recorded.finding.parent);
            novelty = if recorded.new || recorded.newly_confirmed { "" } else { " again" };
            newly_confirmed = recorded.newly_confirmed.then_some(recorded.finding);
        }
    }
    let FindingLine { id, repo, grade, reason, report, .. } = &line;
    let from_here = |report: &String| {
        let (path, here) =
            (memory.home().join(report), std::env::current_dir().unwrap_or_default());
        path.strip_prefix(here).unwrap_or(&path).display().to_string()
    };
    let detail = report.as_ref().map_or_else(|| text::one_line(reason, 200), from_here);
    tracing::info!("{repo}: {}{novelty} {id}: {detail}", line.grade_label());
    let candidate =
        Candidate { id: id.clone(), grade: *grade, obstacle, reason: reason.clone(), seconds };
    Ok(Published { line, candidate, newly_confirmed })
}

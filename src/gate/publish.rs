//! Stores graded evidence of any kind, and announces it only once it is on disk.

use anyhow::Result;

use super::signature;
use crate::domain::{Candidate, Evidence, Finding, FindingLine, Grade, Signature, Witness, text};
use crate::memory::Memory;

pub struct Published {
    pub line: FindingLine,
    /// For the history.
    pub candidate: Candidate,
    /// The finding, if this evidence is the first to confirm it.
    pub newly_confirmed: Option<Finding>,
}

/// Rejected and dismissed evidence is not stored. Only a confirmed finding becomes a pattern.
pub fn publish(
    memory: &Memory,
    signature: Signature,
    evidence: Evidence,
    parent: Option<String>,
) -> Result<Published> {
    let findings = memory.findings();
    let signature = match evidence.witness {
        Witness::Test(_) => {
            let repeated = |known: &Finding| signature::repeats(&signature, &evidence, known);
            findings.find(&signature.target, repeated)?.map_or(signature, |known| known.signature)
        }
        _ => signature,
    };
    let mut line = FindingLine::of(&signature, &evidence);
    let obstacle = evidence.verdict.obstacle().map(|check| check.kind);
    let seconds = evidence.runs.iter().skip(1).map(|run| run.seconds).sum();

    let (mut newly_confirmed, mut novelty) = (None, "");
    if line.grade > Grade::Rejected {
        let recorded = findings.record(signature, evidence, parent)?;
        if let Some(why) = recorded.dismissed {
            (line.grade, line.reason) = (Grade::Rejected, format!("dismissed: {why}"));
        } else {
            memory.patterns().learn(&recorded.finding)?;
            line.report = Some(recorded.finding.report.clone());
            line.parent.clone_from(&recorded.finding.parent);
            novelty = if recorded.new { "" } else { " again" };
            newly_confirmed = recorded.newly_confirmed.then_some(recorded.finding);
        }
    }
    let FindingLine { id, repo, name, grade, reason, report, .. } = &line;
    let detail = report.clone().unwrap_or_else(|| text::one_line(reason, 200));
    tracing::info!("{repo}: {grade}{novelty} {id} {name}: {detail}");
    let candidate =
        Candidate { id: id.clone(), grade: *grade, obstacle, reason: reason.clone(), seconds };
    Ok(Published { line, candidate, newly_confirmed })
}

//! A person's review of a stored finding, which takes the sceptic's place.

use anyhow::Result;

use crate::domain::{Check, CheckKind, Evidence, Failure, Finding, Reviewer, text};
use crate::memory::Memory;

const MAX_REASON_CHARS: usize = 4_000;

pub struct PersonsReview<'a> {
    pub upholds: bool,
    pub why: &'a str,
    pub name: Option<&'a str>,
}

/// Upholding concerns the witness that the report shows, on every revision. Refuting concerns them all, or the next
/// would only take its place.
pub fn record_review(
    memory: &Memory,
    reference: &str,
    given: &PersonsReview<'_>,
) -> Result<Finding> {
    let why = text::one_line(given.why, MAX_REASON_CHARS + 1);
    if why.is_empty() || why.chars().count() > MAX_REASON_CHARS {
        return Err(Failure::usage(format!(
            "give your reason with --why, in at most {MAX_REASON_CHARS} characters"
        )));
    }
    let name = given.name.map(|name| text::one_line(name, 100)).filter(|name| !name.is_empty());
    let check = if given.upholds { Check::passed } else { Check::failed };
    let review = check(CheckKind::Review, why).by(Reviewer::Person { name });

    memory.findings().amend(reference, |finding| {
        let obstacle = finding.evidence.verdict.obstacle_besides_review();
        if let Some(check) = obstacle.filter(|_| given.upholds) {
            return Err(Failure::usage(format!(
                "{} stays suspected, since no review outweighs a check: {} {}: {}. Mend that, and \
                 put the witness through the gate again",
                finding.id, check.kind, check.status, check.detail
            )));
        }
        let shown = finding.evidence.witness.clone();
        for evidence in std::iter::once(&mut finding.evidence).chain(&mut finding.further) {
            if !given.upholds || evidence.witness.is_same(&shown) {
                replace_review(evidence, &review);
            }
        }
        Ok(())
    })
}

/// The earlier review stays in the report.
fn replace_review(evidence: &mut Evidence, review: &Check) {
    if let Some(earlier) = evidence.verdict.review().filter(|earlier| *earlier != review) {
        let who = earlier.reviewer.as_ref().map_or("a model".to_owned(), Reviewer::to_string);
        let note = format!("An earlier review by {who} ({}): {}", earlier.result(), earlier.detail);
        evidence.notes.push(note);
    }
    evidence.verdict = evidence.verdict.with(review.clone());
}

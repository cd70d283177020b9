//! The replays that end a hunt in CI: stored findings on this code, and its findings on the base.

use anyhow::Result;

use super::Hunt;
use crate::domain::{Evidence, Finding, FindingLine, Grade, Stopped, Summary, text};
use crate::gate::{self, Replayed};

#[derive(Debug, Clone, Copy, Default)]
pub struct Replays {
    /// The agents do not try a scenario twice, so without this a second run would miss their bug.
    pub stored: bool,
    /// Tells which confirmed findings are new.
    pub on_base: bool,
}

impl Replays {
    pub(super) async fn run(self, hunt: &Hunt, summary: &mut Summary) -> Result<()> {
        let (name, findings) = (hunt.target.name(), hunt.services.memory.findings());
        if !self.stored && !self.on_base {
            return Ok(());
        }
        let marks = findings.marks()?;
        for finding in findings.list(Some(name))? {
            let met = |line: &FindingLine| line.id == finding.id && line.grade >= finding.grade();
            let witness = match summary.findings.iter().any(met) {
                true => Some(witness_of_this_code(hunt, &finding)),
                false if self.stored => witness_that_still_fails(hunt, &finding).await?,
                false => None,
            };
            let Some(witness) = witness else { continue };
            if !summary.findings.iter().any(met) {
                summary.note(finding.outline(marks.tracking(&finding)).line);
            }
            if !self.on_base || finding.grade() != Grade::Confirmed {
                continue;
            }
            let new = match is_new(hunt, witness).await {
                Ok(new) => new,
                Err(error) => {
                    let said = format!("cannot compare its findings with the base: {error:#}");
                    summary.errors.insert(name.to_owned(), said);
                    summary.stopped = Stopped::Error;
                    break;
                }
            };
            let lines = summary.findings.iter_mut().filter(|line| line.id == finding.id);
            lines.for_each(|line| line.new = new);
        }
        Ok(())
    }
}

/// A finding keeps only its best witnesses, so where none is of this code, the strongest stands in.
fn witness_of_this_code<'a>(hunt: &Hunt, finding: &'a Finding) -> &'a Evidence {
    let origin = &hunt.target.revision().origin;
    let ours = finding.witnesses().find(|evidence| evidence.revision.origin == *origin);
    ours.unwrap_or(&finding.evidence)
}

async fn witness_that_still_fails<'a>(
    hunt: &Hunt,
    finding: &'a Finding,
) -> Result<Option<&'a Evidence>> {
    let name = hunt.target.name();
    hunt.services.progress.stage(name, "replaying stored findings");
    for evidence in finding.witnesses() {
        match gate::replay(&hunt.services.lab, evidence, &hunt.spec).await? {
            Replayed::Reproduced { .. } => return Ok(Some(evidence)),
            Replayed::Passed => {}
            Replayed::Unknown { detail, .. } => {
                let (id, detail) = (&finding.id, text::one_line(&detail, 200));
                tracing::warn!("{name}: cannot tell whether {id} still fails: {detail}");
            }
        }
    }
    Ok(None)
}

/// `None` for a hunt with no base.
async fn is_new(hunt: &Hunt, witness: &Evidence) -> Result<Option<bool>> {
    let Some(changes) = &hunt.changes else { return Ok(None) };
    hunt.services.progress.stage(hunt.target.name(), "replaying on the base");
    let base = hunt.spec.at_commit(changes.base())?;
    let replayed = gate::replay_on_base(&hunt.services.lab, witness, &base).await?;
    Ok(Some(!matches!(replayed, Replayed::Reproduced { .. })))
}

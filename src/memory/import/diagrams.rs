//! Gives an imported finding diagrams of this home's own drawing. An SVG file can hold scripts, so
//! another home's is never stored.

use anyhow::Result;
use serde_json::Value;

use crate::domain::{Finding, Witness};
use crate::memory::findings::{self, FINDING_FILE, Findings};
use crate::memory::format::Stored;
use crate::report;

/// `raw` is the finding as it was written, from which unknown keys are put back.
pub fn redraw(here: &Findings, finding: &mut Finding, raw: &mut Value) -> Result<()> {
    let path = here.bundle(finding).join(FINDING_FILE);
    let ours = if let Stored::Sound(ours, _) = findings::read(&path)? { Some(ours) } else { None };
    let witnesses = std::iter::once(&mut finding.evidence).chain(&mut finding.further);
    for (at, evidence) in witnesses.enumerate() {
        let Witness::Schedule(schedule) = &mut evidence.witness else { continue };
        // With the diagram that this home has for it, a known witness stays the same one.
        let known = ours.iter().flat_map(Finding::witnesses).find_map(|own| match &own.witness {
            Witness::Schedule(own)
                if (&own.wire, &own.steps) == (&schedule.wire, &schedule.steps) =>
            {
                Some(own.svg.clone())
            }
            _ => None,
        });
        schedule.svg = known.unwrap_or_else(|| report::diagram(schedule));
        let place = at.checked_sub(1).map_or("evidence".to_owned(), |at| format!("further/{at}"));
        if let Some(svg) = raw.pointer_mut(&format!("/{place}/witness/svg")) {
            *svg = schedule.svg.as_str().into();
        }
    }
    Ok(())
}

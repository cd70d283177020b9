//! Families of protocols. Each adds its own actions, rules, states and words to what all share.

mod bft;
mod leaderless;
mod raft;

use anyhow::{Result, ensure};

use super::adapter::decoder::Trace;
use super::adapter::event::Event;
use super::check::coverage::{self, TraceCoverage};
use super::check::history::History;
use super::check::panic_site::LibrarySource;
use super::check::{CheckedTrace, Rules, check_trace};
use super::describe::{Describer, Words};
use super::explain::narrative::Narrative;
use super::explain::step::NarratedStep;
use super::manifest::{FamilyName, Manifest};
use super::schedule::confinement::Confinement;
use super::schedule::repertoire::FamilyActions;
use super::schedule::{OpKind, Schedule, Setup};

pub trait Family: FamilyActions {
    /// Refuses a manifest that the family cannot work with.
    fn accept(&self, manifest: &Manifest) -> Result<()>;

    fn words(&self) -> &'static Words;

    fn model(&self, manifest: &Manifest, setup: Setup) -> Box<dyn Model>;

    /// The bit and the name of each situation that its models mark.
    fn situations(&self, manifest: &Manifest) -> Vec<(u32, &'static str)> {
        coverage::situations(manifest)
    }
}

/// What to gather from a trace while it is checked.
pub enum Gather<'a> {
    Nothing,
    Coverage(&'a mut TraceCoverage),
    Narrative(&'a mut Narrative),
}

/// A family's view of one run. What it does not sharpen is seen from outside.
pub trait Model: Rules {
    fn cover(&self, history: &History, id: u8, event: &Event, coverage: &mut TraceCoverage) {
        coverage::cover(history, id, event, coverage);
    }

    fn tell(&self, history: &History, id: u8, event: &Event, step: &mut NarratedStep) {
        step.tell(history, id, event);
    }

    /// What it knows of a node beyond what can be seen from outside.
    fn show(&self, _id: u8) -> Option<String> {
        None
    }

    /// The first unsafe event so far, to which later harm will be put down.
    fn earlier_cause(&self) -> Option<&'static str> {
        None
    }

    /// Being provided here, the loop over the events is compiled for each model, with no dynamic
    /// call in it.
    fn judge(
        &mut self,
        schedule: &Schedule,
        trace: Trace,
        context: (Describer, &LibrarySource, Confinement),
        mut gather: Gather,
    ) -> Result<CheckedTrace> {
        check_trace(schedule, trace, context, self, |history, model, id, event| match &mut gather {
            Gather::Nothing => {}
            Gather::Coverage(coverage) => {
                coverage.count(history, event);
                model.cover(history, id, event, coverage);
            }
            Gather::Narrative(narrative) => {
                narrative.note_cause(model.earlier_cause());
                if matches!(event, Event::Step(_) | Event::End) {
                    narrative.close_section(history, |id| model.show(id));
                }
                if let Some(step) = narrative.follow(history, id, event) {
                    model.tell(history, id, event, step);
                }
            }
        })
    }
}

pub fn of(manifest: &Manifest) -> Result<&'static dyn Family> {
    let family: &dyn Family = match manifest.family {
        Some(FamilyName::Raft) => &raft::Raft,
        Some(FamilyName::Bft) => &bft::Bft,
        Some(FamilyName::Leaderless) => &leaderless::Leaderless,
        None => &NoFamily,
    };
    family.accept(manifest)?;
    Ok(family)
}

/// Adds nothing: the shared checks, actions and words alone.
pub struct NoFamily;

impl FamilyActions for NoFamily {}
impl Rules for NoFamily {}
impl Model for NoFamily {}

impl Family for NoFamily {
    fn accept(&self, manifest: &Manifest) -> Result<()> {
        use OpKind::*;
        let of_raft = [
            Change,
            Transfer,
            Compact,
            Unreachable,
            RequestSnapshot,
            ForgetLeader,
            Campaign,
            Combine,
        ];
        ensure!(
            !manifest.logs
                && manifest.lease_ticks == 0
                && !of_raft.into_iter().any(|op| manifest.offers(op)),
            "its manifest offers logs, a lease or an operator's request, which need the family `raft`"
        );
        Ok(())
    }

    fn words(&self) -> &'static Words {
        &Words::USUAL
    }

    fn model(&self, _: &Manifest, _: Setup) -> Box<dyn Model> {
        Box::new(Self)
    }
}

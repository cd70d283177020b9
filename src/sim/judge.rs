//! Judges the traces of one adapter, by the shared checks and its family's rules.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::adapter::decoder::Trace;
use super::check::CheckedTrace;
use super::check::panic_site::LibrarySource;
use super::describe::Describer;
pub use super::family::Gather;
use super::family::{self, Family, NoFamily};
use super::manifest::{Manifest, Wire};
use super::schedule::Schedule;
use super::schedule::confinement::Confinement;
use super::schedule::repertoire::Repertoire;
use crate::domain::Profile;

#[derive(Clone)]
pub struct Judge {
    pub manifest: Arc<Manifest>,
    family: &'static dyn Family,
    library: Arc<LibrarySource>,
    confinement: Confinement,
    /// Leaves out the family's rules, to calibrate the shared checks against them.
    pub shared_checks_only: bool,
}

impl Judge {
    pub fn new(
        manifest: Arc<Manifest>,
        library: Arc<LibrarySource>,
        shared_checks_only: bool,
    ) -> Result<Self> {
        let family = family::of(&manifest)?;
        anyhow::ensure!(
            !shared_checks_only || manifest.wire != Wire::One,
            "the shared checks need wire 2"
        );
        let confinement = Confinement::default();
        Ok(Self { manifest, family, library, confinement, shared_checks_only })
    }

    /// For a search. A stored schedule is judged without any profile.
    pub fn confined_to(self, profile: &Profile) -> Result<Self> {
        Ok(Self { confinement: Confinement::of(profile, &self.manifest, self.family)?, ..self })
    }

    pub fn confinement(&self) -> Confinement {
        self.confinement
    }

    pub fn under(&self, confinement: Confinement) -> Self {
        Self { confinement, ..self.clone() }
    }

    /// Whether the search could have drawn such a schedule.
    pub fn admits(&self, Schedule { setup, ops }: &Schedule) -> bool {
        self.manifest.admits(*setup)
            && self.family.completed(*setup) == *setup
            && self.confinement.admits_setup(*setup)
            && ops.iter().all(|&op| self.confinement.admits_op(op))
    }

    /// The same, for one that was drawn for another revision, whose adapter may have offered more.
    pub fn can_run(&self, schedule: &Schedule) -> bool {
        self.admits(schedule)
            && schedule.setup.options & !self.manifest.offered_options() == 0
            && schedule.ops.iter().all(|op| self.manifest.offers(op.kind()))
    }

    pub fn describer(&self) -> Describer<'_> {
        Describer { manifest: &self.manifest, words: self.family.words() }
    }

    pub fn repertoire(&self) -> Repertoire<'_> {
        Repertoire::new(&self.manifest, self.family, self.confinement)
    }

    /// The bit and the name of each situation that coverage marks.
    pub fn situations(&self) -> Vec<(u32, &'static str)> {
        self.judging_family().situations(&self.manifest)
    }

    fn judging_family(&self) -> &'static dyn Family {
        if self.shared_checks_only { &NoFamily } else { self.family }
    }

    pub fn check(&self, schedule: &Schedule, trace: Trace, gather: Gather) -> Result<CheckedTrace> {
        let mut model = self.judging_family().model(&self.manifest, schedule.setup);
        let context = (self.describer(), &*self.library, self.confinement);
        let checked = model.judge(schedule, trace, context, gather);
        checked.context("it sent a malformed trace")
    }

    /// Whether the family's own rules find nothing wrong with a trace. They go first, so a shared
    /// check speaks only where they are silent.
    pub fn family_passes(&self, schedule: &Schedule, trace: Trace) -> Result<bool> {
        let judge = Self { shared_checks_only: false, ..self.clone() };
        let violation = judge.check(schedule, trace, Gather::Nothing)?.violation;
        Ok(violation.is_none_or(|it| it.earlier_cause.is_none() && it.invariant.is_only_shared()))
    }
}

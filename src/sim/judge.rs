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
use super::schedule::generator::Repertoire;

#[derive(Clone)]
pub struct Judge {
    pub manifest: Arc<Manifest>,
    family: &'static dyn Family,
    library: Arc<LibrarySource>,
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
        Ok(Self { manifest, family, library, shared_checks_only })
    }

    pub fn describer(&self) -> Describer<'_> {
        Describer { manifest: &self.manifest, words: self.family.words() }
    }

    pub fn repertoire(&self) -> Repertoire<'_> {
        Repertoire::new(&self.manifest, self.family)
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
        let checked = model.judge(schedule, trace, (self.describer(), &self.library), gather);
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

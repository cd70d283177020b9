//! The Byzantine family: protocols in which nodes vote for blocks, round by round, while some of
//! them lie.

mod actions;
mod coverage;
mod mutations;
mod rules;
mod tally;
mod words;

use anyhow::{Result, ensure};

use super::{Family, Model, NoFamily};
use crate::sim::adapter::event::Event;
use crate::sim::check::coverage::TraceCoverage;
use crate::sim::check::history::History;
use crate::sim::describe::Words;
use crate::sim::explain::step::NarratedStep;
use crate::sim::manifest::Manifest;
use crate::sim::schedule::{OpKind, Setup};
use tally::Tally;

pub struct Bft;

impl Family for Bft {
    fn accept(&self, manifest: &Manifest) -> Result<()> {
        ensure!(
            !manifest.offers(OpKind::Read),
            "its manifest offers reads, but the family `bft` has no clients"
        );
        NoFamily.accept(manifest)
    }

    fn words(&self) -> &'static Words {
        &words::WORDS
    }

    fn model(&self, manifest: &Manifest, setup: Setup) -> Box<dyn Model> {
        Box::new(Tally::new(manifest, setup))
    }

    fn situations(&self, manifest: &Manifest) -> Vec<(u32, &'static str)> {
        coverage::situations(manifest)
    }
}

impl Model for Tally {
    fn cover(&self, history: &History, id: u8, event: &Event, coverage: &mut TraceCoverage) {
        coverage::cover(self, history, id, event, coverage);
    }

    fn tell(&self, history: &History, id: u8, event: &Event, step: &mut NarratedStep) {
        words::tell(self, history, id, event, step);
    }
}

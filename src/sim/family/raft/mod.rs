//! The Raft family. An adapter that reports its nodes' logs is held to all of Raft's rules
//! (`cluster` and `rules`), and any other to those on leaders (`leadership`).

mod actions;
mod cluster;
mod coverage;
mod endings;
mod event;
mod leadership;
mod node;
mod rules;
mod stalls;
mod transitions;
mod words;

use anyhow::{Result, ensure};

use super::{Family, Model};
use crate::sim::adapter::event::Event;
use crate::sim::check::Rules;
use crate::sim::check::coverage::TraceCoverage;
use crate::sim::check::history::History;
use crate::sim::check::violation::{Invariant, RuleResult, Violation};
use crate::sim::describe::Words;
use crate::sim::explain::step::NarratedStep;
use crate::sim::manifest::Manifest;
use crate::sim::schedule::Setup;
use cluster::{Cluster, REMOVED_LEADER};
use event::{RaftEvent, RaftRole};
use leadership::Leadership;

const MISNUMBERED_APPEND: &str = "a leader sends an append whose entries do not follow its index";

pub struct Raft;

impl Family for Raft {
    fn accept(&self, manifest: &Manifest) -> Result<()> {
        ensure!(
            manifest.states.len() == 4
                && manifest.states.keys().all(|&state| RaftRole::from_repr(state).is_some())
                && manifest.leader_state() == Some(RaftRole::Leader as u8),
            "its manifest must number Raft's states: follower, pre-candidate, candidate, leader"
        );
        ensure!(
            !(manifest.logs && manifest.members_on_append),
            "the rules on logs hold only where a membership takes effect once it is applied"
        );
        Ok(())
    }

    fn words(&self) -> &'static Words {
        &words::WORDS
    }

    fn model(&self, manifest: &Manifest, setup: Setup) -> Box<dyn Model> {
        if manifest.logs { Box::new(Cluster::new(setup)) } else { Box::<Leadership>::default() }
    }

    fn situations(&self, manifest: &Manifest) -> Vec<(u32, &'static str)> {
        if manifest.logs {
            coverage::situations()
        } else {
            crate::sim::check::coverage::situations(manifest)
        }
    }
}

impl Rules for Cluster {
    fn can_start_at(&self, _: &History, position: u32) -> bool {
        position <= self.last_committed()
    }

    #[inline(always)]
    fn check(&mut self, _: &History, id: u8, event: &Event) -> RuleResult {
        RaftEvent::of(event).map_or(Ok(()), |event| self.check_rules(id, &event))
    }

    #[inline(always)]
    fn record(&mut self, history: &History, id: u8, event: &Event) {
        if let Some(event) = RaftEvent::of(event) {
            self.update(history, id, &event);
        }
    }

    fn attribute(&mut self, _: &History, violation: &mut Violation) {
        let node = self.node(violation.node);
        if node.is_leader() && !node.members.has_voter(violation.node) {
            violation.blame_panic_on(REMOVED_LEADER);
        }
        if !matches!(violation.invariant, Invariant::ReadsAreNotStale | Invariant::Linearizability)
        {
            let is_to_blame = self.has_misnumbered_append && self.earlier_cause.is_none();
            let misnumbered = is_to_blame.then_some(MISNUMBERED_APPEND);
            violation.earlier_cause =
                misnumbered.or(violation.earlier_cause).or(self.earlier_cause);
        }
        self.earlier_cause = self.earlier_cause.or(violation.earlier_cause);
    }

    fn check_progress(&self, history: &History) -> RuleResult {
        self.check_recovery(history)
    }

    fn check_calm(&self, history: &History) -> RuleResult {
        self.check_requests(history)
    }
}

impl Model for Cluster {
    #[inline(always)]
    fn cover(&self, history: &History, id: u8, event: &Event, coverage: &mut TraceCoverage) {
        if let Some(event) = RaftEvent::of(event) {
            coverage::cover(self, history, id, &event, coverage);
        }
    }

    fn show(&self, id: u8) -> Option<String> {
        Some(words::log(&self.node(id).log))
    }

    fn earlier_cause(&self) -> Option<&'static str> {
        self.earlier_cause.or(self.has_misnumbered_append.then_some(MISNUMBERED_APPEND))
    }

    fn tell(&self, history: &History, id: u8, event: &Event, step: &mut NarratedStep) {
        words::tell_role(history, id, event, step);
        if let Some(event) = RaftEvent::of(event) {
            words::tell_log(self, id, &event, step);
        }
    }
}

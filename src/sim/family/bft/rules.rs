//! The family's rules for correct nodes: on certificates, locks, the chain and progress.

use std::collections::BTreeSet;

use super::tally::{Count, Lie, Tally};
use super::words;
use crate::sim::adapter::event::{Event, Slot, block_number};
use crate::sim::check::Rules;
use crate::sim::check::history::History;
use crate::sim::check::violation::Invariant::{
    Agreement, CertificateRules, LockingRules, NoEndlessLoop, NoPanic, ProgressAfterHealing,
    Validity,
};
use crate::sim::check::violation::{RuleResult, Violation};
use crate::sim::describe::{self, Describer};

impl Rules for Tally {
    fn check(&mut self, history: &History, id: u8, event: &Event) -> RuleResult {
        let describer = history.describer;
        match *event {
            Event::Certify { slot, value, signers } => {
                self.check_certificate(describer, id, Count { slot, value, voters: signers })
            }
            Event::Vote { slot, value } => self.check_lock(describer, id, slot, value),
            Event::Decide { value, .. } => self.check_chain(id, value),
            _ => Ok(()),
        }
    }

    fn record(&mut self, history: &History, id: u8, event: &Event) {
        self.update(history, id, event);
    }

    fn attribute(&mut self, history: &History, violation: &mut Violation) {
        self.add_circumstance(history, violation);
    }

    fn check_progress(&self, history: &History) -> RuleResult {
        let stuck = history.behind(history.correct);
        if stuck == 0 {
            return Ok(());
        }
        let cause = if history.first_probe.is_some() {
            "a correct node never catches up"
        } else if history.is_recent(self.last_round_change) {
            "rounds pass and nothing is decided"
        } else {
            "no round ever ends"
        };
        let message = format!(
            "{} ticks after the network healed and every node was running, {} decided no new block",
            history.recovery_ticks,
            describe::nodes_have(stuck)
        );
        let result = ProgressAfterHealing.violated(stuck.trailing_zeros() as u8, cause, message);
        result.map_err(|mut violation| {
            self.add_circumstance(history, &mut violation);
            violation
        })
    }
}

impl Tally {
    /// Many bugs end in a fork or a stall, so the options and the lies that one needs tell them apart.
    /// Silence matters only to a stall: for anything else, a slow network does as much.
    fn add_circumstance(&self, history: &History, violation: &mut Violation) {
        if matches!(violation.invariant, NoPanic | NoEndlessLoop) {
            return;
        }
        let is_stall = violation.invariant == ProgressAfterHealing;
        let lies = self.lies.iter().filter(|&&lie| is_stall || lie != Lie::Silence);
        // A false certificate is one bug, whichever message brings it.
        let is_anywhere = violation.invariant == CertificateRules;
        let lies: BTreeSet<String> =
            lies.map(|&lie| words::lie(history.describer, lie, !is_anywhere)).collect();
        let mut options = history.describer.options(self.setup);
        options.retain(|_| !is_anywhere || lies.is_empty());
        violation.factors = options.iter().map(|&it| it.to_owned()).chain(lies.clone()).collect();
        let parts = [
            (!options.is_empty()).then(|| format!("with {}", describe::list(options))),
            (!lies.is_empty()).then(|| format!("after a faulty node {}", describe::list(lies))),
        ];
        violation.circumstance = parts.into_iter().flatten().reduce(|a, b| format!("{a}, {b}"));
    }

    fn check_certificate(&self, describer: Describer, id: u8, claim: Count) -> RuleResult {
        let Count { slot, value, voters: named } = claim;
        let signers = named & self.possible_signers(self.voters(slot, value));
        if signers.count_ones() >= self.quorum {
            return Ok(());
        }
        let kind = describer.message_kind(slot.kind);
        let message = format!(
            "n{id} takes it as proven that {} voters signed {}, though at most {} did",
            self.quorum,
            words::vote(describer, slot, value),
            signers.count_ones()
        );
        let cause = format!("a node accepts a certificate for a {kind} that no quorum signed");
        CertificateRules.latent_violation(id, &cause, message)
    }

    fn check_lock(&self, describer: Describer, id: u8, slot: Slot, value: u32) -> RuleResult {
        let Some((since, locked)) = self.locks[usize::from(id)] else { return Ok(()) };
        let is_later = |other: Slot| {
            (other.kind, other.position) == (since.kind, since.position)
                && other.round > since.round
        };
        let releases = |count: &Count| {
            is_later(count.slot)
                && self.may_be_certified(count)
                && self.conflict(count.value, locked)
        };
        if value == 0
            || !is_later(slot)
            || !self.conflict(value, locked)
            || self.counts.iter().any(releases)
        {
            return Ok(());
        }
        let message = format!(
            "n{id} signs {}, though it is locked on {} from round {}, and no quorum has voted against that since",
            words::vote(describer, slot, value),
            describe::block(locked),
            since.round
        );
        LockingRules.latent_violation(id, "a node votes against its lock", message)
    }

    fn check_chain(&self, id: u8, value: u32) -> RuleResult {
        let (block, last) = (self.block(value), self.last_decided[usize::from(id)]);
        let decides = format!("n{id} decides {}", describe::block(value));
        if block.is_invalid {
            let message = format!("{decides}, which every correct node's application rejects");
            return Validity.violated(id, "an invalid block is decided", message);
        }
        if block.parent == 0 || last == 0 || block.parent == block_number(last) {
            return Ok(());
        }
        let (parent, last) = (describe::block(block.parent), describe::block(last));
        let message = format!("{decides}, whose parent is {parent}, straight after {last}");
        Agreement.violated(id, "a decided block does not extend the last", message)
    }
}

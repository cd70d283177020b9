//! The shared checks on what nodes decide and vote for: agreement, validity, durability and no
//! equivocation.

use std::cmp::Ordering;

use super::history::{Decision, History};
use super::violation::Invariant::{Agreement, Durability, NoEquivocation, Validity};
use super::violation::RuleResult;
use crate::sim::adapter::event::{Slot, is_write};
use crate::sim::describe;

impl History<'_> {
    /// Each decision must be the one that follows the node's last, for every node.
    #[inline]
    pub(super) fn check_decision(&self, id: u8, position: u32, value: u32) -> RuleResult {
        let (node, place) = (self.node(id), self.describer.words.position);
        if position <= node.decided {
            let message =
                format!("n{id} decides {place} {position} after {place} {}", node.decided);
            return Agreement.violated(id, "a node decides out of order", message);
        }
        match self.decisions.get(node.next_decision) {
            Some(first) if (first.position, first.value) == (position, value) => Ok(()),
            Some(&first) => self.conflict(id, position, value, first),
            None if is_write(value) && self.request(value).is_none_or(|it| it.is_read) => {
                let message = format!(
                    "n{id} decides the value {value} at {place} {position}, which no client wrote"
                );
                Validity.violated(id, "a value is decided that nobody proposed", message)
            }
            None => Ok(()),
        }
    }

    fn conflict(&self, id: u8, position: u32, value: u32, first: Decision) -> RuleResult {
        let place = self.describer.words.position;
        let (ours, theirs) = (describe::value(value), describe::value(first.value));
        let (cause, contrast) = match position.cmp(&first.position) {
            Ordering::Equal => {
                ("two values are decided at one position", format!("where {theirs} was decided"))
            }
            Ordering::Greater => (
                "a node passes over a decision",
                format!("without {theirs}, which was decided at {place} {}", first.position),
            ),
            Ordering::Less => {
                ("a node passes over a decision", "which another node passed over".to_owned())
            }
        };
        let message = format!("n{id} decides {ours} at {place} {position}, {contrast}");
        let result = match first.holders {
            0 => Durability.violated(id, "a decision is lost when its nodes crash", message),
            _ => Agreement.violated(id, cause, message),
        };
        result.map_err(|violation| violation.with_lost_value(first.value))
    }

    pub(super) fn check_restore(&self, id: u8, position: u32) -> RuleResult {
        if position <= self.furthest {
            return Ok(());
        }
        let place = self.describer.words.position;
        let message =
            format!("n{id} installs a snapshot at {place} {position}, which nobody reached");
        Validity.violated(id, "a snapshot holds what nobody decided", message)
    }

    pub(super) fn check_vote(&self, id: u8, slot: Slot, value: u32) -> RuleResult {
        let earlier = self.node(id).votes.iter().rfind(|(voted, _)| *voted == slot);
        let Some((_, other)) = earlier.filter(|&&(_, other)| other != value) else { return Ok(()) };
        let kind = self.describer.message_kind(slot.kind);
        let [other, value] =
            [*other, value].map(|value| match self.describer.manifest.is_byzantine() {
                true => describe::block(value),
                false => value.to_string(),
            });
        let message = format!(
            "n{id} sends a {kind} for both {other} and {value} in {} {}",
            self.describer.words.round, slot.round
        );
        NoEquivocation.violated(id, &format!("a node sends a {kind} for two values"), message)
    }
}

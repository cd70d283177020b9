//! The shared check on what clients are told: linearizability.
//!
//! The decided order is known, so nothing has to be searched. A reply must fit that order, and must
//! come after every write that any client had seen when its request began.

use super::history::{History, Request};
use super::violation::Invariant::Linearizability;
use super::violation::RuleResult;
use crate::sim::describe;
use crate::sim::schedule::set_where;

impl History<'_> {
    pub(super) fn check_write(&self, id: u8, write: u32, position: u32) -> RuleResult {
        let floor = self.request(write).map_or(0, |request| request.floor);
        let (cause, flaw) = if self.decision_at(position).is_none_or(|it| it.value != write) {
            ("a write is acknowledged that was not decided", "where it was not decided".to_owned())
        } else if position <= floor {
            ("a write is ordered before an earlier one", format!("though {}", self.seen(floor)))
        } else {
            return Ok(());
        };
        let (write, place) = (describe::value(write), self.describer.words.position);
        let message = format!("n{id} acknowledges {write} at {place} {position}, {flaw}");
        Linearizability.violated(id, cause, message)
    }

    pub(super) fn check_read(&self, id: u8, read: u32, position: u32) -> RuleResult {
        let served_at = position.max(self.node(id).decided);
        let stale = self.request(read).filter(|it| it.is_open && served_at < it.floor);
        let Some(request) = stale else { return Ok(()) };
        let message = format!(
            "n{id} serves {} at {} {served_at}, though {}",
            describe::read(read),
            self.describer.words.position,
            self.seen(request.floor)
        );
        Linearizability.violated(id, self.stale_read_cause(id, request), message)
    }

    fn seen(&self, floor: u32) -> String {
        let write = describe::value(self.decision_at(floor).map_or(0, |decision| decision.value));
        format!(
            "a client saw {write} at {} {floor} before that began",
            self.describer.words.position
        )
    }

    /// Tells stale reads apart by what the node had heard when it answered.
    fn stale_read_cause(&self, id: u8, read: &Request) -> &'static str {
        let node = self.node(id);
        let is_quorum = |peers: u8| node.members.is_quorum(peers | 1 << id);
        if !self.is_leading(node.state) {
            "a node that does not lead serves a stale read"
        } else if !self.is_deposed(id) {
            "the newest leader serves a stale read"
        } else if is_quorum(0) {
            "a deposed leader serves a read as the only voter"
        } else if is_quorum(set_where(&node.contacts, |it| it.when_sent > read.began)) {
            "a deposed leader serves a read after fresh word from a quorum"
        } else if is_quorum(set_where(&node.contacts, |it| it.when_received > read.order)) {
            "replies sent before a read began confirm a deposed leader"
        } else {
            "a deposed leader serves a read without word from a quorum of voters"
        }
    }
}

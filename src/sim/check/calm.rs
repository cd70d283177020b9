//! The shared check on a calm cluster: with no fault and one leader throughout, every request is
//! answered or refused, and none needs a retry.

use super::history::{History, Request};
use super::violation::{Invariant, RuleResult, Violation};
use crate::sim::adapter::event::Membership;
use crate::sim::describe;
use crate::sim::manifest::Caveat;
use crate::sim::schedule::{CALM_TICKS, Op, select};

/// The time since a whole cluster recovered, for as long as nothing disturbs it.
#[derive(Debug, Clone, Copy)]
pub struct Calm {
    leader: u8,
    /// As they were when it began.
    pub members: Membership,
    /// How many requests had begun before it.
    first_request: usize,
    /// Since the last request.
    ticks: u32,
}

impl History<'_> {
    /// What is left of the calm, or begins, with the step that comes next.
    pub(super) fn calm_with(&self, op: Op) -> Option<Calm> {
        let calm = match self.step? {
            Op::Recover { left_out: 0, .. } if !self.has_given_up => {
                let (leader, first_request) = (self.newest_leader()?, self.requests.len());
                Calm { leader, members: self.node(leader).members, first_request, ticks: 0 }
            }
            _ => self.calm?,
        };
        let ticks = match op {
            Op::Write { .. } | Op::Read { .. } | Op::Change { .. } => 0,
            Op::Settle { .. } => calm.ticks,
            Op::Elapse { node: select::ANY, ticks } => calm.ticks.saturating_add(ticks),
            _ => return None,
        };
        Some(Calm { ticks, ..calm })
    }

    /// The library `may_drop` some requests even here, and tell nobody.
    pub fn lost_request(&self, may_drop: impl Fn(&Request) -> bool) -> Option<&Request> {
        let calm = self.calm.filter(|calm| calm.ticks >= CALM_TICKS)?;
        let members = self.node(calm.leader).members;
        let throughout = calm.members.all_members() & members.all_members();
        let is_lost =
            |it: &&Request| it.is_open && throughout & (1 << it.node) != 0 && !may_drop(it);
        let lost = self.requests[calm.first_request..].iter().find(is_lost);
        lost.filter(|_| members.has_voter(calm.leader))
    }

    pub fn check_calm(&self, may_drop: impl Fn(&Request) -> bool) -> RuleResult {
        let Some((calm, lost)) = self.calm.zip(self.lost_request(may_drop)) else { return Ok(()) };
        let (leader, members) = (calm.leader, self.node(calm.leader).members);
        let (kind, request) = match lost.is_read {
            true => ("read", describe::read(lost.number)),
            false => ("write", describe::value(lost.number)),
        };
        let message = format!(
            "n{} has neither answered nor refused {request} after {} ticks, in which nothing failed and n{leader} led",
            lost.node, calm.ticks
        );
        let circumstance = match members.all_voters().count_ones() {
            _ if members == calm.members => None,
            1 => Some("across a change that leaves one voter".to_owned()),
            _ => Some("across a change of members".to_owned()),
        };
        let cause = format!("a calm cluster loses a {kind}");
        let result = Invariant::ProgressAfterHealing.violated(lost.node, &cause, message);
        let caveat = Some(Caveat::LostRequest);
        result.map_err(|it| Box::new(Violation { circumstance, caveat, ..*it }))
    }
}

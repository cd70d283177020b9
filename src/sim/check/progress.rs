//! The shared check on liveness, made once, a fixed number of ticks after a quorum has healed.
//!
//! A stall's cause is read from what the cluster still does in the second half of that time. No
//! list of known stalls takes part, so a new kind gets a cause of its own.

use super::history::{History, NodeView};
use super::violation::{Invariant, RuleResult, Violation, mask_values};
use crate::sim::adapter::event::Membership;
use crate::sim::describe::{self, Purpose};
use crate::sim::schedule::{Op, OpKind, node_ids, set_where};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    NoLeader,
    LeadersKeepChanging,
    NoWrites,
    MemberBehind,
    NoReads,
}

pub struct Stall {
    pub symptom: Symptom,
    /// The set of the nodes that have not done their part.
    pub stuck: u8,
    /// What else sets it apart, if a family can tell. Otherwise the stuck nodes' messages do.
    pub detail: Option<&'static str>,
}

impl History<'_> {
    /// `None` if the cluster recovered, or the protocol promises no progress.
    pub fn stall(&self) -> Option<Stall> {
        let (manifest, members) = (self.describer.manifest, self.newest_members());
        let behind = self.behind(members.all_members() & self.correct & self.healed());
        let unanswered =
            self.readers(members) & set_where(&self.nodes, |node| !node.probe_answered);
        let stuck = if behind != 0 { behind } else { unanswered };
        if stuck == 0 || self.has_lost_its_voters(members) || self.depends_on_the_left_out() {
            return None;
        }
        let symptom = if self.is_recent(self.last_election) {
            Symptom::LeadersKeepChanging
        } else if manifest.leader_state().is_some() && self.leaders() & self.healed() == 0 {
            Symptom::NoLeader
        } else if self.first_probe.is_none() {
            Symptom::NoWrites
        } else if behind != 0 {
            Symptom::MemberBehind
        } else {
            Symptom::NoReads
        };
        Some(Stall { symptom, stuck, detail: None })
    }

    /// Those of a set of nodes that have decided nothing that was proposed after healing.
    pub fn behind(&self, nodes: u8) -> u8 {
        let is_behind = |node: &NodeView| match self.describer.manifest.is_leaderless() {
            true => !node.probe_decided,
            false => self.first_probe.is_none_or(|at| node.decided < at),
        };
        nodes & set_where(&self.nodes, is_behind)
    }

    /// The set of the members that must serve a read.
    pub fn readers(&self, members: Membership) -> u8 {
        let manifest = self.describer.manifest;
        let members = members.all_members() & self.healed();
        match self.newest_leader() {
            _ if matches!(self.step, Some(Op::Recover { skips_reads: true, .. })) => 0,
            _ if !manifest.offers(OpKind::Read) => 0,
            Some(leader) if manifest.leader_reads => members & 1 << leader,
            _ => members,
        }
    }

    /// Whether a node that is gone may be needed, or one that was left out may still get in the way.
    /// A node that has yet to apply a change may be waiting for one that is gone.
    fn depends_on_the_left_out(&self) -> bool {
        let (healed, newest) = (self.healed(), self.newest_members());
        let may_need_others = |id: u8| {
            let own = self.node(id).members;
            let is_outdated = own != newest && !self.describer.manifest.members_on_append;
            own.voters != 0 && (is_outdated || !own.is_quorum(healed))
        };
        healed != self.all_nodes
            && (self.half_cut_off() != 0 || node_ids(self.all_nodes).any(may_need_others))
    }

    fn newest_members(&self) -> Membership {
        let leader = self.newest_leader().filter(|_| self.describer.manifest.members_on_append);
        let knowing = node_ids(self.all_nodes).filter(|&id| self.node(id).members.voters != 0);
        let furthest = knowing.max_by_key(|&id| self.node(id).decided);
        leader.or(furthest).map_or_else(Membership::default, |id| self.node(id).members)
    }

    /// Where a membership takes effect once it is decided, the old voters can leave before the new
    /// ones learn of it. Nobody can then be elected, which is a limit of that design.
    fn has_lost_its_voters(&self, newest: Membership) -> bool {
        let is_outdated = |id| {
            let own = self.node(id).members;
            !own.has_voter(id) || !own.is_quorum(newest.all_voters())
        };
        !self.describer.manifest.members_on_append
            && self.first_probe.is_none()
            && node_ids(self.leaders()).all(|id| self.node(id).members.has_voter(id))
            && node_ids(newest.all_voters()).any(is_outdated)
    }

    /// Whether a tick falls in the second half of the recovery.
    pub fn is_recent(&self, tick: u32) -> bool {
        tick > self.recovery_ticks / 2
    }

    /// The kinds of message, as bits, that a set of nodes still sends.
    fn recent_kinds(&self, senders: u8) -> u32 {
        let is_sent = |&kind: &usize| {
            node_ids(senders).any(|id| self.is_recent(self.node(id).last_sent[kind]))
        };
        (1..32).filter(is_sent).fold(0, |kinds, kind| kinds | 1 << kind)
    }

    /// What a set of stuck nodes still sends, as the end of a cause. Upkeep goes on in any stall.
    pub fn traffic(&self, stuck: u8) -> String {
        let is_upkeep =
            |&kind: &u8| matches!((self.describer.words.purpose)(kind), Purpose::Upkeep);
        let upkeep = (1..32).filter(is_upkeep).fold(0, |kinds, kind| kinds | 1 << kind);
        match self.recent_kinds(stuck) & !upkeep {
            0 => "the stuck nodes send nothing of note".to_owned(),
            kinds => {
                format!("the stuck nodes keep sending {}", self.describer.message_kinds(kinds))
            }
        }
    }

    pub fn report(&self, &Stall { symptom, stuck, detail }: &Stall) -> RuleResult {
        let (summary, task) = match symptom {
            Symptom::NoLeader => ("no leader is elected", "decided no new write"),
            Symptom::LeadersKeepChanging => ("leaders keep changing", "made no progress"),
            Symptom::NoWrites => ("no write is decided", "decided no new write"),
            Symptom::MemberBehind => ("a member never catches up", "decided no new write"),
            Symptom::NoReads => ("no read is served", "served no read"),
        };
        let message = describe::stall(self.recovery_ticks, self.left_out(), stuck, task);
        let refuser = node_ids(stuck)
            .find(|&id| self.is_recent(self.node(id).last_refusal.0))
            .filter(|_| matches!(symptom, Symptom::NoWrites | Symptom::NoReads));
        let Some(id) = refuser else {
            let detail = detail.map_or_else(|| self.traffic(stuck), str::to_owned);
            let first = stuck.trailing_zeros() as u8;
            let cause = format!("{summary}: {detail}");
            return Invariant::ProgressAfterHealing.violated(first, &cause, message);
        };
        let reason = &self.node(id).last_refusal.1;
        let cause = format!("{summary}: refused with \"{}\"", mask_values(reason));
        let message = format!("{message}. n{id} refuses with \"{reason}\"");
        let result = Invariant::ProgressAfterHealing.violated(id, &cause, message);
        result
            .map_err(|it| Box::new(Violation { circumstance: self.last_admin_request(id), ..*it }))
    }

    /// One error can have several causes, so the last thing that an operator asked counts too.
    fn last_admin_request(&self, id: u8) -> Option<String> {
        let (node, round) = (self.node(id), self.describer.words.round);
        let (kind, asked_in) = node.last_admin_request?;
        let request = match kind {
            OpKind::Transfer => "a transfer",
            OpKind::Change => "a change of members",
            _ => "a snapshot",
        };
        let which = if asked_in == node.state.round { "the same" } else { "an earlier" };
        Some(format!("after {request} in {which} {round}"))
    }
}

//! Rules for liveness. They are checked once, a fixed number of ticks after a quorum has healed.

use crate::domain::LibraryOption::{CheckQuorum, GroupCommit, MixedOptions, PreVote, SmallQuotas};
use crate::sim::adapter::event::Membership;
use crate::sim::check::history::{History, Request};
use crate::sim::check::violation::{Invariant, RuleResult, Violation};
use crate::sim::describe;
use crate::sim::family::raft::cluster::{Cluster, CommittedEntry, REMOVED_LEADER};
use crate::sim::family::raft::endings::withstands_one_way_cuts;
use crate::sim::family::raft::event::MessageKind;
use crate::sim::family::raft::stalls::still_sends;
use crate::sim::manifest::{Caveat, Wire};
use crate::sim::schedule::{Op, node_ids};

const FORGOTTEN_CHANGE: &str =
    "a restart makes a voter forget that a change is committed, and no leader is elected";
const LONE_JOINT_VOTER: &str = "the only voter of a joint configuration answers no read";
/// A few requests from before healing may be refused for a log that has grown since.
const STALE_VOTE_REQUESTS: u32 = 4;

impl Cluster {
    pub fn check_requests(&self, history: &History) -> RuleResult {
        // A leader that is over its quota has no way to refuse a forwarded write.
        let may_drop =
            |it: &Request| self.has(SmallQuotas) && !it.is_read && !self.node(it.node).is_leader();
        match history.check_calm(may_drop) {
            Err(lost) if self.has_lone_joint_voter() && lost.symptom.cause.ends_with("read") => {
                Invariant::ProgressAfterHealing.violated(lost.node, LONE_JOINT_VOTER, lost.message)
            }
            result => result,
        }
    }

    fn has_lone_joint_voter(&self) -> bool {
        self.members.is_joint() && self.members.all_voters().count_ones() == 1
    }

    pub fn check_recovery(&self, history: &History) -> RuleResult {
        let Some(Op::Recover { ticks, .. }) = self.step else { return Ok(()) };
        if self.depends_on_the_left_out(history) {
            return Ok(());
        }
        let members = self.members.all_members() & history.healed();
        let behind = members & self.nodes_where(|node| !node.probe_applied);
        let (stuck, task) = match behind {
            0 => (
                history.readers(self.members) & self.nodes_where(|node| !node.probe_answered),
                "served no read",
            ),
            _ => (behind, "applied no new write"),
        };
        if stuck == 0 {
            return self.check_joint_is_left(history, ticks);
        }
        let (Some(first), Some(cause)) =
            (node_ids(stuck).next(), self.cause_of_stall(history, stuck, behind))
        else {
            return Ok(());
        };
        let message = describe::stall(ticks, history.left_out(), stuck, task);
        // A term that is led twice can leave the newest log with a node that may not campaign.
        let earlier_cause = self.earlier_cause.filter(|_| cause == FORGOTTEN_CHANGE);
        let result = Invariant::ProgressAfterHealing.violated(first, &cause, message);
        result.map_err(|it| Box::new(Violation { earlier_cause, ..*it }))
    }

    /// Whether the healed nodes need one that is gone, or one that was left out may rightly keep
    /// them from making progress.
    fn depends_on_the_left_out(&self, history: &History) -> bool {
        let (healed, near) = (history.healed(), history.half_cut_off());
        if healed == history.all_nodes {
            return false;
        }
        let lacks_quorum = |leader: u8| !self.node(leader).members.is_quorum(healed);
        let is_needed =
            match self.nodes_where(|node| node.is_leader()) & healed & self.members.all_members() {
                0 => !self.can_elect(healed),
                leaders => node_ids(leaders).any(lacks_quorum),
            };
        let running = self.nodes_where(|node| node.up);
        let is_in_the_way = |id: u8| {
            let node = self.node(id);
            !withstands_one_way_cuts(self.setup)
                || history.links.filter(id)
                || history.node(id).stalled != 0
                || node.is_leader() && node.members.is_quorum(history.links.peers(id) & running)
        };
        is_needed
            || !self.members.is_quorum(healed)
            || self.has(GroupCommit)
            || node_ids(near).any(is_in_the_way)
    }

    /// Writes and reads go on in a joint configuration, so they do not show that it is stuck.
    fn check_joint_is_left(&self, history: &History, ticks: u32) -> RuleResult {
        let joint =
            |committed: &&CommittedEntry| committed.members.is_none_or(Membership::is_joint);
        let changes = self.committed.iter().rev().take_while(joint);
        let entering = changes.filter(|committed| committed.members.is_some()).last();
        let leaders = self.nodes_where(|node| node.is_leader() && node.members == self.members);
        match (entering, node_ids(leaders & history.healed()).next()) {
            (Some(entering), Some(leader))
                if !entering.entry.stays_joint() && self.has_ticked(leader, ticks) =>
            {
                let message = format!(
                    "{}, n{leader} still leads {}, which it was to leave by itself",
                    describe::since_healing(ticks, history.left_out()),
                    describe::members(self.members)
                );
                let cause = "a joint configuration is never left";
                let result = Invariant::ProgressAfterHealing.violated(leader, cause, message);
                result.map_err(|it| Box::new(Violation { caveat: Some(Caveat::JointExit), ..*it }))
            }
            _ => Ok(()),
        }
    }

    /// Whether the leader was really given time. An adapter may stop early once writes and reads
    /// work, and a trace does not record ticks, so this counts heartbeats instead.
    fn has_ticked(&self, leader: u8, ticks: u32) -> bool {
        self.node(leader).heartbeats.into_iter().any(|count| count > ticks / 2)
    }

    /// `None` where the protocol promises no progress.
    ///
    /// A cause that names a kind of node holds only if such a node is among the `stuck`. Any other
    /// stall is told apart by what the stuck nodes keep sending. Wire 1 cannot show that.
    fn cause_of_stall(&self, history: &History, stuck: u8, behind: u8) -> Option<String> {
        let members = self.members.all_members() & history.healed();
        let present = history.healed() | history.half_cut_off();
        let leaders = self.nodes_where(|node| node.is_leader()) & present;
        let leader_term = node_ids(leaders).map(|id| self.node(id).state.term).max();
        let is_wire_1 = history.describer.manifest.wire == Wire::One;
        // A leader that has lost its commit index goes by an earlier membership.
        let led =
            node_ids(leaders & stuck).fold(0, |set, id| set | self.node(id).members.all_voters());
        let suspects = if is_wire_1 { members } else { stuck | led & !members & present };
        // A removed node may never learn that it no longer leads.
        let is_leaderless = leaders & self.members.all_members() == 0;
        let outruns_leader = |id| leader_term.is_some_and(|term| self.node(id).state.term > term);
        let awaits_snapshot = suspects & self.nodes_where(|node| node.awaits_snapshot) != 0;
        let cause = if node_ids(leaders).any(|id| !self.node(id).members.has_voter(id)) {
            REMOVED_LEADER
        } else if is_leaderless && self.is_a_race_of_terms(history) {
            return None;
        } else if is_leaderless
            && !self.can_elect(history.healed())
            && (leaders == 0 || !awaits_snapshot)
        {
            // Otherwise the old voters left before the others learnt of it, as the design allows.
            let forgetful = self.nodes_where(|node| node.state.commit < node.highest_commit);
            let is_forgotten = forgetful & self.members.all_voters() != 0;
            if !is_forgotten && self.earlier_cause.is_none() || self.has_shrunk_from_two_voters() {
                return None;
            }
            FORGOTTEN_CHANGE
        } else if behind == 0 && self.has_lone_joint_voter() {
            LONE_JOINT_VOTER
        } else if awaits_snapshot {
            "a follower waits for ever for the snapshot that it asked for"
        } else if self.may_ignore_earlier_terms()
            && node_ids(suspects)
                .any(|id| outruns_leader(id) && !self.node(id).members.has_voter(id))
        {
            "a member that cannot campaign has a later term than the leader, and ignores it"
        } else if self.has(MixedOptions)
            && !history.is_recent(history.last_election)
            && node_ids(suspects).any(outruns_leader)
        {
            "a voter with other settings ignores the leader, and the rest ignore its campaigns"
        } else if (is_leaderless || node_ids(stuck).any(outruns_leader))
            && self.nodes_where(|node| node.needless_refusals > STALE_VOTE_REQUESTS) & present != 0
        {
            "nothing is committed: a voter keeps refusing a candidate whose log is newer than its own"
        } else {
            let symptom = match behind {
                0 => "reads are never answered",
                _ if behind != members => "a member never catches up",
                _ => "nothing is committed",
            };
            // Stored findings know the stall after a snapshot request by its symptom alone.
            if !is_wire_1 && suspects & self.nodes_where(|node| node.asked_for_snapshot) == 0 {
                let bypasses_leader =
                    |id| outruns_leader(id) && self.node(id).members.all_voters() & leaders == 0;
                let detail = match !is_leaderless && node_ids(stuck).any(bypasses_leader) {
                    true => {
                        "a stuck node has a later term, and campaigns without asking the leader"
                            .to_owned()
                    }
                    false => history.traffic(stuck),
                };
                return Some(format!("{symptom}: {detail}"));
            }
            symptom
        };
        Some(cause.to_owned())
    }

    /// With either of these options, a node answers a leader of an earlier term, and so deposes it.
    fn may_ignore_earlier_terms(&self) -> bool {
        self.has(MixedOptions) || !self.has(PreVote) && !self.has(CheckQuorum)
    }

    /// Whether a voter with the newest log has a quorum among those `present`, by its own
    /// membership. A change takes effect on a node only when that node applies it.
    fn can_elect(&self, present: u8) -> bool {
        let voters = self.members.all_voters() & present;
        let newest = node_ids(voters).map(|id| self.node(id).log.last_position()).max();
        node_ids(voters).any(|id| {
            let node = self.node(id);
            Some(node.log.last_position()) == newest
                && node.members.has_voter(id)
                && node.members.is_quorum(voters)
        })
    }

    /// A candidate never tells its term to one that it does not know as a voter. The voters that both
    /// ask then ignore that one's earlier terms. Random timeouts end this race some time, and a
    /// schedule's even ones never.
    fn is_a_race_of_terms(&self, history: &History) -> bool {
        let campaigns = |&id: &u8| still_sends(history, id, MessageKind::VoteRequest);
        let candidates =
            node_ids(history.healed()).filter(campaigns).fold(0, |set, id| set | 1 << id);
        node_ids(candidates).any(|id| {
            let node = self.node(id);
            let strangers = candidates & !node.members.all_voters();
            node_ids(strangers).map(|stranger| self.node(stranger)).any(|stranger| {
                stranger.members.all_voters() & node.members.all_voters() != 0
                    && stranger.state.term <= node.state.term
            })
        })
    }

    /// The one that leaves may go before the other learns of it. etcd raft documents that limit of
    /// its design, which raft-rs shares.
    fn has_shrunk_from_two_voters(&self) -> bool {
        let voters = self.members.all_voters();
        voters.count_ones() == 1
            && node_ids(voters).all(|id| self.node(id).members.all_voters().count_ones() == 2)
    }
}

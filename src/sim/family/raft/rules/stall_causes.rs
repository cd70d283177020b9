//! Names the cause of a stall in a cluster whose logs can be seen.

use crate::domain::LibraryOption::{CheckQuorum, MixedOptions, PreVote};
use crate::sim::check::history::History;
use crate::sim::family::raft::cluster::{Cluster, REMOVED_LEADER};
use crate::sim::family::raft::event::MessageKind;
use crate::sim::family::raft::stalls::still_sends;
use crate::sim::manifest::Wire;
use crate::sim::schedule::node_ids;

pub const FORGOTTEN_CHANGE: &str =
    "a restart makes a voter forget that a change is committed, and no leader is elected";
pub const LONE_JOINT_VOTER: &str = "the only voter of a joint configuration answers no read";
/// A few requests from before healing may be refused for a log that has grown since.
const STALE_VOTE_REQUESTS: u32 = 4;

enum Diagnosis {
    Bug(&'static str),
    /// The protocol promises no progress here.
    Excused,
}

type Condition = fn(&StalledCluster) -> bool;

/// The first row that holds decides. A cause goes into a finding's id, so both the words and the
/// order have to stay.
const DIAGNOSES: [(Condition, Diagnosis); 9] = [
    (|it| it.has_removed_leader(), Diagnosis::Bug(REMOVED_LEADER)),
    (|it| it.is_leaderless && it.is_a_race_of_terms(), Diagnosis::Excused),
    (|it| it.cannot_elect() && it.has_lost_its_voters_by_design(), Diagnosis::Excused),
    (|it| it.cannot_elect(), Diagnosis::Bug(FORGOTTEN_CHANGE)),
    (|it| it.behind == 0 && it.cluster.has_lone_joint_voter(), Diagnosis::Bug(LONE_JOINT_VOTER)),
    (
        |it| it.awaits_snapshot(),
        Diagnosis::Bug("a follower waits for ever for the snapshot that it asked for"),
    ),
    (
        |it| it.non_voter_ignores_leader(),
        Diagnosis::Bug(
            "a member that cannot campaign has a later term than the leader, and ignores it",
        ),
    ),
    (
        |it| it.voter_with_other_settings_ignores_leader(),
        Diagnosis::Bug(
            "a voter with other settings ignores the leader, and the rest ignore its campaigns",
        ),
    ),
    (
        |it| it.voter_refuses_newer_log(),
        Diagnosis::Bug(
            "nothing is committed: a voter keeps refusing a candidate whose log is newer than its own",
        ),
    ),
];

/// Each `u8` is a set of nodes.
pub struct StalledCluster<'a> {
    cluster: &'a Cluster,
    history: &'a History<'a>,
    stuck: u8,
    /// The stuck nodes, unless they only fail to serve reads.
    behind: u8,
    healed_members: u8,
    /// Those that the healed nodes can exchange any message with.
    present: u8,
    leaders: u8,
    /// A cause that names a kind of node holds only if there is one among these.
    suspects: u8,
    is_leaderless: bool,
    /// Its traces cannot show what the stuck nodes keep sending.
    is_wire_1: bool,
}

impl<'a> StalledCluster<'a> {
    pub fn new(cluster: &'a Cluster, history: &'a History, stuck: u8, behind: u8) -> Self {
        let healed_members = cluster.members.all_members() & history.healed();
        let present = history.healed() | history.half_cut_off();
        let leaders = cluster.nodes_where(|node| node.is_leader()) & present;
        let is_wire_1 = history.describer.manifest.wire == Wire::One;
        // A leader that has lost its commit index goes by an earlier membership.
        let led = node_ids(leaders & stuck)
            .fold(0, |set, id| set | cluster.node(id).members.all_voters());
        let suspects =
            if is_wire_1 { healed_members } else { stuck | led & !healed_members & present };
        // A removed node may never learn that it no longer leads.
        let is_leaderless = leaders & cluster.members.all_members() == 0;
        Self {
            cluster,
            history,
            stuck,
            behind,
            healed_members,
            present,
            leaders,
            suspects,
            is_leaderless,
            is_wire_1,
        }
    }

    /// `None` where the protocol promises no progress.
    pub fn cause(&self) -> Option<String> {
        match DIAGNOSES.iter().find(|(holds, _)| holds(self)) {
            Some((_, Diagnosis::Bug(cause))) => Some((*cause).to_owned()),
            Some((_, Diagnosis::Excused)) => None,
            None => Some(self.symptom_and_traffic()),
        }
    }

    /// Tells apart the stalls that have no row of their own.
    fn symptom_and_traffic(&self) -> String {
        let symptom = match self.behind {
            0 => "reads are never answered",
            behind if behind != self.healed_members => "a member never catches up",
            _ => "nothing is committed",
        };
        // Stored findings know the stall after a snapshot request by its symptom alone.
        let askers = self.cluster.nodes_where(|node| node.asked_for_snapshot);
        if self.is_wire_1 || self.suspects & askers != 0 {
            return symptom.to_owned();
        }
        let bypasses_leader = |id| {
            self.outruns_leader(id)
                && self.cluster.node(id).members.all_voters() & self.leaders == 0
        };
        if !self.is_leaderless && node_ids(self.stuck).any(bypasses_leader) {
            format!(
                "{symptom}: a stuck node has a later term, and campaigns without asking the leader"
            )
        } else {
            format!("{symptom}: {}", self.history.traffic(self.stuck))
        }
    }

    fn outruns_leader(&self, id: u8) -> bool {
        let term = |id| self.cluster.node(id).state.term;
        node_ids(self.leaders).map(term).max().is_some_and(|newest| term(id) > newest)
    }

    fn counts_itself_a_voter(&self, id: u8) -> bool {
        self.cluster.node(id).members.has_voter(id)
    }

    fn has_removed_leader(&self) -> bool {
        node_ids(self.leaders).any(|id| !self.counts_itself_a_voter(id))
    }

    /// A candidate never tells its term to one that it does not know as a voter. The voters that both
    /// ask then ignore that one's earlier terms. Random timeouts end this race some time, and a
    /// schedule's even ones never.
    fn is_a_race_of_terms(&self) -> bool {
        let Self { cluster, history, .. } = self;
        let campaigns = |&id: &u8| still_sends(history, id, MessageKind::VoteRequest);
        let candidates =
            node_ids(history.healed()).filter(campaigns).fold(0, |set, id| set | 1 << id);
        node_ids(candidates).any(|id| {
            let node = cluster.node(id);
            let strangers = candidates & !node.members.all_voters();
            node_ids(strangers).map(|stranger| cluster.node(stranger)).any(|stranger| {
                stranger.members.all_voters() & node.members.all_voters() != 0
                    && stranger.state.term <= node.state.term
            })
        })
    }

    fn cannot_elect(&self) -> bool {
        self.is_leaderless
            && !self.cluster.can_elect(self.history.healed())
            && (self.leaders == 0 || !self.awaits_snapshot())
    }

    /// Whether the old voters left before the others learnt of it, and nobody forgot anything.
    ///
    /// Of two voters, the one that leaves may always go too soon. etcd raft documents that limit of
    /// its design, which raft-rs shares.
    fn has_lost_its_voters_by_design(&self) -> bool {
        let (cluster, voters) = (self.cluster, self.cluster.members.all_voters());
        let forgetful = cluster.nodes_where(|node| node.state.commit < node.highest_commit);
        let has_shrunk_from_two = voters.count_ones() == 1
            && node_ids(voters).all(|id| cluster.node(id).members.all_voters().count_ones() == 2);
        forgetful & voters == 0 && cluster.earlier_cause.is_none() || has_shrunk_from_two
    }

    fn awaits_snapshot(&self) -> bool {
        self.suspects & self.cluster.nodes_where(|node| node.awaits_snapshot) != 0
    }

    /// With pre-vote or check-quorum, a node answers a leader of an earlier term, and so deposes it.
    fn non_voter_ignores_leader(&self) -> bool {
        let has = |option| self.cluster.has(option);
        (has(MixedOptions) || !has(PreVote) && !has(CheckQuorum))
            && node_ids(self.suspects)
                .any(|id| self.outruns_leader(id) && !self.counts_itself_a_voter(id))
    }

    fn voter_with_other_settings_ignores_leader(&self) -> bool {
        self.cluster.has(MixedOptions)
            && !self.history.is_recent(self.history.last_election)
            && node_ids(self.suspects).any(|id| self.outruns_leader(id))
    }

    fn voter_refuses_newer_log(&self) -> bool {
        let refusers =
            self.cluster.nodes_where(|node| node.needless_refusals > STALE_VOTE_REQUESTS);
        (self.is_leaderless || node_ids(self.stuck).any(|id| self.outruns_leader(id)))
            && refusers & self.present != 0
    }
}

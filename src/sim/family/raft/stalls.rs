//! Tells a Raft cluster's stalls apart by the exchange that keeps failing, so that the nodes that
//! merely wait for it do not change the cause.

use super::event::MessageKind::{self, *};
use crate::sim::check::history::History;
use crate::sim::check::progress::{Stall, Symptom};
use crate::sim::schedule::node_ids;

pub fn sharpened(history: &History, stall: Stall) -> Stall {
    match stall.symptom {
        Symptom::NoLeader => Stall { detail: obstacle_to_election(history), ..stall },
        // A follower that refuses the log stops every write if the quorum needs it.
        Symptom::NoWrites | Symptom::MemberBehind | Symptom::LeadersKeepChanging => {
            let mut followers = node_ids(stall.stuck & !history.leaders());
            let failing =
                followers.find_map(|id| Some((id, obstacle_to_replication(history, id)?)));
            failing.map_or(stall, |(id, detail)| Stall {
                symptom: Symptom::MemberBehind,
                stuck: 1 << id,
                detail: Some(detail),
            })
        }
        Symptom::NoReads => stall,
    }
}

pub fn still_sends(history: &History, id: u8, kind: MessageKind) -> bool {
    history.is_recent(history.node(id).last_sent[kind as usize])
}

fn obstacle_to_replication(history: &History, id: u8) -> Option<&'static str> {
    match [AppendAck, AppendRefusal, SnapshotReply].map(|kind| still_sends(history, id, kind)) {
        [false, true, false] => Some("it refuses every append"),
        [false, true, true] => Some("it refuses the append after every snapshot"),
        [false, false, true] => Some("it is sent nothing but snapshots"),
        _ => None,
    }
}

/// Why the voters that the candidates need do not elect one, where their memberships tell.
fn obstacle_to_election(history: &History) -> Option<&'static str> {
    let asks =
        |&id: &u8| [VoteRequest, PreVoteRequest].iter().any(|&it| still_sends(history, id, it));
    let candidates: Vec<u8> = node_ids(history.all_nodes).filter(asks).collect();
    let voters_of = |candidate: u8| node_ids(history.node(candidate).members.all_voters());
    let needs = || candidates.iter().flat_map(|&id| voters_of(id).map(move |voter| (id, voter)));
    let knows = |id: u8, voter: u8| history.node(id).members.has_voter(voter);
    if candidates.is_empty() {
        Some("nobody campaigns")
    } else if needs().any(|(candidate, voter)| !knows(voter, candidate)) {
        Some("a candidate needs a node that does not know it as a voter")
    } else if needs().any(|(_, voter)| !knows(voter, voter)) {
        Some("a candidate needs a node that no longer counts itself a voter")
    } else {
        None
    }
}

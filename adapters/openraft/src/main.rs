//! Runs Agora's schedules over openraft 0.9.

mod network;
mod replica;
mod store;

use std::io::Cursor;

use agora_sdk::Members;
use openraft::{EmptyNode, LeaderId, Membership};

openraft::declare_raft_types!(pub Types: D = u32, R = (), Node = EmptyNode);

/// Openraft lets a candidate with a higher id take over within a term. So the term that Agora is told
/// is ten times the library's, plus the id of the node voted for.
fn round(leader: &LeaderId<u64>) -> u64 {
    leader.term * 10 + leader.node_id
}

fn set_of(ids: impl IntoIterator<Item = u64>) -> u8 {
    ids.into_iter().fold(0, |set, id| set | 1 << id)
}

fn members(membership: &Membership<u64, EmptyNode>) -> Members {
    let mut configs =
        membership.get_joint_config().iter().rev().map(|it| set_of(it.iter().copied()));
    Members {
        voters: configs.next().unwrap_or(0),
        outgoing: configs.next().unwrap_or(0),
        learners: set_of(membership.learner_ids()),
        ..Members::default()
    }
}

fn main() -> std::io::Result<()> {
    agora_sdk::serve_async::<replica::Server>()
}

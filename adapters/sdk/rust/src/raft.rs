//! The numbers that every adapter of the Raft family shares.

use crate::{Manifest, Setup};

/// The kinds of message.
pub mod kind {
    pub const VOTE_REQUEST: u8 = 1;
    pub const VOTE: u8 = 2;
    pub const VOTE_REFUSAL: u8 = 3;
    pub const PRE_VOTE_REQUEST: u8 = 4;
    pub const PRE_VOTE_REPLY: u8 = 5;
    pub const APPEND: u8 = 6;
    pub const APPEND_ACK: u8 = 7;
    pub const APPEND_REFUSAL: u8 = 8;
    pub const HEARTBEAT: u8 = 9;
    pub const HEARTBEAT_REPLY: u8 = 10;
    pub const SNAPSHOT: u8 = 11;
    pub const PROPOSAL: u8 = 12;
    pub const READ_REQUEST: u8 = 13;
    pub const READ_REPLY: u8 = 14;
    pub const TIMEOUT_NOW: u8 = 15;
    pub const OTHER: u8 = 16;
    pub const SNAPSHOT_REPLY: u8 = 17;
}

pub mod state {
    pub const FOLLOWER: u8 = 0;
    pub const PRE_CANDIDATE: u8 = 1;
    pub const CANDIDATE: u8 = 2;
    pub const LEADER: u8 = 3;
}

/// The options that a plan can ask for. An adapter numbers its own from 16.
pub mod option {
    pub const PRE_VOTE: u8 = 0;
    pub const CHECK_QUORUM: u8 = 1;
    pub const ASYNC_WRITES: u8 = 2;
    pub const BATCH_APPENDS: u8 = 3;
    pub const LAZY_COMMIT: u8 = 4;
    pub const SMALL_MESSAGES: u8 = 5;
    pub const NARROW_WINDOW: u8 = 6;
    pub const SMALL_APPLIES: u8 = 7;
    pub const EARLY_APPLY: u8 = 8;
    pub const SMALL_QUOTAS: u8 = 9;
    pub const LEASE_READS: u8 = 10;
    pub const MIXED_OPTIONS: u8 = 11;
    pub const BOOTSTRAP: u8 = 12;
    pub const SLOW_SNAPSHOTS: u8 = 13;
    pub const REMOVED_NODES_STOP: u8 = 14;
    pub const GROUP_COMMIT: u8 = 15;
}

const MESSAGES: [&str; 17] = [
    "vote request",
    "vote",
    "vote refusal",
    "pre-vote request",
    "pre-vote reply",
    "append",
    "append ack",
    "append refusal",
    "heartbeat",
    "heartbeat reply",
    "snapshot",
    "forwarded proposal",
    "read request",
    "read reply",
    "order to campaign",
    "message",
    "snapshot reply",
];

const OPTIONS: [(&str, &str); 16] = [
    ("pre_vote", "pre-vote"),
    ("check_quorum", "check-quorum"),
    ("async_writes", "asynchronous storage writes"),
    ("batch_appends", "batched appends"),
    ("lazy_commit", "no broadcast of the commit index"),
    ("small_messages", "one entry in each message"),
    ("narrow_window", "two appends in flight at most"),
    ("small_applies", "one committed entry at a time"),
    ("early_apply", "applying in parallel with storing"),
    ("small_quotas", "quotas of a few entries on what is sent or uncommitted"),
    ("lease_reads", "reads on a lease, with all clocks in step"),
    ("mixed_options", "the library's default settings on even-numbered nodes"),
    ("bootstrap", "a start from empty logs"),
    ("slow_snapshots", "snapshots that take time to make"),
    ("removed_nodes_stop", "removed nodes that stop"),
    ("group_commit", "group commit, with odd and even nodes as the groups"),
];

/// The setup as one node sees it. With `MIXED_OPTIONS`, an even-numbered node has none of the
/// options before `LEASE_READS`.
pub fn setup_of(id: u8, setup: Setup) -> Setup {
    let has_defaults = setup.has(option::MIXED_OPTIONS) && id & 1 == 0;
    let dropped = if has_defaults { (1 << option::LEASE_READS) - 1 } else { 0 };
    Setup { options: setup.options & !dropped, ..setup }
}

/// Names the family's states, the `offered` options, and every kind of message but the `unused`.
pub fn manifest(offered: &[u8], unused: &[u8]) -> Manifest {
    let options = (0..).zip(OPTIONS).filter(|(number, _)| offered.contains(number));
    Manifest {
        family: Some("raft"),
        messages: (1..).zip(MESSAGES).filter(|(kind, _)| !unused.contains(kind)).collect(),
        states: (0..).zip(["follower", "pre-candidate", "candidate", "leader"]).collect(),
        options: options.map(|(number, (name, description))| (number, name, description)).collect(),
        usual: offered.iter().filter(|&&it| it <= option::CHECK_QUORUM).map(|it| 1 << it).sum(),
        one_clock: 1 << option::LEASE_READS,
        ..Manifest::default()
    }
}

/// Set in the detail of an append whose entries do not follow on from its position.
pub const MISNUMBERED: u32 = 1 << 31;

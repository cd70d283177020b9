//! The operations of a schedule. Their names and fields are the keys of stored schedules.

use serde::{Deserialize, Serialize};
use strum::FromRepr;

use super::Mutation;

/// Selectors, which name a node by its current state instead of its id. The adapter resolves them.
pub mod select {
    pub const ANY: u8 = 0;
    pub const NEWEST_LEADER: u8 = 8;
    pub const OLDEST_LEADER: u8 = 9;
    /// Add 0 to 15 to choose among several.
    pub const NON_LEADER: u8 = 16;
    pub const STOPPED: u8 = 32;
}

/// The stages of a node's work that a `Stall` can pause, as bits.
pub mod stage {
    pub const OUTPUT: u8 = 1;
    pub const DISK: u8 = 2;
    pub const APPLY: u8 = 4;
    pub const ALL: u8 = 7;
}

/// Which links a `Cut` breaks, between its nodes and the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Both,
    Out,
    In,
    /// Only the links from the cut's node to its group.
    ToGroup,
}

/// The `nth` message that matches. 0 matches any node or kind, and -1 is the newest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pick {
    pub to: u8,
    pub from: u8,
    pub message_kind: u8,
    pub nth: i32,
}

/// The sets of nodes to make voters, to make learners and to remove. With none, it leaves a joint
/// configuration.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub voters: u8,
    pub learners: u8,
    pub removed: u8,
    /// The simplest way (0), the library's choice (1), or one of the two joint styles.
    pub style: u8,
}

impl Change {
    pub const JOINT: u8 = 2;
    pub const JOINT_UNTIL_TOLD: u8 = 3;

    pub fn from_bits(bits: u32) -> Self {
        let [voters, learners, removed, style] = bits.to_le_bytes();
        Self { voters, learners, removed, style: style & 3 }
    }

    pub fn bits(self) -> u32 {
        u32::from_le_bytes([self.voters, self.learners, self.removed, self.style])
    }
}

/// One round of a Byzantine protocol, and the faults that last as long.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    /// Who leads from the next round on, or 0 for no change. This round's votes may go to it.
    pub leader: u8,
    /// The nodes that are cut off from the rest, and those that nobody hears.
    pub group: u8,
    pub muted: u8,
    /// A bit for each kind of message that this holds back, or 0 for all.
    pub message_kinds: u32,
}

/// A field that names one node may hold a selector. The adapter numbers writes and reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Op {
    Deliver(Pick),
    Drop(Pick),
    DeliverLate(Pick),
    Duplicate(Pick),
    /// With 0 hops, until no message is left.
    Settle {
        hops: u32,
    },
    Tick {
        node: u8,
        ticks: u32,
    },
    /// Messages flow after each tick.
    Elapse {
        node: u8,
        ticks: u32,
    },
    Timeout {
        node: u8,
    },
    /// `message_kinds` has a bit for each kind that is held back, or is 0 for all.
    Cut {
        node: u8,
        group: u8,
        direction: Direction,
        message_kinds: u32,
    },
    Heal,
    Crash {
        node: u8,
    },
    /// The node will crash in its `write`th write from now, which `lands` on the disk or does not.
    CrashInWrite {
        node: u8,
        write: u32,
        lands: bool,
    },
    Restart {
        node: u8,
    },
    Stall {
        node: u8,
        stages: u8,
    },
    Resume {
        node: u8,
        stages: u8,
    },
    Work {
        node: u8,
        stages: u8,
    },
    Write {
        node: u8,
        request: u32,
    },
    Read {
        node: u8,
        request: u32,
    },
    Change {
        node: u8,
        change: Change,
        spare_leader: bool,
    },
    Transfer {
        node: u8,
        to: u8,
    },
    Compact {
        node: u8,
        keep: u32,
    },
    Unreachable {
        node: u8,
        peer: u8,
    },
    RequestSnapshot {
        node: u8,
    },
    ForgetLeader {
        node: u8,
    },
    /// The faults of the nodes that are `left_out` go on.
    Recover {
        ticks: u32,
        #[serde(default)]
        left_out: u8,
        #[serde(default)]
        skips_reads: bool,
    },
    Round(Round),
    /// Acts on the messages from a faulty node to the set `to`. Kind 0 matches any.
    Mutate {
        node: u8,
        to: u8,
        message_kind: u8,
        mutation: Mutation,
    },
    /// Breaks an ordered link, which loses what is on it.
    Reset {
        node: u8,
        peer: u8,
    },
    Campaign {
        node: u8,
    },
    /// Sends the node's latest read again, if it has had no answer.
    RetryRead {
        node: u8,
        request: u32,
    },
    /// The node's next `count` writes and changes go into one proposal.
    Combine {
        node: u8,
        count: u32,
    },
}

/// An operation's number on the wire, and its name in a manifest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, FromRepr, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum OpKind {
    Deliver = 1,
    Drop,
    DeliverLate,
    Duplicate,
    Settle,
    Tick,
    Timeout,
    Cut,
    Heal,
    Crash,
    Restart,
    Stall,
    Resume,
    Work,
    Write,
    Read,
    Change,
    Transfer,
    Compact,
    Unreachable,
    RequestSnapshot,
    ForgetLeader,
    Recover,
    CrashInWrite,
    Elapse,
    Round,
    Mutate,
    Reset,
    Campaign,
    RetryRead,
    Combine,
}

impl Op {
    pub const SETTLE_FULLY: Self = Self::Settle { hops: 0 };

    pub fn write(node: u8) -> Self {
        Self::Write { node, request: 0 }
    }

    pub fn read(node: u8) -> Self {
        Self::Read { node, request: 0 }
    }

    /// Whether it is something that an operator asks of a leader.
    pub fn is_admin_request(self) -> bool {
        matches!(self, Self::Change { .. } | Self::Transfer { .. } | Self::Compact { .. })
    }

    /// Whether it delivers a message from the past.
    pub fn is_late(self) -> bool {
        matches!(self, Self::DeliverLate(_) | Self::Duplicate(_))
    }
}

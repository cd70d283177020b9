//! The events that an adapter reports while it runs one schedule.

use crate::sim::schedule::{Mutation, Op, Setup};

/// Marks the value of a membership change.
pub const CHANGE_VALUE: u32 = 1 << 31;
/// Marks the writes and reads that probe a healed cluster.
pub const PROBE_VALUE: u32 = 1 << 30;
/// Marks the value of a block, in the Byzantine family.
pub const BLOCK_VALUE: u32 = 1 << 29;

/// Whether a decided value is a client's write: not a change, a block or the library's own.
pub fn is_write(value: u32) -> bool {
    value != 0 && value & (CHANGE_VALUE | BLOCK_VALUE) == 0
}

/// Blocks are numbered from 1 as they appear, and 0 is nil.
pub fn block_number(value: u32) -> u32 {
    value % BLOCK_VALUE
}

/// Each field is a set of nodes, with bit `id` set for each. `outgoing` is empty unless the
/// configuration is joint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Membership {
    pub voters: u8,
    pub outgoing: u8,
    pub learners: u8,
}

impl Membership {
    pub fn of(setup: Setup) -> Self {
        Self { voters: setup.voters, outgoing: 0, learners: setup.learners }
    }

    pub fn all_voters(self) -> u8 {
        self.voters | self.outgoing
    }

    pub fn all_members(self) -> u8 {
        self.all_voters() | self.learners
    }

    pub fn has_voter(self, id: u8) -> bool {
        self.all_voters() & (1 << id) != 0
    }

    pub fn is_joint(self) -> bool {
        self.outgoing != 0
    }

    pub fn is_quorum(self, set: u8) -> bool {
        is_majority(set, self.voters) && (!self.is_joint() || is_majority(set, self.outgoing))
    }

    /// Such a set is a quorum for nodes that have not entered a joint configuration yet, or have
    /// left it.
    pub fn has_majority_in_either_half(self, set: u8) -> bool {
        is_majority(set, self.voters) || is_majority(set, self.outgoing)
    }
}

fn is_majority(set: u8, voters: u8) -> bool {
    2 * (voters & set).count_ones() > voters.count_ones()
}

/// The state after every decision up to `position`: a snapshot, or what a node starts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Checkpoint {
    pub position: u32,
    pub round: u32,
    pub members: Membership,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct State {
    /// A number in the manifest's `states`.
    pub name: u8,
    /// A term, a view or a ballot.
    pub round: u32,
    /// Only an adapter that reports logs gives it.
    pub vote: u8,
    /// With logs, the commit index. In the Byzantine family, the position that the round is for.
    pub commit: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Message {
    pub from: u8,
    pub to: u8,
    /// A number in the manifest's `messages`.
    pub kind: u8,
    pub round: u32,
    pub position: u32,
    /// The family gives it a meaning.
    pub detail: u32,
}

/// What a vote is about. A node may bind itself to only one value for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    pub kind: u8,
    pub round: u32,
    pub position: u32,
}

/// Something that happened on one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'t> {
    /// An operation begins. Its selectors are resolved: "the newest leader" has become a node id.
    Step(Op),
    Start(Checkpoint),
    State(State),
    Restore(Checkpoint),
    Decide {
        position: u32,
        round: u32,
        value: u32,
    },
    Members {
        position: u32,
        members: Membership,
    },
    Send(Message),
    /// Messages are numbered from 0 as they are sent.
    Receive {
        number: usize,
        message: Message,
    },
    /// A client's request reaches the node.
    Invoke {
        request: u32,
        is_read: bool,
    },
    Acknowledge {
        write: u32,
        position: u32,
    },
    Answer {
        read: u32,
        position: u32,
    },
    Refuse {
        request: u32,
        reason: &'t str,
    },
    Vote {
        slot: Slot,
        value: u32,
    },
    CrashInWrite {
        landed: bool,
    },
    /// The node ends for good.
    Stop,
    /// Reported only by an adapter whose leaders hold leases.
    Tick,
    /// One more tick of recovery begins, on every node.
    RecoveryTick,
    /// Recovery has had all its time, and its probes have not succeeded.
    GiveUp,
    /// `file:line`, a line break, and the message.
    Panic(&'t str),
    /// Only an adapter that reports logs has these two.
    Append {
        position: u32,
        round: u32,
        value: u32,
    },
    Stored {
        position: u32,
        round: u32,
    },
    /// The rest are the Byzantine family's. This one comes just before the message arrives, if it
    /// does. `change` is empty, or such as "from 3 to 4".
    Mutate {
        message: Message,
        mutation: Mutation,
        change: &'t str,
    },
    /// `parent` is a block's number, or 0 if it is not known.
    Block {
        value: u32,
        parent: u32,
        is_invalid: bool,
    },
    Lock {
        slot: Slot,
        value: u32,
    },
    /// The node takes it as proven that a quorum among `signers` cast this vote.
    Certify {
        slot: Slot,
        value: u32,
        signers: u8,
    },
    /// The node's library is about to run. This tells on which node a process died.
    Turn,
    /// Only a traced run has these.
    Note(Note, &'t str),
    /// The last two come from the checks, and not from an adapter: the event before broke an
    /// invariant on this node, and no more events are judged.
    Violation,
    End,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
pub enum Note {
    /// A line of the library's own log.
    Log,
    /// Those of the message that has just been sent.
    Fields,
    Backtrace,
}

//! Decodes a trace: the events that an adapter reports while it runs one schedule.

use anyhow::{Context, Result, bail, ensure};
use strum::FromRepr;

use crate::sim::schedule::{MAX_NODES, Op, OpKind};

/// Marks the value of a membership entry.
pub const CHANGE_VALUE: u32 = 1 << 31;
/// Marks the writes and reads that probe a healed cluster.
pub const PROBE_VALUE: u32 = 1 << 30;
const RECORD_BYTES: usize = 16;
/// Keeps arithmetic on indexes far from overflow.
const MAX_INDEX: u32 = 1 << 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, FromRepr)]
#[repr(u8)]
pub enum RaftRole {
    #[default]
    Follower,
    PreCandidate,
    Candidate,
    Leader,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum MessageKind {
    VoteRequest = 1,
    Vote,
    VoteRefusal,
    PreVoteRequest,
    PreVoteReply,
    Append,
    AppendAck,
    AppendRefusal,
    Heartbeat,
    HeartbeatReply,
    Snapshot,
    Proposal,
    ReadRequest,
    ReadReply,
    TimeoutNow,
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LogEntry {
    pub term: u32,
    pub value: u32,
}

impl LogEntry {
    /// For a membership change that enters a joint configuration: whether it stays there until it
    /// is told to leave, rather than leaving automatically.
    pub fn stays_joint(self) -> bool {
        self.value.to_le_bytes()[3] & 3 == 3
    }

    pub fn is_change(self) -> bool {
        self.value & CHANGE_VALUE != 0
    }

    pub fn is_write(self) -> bool {
        self.value != 0 && !self.is_change()
    }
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
    fn unpack(packed: u32) -> Self {
        let [voters, outgoing, learners, _] = packed.to_le_bytes();
        Self { voters, outgoing, learners }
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
        let majority = |half: u8| 2 * (half & set).count_ones() > half.count_ones();
        majority(self.voters) && (!self.is_joint() || majority(self.outgoing))
    }
}

/// The log position and the membership of a snapshot, or of the state that a node starts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SnapshotMeta {
    pub index: u32,
    pub term: u32,
    pub members: Membership,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct NodeState {
    pub role: RaftRole,
    pub term: u32,
    pub vote: u8,
    pub commit: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RaftMessage {
    pub from: u8,
    pub to: u8,
    pub kind: MessageKind,
    pub term: u32,
    pub index: u32,
    /// The id of the read that the message belongs to, or else how many entries it carries.
    pub detail: u32,
}

/// Something that happened on one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TraceEvent<'t> {
    /// An operation begins. Its selectors are resolved: "the newest leader" has become a node id.
    Step(Op),
    Start(SnapshotMeta),
    State(NodeState),
    Append {
        index: u32,
        entry: LogEntry,
    },
    Snapshot(SnapshotMeta),
    /// The entries of `term` up to `index` are durable. Term 0 stands for a snapshot.
    Stored {
        index: u32,
        term: u32,
    },
    Apply {
        index: u32,
        entry: LogEntry,
    },
    Members {
        index: u32,
        members: Membership,
    },
    Send(RaftMessage),
    /// Messages are numbered from 0 as they are sent.
    Receive {
        message: usize,
    },
    ReadBegin {
        read: u32,
    },
    ReadEnd {
        read: u32,
        index: u32,
    },
    /// `file:line`, a line break, and the message.
    Panic(&'t str),
}

/// Splits the next event, and the id of its node, off `bytes`.
#[inline]
pub fn take_event<'t>(bytes: &mut &'t [u8]) -> Result<(u8, TraceEvent<'t>)> {
    let (record, rest) =
        bytes.split_first_chunk::<RECORD_BYTES>().context("a record is cut short")?;
    *bytes = rest;
    let bits = u128::from_le_bytes(*record);
    let word = |at: u32| (bits >> (8 * at)) as u32;
    let ([kind, node, peer, sort], a, b, c) = (word(0).to_le_bytes(), word(4), word(8), word(12));
    ensure!(node <= MAX_NODES && (node > 0 || kind == 1), "a record names node {node}");
    ensure!(a < MAX_INDEX && b < MAX_INDEX, "a record holds an index or a term above 2^30");
    let (index, entry) = (a, LogEntry { term: b, value: c });
    let meta = || SnapshotMeta { index, term: b, members: Membership::unpack(c) };
    let event = match kind {
        1 => {
            let kind = u8::try_from(b).ok().and_then(OpKind::from_repr);
            TraceEvent::Step(Op {
                kind: kind.context("a step has no such operation")?,
                node,
                peer,
                sort,
                n: c,
            })
        }
        2 => TraceEvent::Start(meta()),
        3 => {
            let role = RaftRole::from_repr(sort).context("a state has no such role")?;
            TraceEvent::State(NodeState { role, term: a, vote: peer, commit: b })
        }
        4 => TraceEvent::Append { index, entry },
        5 => TraceEvent::Snapshot(meta()),
        6 => TraceEvent::Stored { index, term: b },
        7 => TraceEvent::Apply { index, entry },
        8 => TraceEvent::Members { index, members: Membership::unpack(c) },
        9 => {
            ensure!(peer <= MAX_NODES, "a message is for node {peer}");
            let kind = MessageKind::from_repr(sort).context("a message has no such sort")?;
            TraceEvent::Send(RaftMessage {
                from: node,
                to: peer,
                kind,
                term: a,
                index: b,
                detail: c,
            })
        }
        10 => TraceEvent::Receive { message: a as usize },
        11 => TraceEvent::ReadBegin { read: c },
        12 => TraceEvent::ReadEnd { read: c, index },
        13 => {
            ensure!(rest.len() == a as usize, "a panic's text does not end its trace");
            *bytes = &[];
            TraceEvent::Panic(std::str::from_utf8(rest).context("a panic's text is not UTF-8")?)
        }
        _ => bail!("a record has the unknown kind {kind}"),
    };
    Ok((node, event))
}

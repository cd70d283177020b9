//! The events of a trace, in Raft's terms.

use strum::FromRepr;

use crate::sim::adapter::event::{
    self, CHANGE_VALUE, Checkpoint, Event, Membership, Message, State,
};
use crate::sim::schedule::{Change, Op};

const MISNUMBERED: u32 = 1 << 31;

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
    SnapshotReply,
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
        Change::from_bits(self.value).style == Change::JOINT_UNTIL_TOLD
    }

    pub fn is_change(self) -> bool {
        self.value & CHANGE_VALUE != 0
    }

    pub fn is_write(self) -> bool {
        event::is_write(self.value)
    }
}

/// The log position and the membership of a snapshot, or of the state that a node starts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SnapshotMeta {
    pub index: u32,
    pub term: u32,
    pub members: Membership,
}

impl From<Checkpoint> for SnapshotMeta {
    fn from(Checkpoint { position, round, members }: Checkpoint) -> Self {
        Self { index: position, term: round, members }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct NodeState {
    pub role: RaftRole,
    pub term: u32,
    pub vote: u8,
    pub commit: u32,
}

impl From<State> for NodeState {
    #[inline]
    fn from(State { name, round, vote, commit }: State) -> Self {
        Self { role: RaftRole::from_repr(name).unwrap_or_default(), term: round, vote, commit }
    }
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
    /// Whether it is an append whose entries do not follow on from `index`.
    pub is_misnumbered: bool,
}

impl From<Message> for RaftMessage {
    #[inline]
    fn from(Message { from, to, kind, round, position, detail }: Message) -> Self {
        let kind = MessageKind::from_repr(kind).unwrap_or(MessageKind::Other);
        let is_misnumbered = kind == MessageKind::Append && detail & MISNUMBERED != 0;
        let detail = if is_misnumbered { detail & !MISNUMBERED } else { detail };
        Self { from, to, kind, term: round, index: position, detail, is_misnumbered }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RaftEvent {
    Step(Op),
    CrashInWrite,
    Stop,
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
    Receive {
        number: usize,
        message: RaftMessage,
    },
    ReadBegin {
        read: u32,
    },
    ReadEnd {
        read: u32,
        index: u32,
    },
}

impl RaftEvent {
    /// `None` for an event that Raft's rules have no use for.
    #[inline(always)]
    pub fn of(event: &Event) -> Option<Self> {
        Some(match *event {
            Event::Step(op) => Self::Step(op),
            Event::CrashInWrite { .. } => Self::CrashInWrite,
            Event::Stop => Self::Stop,
            Event::Start(checkpoint) => Self::Start(checkpoint.into()),
            Event::State(state) => Self::State(state.into()),
            Event::Append { position, round, value } => {
                Self::Append { index: position, entry: LogEntry { term: round, value } }
            }
            Event::Restore(checkpoint) => Self::Snapshot(checkpoint.into()),
            Event::Stored { position, round } => Self::Stored { index: position, term: round },
            Event::Decide { position, round, value } => {
                Self::Apply { index: position, entry: LogEntry { term: round, value } }
            }
            Event::Members { position, members } => Self::Members { index: position, members },
            Event::Send(message) => Self::Send(message.into()),
            Event::Receive { number, message } => Self::Receive { number, message: message.into() },
            Event::Invoke { request, is_read: true } => Self::ReadBegin { read: request },
            Event::Answer { read, position } => Self::ReadEnd { read, index: position },
            _ => return None,
        })
    }
}

//! What an adapter reports of one schedule, decoded and checked for form.

use anyhow::{Context, Result, bail, ensure};
use strum::FromRepr;

use super::script::{MAX_NODES, Op, OpKind};

/// Marks the value of a membership entry.
pub const CHANGE_VALUE: u32 = 1 << 31;
/// Marks the writes and reads that probe a healed cluster.
pub const PROBE_VALUE: u32 = 1 << 30;
const RECORD_BYTES: usize = 16;
/// Keeps arithmetic on indexes far from overflow.
const MAX_INDEX: u32 = 1 << 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, FromRepr)]
#[repr(u8)]
pub enum Role {
    #[default]
    Follower,
    PreCandidate,
    Candidate,
    Leader,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Sort {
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
pub struct Entry {
    pub term: u32,
    pub value: u32,
}

impl Entry {
    /// Whether this change, if it enters a joint configuration, waits to be told to leave it.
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

/// Sets of nodes. `outgoing` is empty unless the configuration is joint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Members {
    pub voters: u8,
    pub outgoing: u8,
    pub learners: u8,
}

impl Members {
    fn unpack(packed: u32) -> Self {
        let [voters, outgoing, learners, _] = packed.to_le_bytes();
        Self { voters, outgoing, learners }
    }

    pub fn electorate(self) -> u8 {
        self.voters | self.outgoing
    }

    pub fn everyone(self) -> u8 {
        self.electorate() | self.learners
    }

    pub fn has_voter(self, id: u8) -> bool {
        self.electorate() & (1 << id) != 0
    }

    pub fn is_joint(self) -> bool {
        self.outgoing != 0
    }

    pub fn is_quorum(self, set: u8) -> bool {
        let majority = |half: u8| 2 * (half & set).count_ones() > half.count_ones();
        majority(self.voters) && (!self.is_joint() || majority(self.outgoing))
    }
}

/// The application's state at one index, from a snapshot or from the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Image {
    pub index: u32,
    pub term: u32,
    pub members: Members,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct State {
    pub role: Role,
    pub term: u32,
    pub vote: u8,
    pub commit: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Message {
    pub from: u8,
    pub to: u8,
    pub sort: Sort,
    pub term: u32,
    pub index: u32,
    /// The read that it is about, or else how many entries it carries.
    pub detail: u32,
}

/// Something that happened on one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'t> {
    /// An operation begins, with nothing relative left in it.
    Step(Op),
    Start(Image),
    State(State),
    Append {
        index: u32,
        entry: Entry,
    },
    Snapshot(Image),
    /// The entries of `term` up to `index` are durable. Term 0 stands for a snapshot.
    Stored {
        index: u32,
        term: u32,
    },
    Apply {
        index: u32,
        entry: Entry,
    },
    Members {
        index: u32,
        members: Members,
    },
    Send(Message),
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
pub fn take_event<'t>(bytes: &mut &'t [u8]) -> Result<(u8, Event<'t>)> {
    let (record, rest) =
        bytes.split_first_chunk::<RECORD_BYTES>().context("a record is cut short")?;
    *bytes = rest;
    let bits = u128::from_le_bytes(*record);
    let word = |at: u32| (bits >> (8 * at)) as u32;
    let ([kind, node, peer, sort], a, b, c) = (word(0).to_le_bytes(), word(4), word(8), word(12));
    ensure!(node <= MAX_NODES && (node > 0 || kind == 1), "a record names node {node}");
    ensure!(a < MAX_INDEX && b < MAX_INDEX, "a record holds an index or a term above 2^30");
    let (index, entry) = (a, Entry { term: b, value: c });
    let image = || Image { index, term: b, members: Members::unpack(c) };
    let event = match kind {
        1 => {
            let kind = u8::try_from(b).ok().and_then(OpKind::from_repr);
            Event::Step(Op {
                kind: kind.context("a step has no such operation")?,
                node,
                peer,
                sort,
                n: c,
            })
        }
        2 => Event::Start(image()),
        3 => {
            let role = Role::from_repr(sort).context("a state has no such role")?;
            Event::State(State { role, term: a, vote: peer, commit: b })
        }
        4 => Event::Append { index, entry },
        5 => Event::Snapshot(image()),
        6 => Event::Stored { index, term: b },
        7 => Event::Apply { index, entry },
        8 => Event::Members { index, members: Members::unpack(c) },
        9 => {
            ensure!(peer <= MAX_NODES, "a message is for node {peer}");
            let sort = Sort::from_repr(sort).context("a message has no such sort")?;
            Event::Send(Message { from: node, to: peer, sort, term: a, index: b, detail: c })
        }
        10 => Event::Receive { message: a as usize },
        11 => Event::ReadBegin { read: c },
        12 => Event::ReadEnd { read: c, index },
        13 => {
            ensure!(rest.len() == a as usize, "a panic's text does not end its trace");
            *bytes = &[];
            Event::Panic(std::str::from_utf8(rest).context("a panic's text is not UTF-8")?)
        }
        _ => bail!("a record has the unknown kind {kind}"),
    };
    Ok((node, event))
}

//! The records that Agora and an adapter exchange. `docs/wire.md` defines them.

use std::io::{self, Write};

use crate::{notes, Change, Members, Operation, Request, Setup};

pub mod event {
    pub const STEP: u8 = 1;
    pub const START: u8 = 2;
    pub const STATE: u8 = 3;
    pub const APPEND: u8 = 4;
    pub const RESTORE: u8 = 5;
    pub const STORED: u8 = 6;
    pub const DECIDE: u8 = 7;
    pub const MEMBERS: u8 = 8;
    pub const SEND: u8 = 9;
    pub const RECEIVE: u8 = 10;
    pub const READ: u8 = 11;
    pub const ANSWER: u8 = 12;
    pub const PANIC: u8 = 13;
    pub const WRITE: u8 = 14;
    pub const ACKNOWLEDGE: u8 = 15;
    pub const REFUSE: u8 = 16;
    pub const VOTE: u8 = 17;
    pub const CRASH_IN_WRITE: u8 = 18;
    pub const TICK: u8 = 19;
    pub const RECOVERY_TICK: u8 = 20;
    pub const GIVE_UP: u8 = 21;
    pub const STOP: u8 = 27;
    pub const NOTE: u8 = 28;
}

/// What happens to the message that an operation picks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Deliver = 1,
    Drop,
    DeliverLate,
    Duplicate,
}

/// The `nth` message of `kind` from a sender. 0 matches any.
#[derive(Clone, Copy)]
pub struct Pick {
    pub from: u8,
    pub kind: u8,
    pub nth: i32,
}

/// What a step does to its node.
#[derive(Clone, Copy)]
pub enum Op {
    Move(Fate, Pick),
    Settle { hops: u32 },
    Tick { ticks: u32 },
    Elapse { ticks: u32 },
    Timeout,
    Cut { group: u8, direction: u8, kinds: u32 },
    Heal,
    Crash,
    CrashInWrite { write: u32, lands: bool },
    Restart,
    Stall { stages: u8 },
    Resume { stages: u8 },
    Work { stages: u8 },
    Submit { request: Request, spare_leader: bool },
    RetryRead { read: u32 },
    Recover { ticks: u32, left_out: u8, skips_reads: bool },
}

impl Op {
    fn decode(kind: u8, third: u8, fourth: u8, word: u32) -> Option<Self> {
        let pick = Pick { from: third, kind: fourth, nth: word as i32 };
        let submit = |request| Self::Submit { request, spare_leader: fourth == 1 };
        Some(match kind {
            1 => Self::Move(Fate::Deliver, pick),
            2 => Self::Move(Fate::Drop, pick),
            3 => Self::Move(Fate::DeliverLate, pick),
            4 => Self::Move(Fate::Duplicate, pick),
            5 => Self::Settle { hops: word },
            6 => Self::Tick { ticks: word },
            7 => Self::Timeout,
            8 => Self::Cut { group: third, direction: fourth, kinds: word },
            9 => Self::Heal,
            10 => Self::Crash,
            11 => Self::Restart,
            12 => Self::Stall { stages: fourth },
            13 => Self::Resume { stages: fourth },
            14 => Self::Work { stages: fourth },
            15 => submit(Request::Write(word)),
            16 => submit(Request::Read(word)),
            17 => submit(Request::Change(Change::from_bits(word))),
            18 => submit(Request::Transfer { to: third }),
            19 => submit(Request::Compact { keep: word }),
            20 => submit(Request::Unreachable { peer: third }),
            21 => submit(Request::RequestSnapshot),
            22 => submit(Request::ForgetLeader),
            23 => Self::Recover { ticks: word, left_out: third, skips_reads: fourth != 0 },
            24 => Self::CrashInWrite { write: word, lands: fourth == 1 },
            25 => Self::Elapse { ticks: word },
            29 => submit(Request::Campaign),
            30 => Self::RetryRead { read: word },
            31 => submit(Request::Combine { count: word }),
            _ => return None,
        })
    }

    pub fn encode(self) -> (u8, u8, u8, u32) {
        match self {
            Self::Move(fate, Pick { from, kind, nth }) => (fate as u8, from, kind, nth as u32),
            Self::Settle { hops } => (5, 0, 0, hops),
            Self::Tick { ticks } => (6, 0, 0, ticks),
            Self::Timeout => (7, 0, 0, 0),
            Self::Cut { group, direction, kinds } => (8, group, direction, kinds),
            Self::Heal => (9, 0, 0, 0),
            Self::Crash => (10, 0, 0, 0),
            Self::Restart => (11, 0, 0, 0),
            Self::Stall { stages } => (12, 0, stages, 0),
            Self::Resume { stages } => (13, 0, stages, 0),
            Self::Work { stages } => (14, 0, stages, 0),
            Self::Submit { request, .. } => match request {
                Request::Write(number) => (15, 0, 0, number),
                Request::Read(number) => (16, 0, 0, number),
                Request::Change(change) => (17, 0, 0, change.bits()),
                Request::Transfer { to } => (18, to, 0, 0),
                Request::Compact { keep } => (19, 0, 0, keep),
                Request::Unreachable { peer } => (20, peer, 0, 0),
                Request::RequestSnapshot => (21, 0, 0, 0),
                Request::ForgetLeader => (22, 0, 0, 0),
                Request::Campaign => (29, 0, 0, 0),
                Request::Combine { count } => (31, 0, 0, count),
            },
            Self::RetryRead { read } => (30, 0, 0, read),
            Self::Recover { ticks, left_out, skips_reads } => {
                (23, left_out, skips_reads.into(), ticks)
            }
            Self::CrashInWrite { write, lands } => (24, 0, lands.into(), write),
            Self::Elapse { ticks } => (25, 0, 0, ticks),
        }
    }

    /// What the manifest must list for it.
    pub fn needs(self) -> Option<Operation> {
        Some(match self {
            Self::Move(Fate::Duplicate, _) => Operation::Duplicate,
            Self::Crash => Operation::Crash,
            Self::CrashInWrite { .. } => Operation::CrashInWrite,
            Self::Elapse { .. } => Operation::Elapse,
            Self::RetryRead { .. } => Operation::RetryRead,
            Self::Submit { request, .. } => match request {
                Request::Write(_) => return None,
                Request::Read(_) => Operation::Read,
                Request::Change(_) => Operation::Change,
                Request::Transfer { .. } => Operation::Transfer,
                Request::Compact { .. } => Operation::Compact,
                Request::Unreachable { .. } => Operation::Unreachable,
                Request::RequestSnapshot => Operation::RequestSnapshot,
                Request::ForgetLeader => Operation::ForgetLeader,
                Request::Campaign => Operation::Campaign,
                Request::Combine { .. } => Operation::Combine,
            },
            _ => return None,
        })
    }
}

/// A selector for a node, and what to do to it unless the SDK does not know the operation.
pub type Step = (u8, Option<Op>);

pub fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

/// Splits the first schedule off `bytes`.
pub fn take_schedule(bytes: &mut &[u8]) -> (Setup, Vec<Step>) {
    let (options, seed) = (word(&bytes[4..]), word(&bytes[8..]));
    let setup = Setup { nodes: bytes[0], voters: bytes[1], learners: bytes[2], options, seed };
    let (steps, rest) = bytes[16..].split_at(8 * word(&bytes[12..]) as usize);
    *bytes = rest;
    let step = |b: &[u8]| (b[1], Op::decode(b[0], b[2], b[3], word(&b[4..])));
    (setup, steps.chunks_exact(8).map(step).collect())
}

pub fn packed(members: Members) -> u32 {
    u32::from_le_bytes([members.voters, members.outgoing, members.learners, members.next_learners])
}

/// Collects the events of a batch.
pub struct Trace {
    output: Box<dyn Write>,
    pub bytes: Vec<u8>,
    /// Where the length of the open chunk goes.
    chunk: usize,
    /// A rehearsal records nothing.
    pub muted: bool,
    /// A streamed event is sent at once, in case the process dies.
    pub streamed: bool,
    pub has_notes: bool,
}

impl Trace {
    pub fn new(output: Box<dyn Write>) -> Self {
        Self {
            output,
            bytes: Vec::new(),
            chunk: 0,
            muted: false,
            streamed: false,
            has_notes: false,
        }
    }

    pub fn open_chunk(&mut self) {
        self.chunk = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 4]);
    }

    pub fn close_chunk(&mut self, more: bool) {
        let length = (self.bytes.len() - self.chunk - 4) as u32 | u32::from(more) << 31;
        self.bytes[self.chunk..][..4].copy_from_slice(&length.to_le_bytes());
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.output.write_all(&self.bytes);
        self.bytes.clear();
        written
    }

    #[inline]
    pub fn record(&mut self, head: [u8; 4], a: u64, b: u64, c: u32) {
        if self.muted {
            return;
        }
        // Agora refuses a number that is too large, but would believe its low bits.
        let [a, b] = [a, b].map(|number| u32::try_from(number).unwrap_or(u32::MAX));
        let words = [u32::from_le_bytes(head), a, b, c];
        let record = words.iter().rev().fold(0u128, |bits, &word| bits << 32 | u128::from(word));
        self.bytes.extend_from_slice(&record.to_le_bytes());
        if self.streamed {
            self.stream();
        }
    }

    pub fn record_text(&mut self, kind: u8, node: u8, c: u32, text: &str) {
        if !self.muted {
            // A death must not part the record from its text.
            let streamed = std::mem::take(&mut self.streamed);
            self.record([kind, node, 0, 0], text.len() as u64, 0, c);
            self.bytes.extend_from_slice(text.as_bytes());
            self.streamed = streamed;
            if streamed {
                self.stream();
            }
        }
    }

    /// Records the notes that have been made since the last call, as those of `node`.
    #[inline]
    pub fn record_notes(&mut self, node: u8) {
        if self.has_notes {
            for (kind, text) in notes::take() {
                self.record_text(event::NOTE, node, kind, &text);
            }
        }
    }

    fn stream(&mut self) {
        self.close_chunk(true);
        // The flush at the end of the batch reports a closed pipe.
        let _ = self.flush();
        self.open_chunk();
    }
}

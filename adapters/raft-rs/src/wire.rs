//! The records that Agora and an adapter exchange. `docs/adapters.md` defines them.

pub const GREETING: &[u8] = b"agora-adapter 1\n";

pub mod op {
    pub const DELIVER: u8 = 1;
    pub const DROP: u8 = 2;
    pub const DELIVER_LATE: u8 = 3;
    pub const DUPLICATE: u8 = 4;
    pub const SETTLE: u8 = 5;
    pub const TICK: u8 = 6;
    pub const TIMEOUT: u8 = 7;
    pub const CUT: u8 = 8;
    pub const HEAL: u8 = 9;
    pub const CRASH: u8 = 10;
    pub const RESTART: u8 = 11;
    pub const STALL: u8 = 12;
    pub const RESUME: u8 = 13;
    pub const WORK: u8 = 14;
    pub const WRITE: u8 = 15;
    pub const READ: u8 = 16;
    pub const CHANGE: u8 = 17;
    pub const TRANSFER: u8 = 18;
    pub const COMPACT: u8 = 19;
    pub const UNREACHABLE: u8 = 20;
    pub const REQUEST_SNAPSHOT: u8 = 21;
    pub const RECOVER: u8 = 23;
}

pub mod event {
    pub const STEP: u8 = 1;
    pub const START: u8 = 2;
    pub const STATE: u8 = 3;
    pub const APPEND: u8 = 4;
    pub const SNAPSHOT: u8 = 5;
    pub const STORED: u8 = 6;
    pub const APPLY: u8 = 7;
    pub const MEMBERS: u8 = 8;
    pub const SEND: u8 = 9;
    pub const RECEIVE: u8 = 10;
    pub const READ_BEGIN: u8 = 11;
    pub const READ_END: u8 = 12;
    pub const PANIC: u8 = 13;
}

pub mod option {
    pub const PRE_VOTE: u32 = 1;
    pub const CHECK_QUORUM: u32 = 1 << 1;
    pub const ASYNC_WRITES: u32 = 1 << 2;
    pub const BATCH_APPENDS: u32 = 1 << 3;
    pub const LAZY_COMMIT: u32 = 1 << 4;
    pub const SMALL_MESSAGES: u32 = 1 << 5;
    pub const NARROW_WINDOW: u32 = 1 << 6;
    pub const SMALL_APPLIES: u32 = 1 << 7;
    pub const SMALL_QUOTAS: u32 = 1 << 9;
}

pub mod stage {
    pub const READY: u8 = 1;
    pub const DISK: u8 = 2;
    pub const APPLY: u8 = 4;
    pub const ALL: u8 = 7;
}

/// Marks the value of a membership entry.
pub const CHANGE_VALUE: u32 = 1 << 31;
/// Marks the writes and reads that probe a healed cluster.
pub const PROBE_VALUE: u32 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Setup {
    pub nodes: u8,
    pub voters: u8,
    pub learners: u8,
    pub options: u32,
}

#[derive(Clone, Copy)]
pub struct Op {
    pub kind: u8,
    pub node: u8,
    pub peer: u8,
    pub sort: u8,
    pub n: u32,
}

pub fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

/// Splits the first schedule off `bytes`.
pub fn take_schedule(bytes: &mut &[u8]) -> (Setup, Vec<Op>) {
    let setup =
        Setup { nodes: bytes[0], voters: bytes[1], learners: bytes[2], options: word(&bytes[4..]) };
    let (ops, rest) = bytes[12..].split_at(8 * word(&bytes[8..]) as usize);
    *bytes = rest;
    let op = |b: &[u8]| Op { kind: b[0], node: b[1], peer: b[2], sort: b[3], n: word(&b[4..]) };
    (setup, ops.chunks_exact(8).map(op).collect())
}

#[derive(Default)]
pub struct Trace {
    pub bytes: Vec<u8>,
    /// A rehearsal records nothing.
    pub muted: bool,
}

impl Trace {
    pub fn record(&mut self, head: [u8; 4], a: u64, b: u64, c: u32) {
        if self.muted {
            return;
        }
        let mut record = [0; 16];
        record[..4].copy_from_slice(&head);
        record[4..8].copy_from_slice(&(a as u32).to_le_bytes());
        record[8..12].copy_from_slice(&(b as u32).to_le_bytes());
        record[12..].copy_from_slice(&c.to_le_bytes());
        self.bytes.extend_from_slice(&record);
    }

    pub fn note(&mut self, kind: u8, node: u8, a: u64, b: u64, c: u32) {
        self.record([kind, node, 0, 0], a, b, c);
    }

    pub fn panic(&mut self, node: u8, text: &str) {
        self.note(event::PANIC, node, text.len() as u64, 0, 0);
        self.bytes.extend_from_slice(text.as_bytes());
    }
}

//! An operation as five numbers: its record on the wire, and its form in stored format 1.

use serde::Deserialize;

use super::{Change, Direction, Mutation, Op, OpKind, Pick, Round};

/// `docs/wire.md` says what the last three fields hold for each kind.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct PackedOp {
    pub kind: OpKind,
    pub node: u8,
    pub peer: u8,
    pub sort: u8,
    pub n: u32,
}

impl Op {
    #[inline]
    pub fn kind(self) -> OpKind {
        self.pack().kind
    }

    #[inline]
    pub fn pack(self) -> PackedOp {
        use OpKind as Kind;
        let picked = |kind, it: Pick| (kind, it.to, it.from, it.message_kind, it.nth as u32);
        let (kind, node, peer, sort, n) = match self {
            Self::Deliver(pick) => picked(Kind::Deliver, pick),
            Self::Drop(pick) => picked(Kind::Drop, pick),
            Self::DeliverLate(pick) => picked(Kind::DeliverLate, pick),
            Self::Duplicate(pick) => picked(Kind::Duplicate, pick),
            Self::Settle { hops } => (Kind::Settle, 0, 0, 0, hops),
            Self::Tick { node, ticks } => (Kind::Tick, node, 0, 0, ticks),
            Self::Elapse { node, ticks } => (Kind::Elapse, node, 0, 0, ticks),
            Self::Timeout { node } => (Kind::Timeout, node, 0, 0, 0),
            Self::Cut { node, group, direction, message_kinds } => {
                (Kind::Cut, node, group, direction as u8, message_kinds)
            }
            Self::Heal => (Kind::Heal, 0, 0, 0, 0),
            Self::Crash { node } => (Kind::Crash, node, 0, 0, 0),
            Self::CrashInWrite { node, write, lands } => {
                (Kind::CrashInWrite, node, 0, lands.into(), write)
            }
            Self::Restart { node } => (Kind::Restart, node, 0, 0, 0),
            Self::Stall { node, stages } => (Kind::Stall, node, 0, stages, 0),
            Self::Resume { node, stages } => (Kind::Resume, node, 0, stages, 0),
            Self::Work { node, stages } => (Kind::Work, node, 0, stages, 0),
            Self::Write { node, request } => (Kind::Write, node, 0, 0, request),
            Self::Read { node, request } => (Kind::Read, node, 0, 0, request),
            Self::Change { node, change, spare_leader } => {
                (Kind::Change, node, 0, spare_leader.into(), change.bits())
            }
            Self::Transfer { node, to } => (Kind::Transfer, node, to, 0, 0),
            Self::Compact { node, keep } => (Kind::Compact, node, 0, 0, keep),
            Self::Unreachable { node, peer } => (Kind::Unreachable, node, peer, 0, 0),
            Self::RequestSnapshot { node } => (Kind::RequestSnapshot, node, 0, 0, 0),
            Self::ForgetLeader { node } => (Kind::ForgetLeader, node, 0, 0, 0),
            Self::Recover { ticks, left_out, skips_reads } => {
                (Kind::Recover, 0, left_out, skips_reads.into(), ticks)
            }
            Self::Round(it) => (Kind::Round, it.leader, it.group, it.muted, it.message_kinds),
            Self::Mutate { node, to, message_kind, mutation } => {
                (Kind::Mutate, node, to, message_kind, mutation.bits())
            }
            Self::Reset { node, peer } => (Kind::Reset, node, peer, 0, 0),
            Self::Campaign { node } => (Kind::Campaign, node, 0, 0, 0),
            Self::RetryRead { node, request } => (Kind::RetryRead, node, 0, 0, request),
            Self::Combine { node, count } => (Kind::Combine, node, 0, 0, count),
        };
        PackedOp { kind, node, peer, sort, n }
    }
}

impl PackedOp {
    #[inline]
    pub fn unpack(self) -> Op {
        let Self { kind, node, peer, sort, n } = self;
        let pick = Pick { to: node, from: peer, message_kind: sort, nth: n as i32 };
        match kind {
            OpKind::Deliver => Op::Deliver(pick),
            OpKind::Drop => Op::Drop(pick),
            OpKind::DeliverLate => Op::DeliverLate(pick),
            OpKind::Duplicate => Op::Duplicate(pick),
            OpKind::Settle => Op::Settle { hops: n },
            OpKind::Tick => Op::Tick { node, ticks: n },
            OpKind::Elapse => Op::Elapse { node, ticks: n },
            OpKind::Timeout => Op::Timeout { node },
            OpKind::Cut => {
                let directions = [Direction::Both, Direction::Out, Direction::In];
                let direction = *directions.get(usize::from(sort)).unwrap_or(&Direction::ToGroup);
                Op::Cut { node, group: peer, direction, message_kinds: n }
            }
            OpKind::Heal => Op::Heal,
            OpKind::Crash => Op::Crash { node },
            OpKind::CrashInWrite => Op::CrashInWrite { node, write: n, lands: sort == 1 },
            OpKind::Restart => Op::Restart { node },
            OpKind::Stall => Op::Stall { node, stages: sort },
            OpKind::Resume => Op::Resume { node, stages: sort },
            OpKind::Work => Op::Work { node, stages: sort },
            OpKind::Write => Op::Write { node, request: n },
            OpKind::Read => Op::Read { node, request: n },
            OpKind::Change => {
                Op::Change { node, change: Change::from_bits(n), spare_leader: sort == 1 }
            }
            OpKind::Transfer => Op::Transfer { node, to: peer },
            OpKind::Compact => Op::Compact { node, keep: n },
            OpKind::Unreachable => Op::Unreachable { node, peer },
            OpKind::RequestSnapshot => Op::RequestSnapshot { node },
            OpKind::ForgetLeader => Op::ForgetLeader { node },
            OpKind::Recover => Op::Recover { ticks: n, left_out: peer, skips_reads: sort == 1 },
            OpKind::Round => {
                Op::Round(Round { leader: node, group: peer, muted: sort, message_kinds: n })
            }
            OpKind::Mutate => {
                Op::Mutate { node, to: peer, message_kind: sort, mutation: Mutation::from_bits(n) }
            }
            OpKind::Reset => Op::Reset { node, peer },
            OpKind::Campaign => Op::Campaign { node },
            OpKind::RetryRead => Op::RetryRead { node, request: n },
            OpKind::Combine => Op::Combine { node, count: n },
        }
    }
}

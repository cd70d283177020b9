//! A schedule: a cluster's setup and the operations to perform on it, with its wire and JSON
//! encodings.

pub mod generator;
pub mod shrink;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use strum::FromRepr;

use crate::domain::LibraryOption;

/// Node ids run from 1 to this, so a set of nodes fits in a byte.
pub const MAX_NODES: u8 = 7;
/// Ticks in the shortest election timeout.
pub const ELECTION_TICKS: u32 = 4;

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
    pub const READY: u8 = 1;
    pub const DISK: u8 = 2;
    pub const APPLY: u8 = 4;
    pub const ALL: u8 = 7;
}

/// Which links a `Cut` breaks, between its group and the other nodes.
pub mod direction {
    pub const BOTH: u8 = 0;
    pub const OUT: u8 = 1;
    pub const IN: u8 = 2;
    /// Only the links from `node` to the set `peer`.
    pub const LINKS: u8 = 3;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, FromRepr)]
#[serde(rename_all = "snake_case")]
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
}

/// One operation. What a field means depends on `kind`, as `docs/adapters.md` lists: `sort` is a
/// message kind for `Deliver`, a `direction` for `Cut` and a set of `stage`s for `Stall`. The field
/// names are the keys of stored schedules.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Op {
    pub kind: OpKind,
    pub node: u8,
    pub peer: u8,
    pub sort: u8,
    pub n: u32,
}

impl Op {
    pub fn new(kind: OpKind, node: u8) -> Self {
        Self { kind, node, peer: 0, sort: 0, n: 0 }
    }

    pub fn with_n(self, n: u32) -> Self {
        Self { n, ..self }
    }

    pub fn with_sort(self, sort: u8) -> Self {
        Self { sort, ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub nodes: u8,
    pub voters: u8,
    pub learners: u8,
    pub options: u32,
}

impl Setup {
    pub fn has(self, option: LibraryOption) -> bool {
        self.options & (1 << option as u32) != 0
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    pub setup: Setup,
    pub ops: Vec<Op>,
}

#[derive(Serialize, Deserialize)]
struct StoredSchedule {
    format: u32,
    #[serde(flatten)]
    schedule: Schedule,
}

impl Schedule {
    const FORMAT: u32 = 1;
    const MAX_OPS: usize = 10_000;

    pub fn encode(&self, into: &mut Vec<u8>) {
        into.extend([self.setup.nodes, self.setup.voters, self.setup.learners, 0]);
        into.extend(self.setup.options.to_le_bytes());
        into.extend((self.ops.len() as u32).to_le_bytes());
        for op in &self.ops {
            let [a, b, c, d] = op.n.to_le_bytes();
            into.extend([op.kind as u8, op.node, op.peer, op.sort, a, b, c, d]);
        }
    }

    pub fn to_json(&self) -> Result<serde_json::Value> {
        Ok(serde_json::to_value(StoredSchedule { format: Self::FORMAT, schedule: self.clone() })?)
    }

    pub fn from_json(stored: &serde_json::Value) -> Result<Self> {
        ensure!(stored["format"] == Self::FORMAT, "its format is not {}", Self::FORMAT);
        let schedule = StoredSchedule::deserialize(stored)?.schedule;
        let Setup { nodes, voters, learners, .. } = schedule.setup;
        ensure!((1..=MAX_NODES).contains(&nodes), "a cluster has 1 to {MAX_NODES} nodes");
        let fits = (voters | learners) & !first_nodes(nodes) == 0 && voters & learners == 0;
        ensure!(fits && voters != 0, "its voters and learners are not those of {nodes} nodes");
        ensure!(schedule.ops.len() <= Self::MAX_OPS, "it has over {} steps", Self::MAX_OPS);
        Ok(schedule)
    }
}

/// The set of the nodes from 1 to `count`. A set has bit `id` set for each node, so 3 gives
/// `0b1110`.
pub fn first_nodes(count: u8) -> u8 {
    ((1u16 << (count + 1)) - 2) as u8
}

pub fn node_ids(set: u8) -> impl Iterator<Item = u8> {
    (1..=MAX_NODES).filter(move |id| set & (1 << id) != 0)
}

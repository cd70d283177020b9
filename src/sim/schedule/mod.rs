//! A schedule: a cluster's setup and the operations to perform on it.

pub mod confinement;
pub mod generator;
pub mod mix;
mod mutation;
mod op;
pub mod packed;
pub mod repertoire;
pub mod simplify;
pub mod slowness;
mod stored;
pub mod variation;

use serde::{Deserialize, Serialize};

pub use mutation::{Mutation, Replacement};
pub use op::{Change, Direction, Op, OpKind, Pick, Round, select, stage};

/// Node ids run from 1 to this, so a set of nodes fits in a byte.
pub const MAX_NODES: u8 = 7;
/// Ticks in the shortest election timeout.
pub const ELECTION_TICKS: u32 = 4;
/// How long a calm cluster has to answer a request. Shrinking confirms a lost one with far more.
pub const CALM_TICKS: u32 = ELECTION_TICKS;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub nodes: u8,
    pub voters: u8,
    pub learners: u8,
    /// The Byzantine voters. Where there are any, the nodes after the voters are their twins.
    #[serde(default)]
    pub faulty: u8,
    /// A bit for each of the manifest's options that is on.
    pub options: u32,
    /// Decides whatever the library draws at random.
    #[serde(default)]
    pub seed: u32,
}

impl Setup {
    pub fn has(self, option: u8) -> bool {
        self.options & (1 << option) != 0
    }

    pub fn all_nodes(self) -> u8 {
        first_nodes(self.nodes)
    }

    /// The voter whose key a node holds: itself, unless it is a twin.
    pub fn identity(self, id: u8) -> u8 {
        let twin = u32::from(id).checked_sub(self.voters.count_ones() + 1);
        twin.and_then(|nth| node_ids(self.faulty).nth(nth as usize)).unwrap_or(id)
    }

    /// The set of the nodes that are neither faulty nor twins.
    pub fn correct(self) -> u8 {
        if self.faulty == 0 { self.all_nodes() } else { self.voters & !self.faulty }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    pub setup: Setup,
    pub ops: Vec<Op>,
}

/// The set of the nodes from 1 to `count`. A set has bit `id` set for each node, so 3 gives
/// `0b1110`.
pub fn first_nodes(count: u8) -> u8 {
    ((1u16 << (count + 1)) - 2) as u8
}

pub fn node_ids(set: u8) -> impl Iterator<Item = u8> {
    (1..=MAX_NODES).filter(move |id| set & (1 << id) != 0)
}

/// The set of the nodes whose element of `table`, which is indexed by id, passes `test`.
#[inline]
pub fn set_where<T>(table: &[T; 8], test: impl Fn(&T) -> bool) -> u8 {
    (1..8).filter(|&id| test(&table[id])).fold(0, |set, id| set | 1 << id)
}

//! What an adapter's author writes, and the values that it exchanges with the SDK.

use crate::manifest::SEVERAL_KEYS;
use crate::{Manifest, Node};

/// The shortest election timeout. The longest is one tick under twice as long.
pub const ELECTION_TICKS: u32 = 4;

/// The stages of a node's work, as bits.
pub mod stage {
    pub const OUTPUT: u8 = 1;
    pub const DISK: u8 = 2;
    pub const APPLY: u8 = 4;
}

/// One life of a node: a state machine that does nothing between calls.
pub trait Replica: Sized {
    type Body: Clone;
    /// What survives a crash.
    type Disk: Default;
    /// The name of the library's crate. A panic in it is a finding.
    const LIBRARY: &'static str;
    /// Whether the library draws its own timeouts. To time out, a node is then ticked until it acts.
    const HAS_OWN_TIMERS: bool = false;

    fn manifest() -> Manifest;

    /// Prepares a node's empty disk.
    fn format(_disk: &mut Self::Disk, _id: u8, _setup: Setup) {}

    /// Where a node starts from.
    fn checkpoint(_disk: &Self::Disk, setup: Setup) -> Checkpoint {
        Checkpoint { members: setup.members(), ..Checkpoint::default() }
    }

    fn start(node: &mut Node<Self>) -> Self;

    fn receive(&mut self, node: &mut Node<Self>, from: u8, body: Self::Body);

    /// A hurried node draws its shortest timeout, and any other its longest.
    fn tick(&mut self, node: &mut Node<Self>, hurried: bool);

    fn submit(&mut self, node: &mut Node<Self>, request: Request);

    /// Does one piece of work in one of `stages`, and says whether there was any.
    fn work(&mut self, _node: &mut Node<Self>, _stages: u8) -> bool {
        false
    }

    /// A message's fields, for a trace.
    fn describe(_body: &Self::Body) -> String {
        String::new()
    }

    /// What became of a message that was sent with `wants_receipt`.
    fn receipt(&mut self, _node: &mut Node<Self>, _to: u8, _arrived: bool) {}
}

/// The nodes in a set, which has bit `id` set for each. Ids run from 1 to at most 7.
pub fn ids(set: u8) -> impl Iterator<Item = u8> {
    (1..8).filter(move |id| set & (1 << id) != 0)
}

/// The cluster that a schedule starts from.
#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub nodes: u8,
    pub voters: u8,
    pub learners: u8,
    pub options: u32,
    pub seed: u32,
}

impl Setup {
    /// Whether the manifest's option of that number is on.
    pub fn has(self, option: u8) -> bool {
        self.options & (1 << option) != 0
    }

    /// In the leaderless family, the key that a write changes. Writes to one key conflict.
    pub fn key(self, write: u32) -> u32 {
        if self.has(SEVERAL_KEYS.0) {
            write % 3
        } else {
            0
        }
    }

    pub fn members(self) -> Members {
        Members { voters: self.voters, learners: self.learners, ..Members::default() }
    }
}

/// From a client or an operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    /// The number names the write, and is the value to write.
    Write(u32),
    Read(u32),
    Change(Change),
    Transfer {
        to: u8,
    },
    Compact {
        keep: u32,
    },
    Unreachable {
        peer: u8,
    },
    RequestSnapshot,
    ForgetLeader,
    Campaign,
    /// The next `count` writes and changes go into one proposal.
    Combine {
        count: u32,
    },
}

/// A change of members. With no node in it, it leaves a joint configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Change {
    pub voters: u8,
    pub learners: u8,
    pub removed: u8,
    /// 0 for the simplest way, 1 for the library's choice, 2 for a joint configuration that ends by
    /// itself, and 3 for one that does not.
    pub style: u8,
}

impl Change {
    pub fn from_bits(bits: u32) -> Self {
        let [voters, learners, removed, style] = bits.to_le_bytes();
        Self { voters, learners, removed, style: style & 3 }
    }

    pub fn bits(self) -> u32 {
        u32::from_le_bytes([self.voters, self.learners, self.removed, self.style])
    }

    /// What a node decides for the change.
    pub fn value(self) -> u32 {
        self.bits() | 1 << 31
    }
}

/// `outgoing` and `next_learners` are empty unless the configuration is joint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Members {
    pub voters: u8,
    pub outgoing: u8,
    pub learners: u8,
    pub next_learners: u8,
    /// Marks a joint configuration that ends by itself. Healing waits for that.
    pub leaves_joint: bool,
}

impl Members {
    pub fn all(self) -> u8 {
        self.voters | self.outgoing | self.learners | self.next_learners
    }

    pub(crate) fn is_quorum(self, nodes: u8) -> bool {
        let is_majority = |half: u8| 2 * (half & nodes).count_ones() > half.count_ones();
        is_majority(self.voters) && (self.outgoing == 0 || is_majority(self.outgoing))
    }
}

/// The state after every decision up to `position`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Checkpoint {
    pub position: u64,
    pub round: u64,
    pub members: Members,
}

/// Where a message goes, and what reports call it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Label {
    pub to: u8,
    /// A number in the manifest's `messages`.
    pub kind: u8,
    pub round: u64,
    pub position: u64,
    pub detail: u32,
    pub wants_receipt: bool,
}

/// What a node is doing, and in which term or view.
#[derive(Debug, Clone, Copy, Default)]
pub struct State {
    /// A number in the manifest's `states`.
    pub name: u8,
    pub round: u64,
    /// Only a manifest with `logs` needs these two.
    pub vote: u8,
    pub commit: u64,
}

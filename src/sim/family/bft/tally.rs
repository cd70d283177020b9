//! The blocks, votes and locks of one run, rebuilt from the events of its trace.

use std::collections::{BTreeMap, BTreeSet};

use crate::sim::adapter::event::{Event, Slot, block_number};
use crate::sim::check::history::History;
use crate::sim::manifest::Manifest;
use crate::sim::schedule::{Mutation, Replacement, Setup};

#[derive(Debug, Clone, Copy, Default)]
pub struct Block {
    /// Its number, or 0 if the adapter does not say.
    pub parent: u32,
    pub is_invalid: bool,
}

/// The nodes that have cast one vote.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub slot: Slot,
    pub value: u32,
    pub voters: u8,
}

/// A mutation that took effect, less what varies between witnesses of one bug.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lie {
    Field(u8),
    Replay { kind: u8 },
    Repeat { kind: u8 },
    Silence,
}

impl Lie {
    fn of(kind: u8, mutation: Mutation) -> Self {
        match (mutation.field, mutation.value) {
            (Mutation::WHOLE_MESSAGE, Replacement::Earlier) => Self::Replay { kind },
            (Mutation::WHOLE_MESSAGE, Replacement::Repeated) => Self::Repeat { kind },
            (Mutation::WHOLE_MESSAGE, _) => Self::Silence,
            (field, _) => Self::Field(field),
        }
    }
}

pub struct Tally {
    pub setup: Setup,
    /// The fewest voters of which any two sets share a correct one.
    pub quorum: u32,
    blocks: BTreeMap<u32, Block>,
    pub counts: Vec<Count>,
    /// By node. A lock outlasts a crash.
    pub locks: [Option<(Slot, u32)>; 8],
    /// By node: the block that it decided last in this life, or 0.
    pub last_decided: [u32; 8],
    pub lies: BTreeSet<Lie>,
    /// The tick of recovery in which a correct node last entered a round, or 0.
    pub last_round_change: u32,
}

impl Tally {
    pub fn new(manifest: &Manifest, setup: Setup) -> Self {
        let voters = setup.voters.count_ones();
        Self {
            setup,
            quorum: (voters + manifest.tolerance(voters)) / 2 + 1,
            blocks: BTreeMap::new(),
            counts: Vec::new(),
            locks: [None; 8],
            last_decided: [0; 8],
            lies: BTreeSet::new(),
            last_round_change: 0,
        }
    }

    pub fn block(&self, value: u32) -> Block {
        self.blocks.get(&block_number(value)).copied().unwrap_or_default()
    }

    /// The numbers of a block and its ancestors. A malformed trace may hold a circle of parents.
    pub fn chain(&self, value: u32) -> impl Iterator<Item = u32> {
        let parent = |&number: &u32| Some(self.block(number).parent).filter(|&it| it != 0);
        std::iter::successors(Some(block_number(value)), parent).take(self.blocks.len() + 1)
    }

    /// Whether neither extends the other. Nil conflicts with every block.
    pub fn conflict(&self, a: u32, b: u32) -> bool {
        let extends = |a, b| self.chain(a).any(|number| number == block_number(b));
        !extends(a, b) && !extends(b, a)
    }

    pub fn voters(&self, slot: Slot, value: u32) -> u8 {
        let count = self.counts.iter().rfind(|it| (it.slot, it.value) == (slot, value));
        count.map_or(0, |count| count.voters)
    }

    /// The voters among `nodes`, and every faulty one, since those may have signed anything.
    pub fn possible_signers(&self, nodes: u8) -> u8 {
        (nodes | self.setup.faulty) & self.setup.voters
    }

    pub fn may_be_certified(&self, count: &Count) -> bool {
        self.possible_signers(count.voters).count_ones() >= self.quorum
    }

    pub fn update(&mut self, history: &History, id: u8, event: &Event) {
        let node = usize::from(id);
        match *event {
            Event::Start(_) | Event::Restore(_) => self.last_decided[node] = 0,
            Event::Decide { value, .. } => self.last_decided[node] = value,
            Event::State(_) if history.is_correct(id) => {
                self.last_round_change = history.recovery_ticks;
            }
            Event::Block { value, parent, is_invalid } => {
                let block = self.blocks.entry(block_number(value)).or_default();
                (block.parent, block.is_invalid) =
                    (block.parent.max(parent), block.is_invalid || is_invalid);
            }
            Event::Vote { slot, value } => {
                match self.counts.iter_mut().rfind(|it| (it.slot, it.value) == (slot, value)) {
                    Some(count) => count.voters |= 1 << id,
                    None => self.counts.push(Count { slot, value, voters: 1 << id }),
                }
            }
            Event::Lock { slot, value } => {
                let when = |slot: Slot| (slot.position, slot.round);
                if self.locks[node].is_none_or(|(held, _)| when(held) < when(slot)) {
                    self.locks[node] = Some((slot, value));
                }
            }
            Event::Mutate { message, mutation, .. } => {
                self.lies.insert(Lie::of(message.kind, mutation));
            }
            _ => {}
        }
    }
}

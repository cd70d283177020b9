//! How often each abstract state has been reached, which tells new and rare ones from common ones.

use crate::sim::check::coverage::STATE_BITS;

/// A fixed table of hashes, so memory stays flat.
pub struct NoveltyMap(Vec<StateStats>);

#[derive(Clone, Copy, Default)]
pub struct StateStats {
    pub visits: u16,
    /// The fewest operations that are known to reach this state.
    pub shortest: u16,
}

impl NoveltyMap {
    /// A state with this many visits is common, and no longer counted.
    const COMMON: u16 = 2000;

    pub fn new() -> Self {
        Self(vec![StateStats::default(); 1 << STATE_BITS])
    }

    pub fn get(&self, state: u32) -> StateStats {
        self.0[state as usize]
    }

    #[inline]
    pub fn is_common(&self, state: u32) -> bool {
        self.get(state).visits >= Self::COMMON
    }

    /// Adds extra visits to a known state, so that the corpus entries that reach it are chosen
    /// less.
    pub fn penalise(&mut self, state: u32) {
        const VISITS: u16 = 8;
        let slot = &mut self.0[state as usize];
        if slot.visits > 0 {
            slot.visits = slot.visits.saturating_add(VISITS);
        }
    }

    /// Counts a visit. True if the state is new, or if `ops` beats its shortest prefix by a
    /// quarter.
    pub fn visit(&mut self, state: u32, ops: u16) -> bool {
        let slot = &mut self.0[state as usize];
        let better = slot.visits == 0 || ops < slot.shortest - slot.shortest / 4;
        slot.visits = slot.visits.saturating_add(1);
        if better {
            slot.shortest = ops;
        }
        better
    }
}

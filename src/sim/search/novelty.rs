//! How often each abstract state has been reached, which tells new and rare ones from common ones.

use crate::sim::check::coverage::STATE_BITS;

/// A fixed table of hashes, so memory stays flat.
pub struct NoveltyMap {
    states: Vec<StateStats>,
    /// The number of the run that is being counted. It wraps.
    run: u16,
}

#[derive(Clone, Copy, Default)]
pub struct StateStats {
    /// How many runs have reached it.
    pub visits: u16,
    /// The fewest operations that are known to reach this state.
    pub shortest: u16,
    last_run: u16,
}

impl Default for NoveltyMap {
    fn default() -> Self {
        Self { states: vec![StateStats::default(); 1 << STATE_BITS], run: 0 }
    }
}

impl NoveltyMap {
    /// A state with this many visits is common, and no longer counted.
    const COMMON: u16 = 300;

    pub fn begin_run(&mut self) {
        self.run = self.run.wrapping_add(1);
    }

    pub fn get(&self, state: u32) -> StateStats {
        self.states[state as usize]
    }

    #[inline]
    pub fn is_common(&self, state: u32) -> bool {
        self.get(state).visits >= Self::COMMON
    }

    /// Adds extra visits to a known state, so that the corpus entries that reach it are chosen
    /// less.
    pub fn penalise(&mut self, state: u32, visits: u16) {
        let slot = &mut self.states[state as usize];
        if slot.visits > 0 {
            slot.visits = slot.visits.saturating_add(visits);
        }
    }

    /// Counts a visit, once for each run. True if the state is new, or if `ops` beats its shortest prefix by a
    /// quarter.
    pub fn visit(&mut self, state: u32, ops: u16) -> bool {
        let slot = &mut self.states[state as usize];
        let better = slot.visits == 0 || ops < slot.shortest - slot.shortest / 4;
        let is_first_in_run = slot.visits == 0 || slot.last_run != self.run;
        (slot.visits, slot.last_run) =
            (slot.visits.saturating_add(is_first_in_run.into()), self.run);
        if better {
            slot.shortest = ops;
        }
        better
    }
}

//! The parts of the search that set it apart from plain random testing.

use strum::{EnumIter, EnumString, IntoEnumIterator};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumIter, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SearchPart {
    /// Each schedule has its own mix of actions.
    Swarm,
    /// Some schedules have a node or a link that is slow throughout.
    Slowness,
    /// Schedules that reached rare states, or broke a rule without harm, are extended.
    Corpus,
}

/// The parts that are on: by default, all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Guidance {
    switched_off: u8,
}

impl Guidance {
    pub fn without(parts: impl IntoIterator<Item = SearchPart>) -> Self {
        Self { switched_off: parts.into_iter().fold(0, |bits, part| bits | 1 << part as u8) }
    }

    /// Plain random testing.
    pub fn none() -> Self {
        Self::without(SearchPart::iter())
    }

    pub fn has(self, part: SearchPart) -> bool {
        self.switched_off & 1 << part as u8 == 0
    }
}

//! The deployment to which a user confines the simulator.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// How many voters a cluster may have. Empty allows any number.
    pub voters: BTreeSet<u8>,
    /// The options that are always on.
    pub with: BTreeSet<String>,
    /// The options that are never on, and the actions that are never taken.
    pub without: BTreeSet<String>,
}

impl Profile {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Both together. Where they disagree, `newer` holds.
    pub fn overridden_by(&self, newer: &Self) -> Self {
        Self {
            voters: if newer.voters.is_empty() { &self.voters } else { &newer.voters }.clone(),
            with: &(&self.with - &newer.without) | &newer.with,
            without: &(&self.without - &newer.with) | &newer.without,
        }
    }

    /// Reads one element of `voters`.
    pub fn voter_count(written: &str) -> Result<u8, &'static str> {
        let count = written.trim().parse().ok().filter(|count| (1..=7).contains(count));
        count.ok_or("give numbers from 1 to 7, such as 3,5")
    }

    /// Reads one element of `with` or `without`.
    pub fn name(written: &str) -> String {
        written.trim().to_lowercase().replace('-', "_")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_newer_profile_wins_only_where_the_two_disagree() {
        let [old, new, both]: [Profile; 3] = serde_json::from_value(json!([
            {"voters": [3], "with": ["a", "b"], "without": ["c", "d"]},
            {"with": ["c"], "without": ["a"]},
            {"voters": [3], "with": ["b", "c"], "without": ["a", "d"]},
        ]))
        .unwrap();
        assert_eq!(old.overridden_by(&new), both);
    }
}

//! What a simulator finding needs in order to happen, as far as trying has shown.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::text;

/// A cluster with fewer voters survives no crash, so few deployments have one for long.
pub const ORDINARY_VOTERS: u8 = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// The options and actions without which the search could not reproduce it.
    pub needs: Vec<Need>,
    /// For each run that showed it, the fewest voters that its cluster ever had.
    pub voters: BTreeSet<u8>,
    /// Whether the witness itself keeps an ordinary number of voters.
    pub has_ordinary_witness: bool,
    /// The options that ordinary deployments have on, in words, and whether it happened with them.
    pub usual_options: Option<(String, bool)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Need {
    /// As `--without` takes it.
    pub name: String,
    pub words: String,
    /// Whether an ordinary deployment does without it.
    pub is_rare: bool,
}

impl Conditions {
    pub fn needs_a_small_cluster(&self) -> bool {
        self.voters.iter().all(|&count| count < ORDINARY_VOTERS)
    }

    /// How many things set it apart from an ordinary deployment, besides its size.
    pub fn rarities(&self) -> usize {
        let needed = self.needs.iter().filter(|need| need.is_rare).count();
        needed.max(usize::from(matches!(self.usual_options, Some((_, false)))))
    }
}

impl std::fmt::Display for Conditions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.needs.iter().map(|need| &need.words).collect::<Vec<&String>>() {
            needs if needs.is_empty() => write!(f, "No single option or fault is needed.")?,
            needs if needs.iter().any(|words| words.contains(',')) => {
                write!(f, "Needs {}.", needs.into_iter().cloned().collect::<Vec<_>>().join("; "))?;
            }
            needs => write!(f, "Needs {}.", text::list(needs))?,
        }
        let counts = text::list(self.voters.iter().map(u8::to_string));
        let voters = if counts == "1" { "voter" } else { "voters" };
        match self.needs_a_small_cluster() {
            true => write!(f, " Seen only once a cluster is down to {counts} {voters}.")?,
            false => write!(f, " Seen on {counts} {voters}.")?,
        }
        match &self.usual_options {
            Some((options, true)) => write!(f, " Also happens with {options}."),
            Some((options, false)) => write!(f, " Not seen with {options}."),
            None => Ok(()),
        }
    }
}

//! Logs a running search's failures as they come. They are graded and stored when it ends.

use std::collections::BTreeSet;

use super::check::violation::BugIdentity;
use super::search::SearchStats;
use crate::domain::text;

pub struct Announcer {
    target: String,
    announced: BTreeSet<BugIdentity>,
}

impl Announcer {
    pub fn new(target: &str) -> Self {
        Self { target: target.to_owned(), announced: BTreeSet::new() }
    }

    pub fn announce(&mut self, stats: &SearchStats) {
        let shrunk = stats.hits.iter().filter(|(_, hit)| hit.witness.is_some());
        for (identity, _) in shrunk {
            if self.announced.insert(identity.clone()) {
                let (target, cause) = (&self.target, text::one_line(&identity.cause, 160));
                let (id, count) = (identity.signature(target).id(), stats.schedules);
                tracing::info!("{target}: seen {id} within {count} schedules: {cause}");
            }
        }
    }
}

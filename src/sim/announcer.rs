//! Shows a running search's count of schedules, and its failures as they come. They are graded and
//! stored when it ends.

use std::collections::BTreeSet;

use super::check::violation::BugIdentity;
use super::search::SearchStats;
use crate::domain::{Progress, text};

pub struct Announcer {
    target: String,
    progress: Progress,
    announced: BTreeSet<BugIdentity>,
    counted: u64,
}

impl Announcer {
    pub fn new(target: &str, progress: Progress) -> Self {
        Self { target: target.to_owned(), progress, announced: BTreeSet::new(), counted: 0 }
    }

    pub fn announce(&mut self, stats: &SearchStats) {
        let (target, count) = (&self.target, stats.schedules);
        let more = count - std::mem::replace(&mut self.counted, count);
        self.progress.update(target, |row| row.schedules += more);
        for (identity, _) in stats.hits.iter().filter(|(_, hit)| hit.witness.is_some()) {
            if self.announced.insert(identity.clone()) {
                let (id, cause) =
                    (identity.signature(target).id(), text::one_line(&identity.cause, 160));
                tracing::info!("{target}: seen {id} within {count} schedules: {cause}");
                self.progress.update(target, |row| _ = row.findings.insert(id));
            }
        }
    }
}

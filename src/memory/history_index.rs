//! A bounded index of a history, so that a hunt never reads the whole log.
//!
//! It is derived: an index that is missing, damaged or behind is made good from the log.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::format::{self, Stored};
use super::log::{LogPosition, LogReader};
use super::similarity;
use crate::domain::{CheckKind, Ending, Grade, Iteration, Source, text};

pub const INDEX_FILE: &str = "summary.json";
const RECENT: usize = 40;
const REJECTIONS: usize = 20;
const COMPONENTS: usize = 300;
const DUPLICATE_WINDOW: usize = 500;

/// A candidate that the gate turned down.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// The scenario's name.
    pub scenario: String,
    pub obstacle: Option<CheckKind>,
    pub reason: String,
}

/// Every queue has its oldest item first.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HistoryIndex {
    /// How much of the log this covers.
    end: LogPosition,
    seal: String,
    stamp: Option<(u64, Timestamp)>,
    pub first_damaged_line: Option<u64>,
    pub iterations: u64,
    /// Where the lines of the last iterations with a scenario start.
    pub recent: VecDeque<u64>,
    pub rejected: VecDeque<Rejection>,
    pub components: VecDeque<(String, u64)>,
    /// For each scenario that got a fair try: its duplicate key, and where its line starts.
    pub tried: VecDeque<(String, u64)>,
}

impl HistoryIndex {
    /// The index of all of `log`, and whether the one at `path` differs from it.
    pub fn current(path: &Path, log: &mut LogReader) -> Result<(Self, bool)> {
        let stamp = log.stamp();
        let mut index = match format::read::<Self>(path)? {
            Stored::Sound(saved, _) if saved.still_holds(log, stamp) => saved,
            _ => Self::default(),
        };
        index.stamp = stamp;
        let covered = index.end;
        log.seek(covered)?;
        while let Some(line) = log.next_line()? {
            match &line.content {
                _ if line.is_torn() => break,
                Stored::Sound(iteration, _) => index.add(iteration, line.start.byte),
                Stored::Damaged(_) => {
                    index.first_damaged_line.get_or_insert(line.start.lines + 1);
                }
                Stored::Absent => {}
            }
            index.end = line.end;
        }
        index.seal = log.seal(index.end.byte).unwrap_or_default();
        let changed = index.end != covered;
        Ok((index, changed))
    }

    /// Whether the log has at most grown. A write that leaves its length alone is an edit.
    fn still_holds(&self, log: &LogReader, now: Option<(u64, Timestamp)>) -> bool {
        let edited =
            self.stamp.zip(now).is_some_and(|(then, now)| then.0 == now.0 && then.1 != now.1);
        !edited && log.seal(self.end.byte).as_ref() == Some(&self.seal)
    }

    fn add(&mut self, iteration: &Iteration, byte: u64) {
        if iteration.source == Source::User {
            return;
        }
        self.iterations += 1;
        let Some(scenario) = &iteration.scenario else { return };
        push(&mut self.recent, byte, RECENT);
        for candidate in iteration.candidates.iter().filter(|c| c.grade == Grade::Rejected) {
            let rejection = Rejection {
                scenario: text::one_line(&scenario.name, 100),
                obstacle: candidate.obstacle,
                reason: text::one_line(&candidate.reason, 400),
            };
            push(&mut self.rejected, rejection, REJECTIONS);
        }
        if matches!(
            iteration.ending,
            Ending::Error { .. } | Ending::Stopped | Ending::Unreached { .. }
        ) {
            return;
        }
        push(&mut self.tried, (similarity::duplicate_key(scenario), byte), DUPLICATE_WINDOW);
        let component = text::one_line(&scenario.component, 160);
        if component.is_empty() {
            return;
        }
        let earlier = self.components.iter().position(|(name, _)| *name == component);
        let count = earlier.and_then(|at| self.components.remove(at)).map_or(0, |(_, count)| count);
        push(&mut self.components, (component, count + 1), COMPONENTS);
    }
}

fn push<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(limit));
}

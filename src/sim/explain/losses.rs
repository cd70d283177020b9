//! Tells what a crash has lost, by comparing a node before it with the node after its restart.

use crate::domain::text;
use crate::sim::adapter::event::{Event, State};
use crate::sim::check::history::History;
use crate::sim::describe::Words;
use crate::sim::schedule::Op;

#[derive(Default, Clone, Copy)]
struct Memory {
    state: State,
    /// The position and the round of its last entry.
    log_end: (u32, u32),
}

#[derive(Default)]
pub struct Losses {
    now: [Memory; 8],
    /// For a node that is down or starting: the step of its crash, and what it held then.
    at_crash: [Option<(usize, Memory)>; 8],
}

impl Losses {
    /// Once a node has restarted: the step in which it crashed, and what it has lost, if anything.
    pub fn follow(
        &mut self,
        history: &History,
        step: usize,
        id: u8,
        event: &Event,
    ) -> Option<(usize, String)> {
        let (now, at_crash) = (&mut self.now[usize::from(id)], &mut self.at_crash[usize::from(id)]);
        match *event {
            Event::Step(Op::Crash { .. }) | Event::CrashInWrite { .. } => {
                *at_crash = Some((step, *now))
            }
            Event::Start(it) | Event::Restore(it) => now.log_end = (it.position, it.round),
            Event::Append { position, round, .. } => now.log_end = (position, round),
            Event::State(state) if !history.describer.manifest.is_byzantine() => {
                now.state = state;
                let (step, before) = at_crash.take()?;
                let has_logs = history.describer.manifest.logs;
                return Some((step, lost(history.describer.words, has_logs, before, *now)));
            }
            _ => {}
        }
        None
    }
}

/// Empty if nothing is.
fn lost(words: &Words, has_logs: bool, before: Memory, after: Memory) -> String {
    let (round, (last, last_round), kept) = (words.round, before.log_end, after.log_end.0);
    let (old, new) = (before.state, after.state);
    let state = match old.vote {
        _ if new.round < old.round => {
            Some(format!("{round} {} (back to {})", old.round, new.round))
        }
        vote @ 1.. if new.vote != vote => Some(format!("its vote for n{vote}")),
        _ => None,
    };
    let entries = (has_logs && before.log_end != after.log_end).then(|| match kept + 1 < last {
        true => format!("the entries {} to {last}", kept + 1),
        false => format!("the entry {last} of {round} {last_round}"),
    });
    let commit = (new.commit < old.commit)
        .then(|| format!("commit index {} (back to {})", old.commit, new.commit));
    let parts: Vec<String> = [state, entries, commit].into_iter().flatten().collect();
    if parts.is_empty() { String::new() } else { text::list(parts) }
}

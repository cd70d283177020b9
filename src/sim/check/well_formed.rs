//! Rejects events that no library can cause, and that therefore show a bug in the adapter.

use anyhow::{Result, ensure};

use super::history::History;
use crate::sim::adapter::event::{Event, Message};

impl History<'_> {
    #[inline(always)]
    pub(super) fn check_well_formed(&self, id: u8, event: &Event) -> Result<()> {
        let (node, manifest) = (self.node(id), self.describer.manifest);
        match *event {
            Event::Step(_)
            | Event::Start(_)
            | Event::Panic(_)
            | Event::RecoveryTick
            | Event::GiveUp
            | Event::Note(..)
            | Event::Turn => {
                return Ok(());
            }
            Event::Mutate { .. } => {
                ensure!(!self.is_correct(id), "n{id} mutates a message, though it is not faulty");
                return Ok(());
            }
            Event::Members { position, .. } => {
                ensure!(position == node.decided, "n{id} changes its members at another position");
            }
            Event::Acknowledge { write, .. } => {
                let request = self.request(write).filter(|it| it.node == id && !it.is_read);
                ensure!(request.is_some(), "n{id} acknowledges a write that nobody sent it");
            }
            // Raft's rules can explain these two, and a broken library can cause them.
            Event::Send(Message { to, .. }) if !manifest.logs => {
                let exists = self.all_nodes & (1 << to) != 0;
                ensure!(exists, "n{id} sends to n{to}, which does not exist: ids start at 1");
            }
            Event::Decide { position, .. } if !manifest.logs => {
                ensure!(position > 0, "n{id} decides at position 0: positions start at 1");
            }
            Event::CrashInWrite { .. } => {
                ensure!(
                    self.step.is_some(),
                    "n{id} crashes in a write before any step asks for that"
                );
            }
            Event::Restore(_) => ensure!(
                !manifest.is_leaderless(),
                "n{id} restores a snapshot, which the family `leaderless` does not have"
            ),
            Event::Append { .. } | Event::Stored { .. } => {
                ensure!(manifest.logs, "n{id} reports its log, which the manifest does not offer");
            }
            _ => {}
        }
        ensure!(node.up, "n{id} acts while it is stopped");
        Ok(())
    }
}

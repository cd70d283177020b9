//! Raft's invariants, as rules. Each checks an event against the cluster as it was just before.

mod commits;
mod elections;
mod logs;
mod progress;
mod reads;
mod stall_causes;

use super::cluster::Cluster;
use crate::sim::check::violation::RuleResult;
use crate::sim::family::raft::event::{MessageKind, RaftEvent};

impl Cluster {
    #[inline(always)]
    pub fn check_rules(&mut self, id: u8, event: &RaftEvent) -> RuleResult {
        match *event {
            RaftEvent::State(state) => {
                self.check_term_and_role(id, state)?;
                self.check_commit_index(id, state)?;
                self.check_acked_entries_kept(id, state.term)
            }
            RaftEvent::Append { index, entry } => self.check_append(id, index, entry),
            RaftEvent::Snapshot(meta) => self.check_snapshot(id, meta),
            RaftEvent::Apply { index, entry } => {
                self.publish_commit(id)?;
                self.check_apply(id, index, entry)
            }
            RaftEvent::Members { index, members } => self.check_members(id, index, members),
            RaftEvent::Send(message) => {
                self.publish_commit(id)?;
                match message.kind {
                    MessageKind::Vote => self.check_vote(message),
                    MessageKind::AppendAck => self.check_ack(message),
                    MessageKind::ReadReply => {
                        self.check_confirmation(id, message.detail, message.index)
                    }
                    _ => Ok(()),
                }
            }
            RaftEvent::ReadEnd { read, index } => self.check_read(id, read, index),
            _ => Ok(()),
        }
    }
}

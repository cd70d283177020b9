//! The invariants. Each rule sees an event before the cluster takes it in.

mod commits;
mod elections;
mod logs;
mod progress;
mod reads;

use super::cluster::Cluster;
use super::trace::{Event, Sort};
use super::violation::Ruling;

impl Cluster {
    #[inline]
    pub fn check(&mut self, id: u8, event: &Event) -> Ruling {
        match *event {
            Event::State(state) => {
                self.check_term_and_role(id, state)?;
                self.check_commit_index(id, state)?;
                self.check_kept(id, state.term)
            }
            Event::Append { index, entry } => self.check_append(id, index, entry),
            Event::Snapshot(image) => self.check_snapshot(id, image),
            Event::Apply { index, entry } => {
                self.publish_commit(id)?;
                self.check_apply(id, index, entry)
            }
            Event::Members { index, members } => self.check_members(id, index, members),
            Event::Send(message) => {
                self.publish_commit(id)?;
                match message.sort {
                    Sort::Vote => self.check_vote(message),
                    Sort::AppendAck => self.check_ack(message),
                    Sort::ReadReply => self.check_confirmation(id, message.detail, message.index),
                    _ => Ok(()),
                }
            }
            Event::ReadEnd { read, index } => self.check_read(id, read, index),
            _ => Ok(()),
        }
    }
}

//! Linearizable reads.

use crate::sim::cluster::{Cluster, REMOVED_LEADER};
use crate::sim::violation::Invariant::ReadsAreNotStale;
use crate::sim::violation::Ruling;
use crate::sim::words;

impl Cluster {
    pub fn check_read(&self, id: u8, read: u32, index: u32) -> Ruling {
        let Some(read) = self.read(read) else { return Ok(()) };
        let served_at = index.max(self.node(id).applied);
        if served_at >= read.must_see {
            return if read.answer.is_none() {
                self.check_confirmation(id, read.id, index)
            } else {
                Ok(())
            };
        }
        let write = words::entry(self.committed[read.must_see as usize].entry);
        let message = format!(
            "n{id} serves {} at index {served_at}, though {write} was acknowledged at index {} before the read began",
            words::read(read.id),
            read.must_see
        );
        ReadsAreNotStale.broken(
            id,
            read.answer.unwrap_or_else(|| self.doubt_about_read(id, index)),
            message,
        )
    }

    /// A leader must know the latest commit, and that nobody has been elected since the read began.
    pub fn check_confirmation(&self, leader: u8, read: u32, index: u32) -> Ruling {
        let (node, Some(read)) = (self.node(leader), self.read(read)) else { return Ok(()) };
        // A slow node may report only now what it decided in an earlier term.
        if !node.leads() || node.stalled != 0 && read.term != node.state.term {
            return Ok(());
        }
        let silent = Self::peers(&node.heard, |heard| heard <= read.began) & !(1 << leader);
        let flaw = if node.stalled == 0 && !node.any_members(|members| !members.is_quorum(silent)) {
            let silent = words::nodes(silent & node.members.electorate());
            format!("without hearing from {silent}, who could have elected another leader by now")
        } else if node.log.get(index + 1).is_some_and(|next| next.term < node.state.term) {
            format!(
                "with index {index}, though an earlier leader could have committed the entry after it"
            )
        } else {
            return Ok(());
        };
        let message = format!("n{leader} answers {} {flaw}", words::read(read.id));
        ReadsAreNotStale.at_risk(leader, self.doubt_about_read(leader, index), message)
    }

    /// The likeliest reason why `index`, which `leader` now gives to a read, could be stale.
    pub fn doubt_about_read(&self, leader: u8, index: u32) -> &'static str {
        let node = self.node(leader);
        if !node.members.has_voter(leader) {
            REMOVED_LEADER
        } else if node.log.term(index)
            != self.leaders.iter().rfind(|led| led.1 == leader).map(|led| led.0)
        {
            match node.members.electorate().count_ones() {
                1 => "the only voter answers before it has committed in its term",
                _ => "a leader answers before it has committed in its term",
            }
        } else if node.repeated_read {
            "a read request reaches the leader twice"
        } else {
            "a leader answers without a quorum's confirmation"
        }
    }
}

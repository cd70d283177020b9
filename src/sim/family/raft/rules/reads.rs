//! Rules for linearizable reads.

use crate::domain::LibraryOption::LeaseReads;
use crate::sim::check::violation::Invariant::ReadsAreNotStale;
use crate::sim::check::violation::RuleResult;
use crate::sim::describe;
use crate::sim::family::raft::cluster::{Cluster, REMOVED_LEADER};
use crate::sim::family::raft::words;
use crate::sim::schedule::set_where;

impl Cluster {
    pub fn check_read(&self, id: u8, read: u32, index: u32) -> RuleResult {
        let Some(read) = self.read(read) else { return Ok(()) };
        let served_at = index.max(self.node(id).applied);
        if served_at >= read.min_index {
            return if read.stale_cause.is_none() {
                self.check_confirmation(id, read.id, index)
            } else {
                Ok(())
            };
        }
        let write = words::entry(self.committed[read.min_index as usize].entry);
        let message = format!(
            "n{id} serves {} at index {served_at}, though {write} was acknowledged at index {} before the read began",
            describe::read(read.id),
            read.min_index
        );
        ReadsAreNotStale.violated(
            id,
            read.stale_cause.unwrap_or_else(|| self.stale_read_cause(id, index)),
            message,
        )
    }

    /// Before it answers a read, a leader must know the latest commit index, and have confirmed
    /// with a quorum that nobody else was elected since the read began.
    pub fn check_confirmation(&self, leader: u8, read: u32, index: u32) -> RuleResult {
        let (node, Some(read)) = (self.node(leader), self.read(read)) else { return Ok(()) };
        // A stalled node may report only now what it decided in an earlier term.
        if !node.is_leader() || node.stalled != 0 && read.term != node.state.term {
            return Ok(());
        }
        let silent = set_where(&node.last_heard, |&heard| heard <= read.began) & !(1 << leader);
        // An earlier read may have been confirmed before the configuration became joint.
        let is_later = self.reads[node.reads_before_members..].iter().any(|it| it.id == read.id);
        let could_elect = !node.any_membership(|members| !members.is_quorum(silent))
            || is_later && node.members.has_majority_in_either_half(silent);
        let flaw = if node.stalled == 0 && !self.has(LeaseReads) && could_elect {
            let silent = describe::nodes(silent & node.members.all_voters());
            format!("without hearing from {silent}, who could have elected another leader by now")
        } else if node.log.get(index + 1).is_some_and(|next| next.term < node.state.term) {
            format!(
                "with index {index}, though an earlier leader could have committed the entry after it"
            )
        } else {
            return Ok(());
        };
        let message = format!("n{leader} answers {} {flaw}", describe::read(read.id));
        ReadsAreNotStale.latent_violation(leader, self.stale_read_cause(leader, index), message)
    }

    /// The likeliest reason why `index`, which `leader` now gives to a read, could be stale.
    pub fn stale_read_cause(&self, leader: u8, index: u32) -> &'static str {
        let node = self.node(leader);
        if !node.members.has_voter(leader) {
            REMOVED_LEADER
        } else if node.log.term(index)
            != self.leaders.iter().rfind(|led| led.1 == leader).map(|led| led.0)
        {
            match node.members.all_voters().count_ones() {
                1 => "the only voter answers before it has committed in its term",
                _ => "a leader answers before it has committed in its term",
            }
        } else if self.has(LeaseReads) {
            "another node is elected while a leader counts on its lease"
        } else if node.repeated_read {
            "a read request reaches the leader twice"
        } else {
            "a leader answers without a quorum's confirmation"
        }
    }
}

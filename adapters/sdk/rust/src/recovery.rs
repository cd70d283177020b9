//! The end of a schedule: faults heal, and clients probe the cluster.

use crate::node::{Life, PROBE_VALUE};
use crate::wire::event;
use crate::world::{World, NEWEST_LEADER};
use crate::{ids, Members, Replica, Request, ELECTION_TICKS};

/// Recovery gives up after this many storms, when each node has had its turn to time out first.
const MAX_STORMS: u32 = 400;

impl<R: Replica> World<'_, R> {
    /// Ends every fault but those of the nodes left out. It then runs until each other member has
    /// decided a new write, reads are served, and no joint configuration is left that should end by
    /// itself.
    pub fn recover(&mut self, ticks: u32, left_out: u8, reads: bool) {
        self.net.heal(left_out);
        (self.left_out, self.duplicates, self.storms) = (left_out, false, 0);
        let count = self.setup.nodes;
        for id in 1..=count {
            if left_out & (1 << id) != 0 || self.lives[id as usize].is_last {
                continue;
            }
            if !self.is_up(id) {
                self.boot(id);
            }
            self.give(id, |_, node| (node.life.stalled, node.life.writes_left) = (0, 0));
        }
        self.settle(0);
        for elapsed in 0..ticks {
            // Each node in turn has the shortest timeout, as chance would give it in the end.
            let favoured = (elapsed / (3 * ELECTION_TICKS) % u32::from(count)) as u8 + 1;
            if self.storms >= MAX_STORMS {
                break;
            } else if self.lacks_quorum() || self.probe(PROBE_VALUE | elapsed << 3, favoured, reads)
            {
                return;
            }
            self.trace.record([event::RECOVERY_TICK, 0, 0, 0], 0, 0, 0);
            for id in 1..=count {
                self.tick(id, 1, id == favoured);
                self.settle(0);
            }
        }
        self.trace.record([event::GIVE_UP, 0, 0, 0], 0, 0, 0);
    }

    /// Whether the cluster needs a node that was left out, so that waiting is in vain.
    fn lacks_quorum(&self) -> bool {
        self.left_out != 0 && !self.furthest_members().is_quorum(!self.left_out)
    }

    /// Makes the requests that have not succeeded yet, and says whether none is left.
    fn probe(&mut self, request: u32, favoured: u8, reads: bool) -> bool {
        let contact = self.leader_state.map_or(Some(favoured), |_| self.select(NEWEST_LEADER));
        let Some(contact) = contact else { return false };
        let first_probe = self.lives.iter().filter_map(|life| life.first_probe).min();
        let is_behind = |_, life: &Life| match self.manifest.is_leaderless() {
            true => !life.probe_decided,
            false => first_probe.is_none_or(|first| life.decided < first),
        };
        if self.members_where(contact, is_behind) != 0 {
            self.submit(contact, Request::Write(request));
            self.settle(0);
            return false;
        }
        let only_leader = self.manifest.leader_reads;
        let owes_read =
            |id, life: &Life| reads && !life.probe_answered && (id == contact || !only_leader);
        for id in ids(self.members_where(contact, owes_read)) {
            self.submit(id, Request::Read(request | u32::from(id)));
        }
        self.settle(0);
        self.members_where(contact, owes_read) == 0 && !self.newest_members(contact).leaves_joint
    }

    fn newest_members(&self, contact: u8) -> Members {
        match self.manifest.members_on_append && self.is_up(contact) {
            true => self.lives[contact as usize].members,
            false => self.furthest_members(),
        }
    }

    fn running(&self) -> impl Iterator<Item = (u8, &Life)> {
        let running = (1..=self.setup.nodes).filter(|&id| self.is_up(id));
        running.map(|id| (id, &self.lives[id as usize]))
    }

    fn furthest_members(&self) -> Members {
        let knowing = self.running().map(|(_, life)| life).filter(|it| it.members.voters != 0);
        knowing.max_by_key(|life| life.decided).map_or_else(Members::default, |life| life.members)
    }

    fn members_where(&self, contact: u8, test: impl Fn(u8, &Life) -> bool) -> u8 {
        let passing = self.running().filter(|&(id, life)| test(id, life));
        let passing = passing.fold(0, |set, (id, _)| set | 1 << id);
        passing & self.newest_members(contact).all() & !self.left_out
    }
}

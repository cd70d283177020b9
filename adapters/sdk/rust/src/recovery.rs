//! The end of a schedule: every fault heals, and clients probe the cluster.

use crate::node::{Life, PROBE_VALUE};
use crate::wire::event;
use crate::world::{World, NEWEST_LEADER};
use crate::{ids, Members, Operation, Replica, Request, ELECTION_TICKS};

/// Recovery gives up after this many storms, when each node has had its turn to time out first.
const MAX_STORMS: u32 = 400;

impl<R: Replica> World<'_, R> {
    /// Ends every fault, then runs until each member has decided a new write, reads are served, and
    /// no joint configuration is left that should end by itself.
    pub fn recover(&mut self, ticks: u32) {
        self.net.cuts = Default::default();
        (self.duplicates, self.storms) = (false, 0);
        let count = self.setup.nodes;
        for id in 1..=count {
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
            } else if self.probe(PROBE_VALUE | elapsed << 3, favoured) {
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

    /// Makes the requests that have not succeeded yet, and says whether none is left.
    fn probe(&mut self, request: u32, favoured: u8) -> bool {
        let contact = self.leader_state.map_or(Some(favoured), |_| self.select(NEWEST_LEADER));
        let Some(contact) = contact else { return false };
        let first_probe = self.lives.iter().filter_map(|life| life.first_probe).min();
        let is_behind = |_, life: &Life| first_probe.is_none_or(|first| life.decided < first);
        if self.members_where(contact, is_behind) != 0 {
            self.submit(contact, Request::Write(request));
            self.settle(0);
            return false;
        }
        let (reads, only_leader) =
            (self.manifest.operations.contains(&Operation::Read), self.manifest.leader_reads);
        let owes_read =
            |id, life: &Life| reads && !life.probe_answered && (id == contact || !only_leader);
        for id in ids(self.members_where(contact, owes_read)) {
            self.submit(id, Request::Read(request | u32::from(id)));
        }
        self.settle(0);
        self.members_where(contact, owes_read) == 0 && !self.newest_members(contact).leaves_joint
    }

    fn newest_members(&self, contact: u8) -> Members {
        let furthest = self.lives[1..=self.setup.nodes as usize].iter().max_by_key(|it| it.decided);
        let newest = furthest.filter(|_| !self.manifest.members_on_append);
        newest.unwrap_or(&self.lives[contact as usize]).members
    }

    fn members_where(&self, contact: u8, test: impl Fn(u8, &Life) -> bool) -> u8 {
        let passing = (1..=self.setup.nodes).filter(|&id| test(id, &self.lives[id as usize]));
        passing.fold(0, |set, id| set | 1 << id) & self.newest_members(contact).all()
    }
}

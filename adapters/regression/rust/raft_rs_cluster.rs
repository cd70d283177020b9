//! A cluster of raft-rs nodes, and a method for each step of a test.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use protobuf::Message as _;
use raft::prelude::*;
use raft::{ReadOnlyOption, SnapshotStatus, StateRole, StorageError};

#[derive(Default)]
struct Cluster {
    replicas: [Option<Replica>; 8],
    world: World,
}

/// All that outlasts a node's crash. Nothing happens in it but what the test asks for.
#[derive(Default)]
struct World {
    size: u64,
    options: Vec<&'static str>,
    history: History,
    disks: [Store; 8],
    /// The removed nodes that have stopped for good.
    gone: [bool; 8],
    in_flight: Queue,
    held_back: Queue,
    delivered: Queue,
    /// A sender, a receiver and the kinds of message that are held back, or none for all.
    cuts: Vec<(u64, u64, &'static [&'static str])>,
    storms: u32,
    changes: u32,
}

impl Cluster {
    /// Each member starts from a snapshot at index 1, unless the cluster bootstraps from empty logs.
    fn start(size: u64, voters: &[u64], learners: &[u64], options: &[&'static str]) -> Self {
        let world = World { size, options: options.to_vec(), ..World::default() };
        let mut c = Self { world, ..Self::default() };
        let members = ConfState::from((voters.to_vec(), learners.to_vec()));
        for id in 1..=size {
            let disk = &mut c.world.disks[id as usize];
            if options.contains(&"bootstrap") {
                disk.machine.members = members.clone();
            } else if voters.contains(&id) || learners.contains(&id) {
                disk.install(Machine {
                    index: 1,
                    term: 1,
                    members: members.clone(),
                    retired: Vec::new(),
                });
                (disk.hard_state.term, disk.hard_state.commit) = (1, 1);
            }
            c.restart(id);
        }
        c
    }

    /// For the checks that can only be made afterwards.
    fn end(&mut self) {
        self.world.history.record(Event::of("end"));
    }

    /// Hands a running node an input, and lets it do the work that follows, where it is not slow.
    fn give(&mut self, id: u64, input: impl FnOnce(&mut Replica, &mut World)) {
        let (slot, w) = (&mut self.replicas[id as usize], &mut self.world);
        let Some(r) = slot else { return };
        input(r, w);
        let stages: Vec<_> =
            "output disk apply".split(' ').filter(|stage| !r.slow.contains(stage)).collect();
        for _ in 0..1000 {
            if r.crashed || !r.work_once(w, &stages.join(" ")) {
                break;
            }
        }
        if r.crashed {
            *slot = None;
        }
    }

    fn restart(&mut self, id: u64) {
        if self.replicas[id as usize].is_none() && !self.world.gone[id as usize] {
            self.replicas[id as usize] = Some(Replica::boot(id, &mut self.world));
            self.give(id, |_, _| {});
        }
    }

    /// Loses what the node has not synced.
    fn crash(&mut self, id: u64) {
        self.give(id, Replica::die);
    }

    /// The node will crash in its nth write from now, which lands on the disk or does not.
    fn crash_in_write(&mut self, id: u64, nth: u32, lands: bool) {
        self.give(id, |r, _| (r.writes_left, r.last_lands) = (nth, lands));
    }

    /// Stops stages of a node's work: "output", "disk" or "apply".
    fn slow_down(&mut self, id: u64, stages: &'static str) {
        self.give(id, |r, _| r.slow.extend(stages.split(' ')));
    }

    fn catch_up(&mut self, id: u64, stages: &str) {
        self.give(id, |r, _| r.slow.retain(|stage| !stages.contains(stage)));
    }

    /// Does one piece of a slow node's work.
    fn step_on(&mut self, id: u64, stages: &str) {
        self.give(id, |r, w| _ = r.work_once(w, stages));
    }

    /// Ticks a node, or with 0 all of them. Only a hurried one has its shortest timeout.
    fn pass_ticks(&mut self, node: u64, ticks: u32, hurried: u64) {
        for id in (1..=self.world.size).filter(|&id| node == 0 || node == id) {
            for _ in 0..ticks {
                self.give(id, |r, w| {
                    r.propose_gathered(w);
                    r.raw.raft.set_randomized_election_timeout(if id == hurried { 4 } else { 7 });
                    r.raw.tick();
                });
            }
        }
    }

    fn tick(&mut self, id: u64, ticks: u32) {
        self.pass_ticks(id, ticks, 0);
    }

    /// Lets messages flow after each tick.
    fn elapse(&mut self, id: u64, ticks: u32) {
        for _ in 0..ticks {
            self.pass_ticks(id, 1, 0);
            self.flow();
        }
    }

    /// Lets a node's election timeout pass. Leases need all clocks to run together.
    fn time_out(&mut self, id: u64) {
        self.pass_ticks(if self.world.options.contains(&"lease_reads") { 0 } else { id }, 4, id);
    }

    fn write(&mut self, id: u64, number: u32) {
        self.give(id, |r, w| {
            r.report(w, Event { value: number.into(), ..Event::of("write") });
            r.propose(w, Entry { data: number.to_le_bytes().to_vec().into(), ..Entry::default() });
        });
    }

    fn read(&mut self, id: u64, number: u32) {
        self.give(id, |r, w| {
            r.report(w, Event { value: number.into(), ..Event::of("read") });
            r.library(w).read_index(number.to_le_bytes().to_vec());
        });
    }

    fn retry_read(&mut self, id: u64, number: u32) {
        self.give(id, |r, w| r.library(w).read_index(number.to_le_bytes().to_vec()));
    }

    /// Proposes changes such as "v2 l3 r1", as a "simple" `ConfChange` or as a `ConfChangeV2` with an
    /// "auto", "implicit" or "explicit" transition. None leaves a joint configuration.
    fn change_members(&mut self, id: u64, changes: &str, transition: &str) {
        let mut change = ConfChangeV2::default();
        for word in changes.split_whitespace() {
            let change_type = match &word[..1] {
                "v" => ConfChangeType::AddNode,
                "l" => ConfChangeType::AddLearnerNode,
                _ => ConfChangeType::RemoveNode,
            };
            change.changes.push(ConfChangeSingle {
                change_type,
                node_id: word[1..].parse().unwrap(),
                ..Default::default()
            });
            change.transition = match transition {
                "implicit" => ConfChangeTransition::Implicit,
                "explicit" => ConfChangeTransition::Explicit,
                _ => ConfChangeTransition::Auto,
            };
        }
        self.world.changes += 1;
        let context = self.world.changes.to_le_bytes().to_vec().into();
        self.give(id, |r, w| {
            let (entry_type, data) = if transition == "simple" && r.gathering == 0 {
                let ConfChangeSingle { change_type, node_id, .. } = change.changes[0];
                (
                    EntryType::EntryConfChange,
                    ConfChange { change_type, node_id, ..Default::default() }.write_to_bytes(),
                )
            } else {
                (EntryType::EntryConfChangeV2, change.write_to_bytes())
            };
            r.propose(
                w,
                Entry { entry_type, data: data.unwrap().into(), context, ..Entry::default() },
            );
        });
    }

    /// Makes one proposal of a node's next writes and changes.
    fn gather(&mut self, id: u64, count: usize) {
        self.give(id, |r, w| {
            r.propose_gathered(w);
            r.gathering = count;
        });
    }

    fn campaign(&mut self, id: u64) {
        self.give(id, |r, w| {
            if r.library(w).raft.promotable() {
                let _ = r.raw.campaign();
            }
        });
    }

    fn transfer_leader(&mut self, id: u64, to: u64) {
        self.give(id, |r, w| r.library(w).transfer_leader(to));
    }

    fn report_unreachable(&mut self, id: u64, peer: u64) {
        self.give(id, |r, w| r.library(w).report_unreachable(peer));
    }

    fn request_snapshot(&mut self, id: u64) {
        self.give(id, |r, w| {
            let raw = r.library(w);
            #[cfg(feature = "request-index")]
            let _ = raw.request_snapshot(raw.raft.raft_log.committed);
            #[cfg(not(feature = "request-index"))]
            let _ = raw.request_snapshot();
        });
    }

    /// Saves the application's state, and drops all but `keep` of the entries that it covers.
    fn compact(&mut self, id: u64, keep: u64) {
        self.give(id, |r, w| {
            while r.work_once(w, "disk") {}
            r.sync(w);
            let machine = r.raw.store().machine.clone();
            let through = machine.index.saturating_sub(keep);
            r.write_to_disk(w, |disk| {
                disk.machine = machine;
                disk.drop_entries(through);
            });
            r.raw.mut_store().drop_entries(through);
        });
    }

    /// Heals all but the nodes that are left out. For up to so many ticks, clients then try until
    /// each healed member has applied a new write and served a read.
    fn end_faults(&mut self, ticks: u32, reads: bool, left_out: &[u64]) {
        let is_healed = |id: u64| !left_out.contains(&id);
        self.world.cuts.retain(|&(from, to, _)| !is_healed(from) || !is_healed(to));
        self.world.storms = 0;
        for id in (1..=self.world.size).filter(|&id| is_healed(id)) {
            self.restart(id);
            self.give(id, |r, _| (r.slow, r.writes_left) = (Vec::new(), 0));
        }
        self.flow();
        for elapsed in 0..ticks {
            let lacks_quorum =
                !left_out.is_empty() && !self.newest().to_event("").is_quorum(&is_healed);
            if self.world.storms >= 400 {
                break;
            } else if lacks_quorum || self.probe(1 << 30 | elapsed << 3, reads, left_out) {
                return self.world.history.record(Event::of("recovered"));
            }
            // Each node in turn has the shortest timeout, as chance would give it in the end.
            for id in 1..=self.world.size {
                self.pass_ticks(id, 1, u64::from(elapsed / 12) % self.world.size + 1);
                self.flow();
            }
        }
        self.world.history.record(Event::of("give up"));
    }

    /// Makes the requests that have not succeeded yet, and says whether none is left.
    fn probe(&mut self, number: u32, reads: bool, left_out: &[u64]) -> bool {
        let views = (0..).zip(&self.world.history.views);
        let leaders = views.filter(|(_, n)| n.up && n.role == "leader");
        let Some((leader, _)) = leaders.max_by_key(|(_, n)| n.term) else { return false };
        let members = |c: &Self| -> Vec<u64> {
            let is_present =
                |id: &u64| c.replicas[*id as usize].is_some() && !left_out.contains(id);
            (1..8).filter(is_present).filter(|id| c.newest().all_members().contains(id)).collect()
        };
        let history = &self.world.history;
        let first = history
            .all("apply", 0)
            .find(|e| e.value & (1 << 30) != 0)
            .map_or(u64::MAX, |e| e.index);
        if members(self).into_iter().any(|id| history.view(id).applied < first) {
            self.write(leader, number);
            self.flow();
            return false;
        }
        let owing = |c: &Self| -> Vec<u64> {
            let has_served =
                |id: u64| c.replicas[id as usize].as_ref().is_some_and(|r| r.has_served_probe);
            members(c).into_iter().filter(|&id| reads && !has_served(id)).collect()
        };
        for id in owing(self) {
            self.read(id, number | id as u32);
        }
        self.flow();
        owing(self).is_empty() && !self.newest().members.auto_leave
    }

    /// The application's state on the node that has got furthest.
    fn newest(&self) -> Machine {
        let machines = self.replicas.iter().flatten().map(|r| &r.raw.store().machine);
        machines
            .filter(|it| !it.members.voters.is_empty())
            .max_by_key(|it| it.index)
            .cloned()
            .unwrap_or_default()
    }
}

//! Generates schedules by expanding actions into operations. For example, `CrashAndRestart` becomes
//! a `Crash` and a `Restart` of one node.
//!
//! The order of the random draws decides what a seed finds.

use fastrand::Rng;

use super::mix::Mix;
use super::repertoire::Repertoire;
use super::{Direction, ELECTION_TICKS, Op, OpKind, Pick, Setup, select, stage};
use crate::domain::Action;

/// Enough ticks for each node to be the first to time out, twice. Shrinking confirms a stall with
/// far more.
pub const RECOVERY_TICKS: u32 = 120;

/// Appends operations to one schedule.
pub struct Generator<'a> {
    pub rng: &'a mut Rng,
    pub mix: &'a Mix,
    pub repertoire: &'a Repertoire<'a>,
    pub setup: Setup,
    pub ops: &'a mut Vec<Op>,
}

impl Generator<'_> {
    pub fn add_random(&mut self, actions: u32) {
        for _ in 0..actions {
            self.keep_slow();
            let action = self.mix.pick(self.rng);
            self.add(action);
        }
    }

    /// Adds a random action, but none that nests further random actions, so that no plan can make
    /// the recursion endless.
    fn add_simple(&mut self) {
        let action = self.mix.pick(self.rng);
        if !matches!(action, Action::StallNode | Action::DeposeLeader | Action::RetryRead) {
            self.add(action);
        }
    }

    pub fn add(&mut self, action: Action) {
        match action {
            _ if !self.repertoire.offers(action) => return,
            _ if self.repertoire.family.replaces(self, action) => return,
            Action::Write => self.request(Op::write),
            Action::Read => self.request(Op::read),
            Action::RetryRead => self.retry_read(),
            Action::Election => self.election(),
            Action::Tick => self.tick(),
            Action::Partition => return self.partition(),
            Action::DeposeLeader => self.depose_leader(),
            Action::Heal => {
                self.push(Op::Heal);
                if self.chance(50) {
                    self.heartbeat();
                }
            }
            Action::Crash => {
                let node = self.any_node();
                self.push(Op::Crash { node });
            }
            Action::Restart => {
                let node = select::STOPPED + self.rng.u8(..12);
                self.push(Op::Restart { node });
            }
            Action::CrashAndRestart => {
                let node = self.any_node();
                self.crash_and_restart(node);
            }
            Action::LoseUnsyncedWrites if self.prefers_crash_in_write() => {
                self.crash_in_write();
            }
            Action::LoseUnsyncedWrites => self.lose_unsynced_writes(),
            Action::StallNode if self.rng.bool() => return self.stall(),
            Action::StallNode => self.interleave_slow_node(),
            Action::ResumeNode => self.resume(),
            Action::Reorder => return self.pick_messages(Op::Deliver),
            Action::Drop => return self.pick_messages(Op::Drop),
            Action::DeliverLate => self.pick_messages(Op::DeliverLate),
            Action::Duplicate => self.pick_messages(Op::Duplicate),
            _ => self.repertoire.family.add(self, action),
        }
        if self.chance(self.mix.settle_percent) {
            self.settle();
        }
    }

    pub fn offers(&self, kind: OpKind) -> bool {
        self.repertoire.manifest.offers(kind)
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// An action leaves out those of its operations that the adapter lacks, or the profile forbids.
    pub fn push(&mut self, op: Op) {
        if self.offers(op.kind()) && self.repertoire.confinement.admits_op(op) {
            self.ops.push(op);
        }
    }

    pub fn recover(&mut self, left_out: u8) {
        let skips_reads = !self.repertoire.confinement.admits_action(Action::Read);
        self.push(Op::Recover { ticks: RECOVERY_TICKS, left_out, skips_reads });
    }

    /// One that reports its log is ticked by its adapter, with a heartbeat for each tick.
    fn has_own_timers(&self) -> bool {
        self.offers(OpKind::Elapse) && !self.repertoire.manifest.logs
    }

    /// Delivers the messages in flight for a few hops, or until none is left.
    pub fn settle(&mut self) {
        let hops = if self.chance(self.mix.settle_fully_percent) {
            0
        } else {
            self.rng.u32(1..=4).min(self.rng.u32(1..=5))
        };
        self.push(Op::Settle { hops });
    }

    pub(super) fn focus_node(&self) -> Option<u8> {
        self.mix.focus_node.map(|pick| pick % self.setup.nodes + 1)
    }

    pub fn any_id(&mut self) -> u8 {
        let focus = self.focus_node().filter(|_| self.chance(60));
        focus.unwrap_or_else(|| self.rng.u8(1..=self.setup.nodes))
    }

    pub fn follower(&mut self) -> u8 {
        select::NON_LEADER + self.rng.u8(..12)
    }

    /// Any node, where there are no leaders.
    fn or_any_id(&mut self, leader: u8) -> u8 {
        if self.repertoire.has_leader { leader } else { self.any_id() }
    }

    fn leader(&mut self) -> u8 {
        let leader = if self.chance(65) { select::NEWEST_LEADER } else { select::OLDEST_LEADER };
        self.or_any_id(leader)
    }

    pub fn mostly_leader(&mut self) -> u8 {
        if self.chance(70) { self.leader() } else { self.any_id() }
    }

    fn any_node(&mut self) -> u8 {
        if self.chance(30) { self.leader() } else { self.any_id() }
    }

    fn any_stage(&mut self) -> u8 {
        self.repertoire.any_stage(self.rng)
    }

    fn request(&mut self, op: fn(u8) -> Op) {
        for _ in 0..if self.chance(80) { 1 } else { 3 } {
            let node = self.mostly_leader();
            self.push(op(node));
        }
    }

    /// The first try is still under way, or has been lost, when the second begins.
    fn retry_read(&mut self) {
        let node = self.mostly_leader();
        self.push(Op::read(node));
        if self.chance(60) {
            self.add_simple();
        }
        self.push(Op::RetryRead { node, request: 0 });
    }

    fn tick(&mut self) {
        if self.has_own_timers() && self.chance(30) {
            // Long spans are what a library's own timeouts and leases need, but they are costly.
            let longest = if self.chance(25) { 8 * ELECTION_TICKS } else { ELECTION_TICKS };
            let node = if self.chance(50) { select::ANY } else { self.leader() };
            let ticks = self.rng.u32(1..=longest);
            return self.push(Op::Elapse { node, ticks });
        }
        let op = match self.rng.u8(..10) {
            0..6 => Op::Tick { node: self.leader(), ticks: 1 },
            6..9 => Op::Tick { node: select::ANY, ticks: self.rng.u32(1..=2) },
            _ => Op::Timeout { node: self.leader() },
        };
        self.push(op);
    }

    fn election(&mut self) {
        self.repertoire.family.prepare_election(self);
        for _ in 0..if self.chance(80) { 1 } else { 2 } {
            let node = self.follower();
            self.push(Op::Timeout { node });
        }
    }

    fn cut_off(&mut self, node: u8, direction: Direction, message_kinds: u32) {
        let alone = direction != Direction::ToGroup
            && self.chance(if self.setup.nodes > 3 { 50 } else { 85 });
        let group = if alone { 0 } else { 1 << self.any_id() };
        self.push(Op::Cut { node, group, direction, message_kinds });
    }

    fn partition(&mut self) {
        if self.chance(50) {
            self.push(Op::Heal);
        }
        let direction = if self.chance(50) {
            Direction::Both
        } else {
            [Direction::Out, Direction::In, Direction::ToGroup][self.rng.u8(..3) as usize]
        };
        let filter =
            if self.chance(60) { 0 } else { self.repertoire.any_partition_filter(self.rng) };
        let node = self.any_node();
        self.cut_off(node, direction, filter);
    }

    fn depose_leader(&mut self) {
        self.push(Op::Heal);
        let leader = self.or_any_id(select::NEWEST_LEADER);
        self.cut_off(leader, Direction::Both, 0);
        match self.rng.u8(..3) {
            0 => self.add_simple(),
            // What it takes now is what the next leader has to overwrite.
            1 => self.request(Op::write),
            _ => {}
        }
        self.election();
        self.settle();
    }

    /// A heartbeat is how a leader learns that a follower is reachable again and has fallen behind.
    /// A library with its own timers may first have to give up on an earlier one.
    pub fn heartbeat(&mut self) {
        let node = self.or_any_id(select::NEWEST_LEADER);
        let op = match self.has_own_timers() {
            true => Op::Elapse { node, ticks: self.rng.u32(1..=3 * ELECTION_TICKS) },
            false => Op::Tick { node, ticks: 1 },
        };
        self.push(op);
    }

    fn restart(&mut self, node: u8) {
        self.push(Op::Restart {
            node: if node < select::NEWEST_LEADER { node } else { select::STOPPED },
        });
    }

    pub fn crash_and_restart(&mut self, node: u8) {
        self.push(Op::Crash { node });
        self.restart(node);
    }

    fn cause_writes(&mut self) {
        let action = if self.chance(50) { Action::Write } else { Action::Election };
        self.add(action);
        self.settle();
    }

    /// A library with its own threads syncs each write, so it has few unsynced ones to lose.
    fn prefers_crash_in_write(&mut self) -> bool {
        let percent = if self.repertoire.manifest.logs { 40 } else { 70 };
        self.offers(OpKind::CrashInWrite) && self.chance(percent)
    }

    fn lose_unsynced_writes(&mut self) {
        let node = self.any_node();
        self.push(Op::Stall { node, stages: stage::DISK });
        self.cause_writes();
        self.crash_and_restart(node);
    }

    /// If the node writes nothing now, the crash waits for a later action.
    fn crash_in_write(&mut self) {
        let (node, write, lands) = (self.any_node(), self.rng.u32(1..=3), self.rng.bool());
        self.push(Op::CrashInWrite { node, write, lands });
        self.cause_writes();
        self.restart(node);
    }

    fn stall(&mut self) {
        let op = Op::Stall { node: self.any_node(), stages: self.any_stage() };
        self.push(op);
    }

    /// Stalls one stage of a node, and interleaves several inputs with single steps of that stage.
    fn interleave_slow_node(&mut self) {
        let (node, stages) = (self.any_id(), self.any_stage());
        if self.chance(30) {
            self.crash_and_restart(node);
        }
        self.push(Op::Stall { node, stages });
        if self.chance(40) {
            self.push(Op::Timeout { node });
        }
        for _ in 0..self.rng.u8(2..8) {
            match self.rng.u8(..8) {
                0 => self.push(Op::Timeout { node }),
                1 => self.push(Op::write(node)),
                2 => self.push(Op::read(node)),
                3 | 4 => self.push(Op::Work { node, stages }),
                5 => self.settle(),
                6 if self.repertoire.offers(Action::DeposeLeader) => self.depose_leader(),
                _ => self.add_simple(),
            }
        }
        match self.chance(25) {
            true => self.crash_and_restart(node),
            false => self.push(Op::Resume { node, stages }),
        }
    }

    fn resume(&mut self) {
        let node = self.any_node();
        let op = match self.rng.bool() {
            true => Op::Resume { node, stages: self.repertoire.manifest.stages },
            false => Op::Work { node, stages: self.any_stage() },
        };
        self.push(op);
    }

    /// Applies `op` to a few messages: either scattered ones, or consecutive ones sent to one node.
    fn pick_messages(&mut self, op: fn(Pick) -> Op) {
        if self.chance(35) {
            let to = match self.chance(50) {
                true => self.or_any_id(select::OLDEST_LEADER),
                false => self.any_node(),
            };
            let from = if self.chance(50) { select::ANY } else { self.any_id() };
            let (count, anywhere) = (self.rng.i32(2..10), self.rng.i32(0..12));
            let nth = if self.chance(65) { -count } else { anywhere };
            let first = Pick { to, from, message_kind: 0, nth };
            // A negative position counts from the newest message. Taking a message shortens its
            // queue, so the position has to advance. A duplicate goes to the back of the queue
            // instead, which brings the next message to the same position.
            let stride = i32::from(nth < 0 && op(first).kind() != OpKind::Duplicate);
            let picks = (0..count).map(|taken| Pick { nth: nth + stride * taken, ..first });
            return picks.for_each(|pick| self.push(op(pick)));
        }
        let to = if self.chance(55) { select::ANY } else { self.mostly_leader() };
        for _ in 0..self.rng.u8(1..=3) {
            let message_kind = match self.rng.u8(..4) {
                0 => self.mix.focus_kind,
                1 => self.repertoire.any_message_kind(self.rng),
                _ => 0,
            };
            let nth = self.rng.u32(..840) as i32;
            self.push(op(Pick { to, from: select::ANY, message_kind, nth }));
        }
    }
}

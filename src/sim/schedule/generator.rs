//! Generates schedules by expanding actions into operations. For example, `CrashAndRestart` becomes
//! a `Crash` and a `Restart` of one node.
//!
//! The order of the random draws decides what a seed finds.

use fastrand::Rng;

use super::{ELECTION_TICKS, Op, OpKind, Setup, direction, select, stage};
use crate::domain::{Action, LibraryOption};
use crate::sim::adapter::trace::MessageKind;
use crate::sim::search::swarm::SwarmConfig;

/// A partition may block only the message kinds in one of these groups.
const PARTITION_FILTERS: &[&[MessageKind]] = &[
    &[MessageKind::Append],
    &[MessageKind::AppendAck],
    &[MessageKind::Append, MessageKind::Snapshot],
    &[MessageKind::Append, MessageKind::Heartbeat],
    &[MessageKind::HeartbeatReply],
    &[MessageKind::Vote, MessageKind::PreVoteReply],
    &[MessageKind::Snapshot],
    &[MessageKind::ReadRequest, MessageKind::ReadReply, MessageKind::Proposal],
    &[MessageKind::TimeoutNow],
];

/// Appends operations to one schedule.
pub struct Generator<'a> {
    pub rng: &'a mut Rng,
    pub swarm: &'a SwarmConfig,
    pub setup: Setup,
    pub ops: &'a mut Vec<Op>,
}

impl Generator<'_> {
    pub fn elect_first_leader(&mut self) {
        self.push(OpKind::Timeout, 1);
        self.push(OpKind::Settle, 0);
    }

    pub fn add_random(&mut self, actions: u32) {
        for _ in 0..actions {
            let action = self.swarm.pick(self.rng);
            self.add(action);
        }
    }

    /// Adds a random action, but none that nests further random actions, so that no plan can make
    /// the recursion endless.
    fn add_simple(&mut self) {
        let action = self.swarm.pick(self.rng);
        if !matches!(action, Action::StallNode | Action::DeposeLeader) {
            self.add(action);
        }
    }

    pub fn add(&mut self, action: Action) {
        match action {
            Action::Write => self.request(OpKind::Write),
            Action::Read => self.request(OpKind::Read),
            Action::Election => self.election(),
            Action::Tick => self.tick(),
            Action::ChangeMembers => self.change_members(),
            Action::LeaveJoint => self.push(OpKind::Change, select::NEWEST_LEADER),
            Action::TransferLeader => self.with_peer(OpKind::Transfer),
            Action::ReportUnreachable => self.with_peer(OpKind::Unreachable),
            Action::RequestSnapshot => self.on_follower(OpKind::RequestSnapshot),
            Action::ForgetLeader => self.on_follower(OpKind::ForgetLeader),
            Action::Compact => {
                let op = Op::new(OpKind::Compact, self.mostly_leader());
                self.ops.push(op.with_n([0, 0, 1, 3][self.rng.u8(..4) as usize]));
            }
            Action::Partition => return self.partition(),
            Action::DeposeLeader => self.depose_leader(),
            Action::StrandFollower => self.strand_follower(),
            Action::Heal => {
                self.push(OpKind::Heal, 0);
                if self.chance(50) {
                    self.heartbeat();
                }
            }
            Action::Crash => {
                let node = self.any_node();
                self.push(OpKind::Crash, node);
            }
            Action::Restart => {
                self.ops.push(Op::new(OpKind::Restart, select::STOPPED + self.rng.u8(..12)))
            }
            Action::CrashAndRestart => {
                let node = self.any_node();
                self.crash_and_restart(node);
            }
            Action::LoseUnsyncedWrites => self.lose_unsynced_writes(),
            Action::StallNode if self.rng.bool() => return self.stall(),
            Action::StallNode => self.interleave_slow_node(),
            Action::ResumeNode => self.resume(),
            Action::Reorder => return self.pick_messages(OpKind::Deliver),
            Action::Drop => return self.pick_messages(OpKind::Drop),
            Action::DeliverLate => self.pick_messages(OpKind::DeliverLate),
            Action::Duplicate => self.pick_messages(OpKind::Duplicate),
        }
        if self.chance(self.swarm.settle_percent) {
            self.settle();
        }
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn push(&mut self, kind: OpKind, node: u8) {
        self.ops.push(Op::new(kind, node));
    }

    /// Delivers the messages in flight for a few hops, or (0) until none is left.
    fn settle(&mut self) {
        let hops = if self.chance(self.swarm.settle_fully_percent) {
            0
        } else {
            self.rng.u32(1..=4).min(self.rng.u32(1..=5))
        };
        self.ops.push(Op::new(OpKind::Settle, 0).with_n(hops));
    }

    fn any_id(&mut self) -> u8 {
        match self.swarm.focus_node.filter(|_| self.chance(60)) {
            Some(pick) => pick % self.setup.nodes + 1,
            None => self.rng.u8(1..=self.setup.nodes),
        }
    }

    fn follower(&mut self) -> u8 {
        select::NON_LEADER + self.rng.u8(..12)
    }

    fn leader(&mut self) -> u8 {
        if self.chance(65) { select::NEWEST_LEADER } else { select::OLDEST_LEADER }
    }

    fn mostly_leader(&mut self) -> u8 {
        if self.chance(70) { self.leader() } else { self.any_id() }
    }

    fn any_node(&mut self) -> u8 {
        if self.chance(30) { self.leader() } else { self.any_id() }
    }

    fn request(&mut self, kind: OpKind) {
        for _ in 0..if self.chance(80) { 1 } else { 3 } {
            let node = self.mostly_leader();
            self.push(kind, node);
        }
    }

    fn on_follower(&mut self, kind: OpKind) {
        let node = self.follower();
        self.push(kind, node);
    }

    fn with_peer(&mut self, kind: OpKind) {
        let op = Op { peer: self.follower(), ..Op::new(kind, self.mostly_leader()) };
        self.ops.push(op);
    }

    fn tick(&mut self) {
        let op = match self.rng.u8(..10) {
            0..6 => Op::new(OpKind::Tick, self.leader()).with_n(1),
            6..9 => Op::new(OpKind::Tick, select::ANY).with_n(self.rng.u32(1..=2)),
            _ => Op::new(OpKind::Timeout, self.leader()),
        };
        self.ops.push(op);
    }

    fn election(&mut self) {
        // Under check-quorum, nobody votes until the old leader's lease has run out.
        if self.setup.has(LibraryOption::CheckQuorum) && self.chance(70) {
            for nth in 0..self.setup.nodes - 1 {
                self.ops
                    .push(Op::new(OpKind::Tick, select::NON_LEADER + nth).with_n(ELECTION_TICKS));
            }
        }
        for _ in 0..if self.chance(80) { 1 } else { 2 } {
            self.on_follower(OpKind::Timeout);
        }
    }

    fn change_members(&mut self) {
        let mut sets = [0u8; 4];
        let count = if self.chance(55) { 1 } else { self.rng.u8(2..=4) };
        for _ in 0..count {
            let node = 1 << self.any_id();
            sets = sets.map(|set| set & !node);
            sets[[0, 0, 0, 1, 1, 2][self.rng.u8(..6) as usize]] |= node;
        }
        sets[3] = [0, 0, 1, 2, 3, 3][self.rng.u8(..6) as usize];
        let op = Op::new(OpKind::Change, self.mostly_leader()).with_n(u32::from_le_bytes(sets));
        self.ops.push(op.with_sort(self.swarm.spare_leader.into()));
    }

    fn cut_off(&mut self, node: u8, sort: u8, kinds: u32) {
        let alone =
            sort != direction::LINKS && self.chance(if self.setup.nodes > 3 { 50 } else { 85 });
        let peer = if alone { 0 } else { 1 << self.any_id() };
        self.ops.push(Op { kind: OpKind::Cut, node, peer, sort, n: kinds });
    }

    fn partition(&mut self) {
        if self.chance(50) {
            self.push(OpKind::Heal, 0);
        }
        let sort = if self.chance(50) {
            direction::BOTH
        } else {
            self.rng.u8(direction::OUT..=direction::LINKS)
        };
        let filter = if self.chance(60) {
            &[]
        } else {
            PARTITION_FILTERS[self.rng.u8(..PARTITION_FILTERS.len() as u8) as usize]
        };
        let node = self.any_node();
        self.cut_off(node, sort, filter.iter().fold(0, |bits, &kind| bits | 1 << kind as u32));
    }

    fn depose_leader(&mut self) {
        self.push(OpKind::Heal, 0);
        self.cut_off(select::NEWEST_LEADER, direction::BOTH, 0);
        match self.rng.u8(..3) {
            0 => self.add_simple(),
            // What it appends now is what the next leader has to overwrite.
            1 => self.request(OpKind::Write),
            _ => {}
        }
        self.election();
        self.settle();
    }

    /// A heartbeat is how a leader learns that a follower is reachable again and has fallen behind.
    fn heartbeat(&mut self) {
        self.ops.push(Op::new(OpKind::Tick, select::NEWEST_LEADER).with_n(1));
    }

    /// Compacts the log past a partitioned follower, so that it needs a snapshot to catch up.
    fn strand_follower(&mut self) {
        if self.chance(60) {
            let node = self.any_id();
            self.push(OpKind::Heal, 0);
            self.ops.push(Op::new(OpKind::Cut, node).with_sort(direction::BOTH));
        }
        self.push(OpKind::Write, select::NEWEST_LEADER);
        self.push(OpKind::Settle, 0);
        self.push(OpKind::Compact, select::NEWEST_LEADER);
        self.push(OpKind::Heal, 0);
        self.heartbeat();
        self.settle();
    }

    fn crash_and_restart(&mut self, node: u8) {
        self.push(OpKind::Crash, node);
        self.push(
            OpKind::Restart,
            if node < select::NEWEST_LEADER { node } else { select::STOPPED },
        );
    }

    fn lose_unsynced_writes(&mut self) {
        let node = self.any_node();
        self.ops.push(Op::new(OpKind::Stall, node).with_sort(stage::DISK));
        let action = if self.chance(50) { Action::Write } else { Action::Election };
        self.add(action);
        self.settle();
        self.crash_and_restart(node);
    }

    fn stall(&mut self) {
        let op = Op::new(OpKind::Stall, self.any_node());
        self.ops.push(op.with_sort(1 << self.rng.u8(..3)));
    }

    /// Stalls one stage of a node, and interleaves several inputs with single steps of that stage.
    fn interleave_slow_node(&mut self) {
        let (node, slow) = (self.any_id(), 1 << self.rng.u8(..3));
        if self.chance(30) {
            self.crash_and_restart(node);
        }
        self.ops.push(Op::new(OpKind::Stall, node).with_sort(slow));
        if self.chance(40) {
            self.push(OpKind::Timeout, node);
        }
        for _ in 0..self.rng.u8(2..8) {
            match self.rng.u8(..8) {
                0 => self.push(OpKind::Timeout, node),
                1 => self.push(OpKind::Write, node),
                2 => self.push(OpKind::Read, node),
                3 | 4 => self.ops.push(Op::new(OpKind::Work, node).with_sort(slow)),
                5 => self.settle(),
                6 => self.depose_leader(),
                _ => self.add_simple(),
            }
        }
        match self.chance(25) {
            true => self.crash_and_restart(node),
            false => self.ops.push(Op::new(OpKind::Resume, node).with_sort(slow)),
        }
    }

    fn resume(&mut self) {
        let node = self.any_node();
        let op = match self.rng.bool() {
            true => Op::new(OpKind::Resume, node).with_sort(stage::ALL),
            false => Op::new(OpKind::Work, node).with_sort(1 << self.rng.u8(..3)),
        };
        self.ops.push(op);
    }

    /// Applies `kind` to a few messages: either scattered ones, or consecutive ones sent to one
    /// node.
    fn pick_messages(&mut self, kind: OpKind) {
        if self.chance(35) {
            let node = if self.chance(50) { select::OLDEST_LEADER } else { self.any_node() };
            let peer = if self.chance(50) { select::ANY } else { self.any_id() };
            let (count, anywhere) = (self.rng.i32(2..10), self.rng.i32(0..12));
            let start = if self.chance(65) { -count } else { anywhere };
            // A negative position counts from the newest message. Taking a message shortens its
            // queue, so the position has to advance. A duplicate goes to the back of the queue
            // instead, which brings the next message to the same position.
            let stride = i32::from(start < 0 && kind != OpKind::Duplicate);
            let op = |nth| Op { kind, node, peer, sort: 0, n: (start + stride * nth) as u32 };
            return self.ops.extend((0..count).map(op));
        }
        let node = if self.chance(55) { select::ANY } else { self.mostly_leader() };
        for _ in 0..self.rng.u8(1..=3) {
            let sort = match self.rng.u8(..4) {
                0 => self.swarm.focus_kind,
                1 => self.rng.u8(1..=MessageKind::TimeoutNow as u8),
                _ => 0,
            };
            self.ops.push(Op { kind, node, peer: select::ANY, sort, n: self.rng.u32(..840) });
        }
    }
}

//! Spells out each action as the operations of a schedule.

use fastrand::Rng;

use super::mix::Mix;
use super::script::{ELECTION_TICKS, Op, OpKind, Setup, direction, select, stage};
use super::trace::Sort;
use crate::domain::{Action, LibraryOption};

/// Groups of messages that a cut may single out.
const FILTERS: &[&[Sort]] = &[
    &[Sort::Append],
    &[Sort::AppendAck],
    &[Sort::Append, Sort::Snapshot],
    &[Sort::Append, Sort::Heartbeat],
    &[Sort::HeartbeatReply],
    &[Sort::Vote, Sort::PreVoteReply],
    &[Sort::Snapshot],
    &[Sort::ReadRequest, Sort::ReadReply, Sort::Proposal],
    &[Sort::TimeoutNow],
];

/// Appends operations to one schedule.
pub struct Writer<'a> {
    pub rng: &'a mut Rng,
    pub mix: &'a Mix,
    pub setup: Setup,
    pub ops: &'a mut Vec<Op>,
}

impl Writer<'_> {
    pub fn elect_first_leader(&mut self) {
        self.push(OpKind::Timeout, 1);
        self.push(OpKind::Settle, 0);
    }

    pub fn add_random(&mut self, actions: u32) {
        for _ in 0..actions {
            let action = self.mix.pick(self.rng);
            self.add(action);
        }
    }

    /// Adds nothing that holds other actions, so that no plan can make a schedule endless.
    fn add_simple(&mut self) {
        let action = self.mix.pick(self.rng);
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
            Action::TransferLeader => self.about_peer(OpKind::Transfer),
            Action::ReportUnreachable => self.about_peer(OpKind::Unreachable),
            Action::RequestSnapshot => self.on_follower(OpKind::RequestSnapshot),
            Action::ForgetLeader => self.on_follower(OpKind::ForgetLeader),
            Action::Compact => {
                let op = Op::new(OpKind::Compact, self.usually_leader());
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
                let node = self.anyone();
                self.push(OpKind::Crash, node);
            }
            Action::Restart => {
                self.ops.push(Op::new(OpKind::Restart, select::STOPPED + self.rng.u8(..12)))
            }
            Action::CrashAndRestart => {
                let node = self.anyone();
                self.bounce(node);
            }
            Action::LoseUnsyncedWrites => self.lose_unsynced_writes(),
            Action::StallNode if self.rng.bool() => return self.stall(),
            Action::StallNode => self.slow_motion(),
            Action::ResumeNode => self.resume(),
            Action::Reorder => return self.single_out(OpKind::Deliver),
            Action::Drop => return self.single_out(OpKind::Drop),
            Action::DeliverLate => self.single_out(OpKind::DeliverLate),
            Action::Duplicate => self.single_out(OpKind::Duplicate),
        }
        if self.chance(self.mix.flow) {
            self.flow();
        }
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn push(&mut self, kind: OpKind, node: u8) {
        self.ops.push(Op::new(kind, node));
    }

    fn flow(&mut self) {
        let waves = if self.chance(self.mix.flow_fully) {
            0
        } else {
            self.rng.u32(1..=4).min(self.rng.u32(1..=5))
        };
        self.ops.push(Op::new(OpKind::Settle, 0).with_n(waves));
    }

    fn any_id(&mut self) -> u8 {
        match self.mix.scapegoat.filter(|_| self.chance(60)) {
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

    fn usually_leader(&mut self) -> u8 {
        if self.chance(70) { self.leader() } else { self.any_id() }
    }

    fn anyone(&mut self) -> u8 {
        if self.chance(30) { self.leader() } else { self.any_id() }
    }

    fn request(&mut self, kind: OpKind) {
        for _ in 0..if self.chance(80) { 1 } else { 3 } {
            let node = self.usually_leader();
            self.push(kind, node);
        }
    }

    fn on_follower(&mut self, kind: OpKind) {
        let node = self.follower();
        self.push(kind, node);
    }

    fn about_peer(&mut self, kind: OpKind) {
        let op = Op { peer: self.follower(), ..Op::new(kind, self.usually_leader()) };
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
        let op = Op::new(OpKind::Change, self.usually_leader()).with_n(u32::from_le_bytes(sets));
        self.ops.push(op.with_sort(self.mix.spare_leader.into()));
    }

    fn cut_off(&mut self, node: u8, sort: u8, sorts: u32) {
        let alone =
            sort != direction::LINKS && self.chance(if self.setup.nodes > 3 { 50 } else { 85 });
        let peer = if alone { 0 } else { 1 << self.any_id() };
        self.ops.push(Op { kind: OpKind::Cut, node, peer, sort, n: sorts });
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
            FILTERS[self.rng.u8(..FILTERS.len() as u8) as usize]
        };
        let node = self.anyone();
        self.cut_off(node, sort, filter.iter().fold(0, |bits, &sort| bits | 1 << sort as u32));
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
        self.flow();
    }

    /// It is how a leader learns that a node is back, and behind.
    fn heartbeat(&mut self) {
        self.ops.push(Op::new(OpKind::Tick, select::NEWEST_LEADER).with_n(1));
    }

    /// Moves the log on past a node that is cut off, so that only a snapshot can bring it back.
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
        self.flow();
    }

    fn bounce(&mut self, node: u8) {
        self.push(OpKind::Crash, node);
        self.push(
            OpKind::Restart,
            if node < select::NEWEST_LEADER { node } else { select::STOPPED },
        );
    }

    fn lose_unsynced_writes(&mut self) {
        let node = self.anyone();
        self.ops.push(Op::new(OpKind::Stall, node).with_sort(stage::DISK));
        let action = if self.chance(50) { Action::Write } else { Action::Election };
        self.add(action);
        self.flow();
        self.bounce(node);
    }

    fn stall(&mut self) {
        let op = Op::new(OpKind::Stall, self.anyone());
        self.ops.push(op.with_sort(1 << self.rng.u8(..3)));
    }

    /// Gives one node several inputs, with its slow work advancing a step at a time between them.
    fn slow_motion(&mut self) {
        let (node, slow) = (self.any_id(), 1 << self.rng.u8(..3));
        if self.chance(30) {
            self.bounce(node);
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
                5 => self.flow(),
                6 => self.depose_leader(),
                _ => self.add_simple(),
            }
        }
        match self.chance(25) {
            true => self.bounce(node),
            false => self.ops.push(Op::new(OpKind::Resume, node).with_sort(slow)),
        }
    }

    fn resume(&mut self) {
        let node = self.anyone();
        let op = match self.rng.bool() {
            true => Op::new(OpKind::Resume, node).with_sort(stage::ALL),
            false => Op::new(OpKind::Work, node).with_sort(1 << self.rng.u8(..3)),
        };
        self.ops.push(op);
    }

    /// Picks a few messages: scattered ones, or a stretch of what one node was sent, in order.
    fn single_out(&mut self, kind: OpKind) {
        if self.chance(35) {
            let node = if self.chance(50) { select::OLDEST_LEADER } else { self.anyone() };
            let peer = if self.chance(50) { select::ANY } else { self.any_id() };
            let (count, anywhere) = (self.rng.i32(2..10), self.rng.i32(0..12));
            let start = if self.chance(65) { -count } else { anywhere };
            // A duplicate goes to the back of its queue, and any other message leaves its own.
            let creep = i32::from(start < 0 && kind != OpKind::Duplicate);
            let op = |nth| Op { kind, node, peer, sort: 0, n: (start + creep * nth) as u32 };
            return self.ops.extend((0..count).map(op));
        }
        let node = if self.chance(55) { select::ANY } else { self.usually_leader() };
        for _ in 0..self.rng.u8(1..=3) {
            let sort = match self.rng.u8(..4) {
                0 => self.mix.victim,
                1 => self.rng.u8(1..=Sort::TimeoutNow as u8),
                _ => 0,
            };
            self.ops.push(Op { kind, node, peer: select::ANY, sort, n: self.rng.u32(..840) });
        }
    }
}

//! A cluster, and what each operation of a schedule does to it.

use crate::network::Network;
use crate::node::Life;
use crate::wire::{event, packed, Fate, Op, Step, Trace};
use crate::{Manifest, Node, Operation, Replica, Request, Setup, ELECTION_TICKS};

pub const NEWEST_LEADER: u8 = 8;
/// Bounds the work after one input, should the library never run out of it.
const MAX_WORK: usize = 1000;
/// A timer of the library's own can be restarted just before it would have fired.
const LONGEST_WAIT: u32 = 3 * ELECTION_TICKS;

pub struct World<'a, R: Replica> {
    pub manifest: &'a Manifest,
    pub leader_state: Option<u8>,
    pub setup: Setup,
    pub trace: &'a mut Trace,
    pub net: &'a mut Network<R::Body>,
    /// These three are by id. A stopped node is only its disk.
    pub replicas: [Option<Box<R>>; 8],
    pub lives: [Life; 8],
    disks: [R::Disk; 8],
    /// The node whose library was called last.
    pub acting: u8,
    pub duplicates: bool,
    pub storms: u32,
    /// The nodes whose faults outlast healing.
    pub left_out: u8,
    /// With faults planted to check the adapter, a crash loses the whole disk.
    pub plants_faults: bool,
    requests: u32,
    next: usize,
}

impl<'a, R: Replica> World<'a, R> {
    pub fn new(
        manifest: &'a Manifest,
        setup: Setup,
        trace: &'a mut Trace,
        net: &'a mut Network<R::Body>,
    ) -> Self {
        net.reset();
        Self {
            manifest,
            leader_state: manifest.leader_state(),
            setup,
            trace,
            net,
            replicas: Default::default(),
            lives: Default::default(),
            disks: Default::default(),
            acting: 0,
            duplicates: false,
            storms: 0,
            left_out: 0,
            plants_faults: false,
            requests: 0,
            next: 0,
        }
    }

    pub fn begin(&mut self, steps: &[Step]) {
        self.duplicates =
            steps.iter().any(|(_, op)| matches!(op, Some(Op::Move(Fate::Duplicate, _))));
        for id in 1..=self.setup.nodes {
            R::format(&mut self.disks[id as usize], id, self.setup);
            self.boot(id);
        }
    }

    /// Performs the steps that have not begun yet.
    pub fn run(&mut self, steps: &[Step]) {
        let offered = &self.manifest.operations;
        while let Some(&(selector, op)) = steps.get(self.next) {
            self.next += 1;
            let op = op.filter(|op| op.needs().is_none_or(|needed| offered.contains(&needed)));
            if let Some((id, op)) = self.select(selector).zip(op) {
                self.perform(id, op);
            }
        }
    }

    pub fn is_up(&self, id: u8) -> bool {
        self.replicas.get(id as usize).is_some_and(Option::is_some)
    }

    /// The round in which a node leads, if it does.
    fn leads(&self, id: u8) -> Option<u64> {
        let state = self.lives[id as usize].state;
        (self.is_up(id) && Some(state.name) == self.leader_state).then_some(state.round)
    }

    pub fn select(&self, selector: u8) -> Option<u8> {
        let all = 1..=self.setup.nodes;
        let leaders = all.clone().filter_map(|id| Some((self.leads(id)?, id)));
        let nth = |fits: &dyn Fn(&u8) -> bool| {
            let count = all.clone().filter(fits).count();
            all.clone().filter(fits).nth((selector as usize & 15).checked_rem(count)?)
        };
        match selector {
            0..=7 => (selector <= self.setup.nodes).then_some(selector),
            NEWEST_LEADER => leaders.max().map(|(_, id)| id),
            9..=15 => leaders.min().map(|(_, id)| id),
            16..=31 => nth(&|&id| self.is_up(id) && self.leads(id).is_none()),
            _ => nth(&|&id| !self.is_up(id)),
        }
    }

    pub fn announce(&mut self, id: u8, op: Op) {
        let (kind, third, fourth, word) = op.encode();
        self.trace.record(
            [event::STEP, id, third, fourth],
            self.next as u64 - 1,
            kind.into(),
            word,
        );
    }

    /// Does nothing, and reports nothing, if the operation makes no sense now.
    fn perform(&mut self, id: u8, op: Op) {
        if let Op::Move(fate, pick) = op {
            return self.move_message(id, fate, pick);
        }
        let has_one_clock = self.setup.options & self.manifest.one_clock != 0;
        let is_for_all = has_one_clock && matches!(op, Op::Tick { .. } | Op::Elapse { .. });
        let id = if is_for_all { 0 } else { id };
        let Some(op) = self.complete(id, op) else { return };
        self.announce(id, op);
        let timed = (1..=self.setup.nodes).filter(move |&it| has_one_clock || id == 0 || id == it);
        match op {
            Op::Move(..) => {}
            Op::Settle { hops } => self.settle(hops),
            Op::Tick { ticks } => timed.for_each(|id| self.tick(id, ticks, false)),
            Op::Elapse { ticks } => (0..ticks).for_each(|_| {
                timed.clone().for_each(|id| self.tick(id, 1, false));
                self.settle(0);
            }),
            Op::Timeout if R::HAS_OWN_TIMERS => {
                self.lives[id as usize].has_reacted = false;
                for _ in 0..LONGEST_WAIT {
                    if !self.lives[id as usize].has_reacted {
                        timed.clone().for_each(|each| self.tick(each, 1, each == id));
                    }
                }
            }
            Op::Timeout => timed.for_each(|each| self.tick(each, ELECTION_TICKS, each == id)),
            Op::Cut { group, direction, kinds } => self.net.cut(id, group, direction, kinds),
            Op::Heal => self.net.cuts = Default::default(),
            Op::Crash => self.give(id, |_, node| node.life.crashed = true),
            Op::CrashInWrite { write, lands } => self.give(id, |_, node| {
                (node.life.writes_left, node.life.last_lands) = (write, lands);
            }),
            Op::Restart => self.boot(id),
            Op::Stall { stages } => self.give(id, |_, node| node.life.stalled |= stages),
            Op::Resume { stages } => self.give(id, |_, node| node.life.stalled &= !stages),
            Op::Work { stages } => self.give(id, |replica, node| _ = replica.work(node, stages)),
            Op::Submit { request, .. } => self.submit(id, request),
            Op::RetryRead { read } => {
                self.give(id, |replica, node| replica.submit(node, Request::Read(read)));
            }
            Op::Recover { ticks, left_out, skips_reads } => {
                let offers_reads = self.manifest.operations.contains(&Operation::Read);
                self.recover(ticks, left_out, offers_reads && !skips_reads);
            }
        }
    }

    /// The operation with what is relative in it filled in, if it can be done.
    fn complete(&mut self, id: u8, mut op: Op) -> Option<Op> {
        let is_possible = match op {
            Op::Settle { .. } => !self.net.in_flight.is_empty(),
            Op::Tick { .. } | Op::Elapse { .. } => id == 0 || self.is_up(id),
            Op::Cut { .. } => id != 0,
            Op::Heal => self.net.cuts != [[0; 8]; 8],
            Op::Restart => id != 0 && !self.is_up(id) && !self.lives[id as usize].is_last,
            Op::Recover { .. } => true,
            _ => self.is_up(id),
        };
        if let Op::RetryRead { read } = &mut op {
            *read = self.lives[id as usize].open_read?;
        }
        if let (true, Op::Submit { request, spare_leader }) = (is_possible, &mut op) {
            match request {
                Request::Write(number) | Request::Read(number) => {
                    self.requests += 1;
                    *number = self.requests;
                }
                Request::Change(change) if *spare_leader => {
                    let leader = self.select(NEWEST_LEADER).map_or(0, |leader| 1 << leader);
                    change.learners &= !leader;
                    change.removed &= !leader;
                }
                Request::Transfer { to: peer } | Request::Unreachable { peer } => {
                    *peer = self.select(*peer).filter(|&peer| peer != 0)?;
                }
                _ => {}
            }
        }
        is_possible.then_some(op)
    }

    fn enter(&mut self, id: u8) -> (&mut Option<Box<R>>, Node<'_, R>) {
        self.acting = id;
        let (life, disk) = (&mut self.lives[id as usize], &mut self.disks[id as usize]);
        let node = Node { id, setup: self.setup, life, disk, net: self.net, trace: self.trace };
        (&mut self.replicas[id as usize], node)
    }

    /// Gives a running node an input, and lets it do the work that follows.
    pub fn give(&mut self, id: u8, input: impl FnOnce(&mut R, &mut Node<R>)) {
        let (slot, mut node) = self.enter(id);
        let Some(replica) = slot else { return };
        input(replica, &mut node);
        let stages = !node.life.stalled;
        for _ in 0..MAX_WORK {
            if node.life.crashed || !replica.work(&mut node, stages) {
                break;
            }
        }
        node.trace.record_notes(id);
        if node.life.crashed {
            *slot = None;
        }
    }

    pub fn boot(&mut self, id: u8) {
        let plants_faults = self.plants_faults;
        let (slot, mut node) = self.enter(id);
        // The panic of a crashed node is ignored, so the old life ends before the adapter is called.
        let has_crashed = std::mem::take(&mut node.life.crashed);
        if plants_faults && has_crashed {
            *node.disk = R::Disk::default();
            R::format(node.disk, id, node.setup);
        }
        let from = R::checkpoint(node.disk, node.setup);
        let first_probe = node.life.first_probe;
        *node.life =
            Life { decided: from.position, members: from.members, first_probe, ..Life::default() };
        node.record(event::START, [0, 0], from.position, from.round, packed(from.members));
        *slot = Some(Box::new(R::start(&mut node)));
        self.give(id, |_, _| {});
    }

    pub fn tick(&mut self, id: u8, ticks: u32, hurried: bool) {
        let is_recorded = self.manifest.lease_ticks > 0;
        for _ in 0..ticks {
            self.give(id, |replica, node| {
                if is_recorded {
                    node.record(event::TICK, [0, 0], 0, 0, 0);
                }
                replica.tick(node, hurried);
            });
        }
    }

    pub fn submit(&mut self, id: u8, request: Request) {
        self.give(id, |replica, node| {
            match request {
                Request::Write(number) => {
                    node.life.waiting.push(number);
                    node.record(event::WRITE, [0, 0], 0, 0, number);
                }
                Request::Read(number) => {
                    node.life.open_read = Some(number);
                    node.record(event::READ, [0, 0], 0, 0, number);
                }
                _ => {}
            }
            replica.submit(node, request);
        });
    }
}

//! A cluster, and what each operation of a schedule does to it.

use raft::SnapshotStatus;

use crate::machine::{ids, propose_change, Machine};
use crate::network::{self, Network, Packet};
use crate::node::{Node, ELECTION_TICKS};
use crate::store::{Store, Write};
use crate::wire::{event, op, stage, Op, Setup, Trace, PROBE_VALUE};

const LONGEST_TIMEOUT: usize = 2 * ELECTION_TICKS - 1;
/// Bounds one `settle`, should the nodes never fall silent.
const MAX_DELIVERIES: usize = 500;
/// After this many settles have hit that bound with no silence between, the nodes are in a loop.
/// Messages then only trickle, but time goes on: an election may yet end the loop.
const LOOP_STORMS: u32 = 8;
const TRICKLE: usize = 32;
/// Healing gives up after this many, when each node has had its turn to time out first.
const MAX_STORMS: u32 = 400;

pub struct World<'t> {
    setup: Setup,
    net: Network<'t>,
    /// By id. A stopped node is only its disk.
    nodes: [Option<Box<Node>>; 8],
    disks: [Store; 8],
    duplicates: bool,
    storms: u32,
    requests: u32,
    position: usize,
    /// The node whose library was called last.
    pub acting: u8,
}

impl<'t> World<'t> {
    pub fn new(setup: Setup, ops: &[Op], trace: &'t mut Trace) -> Self {
        let members = [setup.voters, 0, setup.learners, 0];
        let machine = Machine { index: 1, term: 1, members, ..Machine::default() };
        let mut disks: [Store; 8] = Default::default();
        for id in ids(machine.everyone()) {
            let disk = &mut disks[id as usize];
            disk.write(&Write { snapshot: Some(machine), ..Write::default() });
            (disk.hard_state.term, disk.hard_state.commit) = (1, 1);
        }
        Self {
            setup,
            net: Network::new(trace),
            nodes: Default::default(),
            disks,
            duplicates: ops.iter().any(|op| op.kind == op::DUPLICATE),
            storms: 0,
            requests: 0,
            position: 0,
            acting: 0,
        }
    }

    pub fn run(&mut self, ops: &[Op]) {
        (1..=self.setup.nodes).for_each(|id| self.start(id));
        for (position, &op) in ops.iter().enumerate() {
            self.position = position;
            if let Some(node) = self.select(op.node) {
                self.perform(Op { node, ..op });
            }
        }
    }

    fn is_up(&self, id: u8) -> bool {
        self.nodes.get(id as usize).is_some_and(Option::is_some)
    }

    fn leads(&self, id: u8) -> Option<u64> {
        self.nodes[id as usize].as_ref()?.leads()
    }

    fn select(&self, selector: u8) -> Option<u8> {
        let all = 1..=self.setup.nodes;
        let leaders = all.clone().filter_map(|id| Some((self.leads(id)?, id)));
        let nth = |fits: &dyn Fn(&u8) -> bool| {
            let count = all.clone().filter(fits).count();
            all.clone().filter(fits).nth((selector as usize & 15).checked_rem(count)?)
        };
        match selector {
            0..=7 => (selector <= self.setup.nodes).then_some(selector),
            8 => leaders.max().map(|(_, id)| id),
            9 => leaders.min().map(|(_, id)| id),
            16..=31 => nth(&|&id| self.is_up(id) && self.leads(id).is_none()),
            _ => nth(&|&id| !self.is_up(id)),
        }
    }

    fn announce(&mut self, op: Op) {
        let head = [event::STEP, op.node, op.peer, op.sort];
        self.net.trace.record(head, self.position as u64, op.kind.into(), op.n);
    }

    fn perform(&mut self, op: Op) {
        match op.kind {
            op::DELIVER | op::DROP | op::DELIVER_LATE | op::DUPLICATE => self.move_message(op),
            op::SETTLE if !self.net.in_flight.is_empty() => {
                self.announce(op);
                self.settle(op.n);
            }
            op::TICK if op.node == 0 || self.is_up(op.node) => {
                self.announce(op);
                for id in (1..=self.setup.nodes).filter(|&id| op.node == 0 || op.node == id) {
                    self.tick(id, op.n as usize, LONGEST_TIMEOUT);
                }
            }
            op::CUT if op.node != 0 => {
                self.announce(op);
                self.net.cut(op);
            }
            op::HEAL if self.net.cuts != [[0; 8]; 8] => {
                self.announce(op);
                self.net.cuts = Default::default();
            }
            op::RESTART if op.node != 0 && !self.is_up(op.node) => {
                self.announce(op);
                self.start(op.node);
            }
            op::RECOVER => {
                self.announce(op);
                self.recover(op.n);
            }
            _ if self.is_up(op.node) => self.perform_on_node(op),
            _ => {}
        }
    }

    fn perform_on_node(&mut self, mut op: Op) {
        match op.kind {
            op::WRITE | op::READ => {
                self.requests += 1;
                op.n = self.requests;
            }
            op::CHANGE if op.sort == 1 => {
                let spared = self.select(8).map_or(0, |leader| 0x0001_0100 << leader);
                (op.n, op.sort) = (op.n & !spared, 0);
            }
            op::TRANSFER | op::UNREACHABLE => match self.select(op.peer) {
                Some(peer) if peer != 0 => op.peer = peer,
                _ => return,
            },
            op::TIMEOUT | op::CRASH | op::STALL | op::RESUME | op::WORK => {}
            op::CHANGE | op::COMPACT | op::REQUEST_SNAPSHOT => {}
            _ => return,
        }
        self.announce(op);
        match op.kind {
            op::TIMEOUT => self.tick(op.node, ELECTION_TICKS, ELECTION_TICKS),
            op::CRASH => {
                if let Some(node) = self.nodes[op.node as usize].take() {
                    self.disks[op.node as usize] = node.disk;
                }
            }
            op::WRITE => self.write(op.node, op.n),
            op::READ => self.read(op.node, op.n),
            _ => self.with(op.node, |node, net| match op.kind {
                op::STALL => node.stalled |= op.sort & stage::ALL,
                op::RESUME => node.stalled &= !op.sort,
                op::WORK => drop(node.work(op.sort, net)),
                op::CHANGE => drop(propose_change(node.library(net), op.n)),
                op::TRANSFER => node.library(net).transfer_leader(op.peer.into()),
                op::UNREACHABLE => node.library(net).report_unreachable(op.peer.into()),
                op::COMPACT => node.compact(op.n.into(), net),
                _ => node.request_snapshot(net),
            }),
        }
    }

    /// Gives a running node an input, and lets it do the work that follows.
    fn with(&mut self, id: u8, input: impl FnOnce(&mut Node, &mut Network)) {
        if let Some(node) = &mut self.nodes[id as usize] {
            self.acting = id;
            input(node, &mut self.net);
            node.run(&mut self.net);
        }
    }

    fn start(&mut self, id: u8) {
        self.acting = id;
        let disk = std::mem::take(&mut self.disks[id as usize]);
        let node = Node::start(id, self.setup.options, disk, &mut self.net);
        self.nodes[id as usize] = Some(Box::new(node));
        self.with(id, |_, _| {});
    }

    fn tick(&mut self, id: u8, ticks: usize, timeout: usize) {
        (0..ticks).for_each(|_| self.with(id, |node, net| node.tick(timeout, net)));
    }

    fn write(&mut self, id: u8, value: u32) {
        self.with(id, |node, net| {
            let _ = node.library(net).propose(Vec::new(), value.to_le_bytes().to_vec());
        });
    }

    fn read(&mut self, id: u8, request: u32) {
        self.with(id, |node, net| {
            net.trace.note(event::READ_BEGIN, id, 0, 0, request);
            node.library(net).read_index(request.to_le_bytes().to_vec());
        });
    }

    fn move_message(&mut self, op: Op) {
        let Some(peer) = self.select(op.peer) else { return };
        let pool = match op.kind {
            op::DELIVER_LATE => &mut self.net.lost,
            op::DUPLICATE => &mut self.net.delivered,
            _ => &mut self.net.in_flight,
        };
        let Some((position, op)) = network::pick(pool, Op { peer, ..op }) else { return };
        let from_the_past = matches!(op.kind, op::DELIVER_LATE | op::DUPLICATE);
        if from_the_past && !self.nodes.get(op.node as usize).is_some_and(Option::is_some) {
            return;
        }
        let Some(packet) = pool.remove(position) else { return };
        self.announce(op);
        match op.kind {
            op::DELIVER => self.transmit(packet),
            op::DROP => self.lose(packet),
            _ => self.hand_over(packet),
        }
    }

    /// Delivers what is in flight, then the replies, for `waves` rounds or (0) until all is quiet.
    fn settle(&mut self, waves: u32) {
        let mut budget = if self.storms < LOOP_STORMS { MAX_DELIVERIES } else { TRICKLE };
        for _ in 0..if waves == 0 { u32::MAX } else { waves } {
            let wave = self.net.in_flight.len().min(budget);
            if wave == 0 {
                break;
            }
            budget -= wave;
            for _ in 0..wave {
                if let Some(packet) = self.net.in_flight.pop_front() {
                    self.transmit(packet);
                }
            }
        }
        let is_silent = self.net.in_flight.is_empty();
        self.storms = if is_silent { 0 } else { self.storms + u32::from(budget == 0) };
    }

    fn transmit(&mut self, packet: Packet) {
        if !self.is_up(packet.to) || self.net.is_cut(&packet) {
            return self.lose(packet);
        }
        let (from, to, sort) = (packet.from, packet.to, packet.sort);
        self.hand_over(packet);
        self.report_snapshot(from, to, sort, SnapshotStatus::Finish);
    }

    fn lose(&mut self, packet: Packet) {
        self.report_snapshot(packet.from, packet.to, packet.sort, SnapshotStatus::Failure);
        network::keep(&mut self.net.lost, packet);
    }

    fn report_snapshot(&mut self, from: u8, to: u8, sort: u8, status: SnapshotStatus) {
        if sort == network::SNAPSHOT {
            self.with(from, |node, net| node.library(net).report_snapshot(to.into(), status));
        }
    }

    fn hand_over(&mut self, packet: Packet) {
        if self.duplicates {
            network::keep(&mut self.net.delivered, packet.clone());
        }
        self.net.trace.note(event::RECEIVE, packet.to, packet.id.into(), 0, 0);
        self.with(packet.to, |node, net| node.receive(*packet.message, net));
    }

    /// Ends every fault, then runs until each member has applied a new write and served a read,
    /// and no joint configuration is left that should end by itself.
    fn recover(&mut self, rounds: u32) {
        self.net.cuts = Default::default();
        (self.duplicates, self.storms) = (false, 0);
        let count = self.setup.nodes;
        for id in 1..=count {
            if !self.is_up(id) {
                self.start(id);
            }
            self.with(id, |node, _| node.stalled = 0);
        }
        self.settle(0);
        for round in 0..rounds {
            if self.storms >= MAX_STORMS || self.probe(PROBE_VALUE | round << 3) {
                return;
            }
            // Each node in turn has the shortest timeout, as chance would give it in the end.
            let favoured = (round as usize / (3 * ELECTION_TICKS)) as u8 % count + 1;
            for id in 1..=count {
                self.tick(id, 1, if id == favoured { ELECTION_TICKS } else { LONGEST_TIMEOUT });
                self.settle(0);
            }
        }
    }

    fn probe(&mut self, request: u32) -> bool {
        let Some(leader) = self.select(8) else { return false };
        if self.members_where(|node| !node.machine().probed) != 0 {
            self.write(leader, request);
            self.settle(0);
            return false;
        }
        for id in ids(self.members_where(|node| !node.probe_answered)) {
            self.read(id, request | u32::from(id));
        }
        self.settle(0);
        self.members_where(|node| !node.probe_answered) == 0
            && !self.newest_machine().is_some_and(|machine| machine.auto_leave)
    }

    fn newest_machine(&self) -> Option<&Machine> {
        self.nodes.iter().flatten().map(|node| node.machine()).max_by_key(|machine| machine.index)
    }

    /// The members, by the newest applied membership, that pass `test`.
    fn members_where(&self, test: impl Fn(&Node) -> bool) -> u8 {
        let members = self.newest_machine().map_or(0, Machine::everyone);
        let passes = |id: &u8| self.nodes[*id as usize].as_deref().is_some_and(&test);
        ids(members).filter(passes).fold(0, |set, id| set | 1 << id)
    }
}
